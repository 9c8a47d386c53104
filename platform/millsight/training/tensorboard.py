"""Learning curves as a TensorBoard event file."""

import tempfile
from dataclasses import asdict
from pathlib import Path

from millsight.training.log import Epoch


def events(curve: list[Epoch]) -> bytes:
    """Every event has the time 0, so that one curve always gives the same bytes."""
    from tensorboardX.event_file_writer import RecordWriter
    from tensorboardX.proto.event_pb2 import Event
    from tensorboardX.summary import scalar

    with tempfile.TemporaryDirectory() as folder:
        writer = RecordWriter(f"{folder}/events")
        writer.write(Event(file_version="brain.Event:2").SerializeToString())
        for epoch in curve:
            for name, value in asdict(epoch).items():
                if name not in ("epoch", "steps") and value is not None:
                    tag = f"{name.removeprefix('held_out_')}/{'held_out' if 'held_out' in name else 'training'}"
                    writer.write(Event(step=epoch.epoch, summary=scalar(tag, value)).SerializeToString())
        writer.close()
        return Path(folder, "events").read_bytes()
