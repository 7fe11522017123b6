"""Other people's logs as tables. One trajectory is in memory at a time."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePath

from agentlab.core.errors import UserError
from agentlab.core.trajectory import Trajectory
from agentlab.core.transcript import patch_metrics, trajectory_metrics
from agentlab.core.words import some
from agentlab.logs.harbor import HarborTrial
from agentlab.logs.inspect_log import Sample
from agentlab.logs.reader import MALFORMED
from agentlab.logs.sessions import Log
from agentlab.tables.results import Part, Record
from agentlab.tables.schema import KEY, Row, Tables, frame, moment, trajectory_rows

_SUFFIXES = re.compile(r"(\.(gz|json|jsonl|ndjson|traj|txt|log|out))+$", re.I)
_SAYS_NOTHING = re.compile(
    r"events?|traj(ectory)?|transcript|stream|session|export|output|stdout|logs?|run|rollout|agent", re.I
)
_ROLLOUT = re.compile(r"rollout-(\d{4})-(\d\d)-(\d\d)T")
_ATTEMPT = re.compile(r"((?:attempt|wave|trial|run|rep|seed|try)[-_ ]?)?(\d{1,4})", re.I)
_COPIED = ("agent", "agent_version", "model", "status", "reason", "wall_s")
_COUNTED = re.compile(r"(.*) \((\d+)\)", re.S)


class Importer:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._trials: list[Row] = []
        self._logs: list[Log | HarborTrial | Sample] = []
        self._tables = Tables()
        self._problems: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._sessions: defaultdict[str, list[int]] = defaultdict(list)
        self._errors: list[str] = []

    def add(self, log: Log | HarborTrial | Sample, trajectory: Trajectory) -> None:
        place = log.path.relative_to(self._root)
        row = _trial_row(trajectory, place, self._root.name)
        # Keys are settled only when all logs are in, so until then `attempt` holds the trial's position.
        key = {"attempt": len(self._trials)}
        self._tables.add(trajectory_rows(trajectory, key))
        self._trials.append(row)
        self._logs.append(log)
        if isinstance(log, HarborTrial):
            self._tables.add(("tests", key | test) for test in log.tests())
        elif isinstance(log, Log) and trajectory.session_id and not log.inherited:
            self._sessions[trajectory.session_id].append(key["attempt"])
        for warning in trajectory.warnings:
            counted = _COUNTED.fullmatch(warning)
            problem, count = counted.groups() if counted else (warning, 1)
            self._problems[problem][row["source"]] += int(count)

    def add_harbor_trial(self, folder: Path) -> None:
        trial = HarborTrial(folder)
        try:
            trajectory = trial.trajectory()
        except (UserError, *MALFORMED) as error:
            self._errors.append(f"Left out the Harbor trial {folder}: {error}")
        else:
            self.add(trial, trajectory)

    def part(self) -> Part:
        copies = self._copies()
        kept = {position: row for position, row in enumerate(self._trials) if position not in copies}
        _make_keys_unique(list(kept.values()))
        tables, trials = self._tables.frames(), frame("trials", kept.values())
        keys = trials[KEY].set_axis(list(kept))
        for name, table in tables.items():
            table = tables[name] = table[table["attempt"].isin(kept)].reset_index(drop=True)
            table[KEY] = keys.loc[table["attempt"].to_numpy("int64")].set_axis(table.index)
        logs: list[Record | None] = [self._logs[position] for position in kept]
        return Part(tables | {"trials": trials}, logs, self._errors + self._warnings(copies))

    def _copies(self) -> set[int]:
        """Where one trial's place holds its session in several formats, the logs in all but the fullest."""
        copies = set()
        for positions in self._sessions.values():
            formats: dict[tuple[object, ...], str] = {}
            for position in sorted(positions, key=lambda at: _fullness(self._trials[at]), reverse=True):
                row = self._trials[position]
                if formats.setdefault(tuple(row[name] for name in KEY), row["format"]) != row["format"]:
                    copies.add(position)
        return copies

    def _warnings(self, copies: set[int]) -> list[str]:
        warnings = [
            f"{problem[0].upper()}{problem[1:]}: {places.total()} in {some(places)}."
            for problem, places in self._problems.items()
        ]
        if copies:
            names = some(self._trials[position]["source"] for position in sorted(copies))
            warnings.append(f"Left out further logs of a session that is counted already: {names}.")
        kept = (
            [self._trials[at]["source"] for at in each if at not in copies]
            for each in self._sessions.values()
        )
        if shared := [" and ".join(places[:2]) for places in kept if len(places) > 1]:
            warnings.append(
                f"Several logs hold the same session, and each counts as a trial: {some(shared)}."
            )
        return warnings


def _trial_row(trajectory: Trajectory, place: Path, root_name: str) -> Row:
    stated = {name: value for name, value in trajectory.about.items() if value is not None}
    patch = None if trajectory.patch is None else trajectory.patch.encode(errors="replace")
    return {
        **_from_path(place, root_name, stated.get("task")),
        "run": root_name,
        "format": trajectory.format,
        "source": place.as_posix(),
        **{name: getattr(trajectory, name) for name in _COPIED},
        "started_at": moment(trajectory.started_at),
        "synthetic": False,
        "grade": "pending",
        **trajectory_metrics(trajectory),
        **patch_metrics(patch),
        **stated,
    }


def _from_path(path: PurePath, root_name: str, task: str | None) -> Row:
    """Reads a path within the loaded folder as [arm/]task[/attempt][/a name such as events.jsonl]."""
    parts = [*path.parts[:-1], _SUFFIXES.sub("", path.name) or path.name]
    if dated := _ROLLOUT.match(path.name):
        for folder in reversed(dated.groups()):  # Codex files its sessions by date, and days are no arms
            if parts[-2:-1] == [folder]:
                del parts[-2]
    while len(parts) > 1 and _SAYS_NOTHING.fullmatch(parts[-1]):
        parts.pop()
    attempt = None
    # In arm/7.jsonl a bare number is the task.
    if (number := _ATTEMPT.fullmatch(parts[-1])) and len(parts) > (1 if number[1] else 2):
        attempt = int(number[2])
        parts.pop()
    last = parts.pop()
    if parts and parts[-1] in (last, task):
        parts.pop()
    return {"task": task or last, "arm": "/".join(parts) or root_name or "logs", "attempt": attempt}


def _make_keys_unique(trials: list[Row]) -> None:
    _tell_suites_apart([trial for trial in trials if "suite" in trial])
    for column in ("agent", "config"):
        _split_arms(_groups(trials, "arm"), column)
    for tries in _groups(trials, "arm", "task"):
        stated = {trial["attempt"] for trial in tries if 0 < (trial["attempt"] or 0) < 2**31}
        if len(stated) < len(tries):
            for attempt, trial in enumerate(sorted(tries, key=_order), 1):
                trial["attempt"] = attempt


def _tell_suites_apart(samples: list[Row]) -> None:
    """An Inspect task, or suite, may be a benchmark of its own or another arm on the same samples."""
    for same_id in _groups(samples, "task"):
        if len({sample["suite"] for sample in same_id}) > 1 and len(alike := _groups(same_id, "asked")) > 1:
            for same in alike:
                suite = min(sample["suite"] for sample in same)
                for sample in same:
                    sample["task"] = f"{suite}/{sample['task']}"
    for sample in samples:
        sample["folder"] = sample["source"].rpartition("/")[0]
    for column in ("folder", "setup"):
        _split_arms(_groups(samples, "arm", "suite"), column)
    arms = _groups(samples, "arm")
    mixed = (arm for arm in arms if len(_groups(arm, "task", "suite")) > len(_groups(arm, "task")))
    _split_arms(mixed, "suite")


def _groups(trials: list[Row], *columns: str) -> list[list[Row]]:
    groups = defaultdict(list)
    for trial in trials:
        groups[tuple(trial[column] for column in columns)].append(trial)
    return list(groups.values())


def _split_arms(groups: Iterable[list[Row]], column: str) -> None:
    for group in groups:
        if len({trial.get(column) for trial in group}) > 1:
            for trial in group:
                trial["arm"] += f"__{trial[column]}" if trial.get(column) else ""


def _order(trial: Row) -> tuple[int, float, str]:
    started_at = trial["started_at"].timestamp() if trial["started_at"] else 0
    return trial["attempt"] or 0, started_at, trial["source"]


def _fullness(row: Row) -> tuple[bool, int]:
    return bool(row["usage_complete"]), row["total_tokens"] or 0
