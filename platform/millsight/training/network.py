"""Building a network behind its encoder, and predicting with it, on a GPU where there is one."""

import inspect
import pkgutil
from collections import OrderedDict
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from millsight.arrays import Batch, Floats, Weights
from millsight.errors import MillsightError
from millsight.training.architecture import Classifier, ModelInfo
from millsight.training.encoder import Encoder


def device() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")


def has_bfloat16() -> bool:
    """Whether the device has instructions for it."""
    if torch.cuda.is_available():
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))


def mixed_precision(network: nn.Sequential) -> torch.autocast:
    """Bfloat16 has float32's range, so it needs no loss scaling. Other devices use float32."""
    pays = device().type == "cuda" or cast(Encoder, network.encoder).is_large
    return torch.autocast(device().type, torch.bfloat16, enabled=pays and has_bfloat16())


def build(info: ModelInfo[Any]) -> nn.Sequential:
    """A freshly seeded network with the parts ``encoder`` and ``body``."""
    torch.manual_seed(info.config.seed)
    encoder = info.view.encoder(info)
    body = pkgutil.resolve_name(str(info.architecture.learner))
    offered = info.config.model_dump() | encoder.offers | {"inputs": encoder.inputs, "classes": len(info.classes)}
    arguments = {name: offered[name] for name in inspect.signature(body).parameters if name in offered}
    network = nn.Sequential(OrderedDict(encoder=encoder, body=body(**arguments)))
    network.to(device(), memory_format=torch.channels_last)  # type: ignore[call-overload]
    return network


def on_device(batch: Batch) -> dict[str, Any]:
    """With ``x`` and ``y`` as tensors where the network is."""
    return batch | {name: torch.as_tensor(batch[name], device=device()) for name in ("x", "y")}


def to_arrays(tensors: dict[str, Tensor]) -> Weights:
    return {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}


def to_tensors(arrays: Weights) -> dict[str, Tensor]:
    return {name: torch.from_numpy(np.require(array, requirements="W")) for name, array in arrays.items()}


def load(info: ModelInfo[Any], weights: Weights) -> nn.Sequential:
    network = build(info).eval()
    try:
        network.load_state_dict(to_tensors(weights))
    except RuntimeError as error:
        raise MillsightError(f"The model's weights are not those of the {info.arch} in its manifest.") from error
    return network


@torch.inference_mode()
def logits_of(network: nn.Sequential, x: Floats) -> Tensor:
    with mixed_precision(network):
        batches = to_tensors({"x": x})["x"].split(cast(Encoder, network.encoder).batch_size)
        return torch.cat([network(batch.to(device())).float() for batch in batches])


def classifier(info: ModelInfo[Any], weights: Weights) -> Classifier:
    network = load(info, weights)
    codes, classes = info.codes, len(info.all_classes)

    def classify(x: Floats) -> Floats:
        known = logits_of(network, x).softmax(1).cpu().numpy()
        probabilities = np.zeros((len(known), classes, *known.shape[2:]), np.float32)
        probabilities[:, codes] = known
        return probabilities

    return classify
