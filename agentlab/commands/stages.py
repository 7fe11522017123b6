"""The stages that mine, run and grade, as the notebooks and the command line call them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from agentlab.commands.briefing import checked_plan, describe
from agentlab.config.experiment import load_experiment
from agentlab.config.parameters import OF_MINE, OF_RUN, takes
from agentlab.core.parameters import as_count, as_flag, as_text
from agentlab.core.progress import say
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
    from agentlab.tables.schema import columns, typed

    experiment = load_experiment(None, parameters | {"repo": repo})
    folder = Path(str(out)).expanduser().resolve() if as_text(out) else mined_folder(experiment)
    records = mine_for(experiment, folder, folder, commit=as_text(commit), retry=as_flag("retry", retry))
    say(f"The tasks are in {folder}.")
    kinds = columns(text="commit task", flag="kept") | columns(text="reason")
    kinds |= columns(
        count="fail_to_pass pass_to_pass files lines flaky", text="statement date subject detail"
    )
    return typed(kinds, (one.model_dump() | {"kept": one.kept} for one in records if one.candidate))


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
        say(f"The trials are in {plan.folder.path}. The next stage, `evaluate`, grades them.")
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
