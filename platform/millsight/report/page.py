"""``report.html``: one page about any output, which needs nothing but itself."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import jinja2
from plotly.offline import get_plotlyjs

from millsight.artifacts.artifact import Artifact
from millsight.artifacts.output import REPORT
from millsight.errors import UsageError
from millsight.filesystems import storage
from millsight.report import datasets, fleet, models, sweeps, tools, wording
from millsight.report.blocks import Chart, Charts, Page, colour
from millsight.report.provenance import caveats, provenance


def write_report(stored: Artifact, *, since: str | None = None, until: str | None = None) -> str:
    """Write the page into the output's folder, and return its URL."""
    if (since or until) and (stored.manifest.task, stored.manifest.kind) != ("state", "results"):
        raise UsageError(f"--since and --until need the results of scoring power logs, and {stored.folder} holds none.")
    url = f"{stored.folder}/{REPORT}"
    storage.write_bytes(url, _render(_page(stored, since, until), stored).encode())
    return url


def _page(stored: Artifact, since: str | None, until: str | None) -> Page:
    pages: dict[str, Callable[[Artifact], Page]] = {
        "results": partial(fleet.page, since=since, until=until) if stored.manifest.task == "state" else tools.page,
        "model": models.model_page,
        "evaluation": models.evaluation_page,
        "sweep": sweeps.page,
        "dataset": datasets.page,
    }
    page = pages[stored.manifest.kind](stored)
    sections = [section for section in (*page.sections, *provenance(stored, said=page.cautions)) if section.blocks]
    return replace(page, scope=" · ".join([page.scope, *caveats(stored)]), sections=sections)


def _render(page: Page, stored: Artifact) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"kind": lambda block: type(block).__name__, "label": wording.label, "colour": colour}
    has_charts = any(isinstance(block, Chart | Charts) for section in page.sections for block in section.blocks)
    return templates.get_template("report.html").render(
        page=page, origin=stored.manifest.origin, plotly=get_plotlyjs() if has_charts else ""
    )
