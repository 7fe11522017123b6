"""What `lab.load` returns: tidy tables, and the evidence behind each trial, from one source or several."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial, wraps
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar
from weakref import WeakKeyDictionary

import pandas as pd

from agentlab.audit.matches import audit_match, audit_recorded
from agentlab.core.damage import CheckedTrial
from agentlab.core.errors import UserError
from agentlab.core.progress import shown_if_long
from agentlab.core.records import Manifest
from agentlab.core.run_folder import BLOBS, EDITS, EVENTS, RunFolder, TrialFolder
from agentlab.core.trajectory import Trajectory
from agentlab.core.transcript import Audit
from agentlab.tables.design import with_design
from agentlab.tables.recorded import run_tables, trial_stamps
from agentlab.tables.schema import COLUMNS, KEY

Key = tuple[str, str, int]  # task, arm and attempt
Given = ParamSpec("Given")
Derived = TypeVar("Derived")
MOST_KEPT = 4


class Record(Protocol):
    """Reads one trial's details when they are asked for, so that a large run stays small in memory."""

    def trajectory(self) -> Trajectory: ...
    def patch(self) -> str | None: ...
    def test_output(self) -> str | None: ...


@dataclass(frozen=True, repr=False, eq=False)
class Results:
    path: Path
    trials: pd.DataFrame
    steps: pd.DataFrame
    tool_calls: pd.DataFrame
    edits: pd.DataFrame
    tests: pd.DataFrame
    _records: Callable[[Key], Record | None]  # None for a row of a table
    manifest: Manifest | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.manifest.experiment if self.manifest else self.path.name

    @property
    def baseline(self) -> str | None:
        """The experiment's baseline if it has trials, else the first arm with a verdict, else the first."""
        arms = list(self.trials["arm"].dropna().unique())
        declared = self.manifest.baseline if self.manifest else None
        graded = self.trials["arm"][self.trials["resolved"].notna()]
        return declared if declared in arms else next(iter([*graded.head(1), *arms]), None)

    def trajectory(self, arm: str, task: str, attempt: int = 1) -> Trajectory:
        return record_of(self, self._key(arm, task, attempt)).trajectory()

    def patch(self, arm: str, task: str, attempt: int = 1) -> str | None:
        record = self._records(self._key(arm, task, attempt))
        return record.patch() if record else None

    def test_output(self, arm: str, task: str, attempt: int = 1) -> str | None:
        record = self._records(self._key(arm, task, attempt))
        return record.test_output() if record else None

    def _key(self, arm: str, task: str, attempt: int) -> Key:
        trials, number = self.trials, int(attempt)
        if not ((trials["arm"] == arm) & (trials["task"] == task) & (trials["attempt"] == number)).any():
            raise UserError(
                f"{self.path} has no attempt {attempt} of task {task!r} in arm {arm!r}. See `.trials`."
            )
        return task, arm, number

    def __repr__(self) -> str:
        arms, tasks = (self.trials[column].nunique() for column in ("arm", "task"))
        return f"<Results of {self.name}: {len(self.trials)} trials, {arms} arms, {tasks} tasks>"


def kept(
    derive: Callable[Concatenate[Results, Given], Derived],
) -> Callable[Concatenate[Results, Given], Derived]:
    """Many views of one page ask for the same thing. It is worked out again once the trials or arguments differ."""
    known = WeakKeyDictionary[Results, deque[tuple[list[Any], Derived]]]()

    @wraps(derive)
    def answer(results: Results, /, *arguments: Given.args, **keywords: Given.kwargs) -> Derived:
        asked = [results.trials, len(arguments), *arguments, *keywords, *keywords.values()]
        earlier = known.setdefault(results, deque(maxlen=MOST_KEPT))
        for inputs, derived in earlier:
            if len(inputs) == len(asked) and all(map(_is_same, inputs, asked)):
                return copy(derived)
        derived = derive(results, *arguments, **keywords)
        earlier.append((list(map(copy, asked)), derived))
        return copy(derived)

    return answer


def _is_same(one: Any, other: Any) -> bool:
    return one.equals(other) if isinstance(one, pd.DataFrame) else type(one) is type(other) and one == other


@dataclass(frozen=True)
class Part:
    """The trials of one source, which may yet be renamed, judged or combined with others."""

    tables: dict[str, pd.DataFrame]
    records: list[Record | None]  # one for each row of the trials table
    warnings: list[str]

    @classmethod
    def of_run(cls, run: Results) -> "Part":
        records = [run._records(key) for key in keys_of(run.trials)]
        return cls({name: getattr(run, name) for name in COLUMNS}, records, run.warnings)

    def with_trials(self, trials: pd.DataFrame) -> "Part":
        """The same trials in the same order, with other keys or verdicts. The other tables follow the keys."""
        before = pd.MultiIndex.from_frame(self.tables["trials"][KEY])
        tables = {"trials": trials}
        for name in COLUMNS.keys() - {"trials"}:
            table = tables[name] = self.tables[name].copy()
            positions = before.get_indexer(pd.MultiIndex.from_frame(table[KEY]))
            table[KEY] = trials[KEY].take(positions).set_axis(table.index)
        return replace(self, tables=tables)

    def results(self, path: Path) -> Results:
        records = dict(zip(keys_of(self.tables["trials"]), self.records, strict=True))
        return Results(path, **self.tables, _records=records.__getitem__, warnings=self.warnings)  # type: ignore[arg-type]


def load_run(run: RunFolder) -> Results:
    tables = run_tables(run)
    trials = tables["trials"] = with_design(tables["trials"], manifest := run.manifest())
    warnings = [*run.dropped_notes(), *damage_notes(trials)]
    if incomplete := int((~trials["usage_complete"] & trials["steps"].notna()).sum()):
        warnings.append(f"{incomplete} trials had replies without usage: their totals are lower bounds.")
    records = partial(_RunRecord, run)
    return Results(run.path, **tables, _records=records, manifest=manifest, warnings=warnings)


def damage_notes(trials: pd.DataFrame) -> list[str]:
    """A sentence that names the damaged trials of a table, if it has any."""
    if "damaged" not in trials or (rows := trials.dropna(subset="damaged")).empty:
        return []
    named = [f"{row.source} ({row.damaged})" for row in rows.head(5).itertuples()]
    more = f", and {len(rows) - 5:,} more in the column `damaged`" if len(rows) > 5 else ""
    return [
        f"Files are damaged or lost in {len(rows):,} of {len(trials):,} trials, and what comes from them is "
        f"missing: {', '.join(named)}{more}. Copy them again from the original."
    ]


def combine(parts: dict[str, Part]) -> Part:
    """An arm's name may mean another model or set-up in another run, so shared names take their run's."""
    uses = Counter(arm for part in parts.values() for arm in part.tables["trials"]["arm"].unique())
    shared = [arm for arm, count in uses.items() if count > 1]
    named = [_with_prefix(part, name, shared) if shared else part for name, part in parts.items()]
    warnings = [warning for part in named for warning in part.warnings]
    if shared:
        warnings.append(
            f"Arms of the same name in several runs are kept apart, as <run>/<arm>: {', '.join(shared)}."
        )
    tables = {name: pd.concat([part.tables[name] for part in named], ignore_index=True) for name in COLUMNS}
    return Part(tables, [record for part in named for record in part.records], warnings)


def _with_prefix(part: Part, prefix: str, shared: list[str]) -> Part:
    trials, arms = part.tables["trials"], part.tables["trials"]["arm"]
    return part.with_trials(trials.assign(arm=arms.mask(arms.isin(shared), f"{prefix}/" + arms)))


def transcribed(results: Results) -> pd.DataFrame:
    """A trial with no recorded step is unknown, not free of every pattern."""
    if not isinstance(results, Results):
        raise UserError(f"Expected what lab.load(path) returns, and got {type(results).__name__}.")
    return results.trials.merge(results.steps[KEY].drop_duplicates(), on=KEY)


def undamaged(trials: pd.DataFrame) -> pd.DataFrame:
    """A trial that has lost some of its calls' results or files would seem free of the patterns in them."""
    if "damaged" not in trials:
        return trials
    lost = trials["damaged"].astype("string").fillna("").str.split(",")
    return trials.loc[[{EVENTS, EDITS, BLOBS}.isdisjoint(names) for names in lost]]


def keys_of(table: pd.DataFrame) -> list[Key]:
    return list(zip(*(table[column].tolist() for column in KEY), strict=True))


def record_of(results: Results, key: Key) -> Record:
    """It is small enough to send to another process."""
    if (record := results._records(key)) is None:
        task, arm, attempt = key
        raise UserError(
            f"Attempt {attempt} of task {task!r} in arm {arm!r} is a row of a table, and has no log. "
            "Load the logs, with the table beside them: lab.load(logs, verdicts=table)."
        )
    return record


def trajectories(results: Results, trials: pd.DataFrame) -> Iterator[tuple[dict[Any, Any], Trajectory]]:
    """Each with its row of the trials."""
    for trial in shown_if_long("Reading transcripts", trials.to_dict("records")):
        yield trial, record_of(results, (trial["task"], trial["arm"], trial["attempt"])).trajectory()


def without_syntax(record: Record) -> Record:
    """For readers that need no `broke_syntax`, which takes longer to work out than all else in a trial."""
    return replace(record, audit=audit_match) if isinstance(record, _RunRecord) else record


def stamps_of(results: Results, keys: list[Key]) -> dict[Key, str]:
    """What each trial's files and our code are now. Only one run's own trials have stamps, and so are cached."""
    if not (results.manifest and (run := RunFolder(results.path)).exists()):
        return {}
    manifest, records = run.manifest(), {key: results._records(key) for key in keys}
    folders = {key: record.folder for key, record in records.items() if isinstance(record, _RunRecord)}
    listed = {
        key: one for key, one in folders.items() if one.arm in manifest.arms and one.task in manifest.tasks
    }
    stamps = trial_stamps(list(listed.values()), manifest, run.path.name)
    return {key: f"{folder} {stamps[str(folder)]}" for key, folder in listed.items()}


@dataclass(frozen=True)
class _RunRecord:
    run: RunFolder
    key: Key
    audit: Audit = audit_recorded

    @property
    def folder(self) -> TrialFolder:
        task, arm, attempt = self.key
        return self.run.trial(arm, task, attempt)

    def trajectory(self) -> Trajectory:
        return CheckedTrial(self.folder, self.audit).trajectory

    def patch(self) -> str | None:
        return _text(CheckedTrial(self.folder).patch)

    def test_output(self) -> str | None:
        return _text(CheckedTrial(self.folder).test_output)


def _text(content: bytes | None) -> str | None:
    return None if content is None else content.decode("utf-8", "replace")
