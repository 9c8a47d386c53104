"""Each network's default training on a GPU, beside a plain loop in bfloat16 on inputs that are already there.

Millsight's time is that of its whole fit: reading the dataset, drawing examples, building the network, and its encoder.
"""

import time
from functools import partial

import torch
from benchmarks.speed import plain_networks
from benchmarks.speed.harness import Bench

import millsight
from millsight.config.settings import TrainSettings
from millsight.pipelines.catalog import config_for, labelled_groups, plan_job, task_named
from millsight.tasks.training_job import TrainingJob
from millsight.training import batches, network

_TIMED_STEPS = 400


def plain(job: TrainingJob) -> float:
    """Its steps are all alike, so only some are timed."""
    ours, config = network.build(job.info), job.info.config
    batch = network.on_device(next(batches.batches(job.sampler, batches.load_here)))
    with torch.no_grad():
        x, y = ours.encoder.eval()(batch["x"]).contiguous(), batch["y"].long().clamp(min=0)
    usual = {"alexnet": partial(plain_networks.alexnet, 6), "cca-cnn": plain_networks.CcaCnn}.get(job.info.arch)
    body = usual().cuda() if usual else ours.body.to(memory_format=torch.contiguous_format)
    for steps in (10, _TIMED_STEPS):
        torch.cuda.synchronize()
        began = time.perf_counter()
        plain_networks.train(body, [(x, y)] * steps, learning_rate=1e-5, bfloat16=True)
    torch.cuda.synchronize()
    return (time.perf_counter() - began) / _TIMED_STEPS * batches.steps_per_epoch(job.sampler) * config.epochs


def run(bench: Bench) -> None:
    print(torch.cuda.get_device_name(), "with torch", torch.__version__)
    for task, folder in (("wear", bench.wear_dataset()), ("state", bench.state_dataset())):
        dataset = millsight.inspect(folder).output
        for arch, architecture in task_named(task).architectures.items():
            if architecture.is_network and arch != "drafter":
                config = config_for(task, arch, settings := TrainSettings())
                job = plan_job(dataset, arch, config, settings, labelled_groups(dataset), [])
                job.with_config({"epochs": 1, "examples": 64}).fit()  # loads the kernels
                logs = []

                def ours(job: TrainingJob = job, logs: list = logs) -> None:
                    logs.append(job.fit()[1])

                bench.compare(arch, ours, {"a plain PyTorch loop in bfloat16": partial(plain, job)})
                print(f"  of which {logs[-1].loop_s:.3g} s from the first step to the last", flush=True)
