"""Checking that every node of a cluster sees the inputs and the output."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from millsight.cluster.capacity import Capacity
from millsight.cluster.connection import is_at_hand
from millsight.errors import MillsightError, StorageError
from millsight.filesystems import storage


def require_visible(paths: Iterable[str]) -> None:
    for path in paths:
        if storage.is_local(path) and not storage.exists(path):
            raise MillsightError(
                f"Some nodes of this cluster cannot see {path}. Use an s3:// URL, or a folder that every node mounts."
            )


def require_shared(*urls: str) -> None:
    """On a cluster of several nodes, refuse a local path that some node cannot see, or a bucket that it cannot read."""
    if not is_at_hand():
        return
    capacity = Capacity.of_cluster()
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    paths = [Path(url) for url in urls if storage.is_local(url)]
    # A node that failed to mount a folder still has it, empty.
    contents = [str(next(path.iterdir(), path)) for path in paths if path.is_dir()]
    here = ray.get_runtime_context().get_node_id()
    look: Any = ray.remote(num_cpus=0)(_look)
    looks = [
        look.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=True))
        for node in ray.nodes()
        if node["Alive"] and node["NodeID"] != here
    ]
    if paths and not looks and capacity.total("CPU") and not ray.cluster_resources().get("CPU"):
        looks = [look.options(num_cpus=1)]  # the first worker to come
    for complaint in filter(None, ray.get([each.remote([*urls, *contents]) for each in looks])):
        raise MillsightError(complaint)


def _look(urls: list[str]) -> str | None:
    """The complaint is a value, since Ray would print every node's exception but the first."""
    try:
        require_visible(urls)
        for url in urls:
            storage.exists(url)
    except (MillsightError, StorageError) as error:
        return f"On a worker node: {error}" if isinstance(error, StorageError) else str(error)
    return None
