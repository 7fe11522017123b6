"""Which tasks an experiment has: folders, sets of them, a data set's instances, or those mined from a repository."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

from agentlab.config.experiment import Experiment, load_experiment
from agentlab.config.settings import RepositorySettings
from agentlab.config.validation import Problems
from agentlab.core.errors import UserError, choices
from agentlab.core.hashing import digest
from agentlab.core.mined import RECORD, MinedFolder
from agentlab.core.parameters import is_unset
from agentlab.core.project import Project
from agentlab.core.records import Manifest
from agentlab.core.run_folder import RunFolder
from agentlab.runner.mixing import mining_changes, refuse_mixing
from agentlab.tasks.command import CommandTask
from agentlab.tasks.kinds import load_task
from agentlab.tasks.protocol import Task
from agentlab.tasks.swebench.dataset import load_dataset

TASK_FILES = ("task.json", "task.toml")


@dataclass(frozen=True)
class TaskSet:
    tasks: list[Task]
    notes: list[str] = field(default_factory=list)  # what a user must hear about the selection
    lacking: list[str] = field(default_factory=list)
    dropped: set[str] = field(default_factory=set)  # from the sets that the tasks are in
    mining: dict[str, Any] | None = None  # the repository and the settings that chose tasks and prompts


def load_tasks(experiment: Experiment, *, may_spend: bool = False) -> TaskSet:
    """Mines what is missing. Only with `may_spend` does a model write prompts."""
    settings = experiment.settings
    if experiment.repository:
        return _mined(experiment, may_spend)
    if settings.repository and not settings.tasks:
        raise UserError(
            f"{experiment.name} runs on a repository's own tasks. Name one with --repo, "
            "or with `repo` under [repository]."
        )
    if settings.dataset is None:
        return _listed(experiment)
    found = load_dataset(settings.dataset, experiment.project, settings.tasks)
    notes = [f"{len(found.instances)} of the {found.available} instances of {found.source} are selected."]
    if found.lacking:
        notes.append(
            f"The data set lacks {len(found.lacking)} ids of the selection {settings.dataset.selection}, "
            f"which are left out: {', '.join(found.lacking)}."
        )
    return TaskSet(list(found.instances), notes, found.lacking)


def members(folder: Path) -> list[Path]:
    """The tasks of a set, less those dropped; or else the folder itself."""
    inner = sorted(path for path in folder.glob("[!._]*") if _is_task(path))
    if _is_task(folder) or not (inner or (folder / RECORD).exists()):
        return [folder]
    dropped = MinedFolder(folder).dropped()
    return [path for path in inner if path.name not in dropped]


def project_tasks(project: Project) -> dict[str, Path]:
    """By id, those in sets included."""
    folders = [*project.root.glob("data/tasks/[!._]*"), *project.available("task").values()]
    return {path.name: path for folder in folders for path in members(folder)}


def mined_folder(experiment: Experiment) -> Path:
    """Where a repository's tasks go: with those that `mine` put in tasks/, or else apart from the project's own."""
    assert experiment.repository is not None
    root, name = experiment.project.root, experiment.repository.name
    if (root / "tasks" / name / RECORD).exists() and _serves(root / "tasks" / name, experiment.repository):
        return root / "tasks" / name
    if root.is_relative_to(str(experiment.repository.repo)) and not experiment.project.exists():
        raise UserError(f"{root} is in the repository, which is never changed. Run this from another folder.")
    usual = root / "data" / "tasks" / name
    apart = usual.with_name(f"{name}-{digest(experiment.repository.repo)[:6]}")
    return usual if not apart.exists() and _serves(usual, experiment.repository) else apart


def _serves(folder: Path, settings: RepositorySettings) -> bool:
    """False if it holds the tasks of another repository of that name."""
    from agentlab.mining.history import Repository

    known = MinedFolder(folder).origins().get(settings.name)
    if known is None or (settings.repo in known.places and not Path(str(settings.repo)).exists()):
        return True
    return Repository(settings).origin(known) is not None


def _is_task(folder: Path) -> bool:
    return any((folder / name).exists() for name in TASK_FILES)


def task_folders(project: Project, name: str) -> list[Path]:
    """What one name stands for: a task, a set of tasks, or a task in one of the project's sets."""
    folder = None
    if name not in project.available("task") and "/" not in name:
        sets = (project.root / "data" / "tasks" / name, Path(name))
        folder = next(filter(Path.is_dir, sets), None) or project_tasks(project).get(name)
    folder = folder or project.path_of("task", name)
    if not (found := members(folder.absolute())):
        raise UserError(f"{folder} holds no task that was not dropped. Mine some more.")
    return found


def _load(project: Project, names: Iterable[str]) -> list[Task]:
    problems, folders = Problems(), list[Path]()
    for name in names:
        with problems.collect():
            folders += task_folders(project, name)
    tasks: dict[str, Task] = {}
    for folder in dict.fromkeys(folders):
        with problems.collect():
            task = load_task(folder)
            if tasks.setdefault(task.id, task) is not task:
                raise UserError(
                    f"two tasks are named {task.id!r}, and would share their results. Rename one."
                )
    problems.raise_all()
    return list(tasks.values())


def _listed(experiment: Experiment) -> TaskSet:
    tasks, table = _load(experiment.project, experiment.tasks), experiment.settings.repository
    sets = {folder.parent for task in tasks if (folder := getattr(task, "folder", None))}
    dropped = {name for folder in sets for name in MinedFolder(folder).left_out()}
    if table is None or table.describe is None:
        return TaskSet(tasks, dropped=dropped)
    prompts = (task.description_file(table.describe) for task in tasks if isinstance(task, CommandTask))
    if not any(map(Path.exists, prompts)):
        raise UserError(
            f"{table.describe} wrote no prompt for these tasks. Run `agentlab mine --describe` first."
        )
    tasks = with_descriptions(tasks, table.describe, RunFolder(experiment.out).recorded())
    return TaskSet(tasks, dropped=dropped, mining={"describe": table.describe})


def with_descriptions(tasks: list[Task], model: str | None, run: Manifest | None) -> list[Task]:
    """That model's prompts, unless a person edited the task's own, or the run began without one."""
    if model is None:
        return tasks
    sets = {task.folder.parent for task in tasks if isinstance(task, CommandTask)}
    unedited = {(one.task, one.prompt) for folder in sets for one in MinedFolder(folder).commits().values()}
    plain = {name for name, entry in run.tasks.items() if entry.statement != "model"} if run else set()
    return [
        task.described_by(model)
        if isinstance(task, CommandTask)
        and task.id not in plain
        and (task.id, digest(task.statement)) in unedited
        else task
        for task in tasks
    ]


def _mining(settings: RepositorySettings, folder: Path) -> dict[str, Any]:
    origin = MinedFolder(folder).origins().get(settings.name)
    paths = {
        name: ",".join(sorted({str(PurePosixPath(path)) for path in getattr(settings, name) or ()}))
        for name in ("path", "having")
    }
    chosen = settings.model_dump(include={"since", "describe"})
    return {"root": origin and origin.root, "folder": folder.name, **paths, **chosen}


def _mined(experiment: Experiment, may_spend: bool) -> TaskSet:
    """A run keeps the tasks that it has, however many commits have come since."""
    from agentlab.mining.miner import mine_for

    repository = experiment.repository
    assert repository is not None
    folder, limit, run = mined_folder(experiment), repository.limit, RunFolder(experiment.out)
    manifest = run.recorded()
    began = manifest.settings.get("mining") if manifest else None
    if began and (changed := list(mining_changes(began, _mining(repository, folder)))):
        if may_spend:
            refuse_mixing(run, changed)
        manifest = None
    present = [path.name for path in members(folder) if path != folder]
    if names := experiment.settings.tasks:
        if unknown := [name for name in names if name not in present]:
            raise UserError(f"{folder} has no task {unknown[0]!r}. {choices(unknown[0], present[:20])}")
    else:
        names = [name for name in manifest.tasks if name in present] if manifest else []
        if len(names) < limit:
            payer = run.path if may_spend else None
            found = [str(record.task) for record in mine_for(experiment, folder, payer) if record.kept]
            names = list(dict.fromkeys([*names, *found]))
        names = names[:limit]
    return TaskSet(
        with_descriptions([load_task(folder / name) for name in names], repository.describe, manifest),
        [f"The {len(names)} tasks are in {folder}."],
        dropped=MinedFolder(folder).left_out(),
        mining=_mining(repository, folder),
    )


def locate(
    experiment: str | None = None,
    *,
    model: str | None = None,
    repo: str | Path | None = None,
    out: str | Path | None = None,
) -> Path:
    """The run folder that these parameters name."""
    if not is_unset(out):
        return Path(str(out)).expanduser().resolve()
    loaded = load_experiment(experiment, {"model": model, "repo": repo})
    if loaded.repository and (run := RunFolder(loaded.out)).exists():
        mined_from = run.manifest().settings.get("mining", {}).get("folder")
        if mined_from not in (None, mined_folder(loaded).name):
            raise UserError(f"{run.path} is a run of another repository of that name. Name yours with `out`.")
    return loaded.out
