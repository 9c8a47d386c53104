"""The networks are the papers'."""

import pytest
import torch
from torch import nn

from millsight_models import unet
from millsight_models.alexnet import AlexNet, ResponseNorm
from millsight_models.cca_cnn import CcaCnn, Cnn, SeCnn
from millsight_models.lenet5 import LeNet5
from millsight_models.resnet18 import ResNet18


@pytest.mark.parametrize(
    ("network", "count"), [(CcaCnn, 164_231), (Cnn, 164_227), (AlexNet, 56_888_709), (ResNet18, 11_179_077)]
)
def test_parameter_counts(network, count):
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in network().parameters()) == count


@pytest.mark.parametrize("network", [CcaCnn, SeCnn, Cnn])
def test_wear_blocks_have_the_papers_shapes(network):
    model, shapes = network(), []
    for block in (model.first, model.second, model.third):
        block.register_forward_hook(lambda _, __, output: shapes.append((output.shape[3], output.shape[1])))
    assert model(torch.randn(2, 21, 100)).shape == (2, 3)
    assert shapes == [(49, 42), (23, 84), (10, 168)]


def test_the_papers_sigmoid_caps_confidence():
    model = CcaCnn(sigmoid_output=True).eval()
    assert model(1e4 * torch.randn(64, 21, 100)).softmax(1).max() < 0.58


def test_alexnet_has_the_papers_shapes():
    with torch.device("meta"):
        x, shapes = torch.empty(1, 3, 227, 227), []
        for layer in AlexNet():
            x = layer(x)
            if isinstance(layer, nn.Conv2d):
                shapes.append((*x.shape[1:3], layer.groups))
    assert shapes == [(96, 55, 1), (256, 27, 2), (384, 13, 1), (384, 13, 2), (256, 13, 2)]
    assert x.shape == (1, 5)


@pytest.mark.parametrize("network", [LeNet5, ResNet18])
def test_image_networks_take_the_papers_image(network):
    assert network(classes=6)(torch.randn(2, 3, 227, 227)).shape == (2, 6)


def test_response_norm_equals_torchs():
    x = 50 * torch.randn(2, 96, 5, 5, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(ResponseNorm(96)(x), nn.LocalResponseNorm(5, k=2)(x))


def test_the_unet_looks_tens_of_seconds_around_and_no_further_than_its_reach():
    torch.manual_seed(0)
    x = torch.randn(1, 4, 2048, requires_grad=True)
    unet.UNet(4, 6).eval()(x)[0, :, 1024 : 1024 + unet.STRIDE].sum().backward()
    seen = x.grad[0].abs().sum(0).nonzero()
    assert 1024 - unet.REACH <= seen.min() < 1024 - 120
    assert 1024 + 120 < seen.max() < 1024 + unet.STRIDE + unet.REACH
