"""``score`` on a day of twenty machines at 20 Hz, with the default model."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pywt
import torch
from benchmarks.speed import plain_networks
from benchmarks.speed.harness import Bench, python, seconds, warm_ray
from PIL import Image

import millsight
from millsight.config.settings import PreprocessSettings
from millsight.state.signals.filtering import filtered_windows
from millsight.state.signals.scalogram import scales_of
from millsight.state.signals.transform import StateTransform

TIMED_WINDOWS = 256


def parse(files: list[Path]) -> list[pa.Table]:
    options = pyarrow.csv.ConvertOptions(column_types={"time": pa.timestamp("ms", "UTC"), "power_w": pa.float32()})
    return [pyarrow.csv.read_csv(file, convert_options=options) for file in files]


@torch.inference_mode()
def papers_way(signal: np.ndarray, network: torch.nn.Module, transform: StateTransform) -> None:
    from matplotlib import colormaps

    images = []
    for window in filtered_windows(signal, transform.window * np.arange(1, TIMED_WINDOWS + 1), transform):
        magnitude = np.abs(pywt.cwt(window - window.mean(), scales_of(transform), transform.wavelet)[0])
        colours = colormaps["jet"](magnitude / magnitude.max(), bytes=True)[..., :3]
        images.append(np.array(Image.fromarray(colours).resize((227, 227), Image.BILINEAR)))
    for batch in torch.from_numpy(np.stack(images)).split(32):
        network(batch.permute(0, 3, 1, 2).contiguous() / 127.5 - 1)


def run(bench: Bench) -> None:
    logs, model = bench.fleet(hours=24) / "logs", bench.state_model()
    files = sorted(logs.rglob("*.csv"))
    power = [table["power_w"].to_numpy() for table in parse(files)]
    transform, network = (
        StateTransform.derive(PreprocessSettings(), rate_hz=20.0, unit="W"),
        plain_networks.alexnet(6).eval(),
    )
    windows = sum(map(len, power)) / transform.window  # with no overlap, so one label in 3.2 s to our sixty-four
    bench.compare(
        "score, a fleet-day, whole command",
        lambda: python("-m", "millsight", "score", model, logs, bench.fresh("out")),
        {
            f"PyWavelets, an image and AlexNet ({TIMED_WINDOWS} windows timed)": lambda: (
                seconds(lambda: papers_way(power[0], network, transform)) * windows / TIMED_WINDOWS
            )
        },
    )
    with warm_ray():
        results = millsight.score(model, logs, bench.fresh("out"))
        energy_kwh = sum(values.sum(dtype=np.float64) for values in power) / 20 / 3.6e6
        np.testing.assert_allclose(results.table("intervals")["energy_kwh"].sum(), energy_kwh, rtol=1e-3)
        bench.compare(
            "the same, leaving out start-up",
            lambda: millsight.score(model, logs, bench.fresh("out")),
            {"pyarrow.csv merely parsing": lambda: parse(files)},
        )
