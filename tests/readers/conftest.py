import pytest

from millsight.readers.sources import SourceFile


@pytest.fixture
def write(tmp_path):
    """Store text or bytes under a name, as a file of a source."""

    def write(content, name="m1/log.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return SourceFile(name, str(path), path.stat().st_size, "")

    return write
