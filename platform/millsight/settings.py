"""Every setting, typed and checked when built. Options, Python keywords and the plant's file share these names."""

from typing import Annotated, Any, Literal, TypeVar
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from millsight.errors import UsageError

MAX_GRID_HZ = 1000.0
ANSWER_SETTINGS = {"timezone", "min_state_s", "voltage_v", "power_factor", "tariff", "wear_limit_um"}
"""Those that turn predictions into answers."""


class Checked(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


C = TypeVar("C", bound=BaseModel)


def check(kind: type[C], values: Any, *, where: str = "") -> C:
    """Build settings, turning every complaint into one plain sentence."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        complaints = (
            f"{'.'.join(map(str, problem['loc'])) or 'the file'}: "
            + ("no such setting" if problem["type"] == "extra_forbidden" else problem["msg"])
            for problem in error.errors()
        )
        raise UsageError(where + "; ".join(complaints)) from None


def _split(names: Any) -> Any:
    return [name.strip() for name in names.split(",") if name.strip()] if isinstance(names, str) else names


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone; use a name such as Europe/Berlin") from None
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


Names = Annotated[tuple[str, ...], BeforeValidator(_split)]
Location = Annotated[str, BeforeValidator(str)]


class Recipe(Checked):
    """How one model is trained. Each architecture has its own defaults, and reads the fields that concern it."""

    seed: NonNegativeInt = 0
    examples: PositiveInt = 2000
    """Drawn for each class, evenly over the training groups."""
    distinct_examples: PositiveInt | None = None
    """If set, ``examples`` are repeats of only this many a class, as in the state paper."""
    epochs: PositiveInt = 10
    batch_size: Annotated[int, Field(ge=2)] = 64
    """Over all workers together."""
    learning_rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0.0
    schedule: Literal["one-cycle", "constant"] = "one-cycle"
    augment: Literal["none", "gain", "paper"] = "gain"
    gain_spread: NonNegativeFloat = 0.15
    """Standard deviation of the natural log of the random sensor gain."""
    channel_dropout: Annotated[float, Field(ge=0, lt=1)] = 0.5
    """The chance that a wear network is not shown a channel while it trains with the ``gain`` augmentation."""
    paper_inputs: bool = False
    """Scale inputs as the papers do: plain min-max for wear, each image by itself and without the level for state."""
    pooling: Literal["mean", "max"] = "mean"
    sigmoid_output: bool = False
    width: PositiveInt = 32
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.5
    features: Literal["engineered", "statistical", "pca"] = "engineered"
    trees: PositiveInt = 200
    min_leaf: PositiveInt = 1


class Range(Checked):
    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _is_a_range(self) -> "Range":
        if self.low > self.high or (self.log and self.low <= 0):
            raise ValueError("low must not exceed high, and must be above 0 on a log scale")
        return self

    def __contains__(self, value: object) -> bool:
        return isinstance(value, int | float) and self.low <= value <= self.high


Space = dict[str, Range | Annotated[list[Any], Field(min_length=1)]]
"""Fields of a ``Recipe`` to search: a range, or a list of choices."""


class Tariff(Checked):
    price_per_kwh: NonNegativeFloat | None = None
    currency: str = ""
    co2_kg_per_kwh: NonNegativeFloat | None = None


class Settings(Checked):
    # Reading a source
    labels: Location | None = None
    skip: tuple[Location, ...] = ()
    """Files in the source that are no data."""
    columns: Names | None = None
    rate: PositiveFloat | None = None
    timezone: Annotated[str, AfterValidator(_known_zone)] | None = None
    date_order: Literal["day-first", "month-first"] | None = None
    unit: str | None = None
    origin: Literal["real", "surrogate", "simulated"] | None = None
    aliases: Annotated[dict[str, str], AfterValidator(_final_names)] = {}
    """A machine's new name, by its old one."""

    # Turning recordings into samples; what is left unset follows from the data
    window: Annotated[int, Field(ge=2)] | None = None
    wear_limit_um: PositiveFloat | None = None
    grid_hz: Annotated[float, Field(gt=0, le=MAX_GRID_HZ)] | None = None
    max_gap_s: Annotated[float, Field(ge=0, le=3600)] = 1.0
    cutoff_hz: PositiveFloat | None = None
    taps: Annotated[int, Field(ge=1, le=1001)] = 15
    scales: Annotated[int, Field(ge=2, le=256)] = 32
    wavelet: str = "cmor1.5-1.0"

    # Learning
    arch: Names = ()
    preset: Literal["paper", "paper-leaky"] | None = None
    holdout: Names = ()
    workers: PositiveInt = 1
    epochs: PositiveInt | None = None
    seed: NonNegativeInt = 0
    seeds: PositiveInt | None = None
    folds: Annotated[int, Field(ge=2)] | None = None
    trials: PositiveInt | None = None
    nested: bool = False
    start_from: Location | None = None
    training: dict[str, dict[str, Any]] = {}
    search: dict[str, Space] = {}

    # Scoring
    since: Annotated[str, BeforeValidator(str)] | None = None
    until: Annotated[str, BeforeValidator(str)] | None = None
    machine: Names = ()
    min_state_s: NonNegativeFloat = 0.25
    voltage_v: PositiveFloat | None = None
    power_factor: Annotated[float, Field(gt=0, le=1)] | None = None
    tariff: Tariff = Tariff()

    def machine_named(self, name: str) -> str:
        """The present name of a machine, from any that it has had. Letter case does not matter in an old name."""
        return next((new for old, new in self.aliases.items() if old.casefold() == name.casefold()), name)
