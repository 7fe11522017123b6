"""A trial's workspace step by step, and the cache of what the hidden tests said of it."""

import hashlib
import re
from collections import defaultdict, deque
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from agentlab.core.calls import may_write
from agentlab.core.damage import CheckedTrial
from agentlab.core.diffs import sections
from agentlab.core.errors import UserError
from agentlab.core.files import write_atomically
from agentlab.core.hashing import blob_id, digest
from agentlab.core.records import Files, States, TaskEntry, Verdict, Version
from agentlab.core.run_folder import VERDICT, RunFolder, TrialFolder, read_record, to_json
from agentlab.core.trajectory import ToolCall
from agentlab.core.transcript import unified_diff

_PLAIN_FILE = 0o100644
_LONGEST_DIFFED = 2**20
_REBUILT = "This trial kept no states, so its steps were rebuilt from its stored edits."


@dataclass(frozen=True)
class Checkpoint:
    """The workspace after `step`, where 0 is the start. Steps from `first` on can have changed it."""

    first: int
    step: int
    files: Files | None  # those that differ from the start. None: only the trial's patch tells


_START = Checkpoint(0, 0, {})


class _Runs(BaseModel):
    verdicts: list[Verdict]


def cache_of(run: RunFolder, task: str) -> Path:
    """A task's trials share it, since they begin alike and often go on alike."""
    return run.path / "tables" / "steps" / task


class History:
    """`checkpoints` runs from the start to the trial's patch, or is empty. `note` says what is amiss."""

    def __init__(self, run: RunFolder, folder: TrialFolder, task: TaskEntry) -> None:
        self.folder, self._task, self._cache = folder, task, cache_of(run, folder.task)
        self._checked = checked = CheckedTrial(folder)
        self.checkpoints: list[Checkpoint] = []
        self.originals: Files = {}
        self.note, self._steps = "", len(checked.trajectory.steps)
        if checked.patch is None or checked.damage:
            self.note = "Some of its files are damaged." if checked.damage else "It left no patch."
        elif checked.status and VERDICT in (checked.status.files or ()):
            self.note = "A Harbor task is graded in the agent's container, which is gone."
        elif self._steps and checked.states:
            self._from_states(checked.states)
        elif self._steps:
            self._from_edits()

    def patch_of(self, checkpoint: Checkpoint) -> bytes | None:
        """The trial's own, for the last. The others are made from their files."""
        return self._checked.patch if checkpoint is self.checkpoints[-1] else None

    def verdicts(self, checkpoint: Checkpoint) -> list[Verdict]:
        """One for each time that it was graded by the run's present tests."""
        own = self._checked.verdict if checkpoint is self.checkpoints[-1] else None
        holds = own and own.grade == "graded" and own.tests_hash in (None, self._task.tests_hash)
        return [*([own] if own and holds else []), *self._cached(checkpoint)]

    def add_verdict(self, checkpoint: Checkpoint, verdict: Verdict) -> None:
        runs = _Runs(verdicts=[*self._cached(checkpoint), verdict])
        write_atomically(self.place_of(checkpoint), to_json(runs))

    def place_of(self, checkpoint: Checkpoint) -> Path:
        """Named for the bytes and the tests, so that no verdict outlives either."""
        files = sorted((checkpoint.files or {}).items())
        content: object = [
            (path, self._stored(self.originals[path]), self._stored(new)) for path, new in files
        ]
        if patch := self.patch_of(checkpoint):
            content = hashlib.sha256(patch).hexdigest()
        return self._cache / f"{digest(self._task.hash, self._task.tests_hash, content)}.json"

    def changes(self, checkpoint: Checkpoint) -> dict[str, str]:
        """A diff for each file, since the checkpoint before. Where only the patch tells, since the start."""
        if checkpoint.files is None:
            parts = sections(self._checked.patch or b"")
            return {part.paths[-1]: part.text.decode(errors="replace") for part in parts}
        earlier = self.checkpoints[max(self.checkpoints.index(checkpoint) - 1, 0)]
        old, new = self.originals | (earlier.files or {}), self.originals | checkpoint.files
        return {
            path: self._diff(path, old[path], new[path]) for path in sorted(new) if old[path] != new[path]
        }

    def _stored(self, version: Version | None) -> tuple[int, str] | None:
        """A blob in which a secret was masked is not what its name says."""
        return (version.mode, self._masked.get(version.blob, version.blob)) if version else None

    @cached_property
    def _masked(self) -> dict[str, str]:
        recorded = (self._checked.status and self._checked.status.files) or {}
        return {name.rpartition("/")[2]: found for name, found in recorded.items()}

    def _cached(self, checkpoint: Checkpoint) -> list[Verdict]:
        try:
            runs = read_record(self.place_of(checkpoint), _Runs)
        except (UserError, OSError):
            return []
        return runs.verdicts if runs else []

    def _content(self, version: Version | None) -> bytes:
        return self.folder.blob(version.blob) if version else b""

    def _diff(self, path: str, old: Version | None, new: Version | None) -> str:
        sides = self._content(old), self._content(new)
        if any(b"\0" in side or len(side) > _LONGEST_DIFFED for side in sides):
            return f"--- a/{path}\n+++ b/{path}\nA binary or very large file."
        return unified_diff(path, *sides) or f"--- a/{path}\n+++ b/{path}\nNo line's text changed."

    def _add(self, steps: list[int], written: Files) -> None:
        last = self.checkpoints[-1]
        files = {
            path: new for path, new in ((last.files or {}) | written).items() if new != self.originals[path]
        }
        if files == last.files:
            return
        first, step = min(steps), max(*steps, last.step)
        if step == last.step:
            first = min(first, self.checkpoints.pop().first)
        if files != self.checkpoints[-1].files:
            self.checkpoints.append(Checkpoint(first, step, files))

    def _leap_from(self, step: int) -> None:
        """Nothing is known from that step on, but how it all ended."""
        lost = [one.first for one in self.checkpoints if one.step >= step]
        self.checkpoints = [one for one in self.checkpoints if one.step < step]
        self.checkpoints.append(Checkpoint(min([step, *lost]), self._steps, None))

    def _from_states(self, kept: States) -> None:
        replies = (request.index for request in self._checked.requests or () if request.reply is not None)
        step_of = {index: step for step, index in enumerate(replies, 1)}
        self.checkpoints, self.originals = [_START], kept.originals
        for state in kept.states:
            since = [min(self.checkpoints[-1].step + 1, self._steps), self._steps]
            self._add([step_of[index] for index in state.requests if index in step_of] or since, state.files)
        if kept.problem:
            after_last = min(self.checkpoints[-1].step + 1, self._steps)
            self._leap_from(step := after_last if kept.lost_from is None else step_of.get(kept.lost_from, 1))
            self.note = f"No state was kept from step {step} on: {kept.problem}."

    def _from_edits(self) -> None:
        calls = [(n, call) for n, step in enumerate(self._checked.trajectory.steps, 1) for call in step.calls]
        steps_of: defaultdict[str, deque[int]] = defaultdict(deque)
        for number, call in calls:
            if call.kind == "edit":
                steps_of[call.call_id].append(number)
        now: Files = {}
        self.checkpoints, gap = [_START], None
        for record in self.folder.edits():
            step = steps_of[record.call_id].popleft() if steps_of[record.call_id] else None
            files = [file for file in record.files if file.before != file.after] if record.ok else []
            before = {file.path: _plain(file.before) for file in files}
            self.originals = before | self.originals
            if files and (step is None or any(now.get(path, old) != old for path, old in before.items())):
                gap = min(self.checkpoints[-1].step + 1, self._steps)
                break
            now |= (after := {file.path: _plain(file.after) for file in files})
            if step and after:
                self._add([step], after)
        if gap is None and self._adds_up():
            self.note = (
                f"{_REBUILT} They add up to its patch, but would not show a shell's change that was undone."
            )
            return
        unrecorded = (n for n, call in calls if may_write(call) and not _is_recorded(call))
        self._leap_from(step := min(next(unrecorded, 1), gap or self._steps))
        self.note = (
            f"{_REBUILT} They do not add up to its patch, so from step {step} on only the end is known."
        )

    def _adds_up(self) -> bool:
        """A patch names each file's content before and after, by the start of its id in git."""
        files, parts = self.checkpoints[-1].files or {}, sections(self._checked.patch or b"")
        named = {part.paths[-1]: re.search(rb"^index (\w+)\.\.(\w+)", part.text, re.M) for part in parts}
        return named.keys() == files.keys() and all(
            ids
            and self._git_id(self.originals[path]).startswith(ids[1])
            and self._git_id(files[path]).startswith(ids[2])
            for path, ids in named.items()
        )

    def _git_id(self, version: Version | None) -> bytes:
        return blob_id(self._content(version)).encode() if version else b"0" * 40


def _is_recorded(call: ToolCall) -> bool:
    return call.kind == "edit" and (call.ok is False or all(edit.diff is not None for edit in call.edits))


def _plain(blob: str | None) -> Version | None:
    return Version(mode=_PLAIN_FILE, blob=blob) if blob else None
