"""Checkpoints: one file, in a folder named after all that the training depends on.

So they are written atomically, and a run resumes from no other run's, which Ray Train's own do not promise.
"""

import json
import time
from collections.abc import Callable

import numpy as np
import safetensors.numpy

from millsight.files import storage
from millsight.learning.architecture import Fitted, Session
from millsight.learning.model import to_bytes

EVERY_S = 20.0


def has_checkpoint(folder: str) -> bool:
    return storage.exists(_url(folder))


def load_checkpoint(folder: str) -> Fitted | None:
    try:
        arrays = safetensors.numpy.load(storage.read_bytes(_url(folder)))
    except FileNotFoundError:
        return None
    return Fitted(arrays, json.loads(arrays.pop("log").tobytes()))


def checkpointed(folder: str, *, epochs: int, show: Callable[[int], None]) -> Session:
    """A session that resumes from the folder, saves to it now and then, and tells ``show`` how many epochs are done."""
    saved_at = time.monotonic()

    def after_epoch(done: int, checkpoint: Callable[[], Fitted]) -> None:
        nonlocal saved_at
        if done == 1 < epochs or time.monotonic() - saved_at > EVERY_S:
            fitted = checkpoint()
            log = np.frombuffer(json.dumps(fitted.log).encode(), np.uint8)
            storage.write_bytes(_url(folder), to_bytes(fitted.weights | {"log": log}), durable=True)
            saved_at = time.monotonic()
        show(done)

    return Session(checkpoint=load_checkpoint(folder), after_epoch=after_epoch)


def _url(folder: str) -> str:
    return f"{folder}/checkpoint"
