"""The calls that show an output to people."""

from __future__ import annotations  # or `inspect.signature` would need the names that load lazily

from typing import TYPE_CHECKING

from millsight.api.public import Location, Time, public

if TYPE_CHECKING:
    from millsight.outcome import Outcome


@public
def report(
    folder: Location | None = None,
    *,
    since: Time | None = None,
    until: Time | None = None,
    config: Location | None = None,
) -> Outcome:
    """Write ``report.html`` into an output's folder.

    With no folder, it does so for the results of each source that the plant's file names.

    Returns
    -------
    Outcome
        Its ``files`` are the pages.

    Examples
    --------
    >>> import millsight
    >>> _ = millsight.simulate("fleet", "fleet", machines=2, hours=0.5, rate_hz=5)
    >>> _ = millsight.score("auto", "fleet/logs", "results")
    >>> millsight.report("results").files[0].endswith("results/report.html")
    True
    """
    from millsight.artifacts.artifact import Artifact
    from millsight.config.plant import Plant
    from millsight.outcome import Outcome
    from millsight.report.page import write_report

    period = {name: str(moment) for name, moment in (("since", since), ("until", until)) if moment}
    calls = Plant(config).calls({"results": folder}, task="state" if period else None)
    return Outcome(files=[write_report(Artifact.open(at["results"]), **period) for _, at in calls])


@public
def export(folder: Location, out: Location) -> Outcome:
    """Write an output's tables as CSV, and a dataset's scalograms as the state paper's images.

    Returns
    -------
    Outcome
        Its ``files`` are those written.

    Examples
    --------
    >>> import millsight
    >>> _ = millsight.simulate("fleet", "fleet", machines=2, hours=0.5, rate_hz=5)
    >>> _ = millsight.score("auto", "fleet/logs", "results")
    >>> any(file.endswith("tables/daily.csv") for file in millsight.export("results", "tables").files)
    True
    """
    from millsight.artifacts.artifact import Artifact
    from millsight.filesystems.storage import absolute
    from millsight.outcome import Outcome
    from millsight.report.export import export as run

    return Outcome(files=run(Artifact.open(absolute(folder)), absolute(out)))
