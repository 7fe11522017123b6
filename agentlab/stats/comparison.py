"""Compare each arm with a baseline, task by task."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from math import inf, nan
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from agentlab.core.errors import UserError, choices
from agentlab.stats import cautions, design, forks
from agentlab.stats.intervals import (
    ALPHA,
    Difference,
    Estimate,
    Floats,
    differences,
    fewest_tasks,
    holm,
    pair_bootstrap,
    paired_test,
    ratio_of_means,
    sign_test,
    standard_error,
)
from agentlab.stats.looks import SMALLEST_P, Looks
from agentlab.stats.repositories import FEWEST_REPOSITORIES, Repositories, repositories_of, repository_names
from agentlab.stats.sentences import verdict_sentence
from agentlab.stats.trials import (
    Metric,
    checked,
    enough,
    find_metric,
    from_counts,
    is_synthetic,
    representative,
    require,
    stopped_at_first_pass,
    task_values,
    values,
)

Method = Literal["tasks", "repositories", "sequential", "pair_bootstrap"]
COLUMNS = (
    *("arm", "baseline", "tasks", "diff", "low", "high", "p", "p_adjusted", "verdict", "sentence", "se"),
    *("metric", "method", "arm_mean", "baseline_mean", "ratio", "ratio_low", "ratio_high", "margin"),
    *("repos", "these_low", "these_high", "these_p", "these_verdict", "share_of_plan", "extensions"),
    *("stopped_early", "wins", "ties", "losses", "p_sign", "unpaired", "excluded", "baseline_excluded"),
    *("synthetic", "warnings"),
)
EVENT_COLUMNS = ("event_rate", "overall_diff", "overall_low", "overall_high")
FORK_COLUMNS = ("fork_of", "fork_step", *EVENT_COLUMNS)


@dataclass(frozen=True)
class _Question:
    metric: Metric
    method: Method | None
    planned_tasks: int | None
    margin: float | None
    seed: int
    rows: int  # comparisons that share the 5%
    repositories: "pd.Series[Any]"  # by task


@dataclass(frozen=True)
class _Arm:
    name: Any
    trials: pd.DataFrame
    metric: Metric
    stopped: bool
    warnings: list[str]

    @cached_property
    def by_task(self) -> "pd.Series[float]":
        return task_values(self.trials, self.metric, self.stopped)

    @property
    def by_attempt(self) -> "pd.Series[float]":
        attempts = pd.MultiIndex.from_frame(self.trials[["task", "attempt"]])
        return representative(self.trials, self.metric).set_axis(attempts)


@dataclass(frozen=True)
class _Test:
    difference: Difference
    ratio: Estimate = field(default_factory=Estimate)
    within: str | None = None  # the verdict that the margin allows


def compare(
    trials: pd.DataFrame,
    baseline: str,
    metric: str | Sequence[str] = "resolved",
    *,
    method: Method | None = None,
    planned_tasks: int | None = None,
    margin: float | None = None,
    higher_is_better: bool | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """A row per other arm: its difference from the baseline, a 95% interval, p and a verdict.

    By default these allow for the tasks' repositories, from five up, and for every look that the run recorded.
    Forks of one trial are compared with each other, and their verdict speaks of that trial alone.

    - `metric` is a column, `pass@k` or `strict_pass@k`; a column of your own needs `higher_is_better`. A list gives
      a row for each arm and metric, corrected across all of them.
    - `method="tasks"` speaks of these repositories only. `method="sequential"` holds however often you look, up to
      `planned_tasks`. `method="pair_bootstrap"` resamples (task, attempt) pairs from `seed`, for these tasks only.
    - `margin` is a difference too small to matter, and allows the verdicts `equivalent` and `no worse`. For a rate,
      0.05 is 5 points; for an amount, 5% of the baseline's.
    """
    trials = checked(trials)
    names = list(dict.fromkeys(metric)) if isinstance(metric, list | tuple) else [metric]
    measures = [find_metric(str(name), list(trials.columns), higher_is_better) for name in names]
    require(trials, [measure.column for measure in measures])
    groups = {str(name): (name, rows) for name, rows in trials.groupby("arm", observed=True, sort=False)}
    if str(baseline) not in groups:
        raise UserError(f"Unknown baseline {baseline!r}. {choices(str(baseline), groups)}")
    # Such runs have uneven attempts for other reasons.
    ragged = "fork_of" in trials or "judged_tasks" in trials
    stopped = {name: not ragged and stopped_at_first_pass(rows) for name, (_, rows) in groups.items()}
    count, repositories = (len(groups) - 1) * len(measures), repository_names(trials)
    rows: list[dict[str, Any]] = []
    for measure in measures:
        question = _Question(measure, method, planned_tasks, margin, seed, count, repositories)
        _check_question(question, trials)
        arms = {}
        for name, (label, own) in groups.items():
            warnings = list(cautions.within_arm(name, own, [measure], stopped))
            arms[name] = _Arm(label, own, measure, stopped[name], warnings)
        base = arms.pop(str(baseline))
        rows += [_contrast(arm, base, question) | {"measure": measure} for arm in arms.values()]
    adjusted, these = (holm(np.array([row[name] for row in rows])) for name in ("p", "these_p"))
    for row, p_adjusted, these_adjusted in zip(rows, adjusted, these, strict=True):
        row |= {"p_adjusted": float(p_adjusted), "synthetic": is_synthetic(trials)}
        row["verdict"] = _verdict(row, p_adjusted, row["within"])
        row["these_verdict"] = _verdict(row, these_adjusted, row["these_within"])
        row["sentence"] = verdict_sentence(row, row["measure"])
    cautions.emit(sentence for row in rows for sentence in row["warnings"])
    return pd.DataFrame(rows, columns=[*COLUMNS, *(FORK_COLUMNS if "fork_of" in trials else ())])


def _check_question(question: _Question, trials: pd.DataFrame) -> None:
    method, metric = question.method, question.metric
    planned, margin = question.planned_tasks, question.margin
    if not pd.api.types.is_integer(question.seed) or question.seed < 0:
        raise UserError(f"seed must be a whole number of at least 0, not {question.seed!r}.")
    if method not in (None, *get_args(Method)):
        raise UserError(f"Unknown method {method!r}. {choices(str(method), get_args(Method))}")
    if method == "pair_bootstrap" and metric.k is not None:
        raise UserError(f"{metric.name} has one value per task, not per attempt. Use method='tasks'.")
    if method == "pair_bootstrap" and (planned is not None or margin is not None):
        raise UserError(
            "method='pair_bootstrap' takes neither planned_tasks nor margin. Leave the method out."
        )
    if method == "repositories" and (known := question.repositories.nunique()) < FEWEST_REPOSITORIES:
        raise UserError(
            f"method='repositories' needs tasks from {FEWEST_REPOSITORIES} repositories, and these name {known}. "
            "Fill in the column `repo`, or use method='tasks'."
        )
    if planned is not None and not (pd.api.types.is_integer(planned) and planned > 0):
        raise UserError(f"planned_tasks must be a whole number of at least 1, not {planned!r}.")
    if method == "sequential" and planned is None and design.largest(trials, "planned_tasks") is None:
        raise UserError("method='sequential' needs planned_tasks: the most tasks that you will ever run.")
    most, rule = 1.0, "between 0 and 1 (0.05 is 5 points of a rate, or 5% of an amount)"
    if metric.kind == "number":
        most, rule = inf, "above 0"
    if margin is not None and not (isinstance(margin, Real) and 0 < margin < most):
        raise UserError(f"margin must be {rule}, not {margin!r}.")
    if metric.k and (made := trials.groupby(["arm", "task"], observed=True).size().max()) < metric.k:
        raise UserError(
            f"{metric.name} needs {metric.k} attempts of a task, and these trials have at most {made}. "
            "Choose a smaller k, or run more attempts."
        )


def _contrast(arm: _Arm, base: _Arm, question: _Question) -> dict[str, Any]:
    metric = question.metric
    if {"judged_tasks", "task_order"} <= set(arm.trials):
        beyond = design.beyond_last_look(pd.concat([arm.trials, base.trials]))
        arm, base = (replace(side, trials=side.trials.drop(beyond, errors="ignore")) for side in (arm, base))
    trial = None if metric.k else forks.one_trial(arm.trials, base.trials)
    bootstrap = question.method == "pair_bootstrap" and not trial
    pairs = _attempt_pairs(arm, base) if bootstrap else _align(arm.by_task, base.by_task)
    by_task = pairs.groupby(level=0, observed=True).mean() if bootstrap else pairs
    looks, repos, about_forks = Looks(), None, dict[str, Any]()
    if trial:
        looks = design.looks_at_trial(arm.trials, base.trials)
        samples = [np.asarray(values(side.trials, metric).dropna(), np.float64) for side in (arm, base)]
        seen = forks.within_trial(*samples, passes=metric.column == "resolved", alpha=_level(looks))
        these = found = _Test(replace(seen, p=looks.adjust(seen.p)))
        about_forks = {"fork_of": trial[0], "fork_step": trial[1], "samples": samples}
    elif bootstrap:
        seen = pair_bootstrap(*_sides(pairs), is_rate=metric.kind == "rate", seed=question.seed)
        ratio = ratio_of_means(*_sides(pairs), seen) if metric.kind == "amount" else Estimate()
        these = found = _Test(seen, ratio)
    else:
        looks = design.looks_at_tasks(arm.trials, base.trials, by_task.index, metric, question.planned_tasks)
        repos = None if question.method == "tasks" else repositories_of(question.repositories, by_task.index)
        these = _test(pairs, question, looks, None)
        found = _test(pairs, question, looks, repos) if repos else these
        about_forks = _on_all_trials(pairs, arm.trials, question, looks, repos)
    allowing = "sequential" if looks != Looks() else "repositories" if repos else None
    tried = {*arm.trials["task"].unique().tolist(), *base.trials["task"].unique().tolist()}
    between = cautions.between_arms({str(side.name): side.trials for side in (base, arm)})
    diffs = differences(*_sides(by_task))
    names = question.repositories.reindex(by_task.index).value_counts().index.tolist()
    partial = cautions.lower_bounds((arm if found.difference.diff < 0 else base).trials, metric)
    rivals = question.rows + 1 if metric.kind == "rate" else 2
    return {
        "arm": arm.name,
        "baseline": base.name,
        "tasks": len(by_task),
        "metric": metric.name,
        **asdict(found.difference),
        "method": allowing if allowing and len(by_task) and not trial else found.difference.method,
        "arm_mean": float(pairs["arm"].mean()),
        "baseline_mean": float(pairs["baseline"].mean()),
        **found.ratio.columns("ratio"),
        "margin": question.margin or nan,
        "within": found.within,
        "repos": len(names),
        "repo_names": () if repos else tuple(names),
        **{f"these_{name}": getattr(these.difference, name) for name in ("low", "high", "p")},
        "these_within": these.within,
        "these_tasks_only": bootstrap,
        "share_of_plan": nan if looks.share is None else looks.share,
        "extensions": looks.extensions,
        "stopped_early": design.why_stopped(arm.trials) or design.why_stopped(base.trials),
        "se": standard_error(diffs) if len(diffs) > 1 else nan,
        "fewest": fewest_tasks(rivals, replace(looks, share=None).level()),
        **_tally(diffs, metric),
        "unpaired": tuple(sorted(tried - set(by_task.index.tolist()), key=str)),
        "excluded": int((arm.trials["exclusion"] != "").sum()),
        "baseline_excluded": int((base.trials["exclusion"] != "").sum()),
        # The arm that seems to spend less may only have recorded less.
        "undercounted": not enough((~partial).sum(), len(partial)),
        "warnings": tuple(dict.fromkeys([*base.warnings, *arm.warnings, *between])),
        **about_forks,
    }


def _on_all_trials(
    pairs: pd.DataFrame, trials: pd.DataFrame, question: _Question, looks: Looks, repos: Repositories | None
) -> dict[str, float]:
    shares = forks.event_shares(trials).reindex(pairs.index)
    if question.metric.k or not len(pairs) or shares.isna().any():
        return {}
    weighted, is_rate = pairs.mul(shares, axis=0), question.metric.kind == "rate"
    found = _test(weighted, question, looks, repos).difference
    overall = forks.on_all_trials(weighted, trials, found, is_rate=is_rate, alpha=_level(looks))
    figures = (trials["event_rate"].iloc[0], *overall)
    return dict(zip(EVENT_COLUMNS, map(float, figures), strict=True))


def _level(looks: Looks, alpha: float = ALPHA) -> float:
    return max(looks.level(alpha), SMALLEST_P)


def _test(pairs: pd.DataFrame, question: _Question, looks: Looks, repos: Repositories | None) -> _Test:
    metric, sides = question.metric, _sides(pairs)

    def at(alpha: float) -> tuple[Difference, Estimate]:
        level = _level(looks, alpha)
        found = paired_test(*sides, is_rate=metric.kind == "rate", repos=repos, alpha=level)
        ratio = ratio_of_means(*sides, found, repos, level) if metric.kind == "amount" else Estimate()
        if level == SMALLEST_P and len(pairs):  # so early in a plan, nothing is ruled out
            reach = 1.0 if metric.kind == "rate" else nan
            return replace(found, low=-reach, high=reach), Estimate(ratio.value)
        return found, ratio

    difference, ratio = at(ALPHA)
    within = None
    if question.margin:
        # Bonferroni's correction, since this is no test of p.
        strict, times = at(ALPHA / question.rows)
        low, high = (times.low - 1, times.high - 1) if metric.kind == "amount" else (strict.low, strict.high)
        worst, best = (low, high) if metric.higher_is_better else (-high, -low)
        if worst > -question.margin:
            within = "equivalent" if best < question.margin else "no worse"
    return _Test(replace(difference, p=looks.adjust(difference.p)), ratio, within)


def _verdict(row: dict[str, Any], p_adjusted: float, within: str | None) -> str:
    """A loss that is surely within the margin is no loss."""
    gained = (row["diff"] > 0) == row["measure"].higher_is_better
    if row["undercounted"]:
        return "inconclusive"
    if p_adjusted < ALPHA and gained:
        return "better"
    return within or ("worse" if p_adjusted < ALPHA else "inconclusive")


def _tally(diffs: Floats, metric: Metric) -> dict[str, float]:
    gains = diffs if metric.higher_is_better else -diffs
    wins, losses = int((gains > 0).sum()), int((gains < 0).sum())
    p_sign = sign_test(wins, losses) if len(diffs) else nan
    return {"wins": wins, "ties": len(diffs) - wins - losses, "losses": losses, "p_sign": p_sign}


def _attempt_pairs(arm: _Arm, base: _Arm) -> pd.DataFrame:
    if arm.stopped or base.stopped:
        raise UserError("Attempts that stopped at the first pass do not form pairs. Use method='tasks'.")
    if from_counts(arm.trials) or from_counts(base.trials):
        raise UserError("Counts of runs and passes do not say which attempts pair. Use method='tasks'.")
    return _align(arm.by_attempt, base.by_attempt)


def _align(arm: "pd.Series[float]", baseline: "pd.Series[float]") -> pd.DataFrame:
    return pd.DataFrame({"arm": arm, "baseline": baseline.reindex(arm.index)}).dropna()


def _sides(pairs: pd.DataFrame) -> tuple[Floats, Floats]:
    return pairs["arm"].to_numpy(dtype=float), pairs["baseline"].to_numpy(dtype=float)
