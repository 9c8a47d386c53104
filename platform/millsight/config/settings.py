"""Each command's settings. Options, Python keywords and the plant's file share these names."""

from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from millsight.config.architectures import Space
from millsight.config.calendar import Calendar
from millsight.config.checking import Checked, listed_paths, split_names

MAX_GRID_HZ = 1000.0
_WEAR_ONLY = ("wear_limit_um", "tool_column", "cut_column", "wear_column", "conditions", "measurements", "tool_changes")
_STATE_ONLY = (
    *("rate", "timezone", "date_order", "unit", "machine_column", "status_column", "time_column", "wide", "where"),
    *("on_change", "energy", "state_map", "aliases", "max_gap_s", "grid_hz", "cutoff_hz", "taps", "scales", "wavelet"),
    *("min_state_s", "voltage_v", "power_factor", "tariff", "working_states", "short_stop_s", "retired", "levels"),
    *Calendar.model_fields,
)
ONLY_FOR = dict.fromkeys(_WEAR_ONLY, "wear") | dict.fromkeys(_STATE_ONLY, "state")
"""For each setting that only one task can use, that task."""
DERIVED_WITH = {
    *("timezone", "min_state_s", "voltage_v", "power_factor", "tariff", "working_states", "short_stop_s", "retired"),
    *Calendar.model_fields,
}
"""The settings by which a fleet's tables follow from its stored states."""
STORED_WITH_RESULTS = {*DERIVED_WITH, "wear_limit_um"}


def _split_pairs(pairs: Any) -> Any:
    if not isinstance(pairs, str):
        return pairs
    if not all("=" in pair for pair in split_names(pairs)):
        raise ValueError("give pairs as NAME=VALUE, with commas between")
    return dict(pair.rsplit("=", 1) for pair in split_names(pairs))


def _known_zone(name: str) -> str:
    from millsight.timezones import zone_named  # it needs Polars

    zone_named(name)
    return name


def _final_names(aliases: dict[str, str]) -> dict[str, str]:
    """Follow each chain of renamings to its end."""
    final = {}
    for old, new in aliases.items():
        for _ in aliases:
            new = aliases.get(new, new)
        if new in aliases or not new.strip():
            raise ValueError(f"{old!r} must lead to a new name, and not in a circle")
        final[old] = new
    return final


Names = Annotated[
    tuple[str, ...], BeforeValidator(split_names), AfterValidator(lambda names: tuple(dict.fromkeys(names)))
]
Text = Annotated[str, BeforeValidator(str)]
"""A path or a date is kept as its text."""
GridHz = Annotated[float, Field(gt=0, le=MAX_GRID_HZ)]


class Tariff(Checked):
    price_per_kwh: NonNegativeFloat | None = None
    currency: str = ""
    co2_kg_per_kwh: NonNegativeFloat | None = None


class LevelsOverride(Checked):
    """For ``auto``, in watts, amperes or whatever else the ``levels`` table gives as the machine's unit."""

    off_below: NonNegativeFloat | None = None
    working_above: NonNegativeFloat | None = None
    valid_from: Text | None = None

    @model_validator(mode="after")
    def _is_in_order(self) -> LevelsOverride:
        if self.working_above is not None and (self.off_below or 0) > self.working_above:
            raise ValueError("off_below must not exceed working_above")
        if self.off_below is None and self.working_above is None:
            raise ValueError("give working_above, off_below or both")
        return self


LevelsOverrides = Annotated[
    list[LevelsOverride], BeforeValidator(lambda each: [each] if isinstance(each, dict) else each)
]


class InspectSettings(Checked):
    """How a raw file is read, and which machines are meant."""

    columns: Names | None = None
    rate: PositiveFloat | None = None
    timezone: Annotated[str, AfterValidator(_known_zone)] | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    unit: str | None = None
    machine_column: str | None = None
    time_column: str | None = None
    wide: bool = False
    """Each column is a machine."""
    where: Annotated[dict[str, str], BeforeValidator(_split_pairs)] = {}
    """Only the rows with these values in these columns."""
    exclude: Names = ()
    """Columns, tags or machines to leave out."""
    on_change: bool | None = None
    """Whether rows are written only when the value changes; by default the log shows it."""
    energy: Literal["total", "interval"] | None = None
    """What a column of energy holds; by default its values show it."""
    state_map: Annotated[dict[str, str], BeforeValidator(_split_pairs)] = {}
    """A state's name, by the text or code that labels have for it."""
    machine: Names = ()
    aliases: Annotated[dict[str, str], AfterValidator(_final_names)] = {}
    """A machine's new name, by its old one."""

    def machine_named(self, name: str) -> str:
        """The present name of a machine, from any that it has had. Letter case does not matter in an old name."""
        return next((new for old, new in self.aliases.items() if old.casefold() == name.casefold()), name)

    def is_machine(self, name: str, machine: str) -> bool:
        """Whether a name that a user gave means this machine."""
        return self.machine_named(name).casefold() == machine.casefold()


class SourceSettings(InspectSettings):
    """What all commands that read a whole source have in common."""

    labels: Text | None = None
    status_column: str | None = None
    """The logs' own column of states, as labels."""
    skip: Annotated[tuple[Text, ...], BeforeValidator(listed_paths)] = ()
    """Files in the source that are no data."""
    origin: Literal["real", "surrogate", "simulated"] | None = None
    since: Text | None = None
    until: Text | None = None
    tool_column: str | None = None
    cut_column: str | None = None
    wear_column: Names = ()
    """The column of measured wear, or one for each flute."""
    tool_changes: Text | None = None
    max_gap_s: Annotated[float, Field(ge=0, le=3600)] = 1.0

    @property
    def has_labels(self) -> bool:
        return bool(self.labels or self.status_column)


class PreprocessSettings(SourceSettings):
    """What is left unset follows from the data."""

    window: Annotated[int, Field(ge=2)] | None = None
    conditions: Names = ()
    """The columns of a table of statistics that are cutting conditions."""
    wear_limit_um: PositiveFloat | None = None
    grid_hz: GridHz | None = None
    cutoff_hz: PositiveFloat | None = None
    taps: Annotated[int, Field(ge=1, le=1001)] = 15
    scales: Annotated[int, Field(ge=2, le=256)] = 32
    wavelet: str = "cmor1.5-1.0"


class LevelSettings(SourceSettings):
    levels: dict[str, LevelsOverrides] = {}
    working_states: Names = ()
    """The states that count as working, besides ``cutting`` and ``working``."""


class LabelSettings(LevelSettings):
    grid_hz: GridHz | None = None
    start_from: Text | None = None


class AnswerSettings(Checked):
    """How predictions become answers, in scoring and in a test."""

    wear_limit_um: PositiveFloat | None = None
    min_state_s: NonNegativeFloat = 0.25
    voltage_v: PositiveFloat | None = None
    power_factor: Annotated[float, Field(gt=0, le=1)] | None = None


class ScoreSettings(LevelSettings, AnswerSettings, Calendar):
    measurements: Text | None = None
    tariff: Tariff = Tariff()
    short_stop_s: NonNegativeFloat = 300
    retired: Names = ()
    """Machines whose logs have ended for good."""
    report: bool = False

    @classmethod
    def of_results(cls, stored: dict[str, Any]) -> ScoreSettings:
        """The settings with which results were scored, from their manifest."""
        return cls(**{name: value for name, value in stored.items() if name in STORED_WITH_RESULTS})


class FitSettings(AnswerSettings):
    """What all commands that fit models have in common."""

    arch: Names = ()
    preset: Literal["paper", "paper-leaky"] | None = None
    workers: PositiveInt = 1
    epochs: PositiveInt | None = None
    seed: NonNegativeInt = 0
    training: dict[str, dict[str, Any]] = {}
    """By architecture, values for its own config."""


class TrainSettings(FitSettings):
    holdout: Names = ()
    start_from: Text | None = None


class EvaluateSettings(FitSettings):
    folds: Annotated[int, Field(ge=2)] | None = None
    seeds: PositiveInt | None = None


class TuneSettings(FitSettings):
    holdout: Names = ()
    folds: Annotated[int, Field(ge=2)] | None = None
    trials: PositiveInt | None = None
    nested: bool = False
    search: dict[str, Space] = {}
