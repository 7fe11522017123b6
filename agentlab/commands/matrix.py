"""An experiment as independent jobs, one for each wave and arm, for a CI service to spread over machines."""

import json
import math
import random
from collections.abc import Mapping
from dataclasses import replace
from datetime import date
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from agentlab.commands.briefing import check_metric, describe, refuse_too_small
from agentlab.config.experiment import load_experiment
from agentlab.config.validation import validate
from agentlab.core.errors import UserError, choices
from agentlab.core.files import decode
from agentlab.core.parameters import as_count, as_text, is_unset
from agentlab.core.progress import say
from agentlab.core.run_folder import RunFolder
from agentlab.runner.executor import carry_out, vet
from agentlab.runner.manifest import at_run_prices, price_day
from agentlab.runner.plan import Plan, make_plan

MOST_JOBS = 256  # GitHub's limit for one matrix


class Job(BaseModel):
    id: str  # sorts by wave, then in the experiment's order of arms
    wave: int
    arm: str


class Matrix(BaseModel):
    experiment: str
    parameters: dict[str, str]
    tasks: list[str]
    jobs: list[Job]  # in the order in which they should start
    parallelism: int
    job_max_cost: float | None  # None: no limit
    price_day: date | None = None  # so that all jobs count costs alike, whenever they run


def make_matrix(name: str | None, parameters: Mapping[str, Any], parallelism: object = None) -> Matrix:
    """Refuses here, once, what every job would refuse."""
    experiment = load_experiment(name, parameters)
    waves, arms = experiment.settings.attempts, len(experiment.arms)
    if waves * arms > MOST_JOBS:
        raise UserError(
            f"{waves} waves of {arms} arms are {waves * arms} jobs, and a GitHub matrix holds at most "
            f"{MOST_JOBS}. Run fewer waves or arms."
        )
    check_metric(experiment)
    refuse_too_small(plan := make_plan(experiment))
    jobs, budget = _jobs(plan), experiment.settings.limits.max_cost
    given = {key: str(value) for key, value in parameters.items() if not is_unset(value)}
    return Matrix(
        experiment=as_text(name) or experiment.name,
        # Runs merge only if these two agree, so no machine chooses its own.
        parameters=given | {"model": str(experiment.model), "sandbox": plan.sandbox.name},
        tasks=[task.id for task in plan.tasks],
        jobs=jobs,
        parallelism=as_count("parallelism", parallelism) or len(plan.arms),
        job_max_cost=budget / len(jobs) if math.isfinite(budget) else None,
        price_day=price_day(plan),
    )


def _jobs(plan: Plan) -> list[Job]:
    """Within a wave the order is drawn from the seed, so that no arm always starts first."""
    settings, arms = plan.experiment.settings, list(enumerate(plan.arms, 1))
    shuffler, digits = random.Random(settings.seed), len(str(max(settings.attempts, len(arms))))
    return [
        Job(id=f"wave{wave:0{digits}}-arm{number:0{digits}}", wave=wave, arm=arm.name)
        for wave in range(1, settings.attempts + 1)
        for number, arm in shuffler.sample(arms, len(arms))
    ]


def read_matrix(data: bytes) -> Matrix:
    try:
        table = json.loads(decode(data))
    except (ValueError, RecursionError):
        table = None
    if not isinstance(table, dict):
        raise UserError("standard input is not a plan. Pass on what `agentlab matrix` printed.")
    return validate(Matrix, table, "the plan")


def run_job(matrix: Matrix, job_id: str, out: Path) -> None:
    jobs = {job.id: job for job in matrix.jobs}
    if job_id not in jobs:
        raise UserError(f"the plan has no job {job_id!r}. {choices(job_id, jobs)}")
    own = {"wave": jobs[job_id].wave, "max_cost": matrix.job_max_cost or math.inf, "out": out}
    # All arms are planned, since a setting such as `profile` is judged against all of them.
    plan = make_plan(load_experiment(matrix.experiment, matrix.parameters | own))
    plan = at_run_prices(plan, matrix.price_day)
    plan = replace(plan, arms=[arm for arm in plan.arms if arm.name == jobs[job_id].arm])
    vet(plan)
    say(describe(plan))
    carry_out(plan)


def shortfalls(matrix: Matrix, folder: Path) -> list[tuple[Job, int]]:
    """The jobs with planned trials that have no verdict in this run, and how many."""
    run = RunFolder(folder)

    def lacks(job: Job, task: str) -> bool:
        trial = run.trial(job.arm, task, job.wave)
        verdict = trial.verdict() if trial.is_scored() else None
        return verdict is None or verdict.grade != "graded"

    jobs = sorted(matrix.jobs, key=lambda job: job.id)
    return [(job, count) for job in jobs if (count := sum(lacks(job, task) for task in matrix.tasks))]
