"""How Ray Train's workers find each other. Import it only after ``cluster.connect``."""

import os
import uuid
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import ray
import torch.distributed as dist
from ray.train.torch.config import TorchConfig, _TorchBackend

from millsight.stages.cluster import EMBEDDED


@dataclass
class Rendezvous(TorchConfig):
    """On the embedded Ray they meet in a file, since torch's own store listens on every interface, for anyone."""

    @property
    def backend_cls(self) -> Any:
        return _Backend


class _Backend(_TorchBackend):
    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        if len(worker_group) == 1:  # it has nobody to meet
            return
        if EMBEDDED not in os.environ:
            super().on_start(worker_group, backend_config)
            return
        node: Any = ray._private.worker.global_worker.node
        url = f"file://{node.get_session_dir_path()}/rendezvous-{uuid.uuid4().hex}"
        backend = "nccl" if worker_group.get_resources_per_worker().get("GPU") else "gloo"
        size, timeout = len(worker_group), timedelta(seconds=backend_config.timeout_s)

        def join(rank: int) -> None:
            dist.init_process_group(backend, url, timeout, world_size=size, rank=rank)

        ray.get([worker_group.execute_single_async(rank, join, rank) for rank in range(size)])
