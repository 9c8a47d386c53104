"""The units that a log may be in, and their spellings."""

import re

UNITS = {
    "W": ("W", 1.0),
    "kW": ("W", 1e3),
    "MW": ("W", 1e6),
    "mW": ("W", 1e-3),
    "A": ("A", 1.0),
    "kA": ("A", 1e3),
    "mA": ("A", 1e-3),
    "%": ("%", 1.0),
    "Wh": ("J", 3.6e3),
    "kWh": ("J", 3.6e6),
    "MWh": ("J", 3.6e9),
}
"""Each unit's SI unit, and how many of those it is."""
CELL_UNITS = {unit: each for unit, each in UNITS.items() if unit != "%"} | {
    "w": UNITS["W"],
    "kw": UNITS["kW"],
    "KW": UNITS["kW"],
    "kwh": UNITS["kWh"],
}
WITH_UNIT = re.compile(rf"^\s*([-+−]?[\d.,]+)\s*({'|'.join(CELL_UNITS)})\s*$")
_SPELLINGS = {unit.lower(): unit for unit in UNITS if unit not in ("MW", "mW")} | {
    **dict.fromkeys(("watt", "watts"), "W"),
    **dict.fromkeys(("kilowatt", "kilowatts"), "kW"),
    "kwhs": "kWh",
    **dict.fromkeys(("amp", "amps", "ampere", "amperes"), "A"),
}


def unit_named(text: str) -> str | None:
    """The key in ``UNITS`` for a spelling. Only its case tells MW from mW."""
    return text if text in UNITS else _SPELLINGS.get(text.lower())
