"""The fetch stage: install what an experiment needs, list its tasks and arms, and check that the tasks are sound."""

from dataclasses import asdict, dataclass, replace
from functools import singledispatch
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentlab import sandbox
from agentlab.config.experiment import Experiment
from agentlab.config.settings import REHEARSAL
from agentlab.core.hashing import files_under
from agentlab.core.mined import RECORD, MinedFolder
from agentlab.core.progress import say
from agentlab.runner.arm import PreparedArm
from agentlab.runner.grading import release
from agentlab.runner.plan import choose_sandbox, prepare_arms
from agentlab.runner.run import install_agents, install_language_servers
from agentlab.runner.selection import load_tasks
from agentlab.sandbox import grading_pool, jobs_that_fit, opener, resources_from
from agentlab.tasks.check import TaskCheck, check_task
from agentlab.tasks.command import CommandTask
from agentlab.tasks.folder import FolderTask
from agentlab.tasks.kinds import require_gradable
from agentlab.tasks.protocol import Task
from agentlab.tasks.swebench.instance import Instance

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class Inventory:
    tasks: "pd.DataFrame"
    arms: "pd.DataFrame"
    selection: "pd.DataFrame"  # a row per repository and language
    lacking: list[str]  # ids of a named selection that the data set does not have
    mined: Path | None  # the folder of mined tasks that these come from


def gather(experiment: Experiment) -> Inventory:
    """No task's image is pulled."""
    import pandas as pd

    keyless = replace(experiment, settings=experiment.settings.model_copy(update={"model": REHEARSAL}))
    found, arms = load_tasks(keyless), prepare_arms(keyless)
    tasks = pd.DataFrame(map(_task_row, found.tasks)).dropna(axis="columns", how="all")
    selection = _selection(tasks, found.tasks)
    for note in [*found.notes, *_disk_note(selection, experiment)]:
        say(note)
    install_language_servers(arms, found.tasks)
    if "image" not in tasks:  # which build an image needs is known only once it is pulled
        install_agents(arms, sandbox.choose(experiment.settings.sandbox), None)
    return Inventory(tasks, pd.DataFrame(map(_arm_row, arms)), selection, found.lacking, _mined(found.tasks))


def _mined(tasks: list[Task]) -> Path | None:
    folders = (task.folder.parent for task in tasks if isinstance(task, CommandTask))
    return next((folder for folder in folders if (folder / RECORD).exists()), None)


def _task_row(task: Task) -> dict[str, Any]:
    about = {name: value for name, value in asdict(task.about).items() if name != "source"}
    return {"task": task.id, **about, **_sizes(task), "image": task.start.image}


@singledispatch
def _sizes(task: Task) -> dict[str, int]:
    return {"solution_files": len(task.reference_files)}


@_sizes.register
def _(task: FolderTask) -> dict[str, int]:
    files = [task.repo / name for name in files_under(task.repo)]
    lines = sum(path.read_bytes().count(b"\n") for path in files if path.is_file())
    return {"repo_lines": lines, "solution_files": len(task.reference)}


@_sizes.register
def _(task: Instance) -> dict[str, int]:
    return dict(zip(("solution_files", "solution_lines"), task.patch_size, strict=True))


def _selection(table: "pd.DataFrame", tasks: list[Task]) -> "pd.DataFrame":
    groups = table.groupby([name for name in ("repo", "language") if name in table], dropna=False)
    summary = groups.size().to_frame("tasks")
    for unit in ("files", "lines"):
        if (column := f"solution_{unit}") in table:
            summary[f"median_{unit}"], summary[f"max_{unit}"] = groups[column].median(), groups[column].max()
    if instances := {task.repo: task for task in tasks if isinstance(task, Instance)}:
        kinds = [instances[repo] for repo in summary.index.get_level_values("repo")]
        summary["disk_gb"] = [
            round(kind.shared_gb + count * kind.own_gb, 1)
            for kind, count in zip(kinds, summary["tasks"], strict=True)
        ]
    return summary.sort_values("tasks", ascending=False, kind="stable").reset_index()


def _disk_note(selection: "pd.DataFrame", experiment: Experiment) -> list[str]:
    if "disk_gb" not in selection:
        return []
    kept = (
        "Only a few are kept at a time."
        if experiment.removes_images
        else "remove_images = true keeps only a few."
    )
    return [f"Their images take very roughly {selection['disk_gb'].sum():.0f} GiB of disk in all. {kept}"]


def _arm_row(arm: PreparedArm) -> dict[str, Any]:
    entry = arm.entry()
    tools = "the agent's own" if entry.tools is None else ", ".join(entry.tools)
    about = entry.model_dump(include={"description", "agent", "agent_version"})
    return {"arm": arm.name, "tools": tools, **about}


def check_tasks(experiment: Experiment, max_images: int | None, *, again: bool = True) -> list[TaskCheck]:
    settings, found = experiment.settings, load_tasks(experiment)
    tasks, images = found.tasks, {task.start.image for task in found.tasks} - {None}
    if max_images is not None and len(images) > max_images:
        say(f"Not checked, since that takes {len(images)} images. Run: agentlab check {experiment.name}")
        return [TaskCheck(task.id, None, [], None, None, task.about.tests) for task in tasks]
    for note in found.notes:
        say(note)
    require_gradable(tasks)
    kind = choose_sandbox(settings.sandbox, tasks)
    resources = resources_from(settings.resources.model_dump(), kind)
    jobs = settings.jobs or jobs_that_fit(kind, resources)
    with grading_pool(opener(kind, resources), jobs) as (pool, open_sandbox):

        def check(task: Task) -> TaskCheck:
            if not again and (proved := _proved_by_mining(task)):
                return proved
            result = check_task(task, open_sandbox)
            if task.start.image or task.start.environment:  # these take long
                say(f"{task.id}: {'sound' if result.ok else 'broken'}")
            if experiment.removes_images:
                release(kind, task.start.image)
            return result

        return list(pool.map(check, tasks))


def _proved_by_mining(task: Task) -> TaskCheck | None:
    if not isinstance(task, CommandTask):
        return None
    record = MinedFolder(task.folder.parent).commits().get(task.settings.commit or "")
    if record is None or record.proof != task.proof:
        return None
    return TaskCheck(task.id, True, [], task.about.tests, record.pass_to_pass, task.about.tests)
