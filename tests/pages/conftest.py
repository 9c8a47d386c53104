from pathlib import Path

import pytest

import millsight

_OVERFLOWING = """[...document.querySelectorAll('body, section, .table, .tiles div, .controls')]
    .filter(each => each.scrollWidth > each.clientWidth + 1).map(each => each.innerText.slice(0, 40))"""


@pytest.fixture
def show(browser):
    """Open a folder's report. It must draw every chart, fit a phone, ask for nothing and complain of nothing."""
    tab, events = browser.new_page(), []
    tab.on("request", lambda request: request.url.startswith(("data:", "file:")) or events.append(request.url))
    for name in ("console", "pageerror", "dialog"):
        tab.on(name, lambda event: events.append(event))

    def show(folder, **period):
        tab.set_viewport_size({"width": 390, "height": 800})
        tab.goto(Path(*millsight.report(folder, **period).files).as_uri())
        tab.wait_for_selector("body[data-drawn]")
        assert tab.evaluate(_OVERFLOWING) == []
        assert not {"None", "nan", "nan%", "NaN", "undefined", "inf"} & set(tab.inner_text("body").split())
        assert tab.locator(".chart:has(.trace, .hm)").count() == tab.locator(".chart").count()
        return tab

    yield show
    tab.close()
    assert events == []
