"""What a wear network attends to."""

import numpy as np
import polars as pl
import torch

from millsight.arrays import Batch
from millsight.tasks.work import Tables
from millsight.training import network
from millsight.training.model import Model
from millsight.vocabulary import STAGES


def mean_attention(model: Model, examples: Batch) -> Tables:
    """The table ``attention``: each feature map's mean weight by stage. A network without attention has none."""
    loaded = network.load(model.info, model.weights)
    if (attention := dict(loaded.named_modules()).get("body.attention")) is None:
        return {}
    weights = []
    attention.register_forward_hook(lambda module, inputs, output: weights.append(output.cpu().numpy()))
    with torch.inference_mode():
        loaded(torch.from_numpy(examples["x"]).to(network.device()))
    rows = [
        (STAGES[code], channel, float(weight))
        for code in np.unique(examples["y"])
        for channel, weight in enumerate(weights[0][examples["y"] == code].mean(0))
    ]
    return {"attention": pl.DataFrame(rows, ["stage", "channel", "weight"], orient="row")}
