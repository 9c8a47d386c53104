"""The foot of every page: what was read, what was left out, and with which settings."""

import textwrap
from collections.abc import Iterator
from typing import Any

from millsight.artifacts.artifact import Artifact
from millsight.readers.names import listed
from millsight.report.blocks import Facts, Section, Table
from millsight.report.wording import count, label, money, number

MOST_REJECTS = 500
_SETTINGS = {
    "rate_hz": "Sample rate, Hz",
    "unit": "Signal unit",
    "channels": "Channels",
    "window": "Window, samples",
    "wavelet": "Wavelet",
    "wear_limit_um": "Wear limit, µm",
    "timezone": "Time zone",
    "voltage_v": "Voltage, V",
    "power_factor": "Power factor",
    "co2_kg_per_kwh": "CO₂, kg a kWh",
}


def caveats(stored: Artifact) -> Iterator[str]:
    """What a reader of the headline alone must know."""
    manifest = stored.manifest
    if (model_origin := manifest.details.get("model_origin")) not in (None, manifest.origin):
        yield f"by a model trained on {model_origin} data"
    if rejected := manifest.counts.get("files_rejected"):
        yield f"{count(rejected, 'file')} left out"


def provenance(stored: Artifact, *, said: list[str]) -> list[Section]:
    """``said`` are the notes that the page already shows."""
    manifest = stored.manifest
    settings = manifest.settings | manifest.settings.get("transform", {})
    if manifest.task == "state":
        settings |= manifest.settings.get("tariff", {})
    if settings.get("own_rates_hz"):  # it has no one rate, and takes no scalograms
        settings |= dict.fromkeys(("rate_hz", "window", "wavelet"))
    facts = {"Data": manifest.origin} | {label(name): number(value) for name, value in manifest.counts.items()}
    facts |= {name: _shown(settings[key]) for key, name in _SETTINGS.items() if settings.get(key)}
    if price := settings.get("price_per_kwh"):
        facts["Price of 100 kWh"] = money(100 * price, settings.get("currency", ""))
    if "model_origin" in manifest.details:
        model_origin = manifest.details["model_origin"]
        facts["Model"] = manifest.details["arch"] + f", trained on {model_origin} data" * bool(model_origin)
    facts |= {label(key): listed(names) for key in ("trained_on", "held_out") if (names := manifest.details.get(key))}
    facts |= {
        f"Fold {fold}": listed(held)
        for fold, held in manifest.details.get("folds", {}).items()
        if held and held != manifest.details.get("held_out")
    }
    notes = [textwrap.shorten(note, 1000, placeholder=" …") for note in manifest.notes if note not in said]
    return [_rejects(stored), Section("About the data", [Facts(facts), *notes])]


def _rejects(stored: Artifact) -> Section:
    title = "Files left out"
    if not (total := sum(part.rows for part in stored.parts("rejects"))):
        return Section(title)
    rows = stored.table("rejects").head(MOST_REJECTS)
    lead = f"No figure on this page includes the {count(total, 'file')} that could not be used."
    more = f" These are the first {MOST_REJECTS}." * (total > MOST_REJECTS)
    return Section(title, [lead + more, Table({"File": list(rows["file"]), "Reason": list(rows["reason"])}, 2)])


def _shown(value: Any) -> str:
    return listed(value) if isinstance(value, list) else value if isinstance(value, str) else f"{value:g}"
