"""A folder of cuts that is scored night after night."""

import gzip
import shutil
from datetime import date, timedelta

import millsight


class Mill:
    """Scores a folder into which a test copies the simulated tools' cuts."""

    def __init__(self, root, cutters, model):
        self.root, self.source, self._cutters, self.model = root, root / "cuts", cutters, model
        self.results = root / "results"
        self.source.mkdir(parents=True)

    def put(self, tool, cuts, name="t/cut_{:03}.csv".format):
        for cut in cuts:
            (path := self.source / name(cut)).parent.mkdir(exist_ok=True)
            shutil.copy(self._cutters / f"{tool}/{tool}/c_{tool[1]}_{cut:03}.csv", path)

    def repeat(self, cut, name):
        self.put("c6", [cut], lambda _: name)

    def clear(self):
        shutil.rmtree(self.source)
        self.source.mkdir()

    def score(self, **options):
        return millsight.score(self.model, self.source, self.results, **options)

    def alone(self, tool, cuts):
        """The answers for these cuts in one run."""
        other = Mill(self.root / f"{tool}-{cuts}", self._cutters, self.model)
        other.put(tool, cuts)
        return answers(other.score(), "t")


def answers(outcome, tool):
    return outcome.table("cuts").filter(tool=tool).drop("file", "tool")


def dated(cut):
    return f"t/{date(2026, 1, 1) + timedelta(days=cut)}.csv"


def last_cuts(outcome):
    return dict(outcome.table("tools")["tool", "cut"].rows())


def compress(folder):
    for path in list(folder.glob("*.csv")):
        path.with_suffix(".csv.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
