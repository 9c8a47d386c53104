"""``report.html``: one page about any output, which needs nothing but itself."""

from dataclasses import replace

import jinja2
from plotly.offline import get_plotlyjs

from millsight.artifacts.artifact import Artifact
from millsight.artifacts.output import REPORT
from millsight.filesystems import storage
from millsight.report import datasets, fleet, models, sweeps, tools, wording
from millsight.report.blocks import COLOURS, Chart, Charts, Page
from millsight.report.provenance import caveats, provenance


def write_report(stored: Artifact) -> str:
    """Write the page into the output's folder, and return its URL."""
    url = f"{stored.folder}/{REPORT}"
    storage.write_bytes(url, _render(_page(stored), stored).encode())
    return url


def _page(stored: Artifact) -> Page:
    page = {
        "results": fleet.page if stored.manifest.task == "state" else tools.page,
        "model": models.model_page,
        "evaluation": models.evaluation_page,
        "sweep": sweeps.page,
        "dataset": datasets.page,
    }[stored.manifest.kind](stored)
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
    templates.filters |= {"kind": lambda block: type(block).__name__, "label": wording.label}
    has_charts = any(isinstance(block, Chart | Charts) for section in page.sections for block in section.blocks)
    return templates.get_template("report.html").render(
        page=page, origin=stored.manifest.origin, colours=COLOURS, plotly=get_plotlyjs() if has_charts else ""
    )
