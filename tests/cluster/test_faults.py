"""Each stage on three nodes that share only S3, broken at a seeded random point of its progress and run again."""

import json
import math
import random
import re
import shutil
import time
from contextlib import suppress
from datetime import timedelta
from functools import cache
from itertools import count, product

import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal

import millsight
from cluster.rig import PATIENCE_S, cli, error_line, family, kill, printed_so_far, succeed, wait_for
from millsight.artifacts.artifact import PART_NAME, Artifact
from millsight.filesystems import storage

pytestmark = pytest.mark.faults

TRIALS = 6
DATASET, MODEL, CUTTERS = "s3://plant/out/wear/dataset", "s3://plant/out/wear/model", "s3://plant/cutters"
LOGS, STATE_MODEL = "s3://plant/fleet/logs", "s3://plant/state-model"
COMMANDS = {
    "preprocess": ["preprocess", "wear", CUTTERS],
    "train": ["train", "--arch=cca-cnn", "--workers=2", "--epochs=40", "--holdout=c6", DATASET],
    "tune": ["tune", f"--trials={TRIALS}", "--holdout=c6", DATASET],
    "score": ["score", MODEL, CUTTERS],
    "preprocess-state": ["preprocess", "state", "--labels=s3://plant/fleet/labels.csv", LOGS],
    "score-state": ["score", STATE_MODEL, LOGS],
}
EARLIER = {"score": "s3://plant/earlier/cuts", "score-state": "s3://plant/earlier/logs"}
"""The sources of the history that a scoring run adds to."""
TRIES = [
    *product(["preprocess", "train", "tune", "score"], ["worker", "node", "driver", "outage"]),
    *zip(["preprocess-state", "score-state"] * 2, ["worker", "node", "driver", "outage"], strict=True),
]
AT_WORK = re.compile(r"ray::(Map|RayTrainWorker|ImplicitFunc)")


class Progress:
    """How far a run has come: the objects it has written so far, and its epochs."""

    def __init__(self, driver, folder):
        self.driver, self.folder, self.seen, self.epochs = driver, folder, set(), 0

    def __call__(self):
        names = storage.names_under(self.folder)
        self.seen |= {name for name in names if name.startswith("_work/") and "/scratch/" not in name}
        self.epochs = max([0, *map(int, re.findall(r"epochs: (\d+) of", printed_so_far(self.driver)))])
        return len(self.seen) + self.epochs


def follow(driver, progress, *, until):
    wait_for(lambda: progress() >= until or driver.poll() is not None, "the run")


@pytest.fixture(scope="module")
def earlier(fleet, tmp_path_factory):
    """Another tool's cuts, and the hour before the fleet's logs begin."""
    folder = tmp_path_factory.mktemp("earlier")
    (folder / "cuts/old").mkdir(parents=True)
    millsight.simulate("cutters", cutters := tmp_path_factory.mktemp("other"), cuts=8, rows=600, seed=1)
    for cut in range(1, 9):
        shutil.copy(cutters / f"c1/c1/c_1_{cut:03}.csv", folder / f"cuts/old/{cut}.csv")
    for log in fleet.glob("logs/*/*.csv"):
        (folder / "logs" / log.parent.name).mkdir(parents=True)
        rows = pl.read_csv(log, try_parse_dates=True).with_columns(pl.col("time") - timedelta(hours=1))
        rows.write_csv(folder / "logs" / log.parent.name / "earlier.csv")
    return folder


@pytest.fixture(scope="module")
def run(three_nodes, plant, fleet, state_model, earlier):
    for folder, url in ((fleet, "s3://plant/fleet"), (state_model, STATE_MODEL), (earlier, "s3://plant/earlier")):
        filesystem, path = storage.locate(url)
        filesystem.put(str(folder), path, recursive=True)

    def run(stage, folder):
        if stage in EARLIER and not storage.exists(f"{folder}/manifest.json"):
            succeed(three_nodes.drive(cli(*COMMANDS[stage][:2], EARLIER[stage], folder, "--config", plant)))
        return three_nodes.drive(cli(*COMMANDS[stage], folder, "--config", plant))

    return run


def history_in(folder):
    """Each tool's cuts or each machine's hours, read whole."""
    stored = Artifact.open(folder)
    if stored.manifest.task == "wear":
        return dict(stored.table("cuts").group_by("tool").len().rows())
    return dict(stored.table("intervals").group_by("machine").agg((pl.col("end") - pl.col("start")).sum()).rows())


@pytest.fixture(scope="module")
def undisturbed(run):
    @cache
    def of(stage):
        folder = f"s3://plant/undisturbed/{stage}"
        driver = run(stage, folder)
        progress = Progress(driver, folder)
        follow(driver, progress, until=math.inf)
        succeed(driver)
        return Artifact.open(folder), progress()

    return of


def busy_workers(cluster):
    found = []
    for node in cluster.nodes[1:]:
        for process in family(node):
            with suppress(psutil.NoSuchProcess):
                if AT_WORK.match(" ".join(process.cmdline())):
                    found.append((node, process))
    return found


def strike(fault, driver, cluster, s3, chance):
    """Break the run and see it to its end. False if it was over too soon."""
    if fault == "driver":
        driver.kill()
        return driver.wait() < 0
    if fault == "outage":
        s3.stop()
        try:
            if driver.wait(PATIENCE_S) != 0:
                assert "Cannot reach 127.0.0.1" in error_line(driver)
        finally:
            s3.start()
        return driver.returncode != 0
    while not (busy := busy_workers(cluster)):
        if driver.poll() is not None:
            return False
        time.sleep(0.02)
    node, worker = chance.choice(busy)
    if fault == "node":
        cluster.remove(node)
        cluster.add_worker("--num-cpus=1")
    else:
        worker.kill()
    succeed(driver)  # it needs no rerun
    return True


def holds_nothing(cluster):
    groups = [group for group in cluster.listed("placement_groups") if group["state"] != "REMOVED"]
    actors = [actor for actor in cluster.listed("actors") if actor["state"] != "DEAD"]
    return not groups and not any(AT_WORK.match(f"ray::{actor['class_name']}") for actor in actors)


def finished_trials(folder):
    pages = [name for name in storage.names_under(folder) if name.startswith("_work/journal/")]
    records = [item for page in pages for item in json.loads(storage.read_bytes(f"{folder}/{page}")).items()]
    return {key: record["facts"] for key, record in records if "by_fold" in record["facts"]}


@pytest.mark.parametrize(("stage", "fault"), TRIES)
def test_a_rerun_equals_an_undisturbed_run(three_nodes, s3, run, undisturbed, stage, fault):
    expected, length = undisturbed(stage)
    chance = random.Random(f"{stage} {fault}")
    for attempt in count(1):
        assert attempt < 5, "the run kept ending before the fault"
        folder, moment = f"s3://plant/disturbed/{stage}-{fault}-{attempt}", chance.uniform(0.1, 0.9) * length / attempt
        driver = run(stage, folder)
        progress = Progress(driver, folder)
        before = history_in(folder) if stage in EARLIER else {}
        try:
            follow(driver, progress, until=moment)
            time.sleep(chance.uniform(0, 0.2))
            if strike(fault, driver, three_nodes, s3, chance):
                break
            succeed(driver)
        finally:
            kill(driver)
    wait_for(lambda: holds_nothing(three_nodes), "the cluster to be free")
    print(f"{stage}, {fault}: attempt {attempt}, at {moment:.0f} of {length}")

    assert not before or all(history_in(folder)[group] >= amount for group, amount in before.items())
    assert not s3.keys_in(s3.contents(folder))  # checkpoints and Ray's own files are still there
    trials = finished_trials(folder)
    has_checkpoint = any(name.endswith("/checkpoint_manager_snapshot.json") for name in storage.names_under(folder))
    printed = succeed(run(stage, folder))
    actual = Artifact.open(folder)
    published = {name for name in storage.names_under(folder) if re.fullmatch(PART_NAME, name)}
    assert published == {part.name for part in actual.manifest.parts}
    if stage == "train":
        assert ("Resuming from a checkpoint" in printed) >= has_checkpoint
        assert actual.manifest.details["training"]["curve"] == expected.manifest.details["training"]["curve"]
        assert actual.manifest.details["metrics"] == expected.manifest.details["metrics"]
    elif stage == "tune":
        assert finished_trials(folder).items() >= trials.items()
        assert len(finished_trials(folder)) == len(actual.table("trials")) == TRIALS
        assert actual.table("trials")["min_leaf"].n_unique() == TRIALS
        assert set(actual.table("trials")["status"]) <= {"complete", "stopped early"}
    else:
        for table in {part.table for part in expected.manifest.parts}:
            assert_frame_equal(actual.table(table), expected.table(table))
