"""Ways in which a table of trials can mislead, each as a sentence."""

import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager

import pandas as pd

from agentlab.stats.trials import Metric, exclusions, representative, values

CONDITIONS = ("agent", "agent_version", "model", "served_model")
FOLLOWS = {"agent_version": "agent", "served_model": "model"}
KINDS = re.compile(
    r"differ in \w+|Exclusions differ|different times|have a value for|lower bounds|are left out|excluded \(|not graded"
)
MOST_ALIKE, MOST_LISTED = 5, 12
EPOCH = pd.Timestamp(0, unit="s", tz="UTC")
HOUR = 3600.0
LATEST = 4e9  # seconds since the epoch: the year 2096


class DesignWarning(UserWarning):
    """The numbers are right, but how the trials were run limits what they mean."""


def quiet() -> AbstractContextManager[None]:
    """For callers that show the rows' own `warnings` instead."""
    return warnings.catch_warnings(action="ignore", category=DesignWarning)


def emit(sentences: Iterable[str]) -> None:
    for sentence in condensed(sentences):
        warnings.warn(sentence, DesignWarning, stacklevel=3)


def condensed(sentences: Iterable[str]) -> list[str]:
    """With many arms, the first of each kind stands for the rest. The column `warnings` keeps them all."""
    kinds: dict[str, list[str]] = {}
    for sentence in dict.fromkeys(sentences):
        kind = KINDS.search(sentence)
        kinds.setdefault(kind[0] if kind else sentence, []).append(sentence)
    for alike in kinds.values():
        if len(alike) > MOST_ALIKE:
            alike[:] = [f"{alike[0]} There are {len(alike) - 1} more like this."]
    return [sentence for alike in kinds.values() for sentence in alike]


def within_arm(
    arm: str, trials: pd.DataFrame, metrics: Sequence[Metric], stopped: Mapping[str, bool]
) -> Iterator[str]:
    """`stopped` tells of every arm whether its attempts stopped at the first pass. One sentence names them all."""
    if stopped[arm]:
        yield (
            f"Attempts in {_marked(stopped)} seem to have stopped at the first pass. There, pass@1 and the "
            "mean score use first attempts only, pass@k the first k, and strict pass@k is unknown."
        )
    scored = int((trials["exclusion"] == "").sum())
    if "grade" in trials and "resolved" in trials:
        waiting = trials["grade"].isin(["pending"]) & trials["resolved"].notna() & (trials["exclusion"] == "")
        if waiting.any():
            yield (
                f"The verdicts of {waiting.sum()} of {scored} scored trials of {arm} are left out, because "
                "their grade is 'pending'. To count them, set it to 'graded'."
            )
    partial: dict[tuple[int, bool], list[str]] = {}
    for metric in metrics:
        if 0 < (known := int(values(trials, metric).count())) < scored:
            too_few = not representative(trials, metric).count()
            partial.setdefault((known, too_few), []).append(metric.column)
    for (known, too_few), columns in partial.items():
        end = ": too few for a figure." if too_few else "."
        yield f"Only {known} of {scored} scored trials of {arm} have a value for {', '.join(columns)}{end}"
    if cut := max((int(lower_bounds(trials, metric).sum()) for metric in metrics), default=0):
        yield f"Tokens and cost of {arm} are lower bounds: {cut} of {scored} scored trials lack some usage."
    for column in CONDITIONS:
        if len(found := _conditions(trials, column)) > 1 and not _only_follows(column, trials):
            yield f"Trials of {arm} differ in {column}: {', '.join(found)}."


def lower_bounds(trials: pd.DataFrame, metric: Metric) -> "pd.Series[bool]":
    """For each trial with a value, whether it is only part of the true one."""
    known = values(trials, metric).dropna().index
    if "usage_complete" not in trials or not metric.column.endswith(("_tokens", "_usd")):
        return pd.Series(False, index=known)
    return trials["usage_complete"].isin([False]).reindex(known)


def between_arms(arms: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    shares = {float((trials["exclusion"] != "").mean()) for trials in arms.values()}
    if len(shares) > 1:
        some = [f"{arm}: {exclusions(t)} of {len(t)}" for arm, t in arms.items() if exclusions(t)]
        rest = [f"{len(some) - MOST_LISTED} more arms"] if some[MOST_LISTED:] else []
        listed = "; ".join(some[:MOST_LISTED] + rest + ["otherwise none"] * (len(some) < len(arms)))
        yield f"Exclusions differ by arm ({listed}). If an arm caused its own, the result is biased."
    for column in CONDITIONS:
        found = {arm: names for arm, trials in arms.items() if (names := _conditions(trials, column))}
        if len(set(found.values())) > 1 and not _only_follows(column, *arms.values()):
            listed = "; ".join(f"{arm}: {', '.join(names)}" for arm, names in found.items())
            if all(names == (arm,) for arm, names in found.items()):
                listed = "as their names say"
            elif len(found) > MOST_LISTED:
                listed = f"{len(set(found.values()))} kinds among {len(found)} arms"
            yield f"Arms differ in {column} ({listed}). Unless that is the treatment, it is a confound."
    yield from _run_apart(arms)


def _conditions(trials: pd.DataFrame, column: str) -> tuple[str, ...]:
    if column not in trials:
        return ()
    names = trials[column][trials["exclusion"] == ""].dropna().unique()
    return tuple(sorted(" ".join(str(name).split()) for name in names))


def _only_follows(column: str, *arms: pd.DataFrame) -> bool:
    """Two agents have two versions, which is no news. One agent with two versions is."""
    leader = FOLLOWS.get(column)
    if leader is None or any(leader not in trials for trials in arms):
        return False
    pairs = pd.concat([trials.loc[trials["exclusion"] == "", [leader, column]] for trials in arms])
    pairs = pairs.dropna(subset=column).drop_duplicates()
    return bool(pairs[leader].notna().all() and pairs[leader].is_unique)


def _marked(arms: Mapping[str, bool]) -> str:
    marked, others = ([arm for arm in arms if arms[arm] == wanted] for wanted in (True, False))
    if len(marked) < len(others) + 3:
        return ", ".join(marked)
    return f"every arm but {', '.join(others)}" if others else "every arm"


def _run_apart(arms: Mapping[str, pd.DataFrame]) -> Iterator[str]:
    starts = {arm: times for arm, trials in arms.items() if len(times := _starts(trials))}
    if len(starts) < 2:
        return
    first, *_, last = sorted(starts, key=lambda arm: starts[arm].median())
    early, late = starts[first], starts[last]
    in_turn = early.max() < late.min() and min(len(early), len(late)) >= 6  # fewer may do so by chance
    spread = max(float(times.quantile(0.75) - times.quantile(0.25)) for times in (early, late))
    if in_turn or late.median() - early.median() > max(HOUR, spread):
        then, later = (f"{EPOCH + pd.Timedelta(seconds=t.median()):%Y-%m-%d %H:%M}" for t in (early, late))
        yield (
            f"Arms ran at different times ({first} around {then}, {last} around {later} UTC), "
            "so a change at the provider would look like an effect."
        )


def _starts(trials: pd.DataFrame) -> "pd.Series[float]":
    """In seconds since the epoch."""
    if "started_at" not in trials:
        return pd.Series(dtype=float)
    column = trials["started_at"][trials["exclusion"] == ""]
    if pd.api.types.is_numeric_dtype(column):
        seconds = column.dropna().astype(float)
        for _ in range(3):  # from milliseconds, microseconds or nanoseconds
            seconds = seconds.where(seconds < LATEST, seconds / 1000)
        return seconds[seconds.between(0, LATEST)]
    moments = pd.to_datetime(column, utc=True, errors="coerce", format="ISO8601", cache=False)
    return (moments.dropna() - EPOCH).dt.total_seconds()
