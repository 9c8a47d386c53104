"""The state task's settings for turning logs into samples, and the sizes that follow from the sample rate."""

import math
from typing import Self

import pywt

from millsight.config.checking import Checked
from millsight.config.settings import PreprocessSettings
from millsight.errors import UsageError
from millsight.readers.durations import SECOND
from millsight.vocabulary import STATES

QUARTER_HOUR = 900 * SECOND
_BLOCK_TICKS = 2**21
CONTEXT_STEPS = 416
"""How far beyond a block its signal is kept, for a model to look at."""
_COLUMNS = 64


def kept_times(window: int) -> range:
    """The positions in a window at which its scalogram is kept: at most 64, evenly spaced."""
    hop = -(-window // _COLUMNS)
    return range(hop // 2, window, hop)


def precision_for(period: float) -> int:
    """PyWavelets' precision for wavelets of up to this many samples a cycle. With less, wide ones show stripes."""
    return math.ceil(math.log2(period)) + 11


class StateTransform(Checked):
    """How logs become samples. Datasets and models store it.

    It counts time in three sizes. A *tick* is one sample of the grid, a *beat* the ticks that share one label of a
    sequence network, and a *step* the beats that make one position of that network's input.
    """

    rate_hz: float
    """The grid's rate. Tick k begins k periods after the Unix epoch, or after the start of a file with no clock."""
    unit: str
    max_gap_s: float
    window: int
    cutoff_hz: float
    taps: int
    scales: int
    wavelet: str
    precision: int = 12
    """PyWavelets samples a wavelet at 2 ** precision points."""
    columns: tuple[str, ...] | None = None
    file_rate_hz: float | None = None
    file_unit: str | None = None
    states: tuple[str, ...] = STATES
    """A label's code is its position here."""
    own_rates_hz: tuple[float, float] | None = None
    """If set, each machine keeps its own unit, and its own rate as far as that lies between these."""
    context_s: float = 0
    """A lower bound on ``context``, in seconds."""

    @classmethod
    def derive(cls, settings: PreprocessSettings, *, rate_hz: float, unit: str) -> Self:
        """The transform for a grid of this rate, with defaults for the sizes that the settings leave open."""
        if (settings.cutoff_hz or 0) >= rate_hz / 2:
            raise UsageError(f"cutoff_hz must be below half of the sample rate, which is {rate_hz:g} Hz.")
        if not 16 <= (window := settings.window or 2 ** min(max(round(math.log2(3.2 * rate_hz)), 5), 8)) <= 8192:
            raise UsageError("A scalogram's window must be 16 to 8192 samples.")
        try:
            pywt.ContinuousWavelet(settings.wavelet)
        except ValueError, TypeError:
            raise UsageError(f"{settings.wavelet!r} is not a continuous wavelet of PyWavelets.") from None
        return cls(
            rate_hz=rate_hz,
            unit=unit,
            window=window,
            cutoff_hz=settings.cutoff_hz or 0.4 * rate_hz,
            taps=settings.taps | 1,  # an odd length delays by whole samples
            precision=precision_for(window / 2),
            file_rate_hz=settings.rate,
            file_unit=settings.unit,
            **settings.model_dump(include={"max_gap_s", "scales", "wavelet", "columns"}),
        )

    def for_logs(self, period_ns: int, unit: str) -> Self:
        """The transform for one machine's logs. It differs from this one only if ``own_rates_hz`` is set."""
        if not self.own_rates_hz:
            return self
        slowest, fastest = self.own_rates_hz
        return self.model_copy(update={"rate_hz": min(max(SECOND / period_ns, slowest), fastest), "unit": unit})

    @property
    def period_ns(self) -> int:
        return round(SECOND / self.rate_hz)

    @property
    def beat(self) -> int:
        """Ticks in a beat. There are about twenty beats a second at most."""
        return max(1, round(self.rate_hz / 20))

    @property
    def beats_per_step(self) -> int:
        return max(1, round(self.rate_hz / self.beat / 4))

    @property
    def step(self) -> int:
        """Ticks in a step, which is about a quarter of a second."""
        return self.beat * self.beats_per_step

    @property
    def context(self) -> int:
        """How many ticks of signal are kept on each side of a block, for a model to look at."""
        return max(CONTEXT_STEPS * self.step, self.window + self.taps, round(self.context_s * self.rate_hz))

    @property
    def context_ns(self) -> int:
        return self.context * self.period_ns

    @property
    def block_ns(self) -> int:
        """A machine's history is worked on in blocks of a UTC day, or less at high rates."""
        return next((n * QUARTER_HOUR for n in (96, 24, 4) if n * 900 * self.rate_hz <= _BLOCK_TICKS), QUARTER_HOUR)

    def tick_at(self, time_ns: int) -> int:
        """The first tick whose middle is not before this time."""
        return -((self.period_ns // 2 - time_ns) // self.period_ns)
