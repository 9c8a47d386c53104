"""Every public call names, types and explains its parameters, and its example runs."""

import doctest
import inspect
import re

import polars as pl
import pytest

import millsight
from millsight.api import Predictor
from millsight.api.meanings import MEANINGS
from millsight.config import settings

CALLS = {name: call for name in millsight.__all__ if inspect.isfunction(call := getattr(millsight, name))}
CALLS["predict"] = Predictor.predict
ON_RAY = {"demo", "tune"}
"""Their examples run in tests/pipelines, where Ray is up."""


def run_example(call):
    (example,) = doctest.DocTestFinder(recurse=False).find(call, globs={})
    failed, tried = doctest.DocTestRunner().run(example)
    assert (failed, tried > 1) == (0, True)


@pytest.mark.parametrize("name", sorted(CALLS.keys() - ON_RAY))
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_example(CALLS[name])


@pytest.mark.parametrize("name", CALLS)
def test_each_parameter_is_named_typed_and_explained(name):
    parameters = [each for each in inspect.signature(CALLS[name]).parameters.values() if each.name != "self"]
    assert not [each for each in parameters if each.kind is each.VAR_KEYWORD or each.annotation is each.empty]
    assert re.findall(r"^(\w+) : .+\n    \w", CALLS[name].__doc__, re.M) == [each.name for each in parameters]


@pytest.mark.parametrize("name", ["inspect", "preprocess", "train", "evaluate", "tune", "score", "label"])
def test_the_keywords_are_the_commands_settings(name):
    fields = set(getattr(settings, f"{name.capitalize()}Settings").model_fields)
    parameters = inspect.signature(CALLS[name]).parameters
    keywords = {key for key, each in parameters.items() if each.kind is each.KEYWORD_ONLY}
    if name == "label":  # it reads only logs, and has no labels to read
        fields -= {"labels", "status_column", *(key for key, task in settings.ONLY_FOR.items() if task == "wear")}
    assert keywords - {"config", "prune", "review", "at"} == fields


def test_no_meaning_is_left_over():
    names = {(name, parameter) for name, call in CALLS.items() for parameter in inspect.signature(call).parameters}
    assert {key if (key := f"{name}.{each}") in MEANINGS else each for name, each in names} - {"self"} == set(MEANINGS)


def test_an_unknown_keyword_is_a_usage_error(tmp_path):
    with pytest.raises(millsight.UsageError, match="colour: no such setting"):
        millsight.train(tmp_path, tmp_path, colour="red")
    with pytest.raises(millsight.UsageError, match="hours does nothing in simulating cutters"):
        millsight.simulate("cutters", tmp_path, hours=1)


def test_a_column_may_stand_for_several_names(wear_dataset, tmp_path):
    model = millsight.train(wear_dataset, tmp_path, holdout=pl.Series(["c6"]), training={"forests": {"trees": 2}})
    assert model.manifest.details["held_out"] == ["c6"]


def test_only_calls_with_settings_speak_of_their_defaults():
    """The period of a report is never taken from the plant's file."""
    assert "left as None" in millsight.score.__doc__ and "left as None" not in millsight.report.__doc__
