"""A run folder: its manifest, its trials at <run>/<arm>/<task>/<attempt>/, and what it has spent."""

import hashlib
import json
import re
import secrets
import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from agentlab.core.errors import UserError
from agentlab.core.files import append_line, digest_of, locked, whole_lines, write_atomically
from agentlab.core.records import (
    FORMAT_VERSION,
    SCORED,
    EditRecord,
    Manifest,
    RequestRecord,
    States,
    TrialStatus,
    Verdict,
    is_unfinished,
)

Record = TypeVar("Record", bound=BaseModel)
PROMPT = "prompt.txt"
EVENTS = "events.jsonl"  # the agent's standard output
LOG = "run.log"  # its standard error
TRANSCRIPT = "transcript.json"
REQUESTS = "requests.jsonl.gz"
EDITS = "edits.jsonl"
STATES = "states.json"
PATCH = "model_patch.diff"
METRICS = "metrics.json"
STATUS = "status.json"
TEST_OUTPUT = "eval/test_output.txt"
VERDICT = "eval/verdict.json"
BLOBS = "blobs"
MANIFEST = "experiment.json"
FORKS = "forks"  # run folders of its trials' forks, unless they were given another place
# These stand beside the arms' folders, so no arm may take their names.
RESERVED_NAMES = frozenset({"inputs", "notebooks", "preflight", "report", "tables"})
# Dollars, and an id by which a merge counts them once; older lines have none. The sign marks where each entry
# starts, so one that a full disk or a power cut damaged cannot spoil the next.
ENTRY = re.compile(rb"\$(\d+\.?\d*)(?: ([\w.:-]+))?")


@dataclass(frozen=True)
class TrialFolder:
    path: Path
    arm: str
    task: str
    attempt: int

    def __str__(self) -> str:
        return f"{self.arm}/{self.task}/{self.attempt}"

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    def status(self) -> TrialStatus | None:
        return read_record(self / STATUS, TrialStatus)

    def is_scored(self) -> bool:
        """Whether it is done: any other trial is run again by the next call."""
        return (record := self.status()) is not None and record.status in SCORED

    def has_ended(self) -> bool:
        """A fault of the machine or the provider is an end too."""
        return (record := self.status()) is not None and record.status != "interrupted"

    def verdict(self) -> Verdict | None:
        return read_record(self / VERDICT, Verdict)

    def requests(self) -> list[RequestRecord]:
        records = _read_lines(self / REQUESTS, RequestRecord)
        return sorted(records, key=lambda record: record.index)

    def edits(self) -> list[EditRecord]:
        return _read_lines(self / EDITS, EditRecord)

    def states(self) -> States | None:
        return read_record(self / STATES, States)

    def blob(self, digest: str) -> bytes:
        return (self / BLOBS / digest).read_bytes()

    def earlier_tries(self) -> list["TrialFolder"]:
        """Tries that were not scored and were run again, oldest first: <attempt>.try<n> beside this folder."""
        tries: list[TrialFolder] = []
        while (path := self._try_path(len(tries) + 1)).is_dir():
            tries.append(TrialFolder(path, self.arm, self.task, self.attempt))
        return tries

    def begin(self) -> None:
        """Make the folder anew. An earlier try is set aside in one rename, so it is never half moved."""
        if self.path.exists():
            self.path.rename(self._try_path(len(self.earlier_tries()) + 1))
        self.path.mkdir(parents=True)

    def adopt(self, complete: Path) -> None:
        """Move a try that ran elsewhere into place: as the trial, unless a scored one is there."""
        spare = self._try_path(len(self.earlier_tries()) + 1)
        if self.is_scored():
            complete.rename(spare)
            return
        if self.path.exists():
            self.path.rename(spare)
        complete.rename(self.path)

    def add_request(self, record: RequestRecord) -> None:
        append_line(self / REQUESTS, to_json(record))

    def add_edit(self, record: EditRecord) -> None:
        append_line(self / EDITS, to_json(record))

    def add_blob(self, content: bytes) -> str:
        digest = hashlib.sha256(content).hexdigest()
        if not (path := self / BLOBS / digest).exists():
            write_atomically(path, content, synced=False)  # half a blob would pass for the whole
        return digest

    def write_status(self, status: TrialStatus) -> None:
        """It is written last, so it takes the digests by which the other files are checked from then on."""
        files = self._digests() if status.files is None else status.files
        write_atomically(self / STATUS, to_json(status.model_copy(update={"files": files}), indent=2))

    def write_verdict(self, verdict: Verdict, test_output: bytes) -> None:
        write_atomically(self / TEST_OUTPUT, test_output)
        write_atomically(self / VERDICT, to_json(verdict, indent=2))

    def _digests(self) -> dict[str, str]:
        """A verdict that is there already was made in the trial. Only a masked blob is not told by its name."""
        blobs = (f"{BLOBS}/{path.name}" for path in sorted((self / BLOBS).glob("*")))
        names = (PROMPT, EVENTS, REQUESTS, EDITS, STATES, PATCH, VERDICT, TEST_OUTPUT, *blobs)
        found = ((name, digest_of(self / name)) for name in names)
        return {name: digest for name, digest in found if digest and name != f"{BLOBS}/{digest}"}

    def _try_path(self, number: int) -> Path:
        return self.path.with_name(f"{self.attempt}.try{number}")


@dataclass(frozen=True)
class RunFolder:
    path: Path

    def exists(self) -> bool:
        return (self.path / MANIFEST).is_file()

    def holds_trials(self) -> bool:
        """Whether it is a run folder by its layout, whatever became of its manifest."""
        marked = any((self.path / name).exists() for name in (MANIFEST, "inputs/tasks", "preflight"))
        return marked and any(self.path.glob(f"*/*/[0-9]*/{REQUESTS}"))

    def manifest(self) -> Manifest:
        self._refuse_newer_format()
        manifest = read_record(self.path / MANIFEST, Manifest)
        if manifest is None and self.holds_trials():
            raise UserError(f"{self.path} holds trials, but has lost its {MANIFEST}. Restore it from a copy.")
        if manifest is None:
            raise UserError(
                f"{self.path} is not a run folder: it has no {MANIFEST}. Run an experiment first."
            )
        return manifest

    def recorded(self) -> Manifest | None:
        """None until the run has begun."""
        return self.manifest() if self.exists() else None

    def write_manifest(self, manifest: Manifest) -> None:
        write_atomically(self.path / MANIFEST, to_json(manifest, indent=2))

    def lock(self) -> AbstractContextManager[None]:
        """Held while the manifest changes, since several processes may fill one run."""
        return locked(self.path / ".lock")

    @contextmanager
    def amending(self) -> Iterator[Manifest]:
        """The manifest, under the lock. What is changed in it is written."""
        with self.lock():
            yield (manifest := self.manifest())
            if manifest != self.manifest():
                self.write_manifest(manifest)

    def trial(self, arm: str, task: str, attempt: int) -> TrialFolder:
        return TrialFolder(self.path.joinpath(arm, task, str(attempt)), arm, task, attempt)

    def trials(self) -> Iterator[TrialFolder]:
        """Every trial that was begun, finished or not."""
        manifest = self.manifest()
        for arm in manifest.arms:
            for task in manifest.tasks:
                folder = self.path / arm / task
                names = [entry.name for entry in folder.iterdir()] if folder.is_dir() else []
                for attempt in sorted(int(name) for name in names if name.isdecimal()):
                    yield self.trial(arm, task, attempt)

    def counted_trials(self) -> list[TrialFolder]:
        dropped = self.manifest().dropped
        return [trial for trial in self.trials() if trial.task not in dropped]

    def is_unfinished(self) -> bool:
        ended = Counter(trial.arm for trial in self.counted_trials() if trial.has_ended())
        return is_unfinished(self.manifest(), ended)

    def dropped_notes(self) -> list[str]:
        names = ", ".join(self.manifest().dropped)
        return [f"Left out the trials of tasks that were dropped after they ran: {names}."] if names else []

    def task_copy(self, task: str) -> Path:
        """The run's own copy of a task, so that it can be graded wherever the folder goes."""
        return self.path / "inputs" / "tasks" / task

    def _refuse_newer_format(self) -> None:
        try:
            version = json.loads((self.path / MANIFEST).read_bytes())["format_version"]
        except (OSError, ValueError, KeyError, TypeError):
            return  # reading the whole manifest reports these
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise UserError(
                f"{self.path} has format version {version}, and this agentlab reads up to version "
                f"{FORMAT_VERSION}. Upgrade agentlab to open it."
            )


class Spend:
    def __init__(self, run: Path, max_cost: float = float("inf")) -> None:
        self.max_cost = max_cost
        self._path = run / "spend.txt"
        self._lock = threading.Lock()
        self._read_to = 0
        self._total = 0.0
        self._entries: dict[str, float] = {}

    @property
    def spent(self) -> float:
        with self._lock:
            self._read_on()
            return self._total

    @property
    def entries(self) -> dict[str, float]:
        """Those that have an id."""
        with self._lock:
            self._read_on()
            return self._entries.copy()

    @property
    def exhausted(self) -> bool:
        return self.spent >= self.max_cost

    def add(self, cost: float) -> None:
        if cost:
            self.enter(secrets.token_hex(8), cost)

    def enter(self, entry_id: str, cost: float) -> None:
        with self._path.open("ab", buffering=0) as file:
            file.write(f"${cost:.10f} {entry_id}\n".encode())

    def _read_on(self) -> None:
        if not self._path.exists():
            return
        with self._path.open("rb") as file:
            file.seek(self._read_to)
            lines, end, _ = file.read().rpartition(b"\n")
        self._read_to += len(lines + end)
        for dollars, entry_id in ENTRY.findall(lines):
            self._total += float(dollars)
            if entry_id:
                self._entries[entry_id.decode()] = float(dollars)


def to_json(record: BaseModel, indent: int | None = None) -> str:
    # The standard library escapes lone surrogates, which models do send and pydantic's writer refuses.
    return json.dumps(record.model_dump(), indent=indent, default=lambda moment: moment.isoformat())


def read_record(path: Path, kind: type[Record]) -> Record | None:
    try:
        return _parse(path.read_bytes(), path, kind)
    except FileNotFoundError:
        return None


def _read_lines(path: Path, kind: type[Record]) -> list[Record]:
    return [_parse(line, path, kind) for line in whole_lines(path)]


def _parse(text: bytes, path: Path, kind: type[Record]) -> Record:
    try:
        return kind.model_validate(json.loads(text))
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except ValueError as error:
        cause = str(error)
    raise UserError(f"{path} is damaged ({cause}). Restore it from a copy, or move it away.")
