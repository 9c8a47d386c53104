"""A person at the review page."""

from datetime import UTC, datetime

import polars as pl
from playwright.sync_api import expect

from millsight.config.settings import LabelSettings
from millsight.pipelines.label import label
from millsight.state.drafting import sheet

LONG_NAME = '=1+1 "ü", </script><img src=x onerror=alert(1)>' + "_horizontal_machining_centre" * 3
AUTUMN = datetime(2026, 10, 24, 23, 30, tzinfo=UTC)
"""01:30 in Berlin, where 02:00 to 03:00 then comes twice."""
PICKER = """
globalThis.showOpenFilePicker = async () => {
  const path = await choose();
  if (!path) throw new DOMException("", "AbortError");
  return [{
    requestPermission: async () => "granted",
    getFile: async () => new File([await readFile(path)], path.split("/").at(-1)),
    createWritable: async () => ({ write: async (blob) => writeFile(path, await blob.text()), close() {} }),
  }];
};
"""
"""No test can work the system's own dialog, so this stands in for it, on real files."""


class Reviewer:
    """Uses a page. `chosen` is the file that they pick when asked."""

    def __init__(self, context, labels, script=PICKER):
        self.labels = self.chosen = labels
        self.page, self.problems, self.write = context.new_page(), [], lambda text: self.chosen.write_text(text)
        self.page.on("pageerror", lambda error: self.problems.append(error))
        self.page.on("request", lambda sent: sent.url.startswith(("file:", "blob:")) or self.problems.append(sent.url))
        self.page.on("filechooser", lambda chooser: chooser.set_files(self.chosen))
        self.page.expose_function("choose", lambda: self.chosen and str(self.chosen))
        self.page.expose_function("readFile", lambda _: self.chosen.read_text())
        self.page.expose_function("writeFile", lambda _, text: self.write(text))
        self.page.add_init_script(script)
        self.page.goto(labels.with_suffix(".html").as_uri())
        self.sees("#status", "checked")
        self.data = self.page.evaluate("() => JSON.parse(document.getElementById('data').textContent)")

    def sees(self, selector, text):
        expect(self.page.locator(selector)).to_contain_text(text)

    def pixel(self, seconds):
        """Of `one_run`, all of which is in view."""
        box, left = self.page.locator("#plot").bounding_box(), 52
        return box["x"] + left + (box["width"] - left) * seconds / 50, box["y"] + box["height"] / 3

    def drag(self, start, end):
        self.page.mouse.move(*self.pixel(start))
        self.page.mouse.down()
        self.page.mouse.move(*self.pixel(end), steps=3)
        self.page.mouse.up()

    def press(self, name):
        self.page.locator("header, main").get_by_role("button", name=name).click()

    def keys(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def go(self, start, end=""):
        self.keys("Escape", "g")
        self.page.keyboard.insert_text(start)
        self.page.locator("#to").fill(end)
        self.keys("Enter")

    def save(self, answer="Saved in"):
        self.keys("s")
        self.sees("#message", answer)
        return self.chosen

    def download(self, button="Download a copy"):
        with self.page.expect_download() as download:
            self.press(button)
        assert download.value.suggested_filename != self.labels.name
        download.value.save_as(saved := self.labels.with_name(download.value.suggested_filename))
        return saved


def make_page(labels, **settings):
    label(str(labels.with_name("logs")), str(labels), LabelSettings(**settings), review=True)


def read(path):
    return sheet.read(str(path), LabelSettings())


def checked(path, since=0):
    """In seconds."""
    rows = read(path).filter(~pl.col("drafted")).select("start_ns", "end_ns", "state").rows()
    return [(round(start / 1e9 - since, 1), round(end / 1e9 - since, 1), state) for start, end, state in rows]
