"""The stages that the notebooks and the command line call."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentlab.commands import inventory
from agentlab.commands.briefing import checked_plan, describe
from agentlab.config.experiment import load_experiment
from agentlab.config.parameters import OF_FETCH, OF_MINE, OF_RUN, takes
from agentlab.core.errors import UserError
from agentlab.core.mined import MinedCommit
from agentlab.core.parameters import Names, as_count, as_flag, as_names, as_text
from agentlab.core.progress import say
from agentlab.core.project import Project
from agentlab.core.run_folder import RunFolder
from agentlab.mining.miner import mine_for
from agentlab.runner.early_stopping import Look
from agentlab.runner.executor import carry_out
from agentlab.runner.grading import grade
from agentlab.runner.selection import locate, mined_folder

if TYPE_CHECKING:
    import pandas as pd


@takes(OF_MINE)
def mine(
    repo: str | Path,
    out: str | Path | None = None,
    *,
    commit: str | None = None,
    retry: bool = False,
    **parameters: Any,
) -> "pd.DataFrame":
    """Turn a repository's commits into tasks, in the folder `out`. Returns a row per candidate, newest first."""
    experiment = load_experiment(None, parameters | {"repo": repo})
    folder = Path(str(out)).expanduser().resolve() if as_text(out) else mined_folder(experiment)
    records = mine_for(experiment, folder, folder, commit=as_text(commit), retry=as_flag("retry", retry))
    say(f"The tasks are in {folder}.")
    return candidate_table(records)


def candidate_table(records: list[MinedCommit]) -> "pd.DataFrame":
    from agentlab.tables.schema import COUNT, FLAG, TEXT, typed

    columns = {"commit": TEXT, "task": TEXT, "kept": FLAG, "reason": TEXT}
    columns |= dict.fromkeys(("fail_to_pass", "pass_to_pass", "files", "lines", "flaky"), COUNT)
    columns |= dict.fromkeys(("statement", "date", "subject", "detail"), TEXT)
    return typed(
        columns, (record.model_dump() | {"kept": record.kept} for record in records if record.candidate)
    )


@takes(OF_FETCH)
def fetch(experiment: str | Path | None = None, **parameters: Any) -> inventory.Inventory:
    """Install the programs that an experiment needs, and list its tasks and arms. It needs no key."""
    return inventory.gather(load_experiment(experiment, parameters))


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

    if as_text(experiment) and as_names(tasks) is None and _is_folder_of_tasks(str(experiment)):
        experiment, tasks = None, [str(Path(str(experiment)).expanduser().resolve())]
    if as_text(experiment) is None and as_names(tasks) is None and as_text(repo) is None:
        tasks = list(Project.find().own("task"))
    loaded = load_experiment(experiment, {"tasks": tasks, "sandbox": sandbox, "jobs": jobs, "repo": repo})
    checks = inventory.check_tasks(
        loaded, 0 if max_images == 0 else as_count("max_images", max_images), again=again
    )
    rows = [asdict(found) | {"problems": "\n".join(found.problems)} for found in checks]
    if strict and (
        broken := [f"task {row['task']} is broken: {row['problems']}" for row in rows if row["ok"] is False]
    ):
        raise UserError("\n".join(broken))
    columns = ["task", "ok", "tests", "solution_passed", "untouched_passed", "problems"]
    types = {"ok": "boolean", "solution_passed": "Int64", "untouched_passed": "Int64"}
    return pd.DataFrame(rows, columns=columns).astype(types).convert_dtypes()


@takes(OF_RUN)
def run(experiment: str | Path | None = None, *, dry_run: bool = False, **parameters: Any) -> Path:
    """Run the trials of an experiment that its run folder lacks, and return that folder.

    Each argument overrides the experiment file's key of the same name.
    """
    dry_run = as_flag("dry_run", dry_run)
    plan = checked_plan(load_experiment(experiment, parameters), dry_run=dry_run)
    say(describe(plan))
    if dry_run:
        return plan.folder.path
    carry_out(plan, _judge)
    if plan.folder.exists():
        say(
            f"The trials are in {plan.folder.path}. "
            "`agentlab evaluate` with that folder grades them and prints the table."
        )
    return plan.folder.path


def evaluate(
    folder: str | Path | None = None,
    *,
    sandbox: str | None = None,
    jobs: int | None = None,
    regrade: bool = False,
) -> Path:
    """Grade a run's scored trials that have no verdict, and return its folder. No agent runs.

    With `regrade`, grade all of them again, by the project's present hidden tests.
    """
    folder = locate(out=folder)
    grade(RunFolder(folder), as_text(sandbox), as_count("jobs", jobs), regrade=as_flag("regrade", regrade))
    return folder


def _is_folder_of_tasks(name: str) -> bool:
    return name not in Project.find().available("experiment") and Path(name).expanduser().is_dir()


def _judge(folder: RunFolder) -> dict[str, Look]:
    """A run that may stop early is judged by the very verdicts that its report will show."""
    from agentlab.stats.cautions import quiet
    from agentlab.stats.sentences import interval_text
    from agentlab.stats.stopping import look
    from agentlab.tables.results import load_run

    manifest, trials = folder.manifest(), load_run(folder).trials
    assert manifest.design is not None
    if trials["arm"].nunique() < 2 or manifest.baseline not in set(trials["arm"]):
        return {}
    with quiet():
        rows = look(trials, str(manifest.baseline), manifest.design.metric, manifest.design.margin)
    return {row["arm"]: Look(interval_text(row), row["stop"]) for row in rows.to_dict("records")}
