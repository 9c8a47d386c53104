"""What the user can tell the reader about a log."""

import math
from dataclasses import dataclass
from typing import Literal, TypeAlias
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from millsight.errors import UsageError
from millsight.files.reading.quantities import UNITS, unit_named

DateOrder: TypeAlias = Literal["day-first", "month-first"]
DATE_ORDERS: tuple[DateOrder, ...] = ("day-first", "month-first")


@dataclass(frozen=True)
class LogOptions:
    """``--columns`` (summed, or averaged if currents), ``--rate``, ``--timezone``, ``--date-order`` and ``--unit``."""

    columns: tuple[str, ...] | None = None
    rate_hz: float | None = None
    timezone: str | None = None
    date_order: DateOrder | None = None
    unit: str | None = None

    def __post_init__(self) -> None:
        if self.rate_hz is not None and not 0 < self.rate_hz < math.inf:
            raise UsageError(f"--rate must be a positive number of samples a second, not {self.rate_hz}")
        if self.date_order not in (None, *DATE_ORDERS):
            raise UsageError(f"--date-order must be day-first or month-first, not {self.date_order!r}")
        if self.unit is not None and unit_named(self.unit) is None:
            raise UsageError(f"--unit must be one of {', '.join(UNITS)}, not {self.unit!r}")
        if self.timezone is not None:
            try:
                ZoneInfo(self.timezone)
            except (ZoneInfoNotFoundError, ValueError, OSError):
                raise UsageError(f"--timezone must name a zone such as Europe/Berlin, not {self.timezone!r}") from None
