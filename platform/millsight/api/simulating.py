"""The calls that need no data of one's own."""

from __future__ import annotations  # or `inspect.signature` would need the names that load lazily

from typing import TYPE_CHECKING, Literal

from millsight.api.calls import given
from millsight.api.public import Location, public
from millsight.errors import UsageError

if TYPE_CHECKING:
    from millsight.outcome import Outcome

_SIZES = {"cutters": {"tools", "cuts", "rows", "seed"}, "fleet": {"machines", "hours", "rate_hz", "faults", "seed"}}


@public
def simulate(
    kind: Literal["cutters", "fleet"],
    out: Location,
    *,
    tools: int | None = None,
    cuts: int | None = None,
    rows: int | None = None,
    machines: int | None = None,
    hours: float | None = None,
    rate_hz: float | None = None,
    faults: int | None = None,
    seed: int | None = None,
) -> Outcome:
    """Write simulated cutters in PHM2010's format, or a labelled fleet's power logs.

    Returns
    -------
    Outcome
        Its ``files`` hold the folder.

    Examples
    --------
    >>> import millsight
    >>> from pathlib import Path
    >>> _ = millsight.simulate("fleet", "fleet", machines=2, hours=0.5, rate_hz=5)
    >>> sorted(folder.name for folder in Path("fleet/logs").glob("m*"))
    ['m01', 'm02']
    """
    sizes = given(locals(), "kind", "out")
    from millsight.filesystems.storage import absolute
    from millsight.outcome import Outcome
    from millsight.simulate.cutters import write_cutters
    from millsight.simulate.fleet import write_fleet

    if kind not in _SIZES:
        raise UsageError(f"Simulate cutters or a fleet, not {kind!r}.")
    if unused := sizes.keys() - _SIZES[kind]:
        raise UsageError(f"{min(unused)} does nothing in simulating {kind}. Leave it out.")
    (write_cutters if kind == "cutters" else write_fleet)(absolute(out), **sizes)
    return Outcome(files=[absolute(out)])


@public
def demo(out: Location = "demo", *, papers: bool = False) -> Outcome:
    """Simulate both kinds of data, and take each to a report on Ray. It takes a few minutes.

    Returns
    -------
    Outcome
        Its ``outputs`` are the models and results, and its ``files`` their pages.

    Examples
    --------
    >>> import millsight
    >>> sorted({output.manifest.task for output in millsight.demo("demo").outputs})
    ['state', 'wear']
    """
    from millsight.pipelines.demo import demonstrate

    return demonstrate(out, papers=papers)
