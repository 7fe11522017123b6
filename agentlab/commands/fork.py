"""`lab.fork`: find where to fork a run's trials, run the forks and their controls, and grade them."""

from collections import Counter
from pathlib import Path
from typing import Any

from agentlab.commands.briefing import checked, describe
from agentlab.commands.stages import evaluate
from agentlab.config.experiment import load_experiment
from agentlab.config.parameters import OF_FORK, takes
from agentlab.core.errors import UserError, choices
from agentlab.core.parameters import as_count, as_flag, as_names, as_text, is_unset
from agentlab.core.progress import say
from agentlab.core.records import NON_EXACT, SCORED
from agentlab.core.run_folder import FORKS, RunFolder
from agentlab.forensics.detectors import DETECTORS
from agentlab.forensics.table import findings
from agentlab.runner.executor import carry_out
from agentlab.runner.forks import ForkRequest, Place, plan_forks
from agentlab.runner.selection import locate
from agentlab.tables.results import load_run, undamaged

ATTEMPTS_OF_ONE, ATTEMPTS_OF_MANY = 10, 3


@takes(OF_FORK)
def fork(run: str | Path | None = None, *, dry_run: bool = False, **parameters: Any) -> Path:
    """Restart recorded trials of `arm` at a step, with one change and without, and return the forks' graded run folder.

    Where: one trial's `step`, or each trial's first event `at` (`non_exact`, or a pattern such as `retry_loop`).
    What changes: the edit tools become those of the arm `into`, a `message` is added, or another `model` goes on.
    """
    given = dict.fromkeys(OF_FORK) | parameters
    source, at, step = RunFolder(locate(out=run)), as_text(given["at"]), as_count("step", given["step"])
    manifest, arm = source.manifest(), as_text(given["arm"]) or ""
    attempt, tasks = as_count("attempt", given["attempt"]), as_names(given["task"])
    changes = {name: as_text(given[name]) for name in ("into", "message", "model")}
    if (name := Path(arm).name) not in manifest.arms:
        raise UserError(f"name the arm of {source.path} to fork, with `arm`. {choices(name, manifest.arms)}")
    if manifest.forks:
        raise UserError(f"{source.path} holds forks. Fork the run that they come from, {manifest.forks.run}.")
    if sum(map(bool, changes.values())) > 1:
        raise UserError("a fork changes one thing. Give only one of `into`, `message` and `model`.")
    if unknown := [one for one in tasks or () if one not in manifest.tasks]:
        raise UserError(f"{source.path} has no task {unknown[0]!r}. {choices(unknown[0], manifest.tasks)}")
    if at and not step:
        places, searched = _events(source, name, at, tasks, attempt)
        usual = "-".join([name, at, *(tasks or ())[:3], *[str(attempt)] * bool(attempt)])
    elif step and not at and tasks and len(tasks) == 1:
        if not (trial := source.trial(name, tasks[0], attempt or 1)).is_scored():
            raise UserError(f"{source.path} has no scored trial {trial}. See `lab.load(run).trials`.")
        places, searched = [(trial.task, trial.attempt, step)], {}
        usual = "-".join(map(str, [name, *places[0]]))
    else:
        raise UserError(
            "say where to fork: either one `task` and its `step`, or `at` an event in every trial."
        )
    folder = source.path / FORKS / usual if is_unset(given["out"]) else locate(out=given["out"])
    own = {name: given[name] for name in ("attempts", "max_cost", "jobs", "pilot")} | {"out": folder}
    if is_unset(own["attempts"]):
        default = ATTEMPTS_OF_ONE if len(places) == 1 else ATTEMPTS_OF_MANY
        own["attempts"] = begun.attempts if (begun := RunFolder(folder).recorded()) else default
    experiment = load_experiment(as_text(given["experiment"]) or manifest.experiment, own)
    dry_run, request = as_flag("dry_run", dry_run), ForkRequest(source, arm, at, places, searched, **changes)
    plan = checked(plan_forks(experiment, request), dry_run=dry_run)
    say(describe(plan))
    if not dry_run:
        carry_out(plan)
        if plan.folder.exists():
            evaluate(folder, jobs=given["jobs"])
    return folder


def _events(
    run: RunFolder, arm: str, event: str, tasks: list[str] | None, attempt: int | None
) -> tuple[list[Place], dict[str, int]]:
    """Where each trial first shows it, and by task how many were searched. No outcome has a say in this."""
    if event not in (known := [NON_EXACT, *(detector.__name__ for detector in DETECTORS)]):
        raise UserError(f"there is no event {event!r} to fork at. {choices(event, known)}")
    results = load_run(run)
    trials = undamaged(results.trials)
    trials = trials[(trials["arm"] == arm) & trials["status"].isin(SCORED)]
    trials = trials[trials["task"].isin(tasks)] if tasks else trials
    trials = trials[trials["attempt"] == attempt] if attempt else trials
    if event == NON_EXACT:
        found = results.edits[results.edits["match"].isin([NON_EXACT])]
    else:
        found = findings(results).rename(columns={"first_step": "step"}).query("pattern == @event")
    found = found.merge(trials[["task", "arm", "attempt"]])
    firsts = found.groupby(["task", "attempt"], as_index=False)[["step"]].min()
    if firsts.empty:
        raise UserError(
            f"none of the {len(trials)} scored trials of {arm} shows {event}, so there is nothing to fork."
        )
    places = [(row["task"], int(row["attempt"]), int(row["step"])) for row in firsts.to_dict("records")]
    return places, Counter(trials["task"])
