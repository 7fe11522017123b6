"""How small an effect a design can find, and how large a design an effect needs."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from math import inf, isnan, nan
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

from agentlab.core.errors import UserError
from agentlab.core.words import counted, number
from agentlab.stats.intervals import ALPHA, fewest_tasks
from agentlab.stats.looks import Looks
from agentlab.stats.power import MOST_TASKS, Pilot, Population, detectable, power_of, tasks_needed
from agentlab.stats.repositories import FEWEST_REPOSITORIES

if TYPE_CHECKING:
    import pandas as pd

POWER = 0.8
ATTEMPTS = (1, 3, 5, 10)
MOST_ATTEMPTS = 200


def plan(
    pilot: "pd.DataFrame | None" = None,
    *,
    effect: float | None = None,
    tasks: int | None = None,
    attempts: int | None = None,
    arms: int | None = None,
    rate: float | None = None,
    trial_cost: float | None = None,
    power: float = POWER,
    budget: float | None = None,
    repos: int | Sequence[int] | None = None,
) -> "pd.DataFrame":
    """A row per number of attempts: the `tasks` that an `effect` needs, or the effect that `tasks` can find.

    Given both, it finds the power. An effect is a change in pass rate: 0.1 is a gain of 10 points.
    `pilot` is a table of trials. It gives the arms, the pass rate, the dollars per trial and how tasks vary.
    A `budget` in dollars stands for the tasks that it buys. `repos` is a number of repositories, or their sizes.
    """
    import pandas as pd

    _check_counts(tasks=(tasks, 1, MOST_TASKS), attempts=(attempts, 1, MOST_ATTEMPTS), arms=(arms, 2, 1000))
    _check_numbers(effect=(effect, -1, 1), rate=(rate, 0, 1), power=(power, 0, 1))
    _check_numbers(trial_cost=(trial_cost or None, 0, inf), budget=(budget, 0, inf))
    seen = _read(pilot)
    if pilot is not None and not seen.population and rate is None:
        raise UserError("The pilot has no graded trial. Grade it, or assume a pass rate, such as rate=0.4.")
    population = seen.population or Population()
    population = replace(population, rate=rate or population.rate)
    if repos is not None:
        population = replace(population, repo_sizes=_sizes(repos))
    if effect is None and budget is None:
        tasks = tasks or seen.tasks
    _check_question(effect, tasks or budget, population)
    arms = arms or max(2, seen.arms)
    price = trial_cost if trial_cost is not None else seen.trial_cost
    if budget and (tasks or not price > 0):
        raise UserError(
            "A budget takes the place of tasks, and needs a price: give trial_cost, or a pilot with costs."
        )
    rows = []
    for count in [attempts] if attempts else ATTEMPTS:
        size = min(int(budget / (price * arms * count)), MOST_TASKS) if budget else tasks
        row = _solve(population, effect, arms, size, count, power)
        row |= {
            "cost_usd": row["trials"] * price,
            **{name: getattr(population, name) for name in ("rate", "task_sd", "interaction_sd", "repo_sd")},
            "repos": len(population.repo_sizes),
            "synthetic": seen.synthetic,
        }
        rows.append(row | {"sentence": _sentence(row)})
    return pd.DataFrame(rows).astype({"tasks": "Int64", "trials": "Int64"})


def outlook(
    arms: int,
    tasks: int,
    attempts: int,
    pilot: "pd.DataFrame | None" = None,
    *,
    repo_sizes: Sequence[int] = (),
    sequential: bool = False,
) -> str:
    """What a design can show of the pass rate, in a sentence or two."""
    if arms < 2:
        return "With one arm there is nothing to compare: the run will only describe it."
    design, alpha = _design(arms, tasks, attempts), _alpha(arms, sequential)
    if tasks < (fewest := fewest_tasks(arms, alpha)):
        return (
            f"{design} cannot show any difference in pass rate, even if one arm wins every task. "
            f"A verdict among {arms} arms needs at least {fewest} tasks."
        )
    seen = _read(pilot)
    population = replace(seen.population or Population(), alpha=alpha)
    if len(repo_sizes) >= FEWEST_REPOSITORIES:
        population = replace(population, repo_sizes=tuple(repo_sizes))
        design += f", from {len(repo_sizes)} repositories,"
    source = "an assumed"
    if seen.population:
        source = "the synthetic rehearsal's" if seen.synthetic else "the pilot's"
    basis = f"in pass rate, from {source} {population.rate:.0%}"
    for sign in (1, -1):
        effect = detectable(population, arms, tasks, min(attempts, MOST_ATTEMPTS), POWER, sign)
        if not isnan(effect):
            rest = "Smaller effects" if sign > 0 else "Smaller drops, and any gain,"
            return (
                f"{design} can detect {_change(effect)} {basis}, with a chance of {POWER:.0%}. "
                f"{rest} will more often be inconclusive."
            )
    return f"{design} are too few to detect any change {basis}, with a chance of {POWER:.0%}. Add tasks."


def smallest_design(arms: int, *, sequential: bool = False) -> int:
    """With fewer tasks, even an arm that wins them all gets no verdict."""
    return fewest_tasks(arms, _alpha(arms, sequential))


def _alpha(arms: int, sequential: bool) -> float:
    """What is left of the 5% at the end of a plan that is looked at on the way."""
    others = max(arms - 1, 1)
    return Looks(1.0).level(ALPHA / others) * others if sequential else ALPHA


def _sizes(repos: int | Sequence[int]) -> tuple[int, ...]:
    if not isinstance(repos, Iterable):
        _check_counts(repos=(repos, 1, 100_000))
        return (1,) * int(repos)
    for size in repos:
        _check_counts(repos=(size, 1, MOST_TASKS))
    return tuple(repos)


def _read(pilot: "pd.DataFrame | None") -> Pilot:
    if pilot is None:
        return Pilot()
    from agentlab.stats.pilot import read_pilot

    return read_pilot(pilot)


def _solve(
    population: Population, effect: float | None, arms: int, tasks: int | None, attempts: int, power: float
) -> dict[str, Any]:
    if effect is None:
        assert tasks is not None
        effect = detectable(population, arms, tasks, attempts, power)
    elif tasks is None:
        tasks = tasks_needed(population, effect, arms, attempts, power)
    else:
        power = power_of(population, effect, arms, tasks, attempts)
    size = nan if tasks is None else tasks
    design = {"arms": arms, "tasks": size, "attempts": attempts, "trials": arms * size * attempts}
    return design | {"effect": effect, "power": power}


def _sentence(row: dict[str, Any]) -> str:
    label = "[Synthetic rehearsal] " if row["synthetic"] else ""
    chance = "over 99%" if row["power"] > 0.99 else f"{row['power']:.0%}"
    odds = f"from a pass rate of {row['rate']:.0%} with a chance of {chance}"
    if row["repos"] >= FEWEST_REPOSITORIES:
        odds += f", allowing for {row['repos']} repositories"
    if isnan(row["tasks"]):
        return f"{label}Even {MOST_TASKS:,} tasks cannot detect {_change(row['effect'])} {odds}."
    cost = "" if not row["cost_usd"] > 0 else f" (about {number(row['cost_usd'])} USD)"
    finds = "cannot detect any gain" if isnan(row["effect"]) else f"detect {_change(row['effect'])}"
    return f"{label}{_design(row['arms'], row['tasks'], row['attempts'])}{cost} {finds} {odds}."


def _design(arms: int, tasks: int, attempts: int) -> str:
    return f"{counted(arms, 'arm')} x {counted(tasks, 'task')} x {counted(attempts, 'attempt')}"


def _change(effect: float) -> str:
    return f"a {'gain' if effect > 0 else 'drop'} of {number(abs(effect) * 100, 2)} points"


def _check_counts(**counts: tuple[Any, int, int]) -> None:
    for name, (value, least, most) in counts.items():
        if value is not None and not (isinstance(value, Integral) and least <= int(value) <= most):
            raise UserError(f"{name} must be a whole number from {least} to {most:,}, not {value!r}.")


def _check_numbers(**numbers: tuple[Any, float, float]) -> None:
    for name, (value, low, high) in numbers.items():
        if value is not None and not (isinstance(value, Real) and low < float(value) < high):
            rule = "a number of dollars" if high == inf else f"between {low} and {high} (0.1 is 10%)"
            raise UserError(f"{name} must be {rule}, not {value!r}.")


def _check_question(effect: float | None, tasks: float | None, population: Population) -> None:
    if effect is None and not tasks:
        raise UserError(
            "Give the effect to find, such as effect=0.1, or a number of tasks, such as tasks=50."
        )
    if effect is not None and not (effect and -1e-9 <= population.rate + effect <= 1 + 1e-9):
        raise UserError(
            f"A pass rate of {population.rate:.0%} leaves no effect of {effect * 100:+g} points to find. "
            "Choose another effect (a negative one is a drop), or another rate."
        )
