"""When a plant plans to work."""

import re
from datetime import date, time, timedelta
from itertools import pairwise
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from millsight.config.checking import Checked, split_names

WEEK = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_DAY = timedelta(days=1)


def _weekday(name: str) -> int:
    found = [number for number, day in enumerate(WEEK) if day.startswith(name.strip().lower())]
    if len(found) != 1:
        raise ValueError(f"{name!r} is not a day of the week, such as mon or monday")
    return found[0]


def _weekdays(names: tuple[str, ...]) -> tuple[str, ...]:
    """Full names in the week's order, with a range such as ``sun-thu`` spelt out."""
    spans = ((_weekday(name.split("-")[0]), _weekday(name.split("-")[-1])) for name in names)
    return tuple(
        WEEK[day] for day in sorted({(first + n) % 7 for first, last in spans for n in range((last - first) % 7 + 1)})
    )


def _time_of_day(text: Any) -> Any:
    """Accept ``6:00`` for 06:00, and ``24:00`` for midnight."""
    return re.sub(r"^24:00", "00:00", text.strip().zfill(5)) if isinstance(text, str) else text


def _without_offset(moment: time) -> time:
    if moment.tzinfo:
        raise ValueError("give the time on the plant's clock, and its zone as `timezone`")
    return moment


Weekdays = Annotated[tuple[str, ...], BeforeValidator(split_names), Field(min_length=1), AfterValidator(_weekdays)]
TimeOfDay = Annotated[time, BeforeValidator(_time_of_day), AfterValidator(_without_offset)]


class Shift(Checked):
    start: TimeOfDay
    end: TimeOfDay
    """On the next day, unless it is after ``start``."""
    days: Weekdays | None = None
    """The days on which it starts, if not the plant's ``working_days``."""

    @model_validator(mode="before")
    @classmethod
    def _from_text(cls, given: Any) -> Any:
        """A shift may be given as text, such as ``06:00-14:00``."""
        return (
            dict(zip(("start", "end"), given.replace("–", "-").split("-", 1), strict=False))
            if isinstance(given, str)
            else given
        )

    @property
    def offsets(self) -> tuple[timedelta, timedelta]:
        """Its start and end on the clock, from the midnight before it."""
        start, end = (timedelta(hours=at.hour, minutes=at.minute, seconds=at.second) for at in (self.start, self.end))
        return start, end + _DAY * (end <= start)


class Calendar(Checked):
    shifts: dict[str, Shift] = {}
    """With none, a working day is planned whole."""
    working_days: Weekdays = WEEK
    holidays: Annotated[tuple[date, ...], BeforeValidator(split_names)] = ()
    """No shift starts on these."""

    @model_validator(mode="after")
    def _shifts_are_apart(self) -> Calendar:
        fortnight = sorted(
            (shift.offsets[0] + number * _DAY, shift.offsets[1] + number * _DAY, name)
            for number, day in enumerate(WEEK * 2)
            for name, shift in self.shifts.items()
            if day in (shift.days or self.working_days)
        )
        for (_, end, name), (start, _, other) in pairwise(fortnight):
            if start < end:
                raise ValueError(f"the shifts {name} and {other} overlap, and each moment can count for only one")
        return self

    @property
    def has_calendar(self) -> bool:
        return bool(self.shifts or self.holidays or self.working_days != WEEK)

    def shifts_on(self, day: date) -> dict[str, Shift]:
        """The shifts that start on this day, by name."""
        every = self.shifts or {"all day": Shift(start=time(), end=time())}
        weekday = None if day in self.holidays else WEEK[day.weekday()]
        return {name: shift for name, shift in every.items() if weekday in (shift.days or self.working_days)}
