"""What a cluster can run, and the resources that each task or worker asks of it."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel

from millsight.cluster import internals
from millsight.cluster.connection import connect
from millsight.config.checking import check
from millsight.errors import MillsightError, UsageError

NODE_TYPES = "MILLSIGHT_NODE_TYPES"
"""YAML, as in cluster.yaml's ``available_node_types``."""
GPU_SHARE = 0.25
"""Of one GPU, for a scoring task or a small trial."""
_MOST_THREADS = 8


class _NodeType(BaseModel):
    resources: dict[str, float] = {}
    max_workers: int = 0


class _Scaling(BaseModel):
    available_node_types: dict[str, _NodeType] = {}
    head_node_type: str | None = None


def _usable(resources: dict[str, float]) -> dict[str, float]:
    """Ray counts the GPU of an Apple chip, such as M2, which CUDA cannot use."""
    is_apple = any(re.match(r"accelerator_type:(Apple|M\d\b)", name) for name in resources)
    return {name: amount for name, amount in resources.items() if not (is_apple and name == "GPU")}


@dataclass(frozen=True)
class Capacity:
    """What the cluster has or can scale to: the resources of each kind of node, and how many there may be."""

    nodes: list[tuple[dict[str, float], int]]

    @classmethod
    def of_cluster(cls) -> Capacity:
        """Ray does not tell a job what its autoscaler may start. ``ray up`` leaves that in a file; KubeRay does not."""
        connect()
        import ray

        present = cls([(_usable(node["Resources"]), 1) for node in ray.nodes() if node["Alive"]])
        if internals.EMBEDDED in os.environ or internals.started_here():  # a private Ray
            return present
        if text := os.environ.get(NODE_TYPES):
            return cls.of_config({"available_node_types": yaml.safe_load(text)}, where=f"{NODE_TYPES}: ")
        if (launched := Path("~/ray_bootstrap_config.yaml").expanduser()).exists():
            possible = cls.of_config(yaml.safe_load(launched.read_text()), where=f"{launched}: ")
            return possible if possible.total("CPU") else present
        return present

    @classmethod
    def of_config(cls, config: Any, *, where: str) -> Capacity:
        """From the content of a file like cluster.yaml."""
        scaling = check(_Scaling, config, where=where)
        kinds = scaling.available_node_types.items()
        return cls(
            [(kind.resources, 1 if name == scaling.head_node_type else kind.max_workers) for name, kind in kinds]
        )

    def total(self, resource: str) -> float:
        return sum(resources.get(resource, 0) * count for resources, count in self.nodes)

    def places(self, need: dict[str, float]) -> int:
        """How many workers with this need can run at once."""
        return sum(
            count * min(int(resources.get(name, 0) / amount + 1e-9) for name, amount in need.items())
            for resources, count in self.nodes
        )

    def share(self, tasks: int, *, gpu: float) -> dict[str, float]:
        """The resources for each of this many network tasks: ``gpu`` if there is any, or else the CPUs split evenly."""
        if self.total("GPU"):
            return {"CPU": 1, "GPU": gpu}
        return {"CPU": next((cpus for cpus in range(_MOST_THREADS, 1, -1) if self.places({"CPU": cpus}) >= tasks), 1)}

    def for_tasks(self, tasks: int, *, networks: bool) -> dict[str, float]:
        """The resources of each of this many tasks or trials."""
        need = self.share(tasks, gpu=GPU_SHARE) if networks else {"CPU": 1.0}
        if not self.places(need):
            raise MillsightError("This cluster has no node with a CPU, and cannot scale to one.")
        return need

    def for_workers(self, workers: int, *, runs: int = 1) -> dict[str, float]:
        """The resources of each worker of some training runs. A run that can never be placed is refused."""
        need = self.share(workers * runs, gpu=1)
        if self.places(need) < workers:
            raise UsageError(
                f"--workers {workers} needs {workers} {'GPUs' if 'GPU' in need else 'CPUs'} at once, and this cluster "
                f"has or can scale to {self.places(need)}."
            )
        return need
