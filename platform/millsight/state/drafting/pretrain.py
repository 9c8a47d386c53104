"""Train the drafting network on made-up machines.

``python -m millsight.state.drafting.pretrain`` rewrites the shipped weights, in about six minutes of one core.
"""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from millsight.state.drafting.features import BEATS_PER_STEP, FEATURES, Scale, describe
from millsight.state.drafting.network import WEIGHTS, Drafter, to_bytes
from millsight.state.drafting.practice import made_up_log
from millsight.state.drafting.training import CROP_STEPS, cross_entropy, optimise
from millsight.vocabulary import STATES

_LOG_STEPS, _BATCH = 3072, 16


def practice_set(machines: int) -> tuple[Tensor, Tensor]:
    """Features, (machines, steps, ``FEATURES``), and states, (machines, steps, beats)."""
    x = torch.empty(machines, _LOG_STEPS, FEATURES, dtype=torch.bfloat16)
    y = torch.empty(machines, _LOG_STEPS, BEATS_PER_STEP, dtype=torch.int8)
    for seed in range(machines):
        signal, rate_hz, states = made_up_log(seed, seconds=780)
        features = describe(signal, Scale.fit(signal[~np.isnan(signal)]), rate_hz=rate_hz)
        x[seed] = torch.from_numpy(features.T[:_LOG_STEPS])
        y[seed] = torch.from_numpy(states.reshape(-1, BEATS_PER_STEP)[:_LOG_STEPS])
    return x, y


def pretrain(x: Tensor, y: Tensor, *, updates: int) -> Drafter:
    torch.manual_seed(0)
    network, sample = Drafter(), y[:, ::16, 0]
    weights = torch.bincount(sample[sample >= 0], minlength=len(STATES)) ** -0.7

    def next_loss() -> Tensor:
        logs = torch.randint(len(x), (_BATCH, 1))
        steps = torch.randint(_LOG_STEPS - CROP_STEPS, (_BATCH, 1)) + torch.arange(CROP_STEPS)
        with torch.autocast("cpu", torch.bfloat16):
            logits = network(x[logs, steps].mT)
        return cross_entropy(logits, y[logs, steps], weights)

    optimise(network, next_loss, updates, rate=6e-3)
    return network


if __name__ == "__main__":
    torch.set_num_threads(1)
    Path(__file__).with_name(WEIGHTS).write_bytes(to_bytes(pretrain(*practice_set(11_000), updates=15_000)))
