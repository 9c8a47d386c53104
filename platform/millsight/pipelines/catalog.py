"""From the names that users give to tasks, architectures and their configs."""

from collections.abc import Iterable
from typing import Any

from natsort import natsorted

from millsight.artifacts.artifact import Artifact
from millsight.config.architectures import ModelConfig, NetworkConfig, Range, Space
from millsight.config.checking import check
from millsight.config.settings import ONLY_FOR, FitSettings, TrainSettings, TuneSettings
from millsight.errors import MillsightError, UsageError
from millsight.tasks.protocol import Task
from millsight.tasks.training_job import TrainingJob
from millsight.training.architecture import Architecture, ModelInfo
from millsight.training.model import Model
from millsight.vocabulary import classes_of

TASKS = ("wear", "state")
_USUAL_GROUPS = 20
"""A network's default ``examples`` suit up to this many tools or machines, and grow in proportion beyond."""


def task_named(name: str) -> Task[Any]:
    if name == "wear":
        from millsight.wear.task import Wear

        return Wear()
    if name == "state":
        from millsight.state.task import State

        return State()
    raise UsageError(f"The task must be wear or state, not {name!r}.")


def architecture_named(task: str, arch: str) -> Architecture:
    """A name such as ``mlp:pca`` is an architecture with its ``features``."""
    known = task_named(task).architectures
    if (name := arch.partition(":")[0]) not in known:
        raise UsageError(f"The {task} task has no architecture {name!r}; it has {', '.join(known)}.")
    return known[name]


def architectures_asked(task: str, settings: FitSettings) -> tuple[str, ...]:
    """Those named; or else the task's default or, with a preset, its paper's comparison, the paper's own first."""
    known = task_named(task)
    return tuple(dict.fromkeys(settings.arch)) or (known.paper if settings.preset else tuple(known.architectures)[:1])


def one_architecture(task: str, settings: FitSettings) -> str:
    if len(settings.arch) > 1:
        raise UsageError("--arch takes one architecture here. Compare several with evaluate.")
    return architectures_asked(task, settings)[0]


def check_training(sections: dict[str, dict[str, Any]]) -> None:
    """Refuse values under ``training`` that no architecture of that name takes. Both tasks have a ``forest``."""
    for arch, values in sections.items():
        configs = _configs_named(arch)
        check(max(configs, key=lambda config: len(config.model_fields)), values, where=f"training.{arch}.")


def _configs_named(arch: str) -> list[type[ModelConfig]]:
    known = (task_named(task).architectures.get(arch.partition(":")[0]) for task in TASKS)
    if not (configs := [architecture.config for architecture in known if architecture]):
        raise UsageError(f"The settings name an architecture {arch!r}, and there is none.")
    return configs


def refuse_unused(options: Iterable[str], tasks: set[str]) -> None:
    """An option must serve one of the tasks that a command works on."""
    for name in options:
        if name in ONLY_FOR and ONLY_FOR[name] not in tasks:
            raise UsageError(
                f"--{name.replace('_', '-')} is for the {ONLY_FOR[name]} task, and this is {min(tasks)}. Leave it out."
            )


def refuse_unused_in_fitting(options: dict[str, Any], calls: list[tuple[str, FitSettings]]) -> None:
    """``calls`` are the dataset and the settings of each source that a command works on."""
    tasks, chosen = set[str](), dict[str, Architecture]()
    for dataset, settings in calls:
        tasks.add(task := Artifact.open(dataset, "dataset").manifest.task)
        start = isinstance(settings, TrainSettings) and settings.start_from
        archs = [info_of(Artifact.open(start, "model")).arch] if start else architectures_asked(task, settings)
        chosen |= {
            arch: architecture_named(task, arch)
            for arch in archs
            if not start or arch in task_named(task).architectures
        }
        if "folds" in options and settings.preset == "paper-leaky":
            raise UsageError("--preset paper-leaky tests on a random split, so it takes no --folds.")
    refuse_unused(options, tasks)
    networks, names = [each for each in chosen.values() if each.is_network], ", ".join(chosen)
    if chosen and not networks and (unused := sorted(options.keys() & {"epochs", "workers"})):
        raise UsageError(f"--{unused[0]} is for networks, and not for {names}. Choose one with --arch.")
    is_sweep = any(isinstance(settings, TuneSettings) for _, settings in calls)
    if options.get("preset") == "paper" and not any(each.paper or (is_sweep and each.paper_grid) for each in networks):
        raise UsageError(f"--preset paper changes nothing for {names}, which neither paper has.")


def config_for(task: str, arch: str, settings: FitSettings, *, beneath: dict[str, Any] | None = None) -> ModelConfig:
    """The architecture's defaults, then ``beneath``, the preset, the plant's file and the options."""
    (base, _, features), architecture = arch.partition(":"), architecture_named(task, arch)
    check_training(settings.training)
    values = (beneath or {}) | (architecture.paper if settings.preset else {}) | {"seed": settings.seed}
    values |= settings.training.get(base, {}) | settings.training.get(arch, {})
    values |= {"epochs": settings.epochs} if settings.epochs else {}
    values = _known(architecture, values) | ({"features": features} if features else {})
    return check(architecture.config, values, where=f"training.{arch}.")


def space_for(task: str, arch: str, settings: TuneSettings) -> tuple[Space, bool]:
    """What to search, and whether it is the paper's grid. Every end and choice is checked before any trial runs."""
    architecture = architecture_named(task, arch)
    check_training({name: {} for name in settings.search})
    grid = architecture.paper_grid if settings.preset and arch not in settings.search else {}
    space = grid or settings.search.get(arch) or architecture.space
    if not (space := {name: values for name, values in space.items() if not (name == "features" and ":" in arch)}):
        raise UsageError(f"{arch} has nothing to tune. Give it a space under `search` in the plant's file.")
    checked: Space = {}
    for name, values in space.items():
        given = (values.low, values.high) if isinstance(values, Range) else values
        typed = [getattr(check(architecture.config, {name: each}, where=f"search.{arch}."), name) for each in given]
        checked[name] = Range(low=typed[0], high=typed[1], log=values.log) if isinstance(values, Range) else typed
    return checked, bool(grid)


def info_of(model: Artifact) -> ModelInfo[Any]:
    """Format 1 stored one recipe for all architectures, of which each takes its own fields."""
    stored = model.manifest.settings
    architecture = architecture_named(stored["task"], stored["arch"])
    values = _known(architecture, architecture.config.migrated(stored["recipe"]))
    config = check(architecture.config, values, where=f"{model.folder}: ")
    return ModelInfo(
        stored["task"], stored["arch"], architecture, tuple(stored["classes"]), config, stored["transform"]
    )


def load_model(stored: Artifact) -> Model:
    return Model.load(stored, info_of(stored))


def _known(architecture: Architecture, values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if name in architecture.config.model_fields}


def labelled_groups(dataset: Artifact) -> list[str]:
    groups = natsorted({part.group or "" for part in dataset.parts("samples") if any(part.classes)})
    if not groups:
        raise MillsightError(f"{dataset.folder} has no labels. Preprocess it with --labels.")
    return groups


def plan_job(
    dataset: Artifact,
    arch: str,
    config: ModelConfig,
    settings: FitSettings,
    trained_on: list[str],
    tested_on: list[str],
    *,
    classes: tuple[str, ...] = (),
) -> TrainingJob:
    """The model knows the classes in its labels, or ``classes`` if it starts from one that knows those."""
    manifest, task, groups = dataset.manifest, task_named(dataset.manifest.task), set(trained_on)
    coded = classes_of(task.name, manifest.settings)

    def labelled_in(some: set[str]) -> tuple[str, ...]:
        counts = zip(*(part.classes for part in dataset.parts("samples") if part.group in some), strict=True)
        labelled = (name for name, of_parts in zip(coded, counts, strict=False) if any(of_parts))
        return tuple(name for name in labelled if name not in config.classes_left_out)

    if tested_on and config.classes_left_out and not labelled_in(set(tested_on)):
        raise MillsightError(
            f"Every label of {', '.join(tested_on)} is {' or '.join(config.classes_left_out)}, which this model leaves "
            "out, so there is nothing to test on. Choose another --holdout, or fewer --folds."
        )
    present = labelled_in(groups)
    classes = classes or present
    if new := [name for name in present if name not in classes]:
        raise MillsightError(f"The labels have {', '.join(new)}, which the model does not know. Train a new one.")
    architecture = architecture_named(task.name, arch)
    is_measured = task.is_measured(dataset, architecture)
    if len(classes) < 2 and not is_measured:
        raise MillsightError(
            f"Every label of {', '.join(trained_on)} is {' or '.join((*classes, *config.classes_left_out))}, "
            "and a model needs two classes."
            + (" Set a wear limit that suits these tools, with --wear-limit-um." * (task.name == "wear"))
        )
    if isinstance(config, NetworkConfig):
        if config.batch_size < settings.workers:
            raise UsageError(
                f"--workers {settings.workers} needs {settings.workers} examples a step at least, and the batch_size "
                f"of {arch} is {config.batch_size}."
            )
        if "examples" not in config.model_fields_set and len(groups) > _USUAL_GROUPS:
            config = config.model_copy(update={"examples": config.examples * len(groups) // _USUAL_GROUPS})
    absent = [name for name in classes if name not in coded]
    transform = manifest.settings | ({"states": [*coded, *absent]} if absent else {})
    info = ModelInfo(task.name, arch.partition(":")[0], architecture, classes, config, transform)
    info.view.check(info)
    lean = Artifact(dataset.folder, manifest.model_copy(update={"inputs": {}, "details": {}}))  # it travels to workers
    return TrainingJob(task, lean, info, trained_on, tested_on, settings, is_measured=is_measured)
