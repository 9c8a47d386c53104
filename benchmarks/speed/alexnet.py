"""Training ``alexnet``, from the stored dataset to the last step, leaving out start-up."""

import random
from functools import partial
from pathlib import Path

import numpy as np
import torch
from benchmarks.speed import plain_networks
from benchmarks.speed.harness import Bench, seconds, warm_ray
from PIL import Image, ImageEnhance, ImageFilter
from torch.utils.data import DataLoader, Dataset

import millsight
from millsight.config.settings import TrainSettings
from millsight.pipelines.catalog import config_for, plan_job
from millsight.training.batches import batches, load_here
from millsight.training.network import has_bfloat16
from millsight.vocabulary import STATES
from millsight_models.alexnet import AlexNet

EXAMPLES = 64
AUGMENTATIONS = [
    lambda image: image,
    *(
        lambda image, way=way: image.transpose(way)
        for way in (Image.ROTATE_90, Image.FLIP_LEFT_RIGHT, Image.FLIP_TOP_BOTTOM)
    ),
    *(
        lambda image, kind=kind: kind(image).enhance(random.uniform(0.7, 1.3))
        for kind in (ImageEnhance.Brightness, ImageEnhance.Color, ImageEnhance.Contrast)
    ),
    lambda image: image.filter(ImageFilter.GaussianBlur(2)),
]


class Jpegs(Dataset):
    def __init__(self, folder: Path) -> None:
        self.files = [
            (file, y) for y, state in enumerate(STATES) for file in sorted(folder.rglob(f"{state}/*.jpg"))[:EXAMPLES]
        ]

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        file, y = self.files[index]
        image = random.choice(AUGMENTATIONS)(Image.open(file))
        return torch.from_numpy(np.array(image)).permute(2, 0, 1) / 127.5 - 1, y


def run(bench: Bench) -> None:
    plain_networks.assert_identical(AlexNet(6), plain_networks.alexnet(6), torch.randn(2, 3, 227, 227))
    fleet = bench.fleet(machines=2, hours=2)
    folder = bench.made(
        "two-machines", lambda out: millsight.preprocess("state", fleet / "logs", out, labels=fleet / "labels.csv")
    )
    jpegs = Jpegs(bench.made("jpegs", lambda out: millsight.export(folder, out)))
    assert len(jpegs) == 6 * EXAMPLES
    short = {"alexnet": {"examples": EXAMPLES, "distinct_examples": None, "epochs": 1, "five_states": False}}
    settings = TrainSettings(preset="paper", training=short)
    config = config_for("state", "alexnet", settings)
    sampler = plan_job(millsight.inspect(folder).output, "alexnet", config, settings, ["m01", "m02"], []).sampler

    def ours() -> float:
        model = millsight.train(folder, bench.fresh("out"), preset="paper", training=short)
        return seconds(lambda: list(batches(sampler, load_here))) + model.manifest.details["training"]["loop_s"]

    def plain(*, bfloat16: bool) -> float:
        network, loader = plain_networks.alexnet(6), DataLoader(jpegs, batch_size=config.batch_size, shuffle=True)
        return seconds(
            lambda: plain_networks.train(network, loader, learning_rate=config.learning_rate, bfloat16=bfloat16)
        )

    others = {
        "plain PyTorch reading JPEGs": partial(plain, bfloat16=False),
        "the same in bfloat16": partial(plain, bfloat16=True),
    }
    if not has_bfloat16():
        del others["the same in bfloat16"]
    with warm_ray():
        bench.compare(f"alexnet, {len(jpegs)} images", ours, others)
