"""What the user can tell the reader about a log."""

from dataclasses import dataclass, field, fields
from typing import Literal

from millsight.config.settings import InspectSettings
from millsight.errors import UsageError
from millsight.readers.units import UNITS, unit_named

type DateOrder = Literal["day-first", "month-first"]
DATE_ORDERS: tuple[DateOrder, ...] = ("day-first", "month-first")


@dataclass(frozen=True)
class LogOptions:
    """Each field is the option of that name. ``columns`` are summed, or averaged if currents."""

    columns: tuple[str, ...] | None = None
    rate_hz: float | None = None
    timezone: str | None = None
    date_order: DateOrder | None = None
    unit: str | None = None
    machine_column: str | None = None
    time_column: str | None = None
    wide: bool = False
    where: dict[str, str] = field(default_factory=dict)
    exclude: tuple[str, ...] = ()
    on_change: bool | None = None
    energy: str | None = None
    state_map: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, settings: InspectSettings) -> LogOptions:
        shared = settings.model_dump(include={each.name for each in fields(cls)})
        return cls(rate_hz=settings.rate, **shared)

    def __post_init__(self) -> None:
        if self.unit is not None and unit_named(self.unit) is None:
            raise UsageError(f"--unit must be one of {', '.join(UNITS)}, not {self.unit!r}")
