"""Training ``cca-cnn`` with the paper's config through Ray Train, leaving out start-up."""

import torch
from benchmarks.speed import plain_networks
from benchmarks.speed.harness import Bench, warm_ray

import millsight
from millsight_models.cca_cnn import CcaCnn

EPOCHS, SAMPLES, BATCH = 10, 6000, 256


def run(bench: Bench) -> None:
    x, y = torch.rand(SAMPLES, 21, 100), torch.randint(3, (SAMPLES,))
    plain_networks.assert_identical(CcaCnn(), plain_networks.CcaCnn(), x[:8])

    def ours() -> float:
        model = millsight.train(bench.wear_dataset(), bench.fresh("out"), preset="paper", epochs=EPOCHS)
        training = model.manifest.details["training"]
        assert training["curve"][-1]["steps"] == EPOCHS * round(SAMPLES / BATCH)
        return training["loop_s"]

    def plain() -> None:
        batches = (
            (x[rows], y[rows])
            for _ in range(EPOCHS)
            for rows in torch.randperm(SAMPLES).split(BATCH)[: round(SAMPLES / BATCH)]
        )
        plain_networks.train(plain_networks.CcaCnn(), batches, learning_rate=1e-4)

    plain()
    with warm_ray():
        bench.compare(f"cca-cnn, {EPOCHS} epochs", ours, {"a plain PyTorch loop on tensors in memory": plain})
