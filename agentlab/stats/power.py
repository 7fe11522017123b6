"""The chance that `compare` finds a given change in pass rate, under a model of how tasks vary."""

from dataclasses import dataclass
from math import nan

import numpy as np
from scipy import special

from agentlab.stats.intervals import ALPHA, Floats, bisect, fewest_tasks, t_critical
from agentlab.stats.repositories import FEWEST_REPOSITORIES, Repositories

RUNS = 10_000
MOST_TASKS = 1_000_000
FARTHEST = 60.0  # logit
NODES = np.linspace(-4.5, 4.5, 45)  # of the standard normal
WEIGHTS = np.exp(-(NODES**2) / 2) / np.exp(-(NODES**2) / 2).sum()


@dataclass(frozen=True)
class Population:
    """A task's logit of passing is normal, and each arm adds a normal part of its own."""

    rate: float = 0.4  # the baseline's pass@1
    task_sd: float = 1.5
    interaction_sd: float = 1.0
    repo_sizes: tuple[int, ...] = ()  # in proportion; with fewer than five, the verdict is by task
    repo_sd: float = 0.0  # of the true difference in pass rate, between repositories
    alpha: float = ALPHA  # lower where the results are looked at on the way

    def centre(self, rate: float) -> float:
        """The mean logit that gives this pass rate."""
        spread = np.hypot(self.task_sd, self.interaction_sd) * NODES
        return bisect(lambda x: special.expit(x + spread) @ WEIGHTS >= rate, -FARTHEST, FARTHEST, 30)

    def chances(self, rate: float, passes: Floats, attempts: Floats) -> Floats:
        """By difficulty (rows, which have the `WEIGHTS`), the chance of each count of passes."""
        logits = self.centre(rate) + self.task_sd * NODES[:, None] + self.interaction_sd * NODES
        passing = special.expit(logits)[..., None]
        sequences = passing**passes * (1 - passing) ** (attempts - passes)
        return np.asarray(special.binom(attempts, passes) * (WEIGHTS @ sequences))


@dataclass(frozen=True)
class Pilot:
    """What earlier trials show. The defaults stand for having none."""

    population: Population | None = None  # None with no graded trial
    arms: int = 2
    tasks: int = 0
    trial_cost: float = nan
    synthetic: bool = False


def power_of(population: Population, effect: float, arms: int, tasks: int, attempts: int) -> float:
    """The chance of the right verdict for one arm with this effect, while the others have none."""
    return _simulate(_difference_chances(population, effect, attempts), population, effect, arms, tasks)


def detectable(
    population: Population, arms: int, tasks: int, attempts: int, power: float, sign: int = 1
) -> float:
    """The smallest gain (with sign -1, drop) that is found so often; NaN if none is."""

    def found(size: float) -> bool:
        return power_of(population, sign * size, arms, tasks, attempts) >= power

    room = 1 - population.rate if sign > 0 else population.rate
    return sign * bisect(found, 0, room, 11) if found(room) else nan


def tasks_needed(population: Population, effect: float, arms: int, attempts: int, power: float) -> int | None:
    chances = _difference_chances(population, effect, attempts)

    def found(log_tasks: float) -> bool:
        return _simulate(chances, population, effect, arms, round(np.exp(log_tasks))) >= power

    most = float(np.log(MOST_TASKS))
    return round(np.exp(bisect(found, 0, most, 13))) if found(most) else None


def _difference_chances(population: Population, effect: float, attempts: int) -> Floats:
    """That a task's passes in the arm less those in the baseline are -attempts, ..., attempts."""
    passes = np.arange(attempts + 1.0)
    baseline, arm = (
        population.chances(population.rate + shift, passes, np.full_like(passes, attempts))
        for shift in (0, effect)
    )
    joint = baseline.T @ (WEIGHTS[:, None] * arm)
    chances = np.array([joint.trace(offset) for offset in range(-attempts, attempts + 1)])
    return np.asarray(chances / chances.sum())


def _simulate(chances: Floats, population: Population, effect: float, arms: int, tasks: int) -> float:
    """`paired_test` on many experiments at once. Each is a tally of differences, so its size costs nothing."""
    alpha, random = population.alpha / (arms - 1), np.random.default_rng(0)  # Holm's first step
    if tasks < (fewest := fewest_tasks(2, alpha)):
        return 0.0
    tallies = random.multinomial(tasks, chances, RUNS)
    sizes = np.arange(len(chances)) - len(chances) // 2
    mean = tallies @ sizes / tasks
    variance = np.maximum(0, tallies @ sizes**2 - tasks * mean**2) / (tasks - 1)
    margin = t_critical(tasks - 1, alpha) * np.sqrt(variance / tasks)
    if repos := _repositories(population.repo_sizes, tasks):
        # Their own effects move the mean, and its error is estimated on few degrees of freedom.
        df, shares = repos
        between = (population.repo_sd * sizes.max()) ** 2 * shares
        mean = mean + random.normal(0, np.sqrt(between), RUNS)
        error = np.sqrt((variance / tasks + between) * random.chisquare(df, RUNS) / df)
        margin = np.maximum(margin, t_critical(df, alpha) * error)
    enough = tasks - tallies[:, len(chances) // 2] >= fewest
    return float((enough & (np.sign(effect) * mean > margin)).mean())


def _repositories(sizes: tuple[int, ...], tasks: int) -> tuple[float, float] | None:
    """Their degrees of freedom, and the sum of their squared shares."""
    if min(len(sizes), tasks) < FEWEST_REPOSITORIES:
        return None
    repos = Repositories.of_sizes(max(1, round(size * tasks / sum(sizes))) for size in sizes)
    return min(repos.df, tasks - 1), float((repos.sizes**2).sum() / repos.sizes.sum() ** 2)
