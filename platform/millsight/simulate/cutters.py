"""Three-flute cutters run to the end of their life, in the layout and number format of PHM2010."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from millsight.arrays import Floats
from millsight.errors import UsageError
from millsight.filesystems import storage
from millsight.simulate.folder import claim_folder

FLUTES = 3
TURNS_PER_SAMPLE = 10_400 / 60 / 50_000

# Typical whole-cut levels at four degrees of wear, rounded from PHM2010 (PHM Society, 2010 Data Challenge).
# The columns are force x, y, z (N), vibration x, y, z (g) and AE-RMS (V).
WEAR_UM = np.array([30, 80, 112, 200])
MEANS = np.array(
    [
        [1.5, 1.4, 0.6, 0, 0, 0, 0.04],
        [5.1, 4.4, 4.2, 0, 0, 0, 0.10],
        [10.6, 5.9, 5.8, 0, 0, 0, 0.12],
        [17.0, 8.2, 10.6, 0, 0, 0, 0.27],
    ]
)
SPREADS = np.array(
    [
        [1.7, 2.8, 1.7, 0.08, 0.08, 0.08, 0.013],
        [3.5, 6.7, 7.0, 0.09, 0.10, 0.11, 0.028],
        [14.8, 8.4, 15.8, 0.13, 0.14, 0.15, 0.030],
        [46.0, 16.0, 26.5, 0.24, 0.25, 0.30, 0.075],
    ]
)
NOISE_SHARE = np.array([0.15, 0.15, 0.15, 0.85, 0.85, 0.85, 0.6])
GAIN_SPREAD = np.array([0.08, 0.08, 0.08, 0.25, 0.25, 0.25, 0.15])


def write_cutters(out: str, *, tools: int = 3, cuts: int = 315, rows: int = 2200, seed: int = 0) -> None:
    """Write ``OUT/c1/c1/c_1_001.csv`` and so on, and a wear table ``OUT/c1/c1_wear.csv`` for each tool.

    Each tool lives its whole life in ``cuts`` cuts of ``rows`` samples.
    """
    if min(tools, cuts, rows) < 1 or seed < 0:
        raise UsageError("tools, cuts and rows must be at least 1, and seed at least 0.")
    numbers = [1, 4, 6, 2, 3, 5, *range(7, tools + 1)][:tools]
    tables = {n: f"c{n}/c{n}_wear.csv" for n in numbers}
    files = {n: [f"c{n}/c{n}/c_{n}_{cut:03}.csv" for cut in range(1, cuts + 1)] for n in numbers}
    out = claim_folder(out, [name for n in numbers for name in (tables[n], *files[n])])

    for number in numbers:
        wear_rng, signal_rng = np.random.default_rng([seed, number]).spawn(2)
        wear = flute_wear(wear_rng, cuts=cuts)
        table = pl.DataFrame(wear, schema=[f"flute_{i + 1}" for i in range(FLUTES)], orient="row")
        text = table.with_row_index("cut", offset=1).write_csv(float_precision=8)
        storage.write_bytes(f"{out}/{tables[number]}", text.encode())
        for name, signals in zip(files[number], cut_signals(signal_rng, wear, rows=rows), strict=True):
            storage.write_bytes(f"{out}/{name}", _as_csv(signals))


def flute_wear(rng: np.random.Generator, *, cuts: int) -> Floats:
    """Flank wear in µm, shape (cuts, flutes): a quick break-in, steady growth, then acceleration."""
    life = np.linspace(0, 1, cuts)[:, None]
    first, broken_in, steady, last = rng.uniform([24, 62, 60, 165], [38, 76, 78, 220])
    knee = rng.uniform(0.45, 0.6)
    break_in = 1 - np.exp(-life / (rng.uniform(0.03, 0.05) * rng.uniform(0.7, 1.3, FLUTES)))
    failing = (np.maximum(life - knee, 0) / (1 - knee)) ** rng.uniform(1.7, 2.6, FLUTES)
    shares = rng.uniform(0.93, 1.07, FLUTES)
    wear = first + (broken_in - first) * break_in + steady * life + (last - broken_in - steady) * failing
    return np.asarray(wear * shares / shares.mean())


def cut_signals(rng: np.random.Generator, wear: Floats, *, rows: int) -> Iterator[Floats]:
    """One recording of shape (7, rows) for each row of ``wear`` (cuts, flutes)."""
    gains = rng.lognormal(0, GAIN_SPREAD)[:, None]
    orders = np.array([1, 2, FLUTES, 2 * FLUTES, 3 * FLUTES, 4 * FLUTES])
    phases = np.exp(2j * np.pi * rng.random((len(gains), len(orders))))
    tones = np.exp(2j * np.pi * TURNS_PER_SAMPLE * np.outer(orders, np.arange(rows)))
    noise_share = NOISE_SHARE[:, None]

    for flutes in wear:
        worn = flutes.mean()
        # Unequal flutes show once a turn, and a blunt edge strikes harder, which lifts the upper harmonics.
        runout, blunt = 0.1 + 3 * flutes.std() / worn, worn / WEAR_UM[-1]
        weights = np.array([runout, runout / 2, 1, 0.2 + 0.4 * blunt, 0.1 + 0.3 * blunt, 0.2 * blunt])
        weights = np.sqrt(2) * weights / np.linalg.norm(weights) * np.exp(2j * np.pi * rng.random() * orders)
        periodic = ((weights * phases) @ tones).real
        wave = np.sqrt(1 - noise_share**2) * periodic + noise_share * rng.standard_normal(periodic.shape)
        hardness = rng.lognormal(0, 0.04) * rng.lognormal(0, 0.03, gains.shape)
        yield gains * hardness * (_level(MEANS, worn) + _level(SPREADS, worn) * wave)


def _level(levels: Floats, wear_um: float) -> Floats:
    """Each channel's level at this wear, shape (7, 1). Past the table, its last slope goes on."""
    knots, extended = [*WEAR_UM, 2 * WEAR_UM[-1] - WEAR_UM[-2]], np.vstack([levels, 2 * levels[-1] - levels[-2]])
    return np.array([[np.interp(wear_um, knots, channel)] for channel in extended.T])


def _as_csv(signals: Floats) -> bytes:
    """Three decimals at most and no trailing zeros: ``0.91``, ``-1``, ``-0``."""
    text = pl.DataFrame(signals.round(3), orient="col").write_csv(include_header=False, float_scientific=False)
    return text.replace(".0,", ",").replace(".0\n", "\n").encode()
