"""What data-parallel workers share, so that several take the very steps of one. Alone, each function does nothing."""

from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn


def rank_and_workers() -> tuple[int, int]:
    return (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)


def gather[T](value: T) -> list[T]:
    """Every worker's value, in the order of ranks."""
    values = [value] * rank_and_workers()[1]
    if len(values) > 1:
        dist.all_gather_object(values, value)
    return values


def total(value: Tensor) -> Tensor:
    """The sum over workers, through which gradients flow."""
    summed: Tensor = _Total.apply(value) if rank_and_workers()[1] > 1 else value
    return summed


def parallel(network: nn.Module) -> nn.Module:
    """Average the network's gradients over workers, and take its batch norms' statistics over all of them."""
    if rank_and_workers()[1] == 1:
        return network
    if next(network.parameters()).is_cuda:
        nn.SyncBatchNorm.convert_sync_batchnorm(network)
    for layer in network.modules():
        if type(layer) in (nn.BatchNorm1d, nn.BatchNorm2d):
            layer.__class__ = _CpuSyncBatchNorm
    return nn.parallel.DistributedDataParallel(network, broadcast_buffers=False, gradient_as_bucket_view=True)


class _Total(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, value: Tensor) -> Tensor:
        dist.all_reduce(value := value.clone())
        return value

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return total(gradients[0])


class _CpuSyncBatchNorm(nn.BatchNorm2d):
    """Torch's own refuses CPUs. This needs only the sum over workers, which gloo has."""

    running_mean: Tensor
    running_var: Tensor
    num_batches_tracked: Tensor
    momentum: float

    def _check_input_dim(self, input: Tensor) -> None:
        """Channels are on axis 1, and any axes may follow."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training:
            return super().forward(input)
        x, axes = input.float(), [0, *range(2, input.dim())]
        own_mean = x.mean(axes, keepdim=True)
        moments = torch.stack(
            [torch.ones_like(own_mean), own_mean, (x - own_mean).square().mean(axes, keepdim=True)]
        ).double()
        ones, means, spreads = moments
        count, sums, squares = total(torch.stack([ones, means, spreads + means.square()]) * (x.numel() // x.shape[1]))
        mean, variance = sums / count, squares / count - (sums / count).square()
        with torch.no_grad():
            self.running_mean.lerp_(mean.flatten().float(), self.momentum)
            self.running_var.lerp_((variance * count / (count - 1)).flatten().float(), self.momentum)
            self.num_batches_tracked += 1
        scale = self.weight.view_as(mean) * (variance + self.eps).rsqrt().float()
        return torch.addcmul(self.bias.view_as(mean), x - mean.float(), scale).to(input.dtype)
