"""Window features the usual ways, as scripts: python plain_cuts.py {ray,pandas} SOURCE OUT.parquet."""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

WINDOW = 200
CHANNELS = [str(number) for number in range(7)]


def features(signals: np.ndarray) -> np.ndarray:
    windows = signals[:, : signals.shape[1] // WINDOW * WINDOW].reshape(7, -1, WINDOW)
    return np.stack([windows.max(2), windows.mean(2), windows.var(2)], axis=1).ravel()


def with_pandas(files: list[str]) -> pa.Table:
    import pandas as pd

    windows = [features(pd.read_csv(file, header=None, dtype=np.float32).to_numpy().T) for file in files]
    return pa.table({"file": files, "windows": windows})


def reduce_block(block: pa.Table) -> pa.Table:
    """A block holds whole files, one after another."""
    runs = pa.compute.run_end_encode(block["path"].combine_chunks())
    signals = np.stack([block[channel].to_numpy() for channel in CHANNELS])
    cuts = np.split(signals, runs.run_ends.to_numpy()[:-1], axis=1)
    return pa.table({"file": runs.values, "windows": [features(cut) for cut in cuts]})


def with_ray(files: list[str]) -> pa.Table:
    from pyarrow import csv

    from millsight.cluster.connection import connect

    connect()  # the same quick start as Millsight's
    import ray.data

    ray.data.DataContext.get_current().target_max_block_size = None  # or a file could be split inside a window
    rows = ray.data.read_csv(
        files,
        include_paths=True,
        override_num_blocks=len(files),
        read_options=csv.ReadOptions(column_names=CHANNELS),
        convert_options=csv.ConvertOptions(column_types=dict.fromkeys(CHANNELS, pa.float32())),
    )
    reduced = rows.map_batches(reduce_block, batch_format="pyarrow", batch_size=None)
    return pa.concat_tables(reduced.iter_batches(batch_format="pyarrow", batch_size=None))


if __name__ == "__main__":
    way, source, out = sys.argv[1:]
    cuts = sorted(str(path) for path in Path(source).rglob("c_*.csv"))
    pq.write_table({"ray": with_ray, "pandas": with_pandas}[way](cuts), out)
