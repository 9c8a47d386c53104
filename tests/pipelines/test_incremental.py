"""A rerun does only what a change touches, and equals a run from scratch."""

import logging
import shutil

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import millsight


@pytest.fixture
def steps(caplog):
    """Runs a call, and gives how many pieces of work each of its steps had to do."""
    caplog.set_level(logging.INFO, "millsight")

    def steps(call, *arguments, **options):
        caplog.clear()
        call(*arguments, **options)
        return {title.split()[0]: int(count) for title, count in (record.args for record in caplog.records)}

    return steps


def assert_same_tables(folder, other):
    """As a plain reader sees them, without the manifest. It finds machines in the order of their parts' checksums."""
    names = sorted({path.parent.name for path in folder.glob("*/*.parquet")})
    assert names == sorted({path.parent.name for path in other.glob("*/*.parquet")})
    for name in names:
        tables = (pl.read_parquet(each / name) for each in (folder, other))
        assert_frame_equal(
            *(rows.sort("machine", maintain_order=True) if "machine" in rows else rows for rows in tables)
        )


def test_preprocess_redoes_only_what_changed(steps, cutters, work, tmp_path):
    source = shutil.copytree(cutters, tmp_path / "source")
    call, labels = (millsight.preprocess, "wear", source, tmp_path / "dataset"), {"labels": work / "wear.csv"}
    assert steps(*call, **labels) == {"Reading": 120, "Writing": 3}
    assert steps(*call, **labels) == {}

    shutil.copy(source / "c1/c1/c_1_040.csv", source / "c1/c1/c_1_041.csv")
    shutil.copy(source / "c1/c1/c_1_002.csv", source / "c1/c1/c_1_020.csv")
    shutil.rmtree(source / "c6")
    assert steps(*call, **labels, prune=True) == {"Reading": 2, "Writing": 1}
    assert steps(*call, **labels, wear_limit_um=120) == {"Writing": 2}
    millsight.preprocess("wear", source, tmp_path / "scratch", **labels, wear_limit_um=120)
    assert_same_tables(tmp_path / "dataset", tmp_path / "scratch")
    assert steps(*call, **labels, window=4) == {"Reading": 81, "Writing": 2}


def test_score_redoes_only_what_changed(steps, fleet, state_dataset, state_model, tmp_path):
    for machine in ("m01", "m02"):
        (tmp_path / "logs" / machine).mkdir(parents=True)
        rows = pl.read_csv(fleet / f"logs/{machine}/2026-01-05.csv")[:5000]
        rows.write_csv(tmp_path / f"logs/{machine}/monday.csv")
    model = shutil.copytree(state_model, tmp_path / "model")
    call = millsight.score, model, tmp_path / "logs", tmp_path / "results"
    assert steps(*call) == {"Reading": 2, "Comparing": 2, "Predicting": 2, "Answering": 2, "Concluding": 2}
    assert steps(*call) == {}

    rows.with_columns(pl.col("time").str.replace("01-05", "01-06")).write_csv(tmp_path / "logs/m02/tuesday.csv")
    assert steps(*call) == {"Reading": 1, "Comparing": 1, "Predicting": 1, "Answering": 1, "Concluding": 2}
    assert steps(*call, tariff={"price_per_kwh": 0.2}) == {"Answering": 2, "Concluding": 1}
    millsight.train(state_dataset, model, arch="threshold")
    assert steps(*call) == {"Reading": 3, "Comparing": 2, "Predicting": 3, "Answering": 2, "Concluding": 2}
    millsight.score(model, tmp_path / "logs", tmp_path / "scratch")
    assert_same_tables(tmp_path / "results", tmp_path / "scratch")


def test_a_failed_run_leaves_the_last_output_whole(cutters, tmp_path):
    source = shutil.copytree(cutters / "c1", tmp_path / "source")
    before = millsight.preprocess("wear", source, tmp_path / "dataset").table("samples")
    for file in source.glob("c1/*.csv"):
        file.write_bytes(b"")
    with pytest.raises(millsight.MillsightError, match="No cut can be used"):
        millsight.preprocess("wear", source, tmp_path / "dataset")
    assert_frame_equal(millsight.inspect(tmp_path / "dataset").table("samples"), before)
