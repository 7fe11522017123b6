"""The fetch stage: install what an experiment needs, list its tasks and arms, and check that the tasks are sound."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentlab.config.experiment import Experiment, load_experiment
from agentlab.config.parameters import OF_FETCH, takes
from agentlab.config.settings import REHEARSAL
from agentlab.core.errors import UserError
from agentlab.core.hashing import files_under
from agentlab.core.mined import RECORD, MinedFolder
from agentlab.core.parameters import Names, as_count, as_names, as_text
from agentlab.core.progress import say
from agentlab.core.project import Project
from agentlab.runner import language_servers
from agentlab.runner.arm import PreparedArm
from agentlab.runner.grading import in_sandboxes
from agentlab.runner.plan import choose_sandbox, prepare_arms
from agentlab.runner.run import install_agents, languages_to_serve
from agentlab.runner.selection import load_tasks
from agentlab.sandbox import choose
from agentlab.sandbox.protocol import Opener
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


@takes(OF_FETCH)
def fetch(experiment: str | Path | None = None, **parameters: Any) -> Inventory:
    """Install the programs that an experiment needs, and list its tasks and arms. It needs no key."""
    import pandas as pd

    keyless = load_experiment(experiment, parameters).changed(model=REHEARSAL)
    found, arms = load_tasks(keyless), prepare_arms(keyless)
    tasks = pd.DataFrame(map(_task_row, found.tasks)).dropna(axis="columns", how="all")
    selection = _selection(tasks, found.tasks)
    for note in found.notes:
        say(note)
    if "disk_gb" in selection:
        few = (
            "Only a few are kept at a time."
            if keyless.removes_images
            else "remove_images = true keeps only a few."
        )
        say(f"Their images take very roughly {selection['disk_gb'].sum():.0f} GiB of disk in all. {few}")
    language_servers.ensure(languages_to_serve(arms, found.tasks))
    if "image" not in tasks:  # none is pulled here, and which build an image needs is known only then
        install_agents(arms, choose(keyless.settings.sandbox), None)
    sets = (task.folder.parent for task in found.tasks if isinstance(task, CommandTask))
    mined = next((folder for folder in sets if (folder / RECORD).exists()), None)
    return Inventory(tasks, pd.DataFrame(map(_arm_row, arms)), selection, found.lacking, mined)


def _task_row(task: Task) -> dict[str, Any]:
    about = {name: value for name, value in asdict(task.about).items() if name != "source"}
    if isinstance(task, FolderTask):
        files = [task.repo / name for name in files_under(task.repo)]
        lines = sum(path.read_bytes().count(b"\n") for path in files if path.is_file())
        sizes = {"repo_lines": lines, "solution_files": len(task.reference)}
    elif isinstance(task, Instance):
        sizes = dict(zip(("solution_files", "solution_lines"), task.patch_size, strict=True))
    else:
        sizes = {"solution_files": len(task.reference_files)}
    return {"task": task.id, **about, **sizes, "image": task.start.image}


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


def _arm_row(arm: PreparedArm) -> dict[str, Any]:
    entry = arm.entry()
    tools = "the agent's own" if entry.tools is None else ", ".join(entry.tools)
    about = entry.model_dump(include={"description", "agent", "agent_version"})
    return {"arm": arm.name, "tools": tools, **about}


def check(
    experiment: str | Path | None = None,
    *,
    tasks: Names = None,
    sandbox: str | None = None,
    jobs: int | None = None,
    strict: bool = False,
    max_images: int | None = None,
    repo: str | Path | None = None,
    again: bool = True,
) -> "pd.DataFrame":
    """A row per task: does its solution pass every hidden test, and does the untouched repository fail?

    With neither an experiment nor tasks, it checks all of the project's. A folder of tasks may stand for the
    experiment. With `strict`, a broken task is an error. Without `again`, what mining proved is taken as it stands.
    If the tasks need more than `max_images` images, none is pulled or checked, and `ok` is missing.
    """
    import pandas as pd

    named, tasks = as_text(experiment), as_names(tasks)
    is_known = named in Project.find().available("experiment")
    if named and tasks is None and not is_known and Path(named).expanduser().is_dir():
        experiment, tasks = None, [str(Path(named).expanduser().resolve())]
    elif tasks is None and not (named or as_text(repo)):
        tasks = list(Project.find().own("task"))
    loaded = load_experiment(experiment, {"tasks": tasks, "sandbox": sandbox, "jobs": jobs, "repo": repo})
    checks = _check_tasks(loaded, 0 if max_images == 0 else as_count("max_images", max_images), again=again)
    rows = [asdict(found) | {"problems": "\n".join(found.problems)} for found in checks]
    broken = [f"task {row['task']} is broken: {row['problems']}" for row in rows if row["ok"] is False]
    if strict and broken:
        raise UserError("\n".join(broken))
    columns = ["task", "ok", "tests", "solution_passed", "untouched_passed", "problems"]
    types = {"ok": "boolean", "solution_passed": "Int64", "untouched_passed": "Int64"}
    return pd.DataFrame(rows, columns=columns).astype(types).convert_dtypes()


def _check_tasks(experiment: Experiment, max_images: int | None, *, again: bool) -> list[TaskCheck]:
    settings, found = experiment.settings, load_tasks(experiment)
    tasks, images = found.tasks, {task.start.image for task in found.tasks} - {None}
    if max_images is not None and len(images) > max_images:
        say(f"Not checked, since that takes {len(images)} images. Run: agentlab check {experiment.name}")
        return [TaskCheck(task.id, None, [], None, None, task.about.tests) for task in tasks]
    for note in found.notes:
        say(note)
    require_gradable(tasks)

    def check_one(task: Task, open_sandbox: Opener) -> TaskCheck:
        if not again and (proved := _proved_by_mining(task)):
            return proved
        result = check_task(task, open_sandbox)
        if task.start.image or task.start.environment:  # these take long
            say(f"{task.id}: {'sound' if result.ok else 'broken'}")
        return result

    work = [(task, partial(check_one, task)) for task in tasks]
    return in_sandboxes(work, choose_sandbox(settings.sandbox, tasks), settings.model_dump(), settings.jobs)


def _proved_by_mining(task: Task) -> TaskCheck | None:
    if not isinstance(task, CommandTask):
        return None
    record = MinedFolder(task.folder.parent).commits().get(task.settings.commit or "")
    if record is None or record.proof != task.proof:
        return None
    return TaskCheck(task.id, True, [], task.about.tests, record.pass_to_pass, task.about.tests)
