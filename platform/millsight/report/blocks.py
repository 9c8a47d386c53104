"""What a page is made of. All text is plain; the template escapes it."""

from collections.abc import Mapping, Sequence
from colorsys import hls_to_rgb
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any
from zlib import crc32

COLOURS = {
    "off": "#6b7280",
    "starting": "#a78bda",
    "idle": "#f2b73f",
    "standby": "#f2b73f",
    "spindle_idle": "#de6530",
    "air_cutting": "#8cc5ea",
    "cutting": "#1a6baa",
    "working": "#1a6baa",
    "no_data": "#dfe3e8",
    "initial": "#8cc5ea",
    "normal": "#1a6baa",
    "severe": "#de6530",
}
"""Of the states and stages. Idling is warm and work is blue, which colour-blind readers can tell apart too."""


def colour(name: str) -> str:
    """A plant's own state has a hue that follows from its name, and so is the same on every page."""
    own = hls_to_rgb(crc32(name.encode()) % 360 / 360, 0.55, 0.45)
    return COLOURS.get(name) or "#" + bytes(round(255 * channel) for channel in own).hex()


@dataclass(frozen=True)
class Tile:
    """A headline figure."""

    value: str
    name: str
    detail: str = ""


@dataclass(frozen=True)
class Bar:
    """A cell that holds a stacked bar: each state's or stage's share of the cell's width."""

    shares: dict[str, float]


@dataclass(frozen=True)
class Shaded:
    """A cell that is the darker the nearer ``share`` is to one."""

    text: str
    share: float


@dataclass(frozen=True)
class Badge:
    text: str
    urgency: int
    """0 is the most urgent, and 2 needs nothing done."""


@dataclass(frozen=True)
class Moment:
    """A cell that leads to that time of a machine's timeline."""

    text: str
    machine: str
    time: datetime


@dataclass(frozen=True)
class Table:
    columns: Mapping[str, Sequence[str | Bar | Shaded | Badge | Moment]]
    """Each heading's cells. A long table is folded after its first rows."""
    text_columns: int = 1
    """So many columns hold text, and the rest numbers."""


@dataclass(frozen=True)
class Chart:
    figure: dict[str, Any]
    """Plotly's JSON."""
    caption: str = ""


@dataclass(frozen=True)
class Charts:
    """Side by side."""

    charts: list[Chart]


@dataclass(frozen=True)
class Timeline:
    data: dict[str, Any]
    """For ``timeline.js``."""
    names: list[str]
    lanes: int
    """So many of the first tracks have a lane."""
    zone: str | None
    """None for logs with no clock."""


@dataclass(frozen=True)
class Legend:
    names: list[str]


@dataclass(frozen=True)
class Gallery:
    rows: dict[str, list[str]]
    """Images as data URLs, by caption."""


@dataclass(frozen=True)
class Facts:
    values: dict[str, str]


type Block = str | Table | Chart | Charts | Timeline | Legend | Gallery | Facts


@dataclass(frozen=True)
class Section:
    """With no blocks, it is left out."""

    title: str
    blocks: list[Block] = field(default_factory=list)


@dataclass(frozen=True)
class Advice:
    action: str
    amount: str
    reason: str


@dataclass(frozen=True)
class Page:
    title: str
    scope: str
    finding: str
    """The one sentence to take away."""
    tiles: list[Tile]
    sections: list[Section]
    cautions: list[str] = field(default_factory=list)
    """What qualifies the finding, shown right below it."""
    advice: list[Advice] = field(default_factory=list)
    """What is most worth doing comes first."""
