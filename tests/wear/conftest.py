"""A shop's table of statistics, and a model of it."""

import numpy as np
import polars as pl
import pytest

import millsight


def statistics(tool, *, life=40, gain=1.0):
    """Wear reaches 330 µm at the last cut."""
    rng, cuts = np.random.default_rng(list(tool.encode())), np.arange(1, life + 1)
    wear = 330 * cuts / life
    signals = {"force_mean": 100 + wear, "force_max": 150 + 2 * wear, "sound_rms": 1 + wear / 300}
    noisy = {name: gain * values * rng.lognormal(0, 0.02, life) for name, values in signals.items()}
    return pl.DataFrame({"tool": tool, "cut": cuts, **noisy, "wear_um": wear})


@pytest.fixture(scope="session")
def table_of():
    return statistics


@pytest.fixture(scope="session")
def shop():
    return pl.concat(statistics(f"T{n}", life=30 + 5 * n, gain=0.9 + n / 25) for n in range(5))


@pytest.fixture(scope="session")
def shop_model(shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    millsight.preprocess("wear", shop, folder / "dataset")
    millsight.train(folder / "dataset", folder / "model", training={"forests": {"trees": 20}})
    return folder / "model"
