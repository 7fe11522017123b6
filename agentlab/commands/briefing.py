"""What the user is told before anything is spent: the plan, its cost, and what it can show."""

import json
import math
import random
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import islice
from statistics import fmean

from agentlab.config.experiment import Experiment
from agentlab.config.settings import RepositorySettings
from agentlab.core.errors import UserError
from agentlab.core.progress import say
from agentlab.core.records import Forks
from agentlab.core.run_folder import METRICS, RunFolder, Spend
from agentlab.core.trajectory import Usage
from agentlab.core.words import counted
from agentlab.runner.arm import PreparedArm
from agentlab.runner.design import GRADED_METRICS
from agentlab.runner.executor import vet
from agentlab.runner.manifest import at_run_prices, extended_manifest
from agentlab.runner.plan import Plan, Trial, make_plan, prepare_arms
from agentlab.stats.planning import MOST_ATTEMPTS, POWER, outlook, smallest_design
from agentlab.stats.power import MOST_TASKS, Population, tasks_needed

SAMPLE = 200
FEWEST_FORKS = 4  # three that pass against three that fail happens by luck once in ten
# With no finished trial to go by: one request of a trial, and how many there are. The second figure gives
# about the 3.5 million tokens that edit-tool-bench reports for a SWE-bench Pro trial.
REQUEST = {False: Usage(2_000, 18_000, None, 500), True: Usage(2_500, 50_000, None, 400)}
REQUESTS = {False: 15, True: 65}
EXTENDED = (
    "the run grew after its results could be seen, so its verdicts take stronger evidence. "
    "A run that names `planned_tasks` at its start may grow to that size freely"
)
GUESS = "a guess from typical token counts, which can be wrong several times over"
ANYWAY = "To run it anyway, add `--pilot`."
REHEARSAL = "rehearsal (a script: it costs nothing, and says nothing about real models)"


class _WholeRun:
    """The run as it will stand, since separate calls fill one folder."""

    def __init__(self, plan: Plan) -> None:
        manifest = extended_manifest(plan)
        assert manifest.design is not None
        *earlier, self.last = manifest.design.plans
        tasks = manifest.tasks.keys() - set(manifest.dropped)
        self.arms, self.tasks, self.attempts = len(manifest.arms), len(tasks), manifest.attempts
        self.extended = any(len(entry.tasks) >= smallest_design(2) for entry in earlier)
        self.stopped = manifest.design.stopped
        self._repos = list(Counter(repo for task in tasks if (repo := manifest.tasks[task].repo)).values())

    def outlook(self, arms: int, tasks: int) -> str:
        return outlook(arms, tasks, self.attempts, repo_sizes=self._repos, sequential=self.last.sequential)

    def affordable(self, budget: float, each: float) -> str:
        """What can be learnt for so many dollars."""
        arms = max(self.arms, 2)
        tasks = min(int(budget / (each * arms * self.attempts)), MOST_TASKS)
        found = self.outlook(arms, tasks)
        return f"${budget:,.2f} is about {counted(tasks, 'task')} at ${each:,.3f} a trial. {found}"


def checked_plan(experiment: Experiment, *, dry_run: bool = False) -> Plan:
    """Refuses whatever could not run, or could not answer, before anything is spent."""
    check_metric(experiment)
    if experiment.repository and experiment.repository.describe and not dry_run:  # mining itself would spend
        _refuse(_too_small(experiment, len(experiment.arms), experiment.repository.limit, sequential=False))
    if experiment.repository and not experiment.settings.tasks and dry_run:
        say(_before_mining(experiment, experiment.repository))
    return checked(make_plan(experiment, dry_run=dry_run), dry_run=dry_run)


def _before_mining(experiment: Experiment, repository: RepositorySettings) -> str:
    """Mining can take an hour, and the price may already decide against the run."""
    arms, settings, tasks = prepare_arms(experiment), experiment.settings, repository.limit
    costs = [_typical_cost(arm, large=repository.image is not None) for arm in arms]
    found = outlook(len(arms), tasks, settings.attempts, sequential=bool(settings.stop_early))
    if not experiment.model.synthetic and None not in costs:
        found = f"About ${sum(filter(None, costs)) * tasks * settings.attempts:,.2f} ({GUESS}). {found}"
    return (
        f"If the repository gives {counted(tasks, 'task')}: {found}\n"
        "Mining them is free. Ctrl-C stops it, and keeps the tasks that it has made."
    )


def check_metric(experiment: Experiment) -> None:
    settings = experiment.settings
    if settings.metric != "resolved":
        from agentlab.stats.trials import find_metric

        if (find_metric(settings.metric).k or 0) > settings.attempts:
            raise UserError(f"{settings.metric} needs more attempts than {settings.attempts}.")


def checked(plan: Plan, *, dry_run: bool) -> Plan:
    vet(plan)
    if not dry_run:
        refuse_too_small(plan)
    return at_run_prices(plan)


def refuse_too_small(plan: Plan) -> None:
    if not _is_excused(plan.experiment) and plan.missing():
        _refuse(_why_refused(plan, _WholeRun(plan)))


def _is_excused(experiment: Experiment) -> bool:
    return experiment.model.synthetic or experiment.settings.pilot


def _refuse(why: str | None) -> None:
    if why:
        raise UserError(f"{why} Nothing was spent.")


def _why_refused(plan: Plan, whole: _WholeRun) -> str | None:
    if plan.forks is None:
        tasks = whole.last.planned_tasks or whole.tasks
        return _too_small(plan.experiment, whole.arms, tasks, sequential=whole.last.sequential)
    if len(plan.forks.points) == 1 and whole.attempts < FEWEST_FORKS:
        return (
            f"Fewer than {FEWEST_FORKS} attempts can give no verdict on a trial, whatever happens. {ANYWAY}"
        )
    if len(plan.forks.points) > 1 and whole.tasks < (fewest := smallest_design(max(whole.arms, 2))):
        return (
            f"Forks in {counted(whole.tasks, 'task')} can give no verdict, whatever happens. That takes at least "
            f"{fewest}. Run more tasks first, or fork one trial, with `--task` and `--attempt`. {ANYWAY}"
        )
    return None


def _too_small(experiment: Experiment, arms: int, tasks: int, *, sequential: bool) -> str | None:
    settings, arms = experiment.settings, max(arms, 2)
    is_rate = any(name in settings.metric for name in GRADED_METRICS)
    fewest = smallest_design(arms if is_rate else 2, sequential=sequential)
    if _is_excused(experiment) or tasks >= fewest:
        return None
    enough = tasks_needed(Population(), 0.1, arms, min(settings.attempts, MOST_ATTEMPTS), POWER)
    return (
        f"{counted(tasks, 'task')} can give no verdict on {settings.metric} among {arms} arms, whatever happens. "
        f"That takes at least {fewest}, and about {enough} to find a gain of 10 points in pass rate. "
        "Mine tasks from your own history with `--repo PATH --limit N`, or name more with `--tasks` or a [dataset]. "
        + ANYWAY
    )


def describe(plan: Plan) -> str:
    experiment, arms, missing = plan.experiment, plan.arms, plan.missing()
    (cost, basis), whole = _estimate(plan, missing), _WholeRun(plan)
    settings, budget = experiment.settings, experiment.settings.limits.max_cost
    spent = Spend(plan.folder.path).spent
    models = ", ".join(dict.fromkeys(str(arm.setup.model) for arm in arms))
    waves = f"wave {settings.wave}" if settings.wave else counted(settings.attempts, "attempt")
    design = f"{counted(len(arms), 'arm')} x {counted(len(plan.tasks), 'task')} x {waves}"
    where = f"on Dask at {settings.scheduler}" if settings.scheduler else f"{plan.jobs} at a time"
    if plan.sandbox.images:
        each = plan.resources
        where += f", each with {each.memory_gb:g} GiB, {each.cpus:g} CPUs and {each.processes} processes"
    lines = {
        "experiment": experiment.name,
        "model": REHEARSAL if experiment.model.synthetic else models,
        "agent": ", ".join(dict.fromkeys(f"{arm.agent_name} {arm.agent.version}" for arm in arms)),
        "arms": ", ".join(map(_arm, arms)),
        **({"shared": settings.shared_config} if settings.shared_config else {}),
        "trials": f"{design}; {len(missing)} to run",
        "sandbox": f"{plan.sandbox.name}, {where}",
        "budget": f"${spent:.2f} spent of ${budget:.2f}",
        "will cost": basis if cost is None else _cost_in_words(plan, cost, basis, budget - spent),
        "run folder": plan.folder.path,
        "outlook": whole.outlook(whole.arms, whole.tasks),
    }
    if plan.forks:
        lines |= _about_forks(plan.forks, f"{waves}; {len(missing)} to run", len(arms))
    elif cost and math.isfinite(budget):
        lines["can buy"] = whole.affordable(budget, cost / len(missing))
    if plan.stops_early:
        lines["stopping"] = f"an arm stops once its verdict on {settings.metric} is sure or hopeless"
    elif settings.stop_early:
        lines["stopping"] = (
            f"not in this call: that takes all waves of {plan.baseline or 'the baseline'} and another arm"
        )
    if stopped := [arm.name for arm in arms if arm.name in whole.stopped]:
        lines["stopped"] = (
            f"{', '.join(stopped)}: no more trials, on new tasks either, without `--no-stop-early`"
        )
    if whole.extended:
        lines["extension"] = EXTENDED
    if missing and not _is_excused(experiment) and (why := _why_refused(plan, whole)):
        lines["refused"] = why
    if online := sum(bool(task.about.network) for task in plan.tasks):
        lines["network"] = f"the agent has it in {counted(online, 'task')}, and could fetch a solution"
    return "\n".join([*(f"{name:<11} {value}" for name, value in lines.items()), *plan.notes])


def _about_forks(forks: Forks, waves: str, arms: int) -> dict[str, str]:
    count = len(forks.points)
    return {
        "trials": f"{counted(arms, 'arm')} x {counted(count, 'recorded trial')} x {waves}",
        "outlook": "the verdict will speak of that trial alone"
        if count == 1
        else "the task is the unit of the verdict",
        "forks at": forks.where,
        "change": ", ".join(forks.changes.values()) or "none",
    }


def _arm(arm: PreparedArm) -> str:
    traits = [f"as {arm.setup.profile}"] if arm.setup.profile else []
    traits += ["with the network"] if arm.settings.network else []
    return arm.name + (f" ({', '.join(traits)})" if traits else "")


def _estimate(plan: Plan, missing: list[Trial]) -> tuple[float | None, str]:
    """Dollars and what they go by; or None, and what to say instead."""
    if not missing or plan.experiment.model.synthetic:
        return None, "nothing"
    costs, models = _costs_so_far(plan.folder), [str(trial.arm.setup.model) for trial in missing]
    means = {model: fmean(costs[model]) for model in costs.keys() & models}
    known = sum(means.get(model, 0) for model in models)
    if not (untried := [trial for trial, model in zip(missing, models, strict=True) if model not in means]):
        return known, f"from the mean of {sum(len(costs[model]) for model in means)} finished trials"
    points = plan.forks.points if plan.forks and len(set(models)) == 1 else []
    if rests := [point.rest_cost_usd for point in points if point.rest_cost_usd is not None]:
        return fmean(rests) * len(missing), "from what the trials cost after that step; the replay is free"
    if (guessed := _guess(untried)) is None:
        return None, "unknown: the model has no price"
    return guessed + known, GUESS


def _cost_in_words(plan: Plan, cost: float, basis: str, left: float) -> str:
    warning = ". That is more than is left of max_cost, so the run would stop early" if cost > left else ""
    return f"about ${cost:,.2f} ({basis}){', if no arm stops early' * plan.stops_early}{warning}"


def _costs_so_far(run: RunFolder) -> dict[str, list[float]]:
    """By model, from the whole run: earlier calls may have run other waves, arms or tasks."""
    if not run.exists():
        return {}
    arms, trials, costs = run.manifest().arms, list(run.trials()), defaultdict(list)
    random.Random(0).shuffle(trials)  # they are listed arm by arm
    for trial in islice((trial for trial in trials if trial.is_scored()), SAMPLE):
        with suppress(OSError, ValueError):  # a summary is not worth stopping a run for
            metrics = json.loads((trial / METRICS).read_bytes())
            if (cost := metrics.get("billed_usd", metrics.get("cost_usd"))) is not None:
                costs[arms[trial.arm].model].append(cost)
    return costs


def _guess(missing: list[Trial]) -> float | None:
    each: dict[tuple[str, bool], float | None] = {}
    total = 0.0
    for trial in missing:
        large = trial.task.start.image is not None
        if (key := (trial.arm.name, large)) not in each:
            each[key] = _typical_cost(trial.arm, large=large)
        if (cost := each[key]) is None:
            return None
        total += cost
    return total


def _typical_cost(arm: PreparedArm, *, large: bool) -> float | None:
    cost = arm.pricer.cost(REQUEST[large]) if arm.pricer else None
    return None if cost is None else cost * REQUESTS[large]
