"""Replaying a training step as a CUDA graph, which spares Python the launching of hundreds of small kernels."""

from collections.abc import Callable

import torch
from torch import Tensor

_PLAIN_STEPS = 3
"""They come first, so that the optimiser's state and each library's workspace exist before the capture."""


class Graphed:
    """``step``, for inputs of one shape. It must keep its results in tensors that outlive it."""

    def __init__(self, step: Callable[..., None]) -> None:
        self.step, self.calls = step, 0
        self.graph, self.stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        self.inputs: list[Tensor] = []

    def __call__(self, *inputs: Tensor) -> None:
        self.calls += 1
        if self.calls <= _PLAIN_STEPS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                self.step(*inputs)
            torch.cuda.current_stream().wait_stream(self.stream)
            return
        if not self.inputs:
            self.inputs = [each.clone() for each in inputs]
            with torch.cuda.graph(self.graph, stream=self.stream, capture_error_mode="thread_local"):
                self.step(*self.inputs)
        for captured, given in zip(self.inputs, inputs, strict=True):
            captured.copy_(given)
        self.graph.replay()
