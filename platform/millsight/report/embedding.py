"""Binary data inside a page, for ``decompressed`` in ``arrays.js`` to read."""

import base64
import gzip


def compressed(content: bytes | bytearray, *, level: int) -> str:
    """Gzipped at this ``level``, and then as Base64."""
    return base64.b64encode(gzip.compress(content, level, mtime=0)).decode()
