"""Check a trial's files against what was recorded of them, since a folder that is copied may arrive damaged."""

import gzip
import json
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TypeVar

from agentlab.core.diffs import hunks_of
from agentlab.core.errors import UserError
from agentlab.core.files import digest_of
from agentlab.core.records import SCORED, EditRecord, RequestRecord, States, Verdict
from agentlab.core.run_folder import (
    BLOBS,
    EDITS,
    EVENTS,
    METRICS,
    PATCH,
    REQUESTS,
    STATES,
    STATUS,
    TEST_OUTPUT,
    TRANSCRIPT,
    VERDICT,
    TrialFolder,
)
from agentlab.core.secrets import MASK
from agentlab.core.trajectory import Json, Trajectory
from agentlab.core.transcript import Audit, patch_metrics, read_trial

_Read = TypeVar("_Read")


class CheckedTrial:
    """A trial's records as far as they are sound. `damaged` names the files that are not, as paths in its folder."""

    def __init__(self, folder: TrialFolder, audit: Audit | None = None, diffs: bool = True) -> None:
        self.folder, self.damaged = folder, set[str]()
        self._read_trial = partial(read_trial, folder, audit=audit, diffs=diffs)
        self.status = self._read(STATUS, folder.status)
        self._recorded = (self.status and self.status.files) or {}
        self.scored = self.status is not None and self.status.status in SCORED
        # In format 1 no digests were taken, and the trial's two summaries stand in for them.
        self._by_summaries = self.status is not None and self.status.files is None
        self._digest = cache(digest_of)  # edits and states share most blobs
        if self.status is None and (folder / VERDICT).exists():
            self.damaged.add(STATUS)

    @cached_property
    def patch(self) -> bytes | None:
        path = self.folder / PATCH
        patch = self._read(PATCH, path.read_bytes) if path.exists() else None
        if self._by_summaries and self.scored and not _is_whole_patch(patch, self._summary(METRICS)):
            self.damaged.add(PATCH)
        return patch if self._sound(PATCH) else None

    @cached_property
    def verdict(self) -> Verdict | None:
        """None too if it may have come from other bytes than the agent's patch."""
        verdict = self._read(VERDICT, self.folder.verdict) if self.scored else None
        if not self._sound(VERDICT) or verdict is None:
            return None
        if VERDICT in self._recorded or verdict.grade != "graded":  # the first was made in the trial itself
            return verdict
        if verdict.patch_hash is None:
            return None if self.patch is None and PATCH in self.damaged else verdict
        whole = self._recorded.get(PATCH) or (self.patch is not None and digest_of(self.folder / PATCH))
        # Where nothing says what the patch was, only a file that passes the checks can overrule the verdict.
        return verdict if not whole or verdict.patch_hash == whole else None

    @cached_property
    def test_output(self) -> bytes | None:
        path, expected = self.folder / TEST_OUTPUT, self.verdict and self.verdict.output_hash
        if expected and digest_of(path) != expected:
            self.damaged.add(TEST_OUTPUT)
        return path.read_bytes() if self._sound(TEST_OUTPUT) and path.is_file() else None

    @cached_property
    def requests(self) -> list[RequestRecord] | None:
        read = self._summarised_requests if self._by_summaries else self.folder.requests
        requests = self._read(REQUESTS, read)
        return requests if self._sound(REQUESTS) else None

    @cached_property
    def states(self) -> States | None:
        """None too for a trial that kept none."""
        kept = self._read(STATES, self.folder.states)
        if not self._sound(STATES) or kept is None:
            return None
        parts = (kept.originals, *(state.files for state in kept.states))
        blobs = {version.blob for files in parts for version in files.values() if version}
        lost = {f"{BLOBS}/{name}" for name in blobs if self._lost(name)}
        self.damaged |= lost
        return None if lost else kept

    @cached_property
    def trajectory(self) -> Trajectory:
        """Made of the sound files alone."""
        edits = self._read(EDITS, self.folder.edits) or []
        for record in edits:
            for file in record.files:
                self.damaged |= {f"{BLOBS}/{name}" for name in (file.before, file.after) if self._lost(name)}
        for name in self._recorded.keys() - {PATCH, REQUESTS, VERDICT, TEST_OUTPUT}:
            self._sound(name)
        requests, _ = self.requests or [], self.states  # each is checked as it is read
        trajectory = self._read_trial(requests, damaged=self.damaged)
        if self._by_summaries and (cut := set(self._cut_logs(trajectory, edits)) - self.damaged):
            self.damaged |= cut
            trajectory = self._read_trial(requests, damaged=self.damaged)
        if self.damaged:
            trajectory.warnings.append(f"Damaged, and left out: {self.damage}.")
        return trajectory

    @property
    def damage(self) -> str | None:
        """The damaged files among those read so far, with all of blobs/ as one."""
        return ",".join(sorted({BLOBS if BLOBS in name else name for name in self.damaged})) or None

    def _sound(self, name: str) -> bool:
        if name in self._recorded and digest_of(self.folder / name) != self._recorded[name]:
            self.damaged.add(name)
        return name not in self.damaged

    def _read(self, name: str, read: Callable[[], _Read]) -> _Read | None:
        try:
            return read()
        except (UserError, OSError, EOFError, ValueError, zlib.error):
            self.damaged.add(name)
            return None

    def _summarised_requests(self) -> list[RequestRecord]:
        """Unlike the folder's own reader, this one takes a log that is cut off for damage."""
        path, metrics, requests = self.folder / REQUESTS, self._summary(METRICS), []
        if self.scored or path.exists():
            with gzip.open(path) as file:
                requests = [RequestRecord.model_validate(json.loads(line)) for line in file]
            if not requests:
                self.damaged.add(REQUESTS)
        replies = sum(request.reply is not None for request in requests)
        output = sum(request.usage.output_tokens or 0 for request in requests)
        if replies < (metrics.get("steps") or 0) or output < (metrics.get("output_tokens") or 0):
            self.damaged.add(REQUESTS)
        return sorted(requests, key=lambda request: request.index)

    def _lost(self, blob: str | None) -> bool:
        """A blob is named for its bytes, unless a secret was masked in it afterwards."""
        if blob is None or (found := self._digest(self.folder / BLOBS / blob)) == blob:
            return False
        if self._recorded or found is None:
            return found is None or found != self._recorded.get(f"{BLOBS}/{blob}")
        return MASK.encode() not in self.folder.blob(blob)

    def _cut_logs(self, trajectory: Trajectory, edits: list[EditRecord]) -> Iterator[str]:
        """The logs that no longer tell what the transcript, which was made from them, does."""
        if self.scored and _ends_in_mid_line(self.folder / EDITS):
            yield EDITS
        then = [call for step in self._summary(TRANSCRIPT).get("steps", ()) for call in step["calls"]]
        if REQUESTS in self.damaged or EDITS in self.damaged:
            return
        changes = Counter(call["call_id"] for call in then if any(edit["diff"] for edit in call["edits"]))
        if changes - Counter(record.call_id for record in edits):
            yield EDITS
        for was, call in zip(then, trajectory.calls, strict=False):
            if any(was[name] is not None and getattr(call, name) is None for name in ("ok", "exit_code")):
                if call.kind == "edit":
                    yield EDITS
                elif _is_empty(self.folder / EVENTS) or _ends_in_mid_line(self.folder / EVENTS):
                    yield EVENTS

    def _summary(self, name: str) -> Json:
        """No value comes from a summary, so one that is itself damaged only leaves less to check."""
        try:
            summary = json.loads((self.folder / name).read_bytes())
        except (OSError, ValueError):
            return {}
        return summary if isinstance(summary, dict) else {}


def _is_whole_patch(patch: bytes | None, metrics: Json) -> bool:
    if patch is None or any(metrics.get(name) not in (None, n) for name, n in patch_metrics(patch).items()):
        return False
    if not patch:
        return True
    last = patch.rpartition(b"\ndiff --git ")[2]
    if not patch.endswith(b"\n") or last.partition(b"\n")[0].endswith(b"\r"):  # cut, or copied as text
        return False
    if b"\nGIT binary patch\n" in last:
        return last.endswith(b"\n\n")
    last_hunk = last[last.rfind(b"\n@@ -") + 1 : -1].decode(errors="replace")
    return all(hunk.is_whole for hunk in hunks_of(last_hunk))


def _is_empty(path: Path) -> bool:
    return not (path.is_file() and path.stat().st_size)


def _ends_in_mid_line(path: Path) -> bool:
    return not _is_empty(path) and not path.read_bytes().endswith(b"\n")
