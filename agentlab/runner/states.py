"""Keep what each step of a running trial did to its workspace. A failure here never changes the trial."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from agentlab.core.calls import may_write, new_call
from agentlab.core.records import Files, RequestRecord, State, States, Version
from agentlab.core.run_folder import STATES, TrialFolder, to_json
from agentlab.sandbox.protocol import Sandbox
from agentlab.sandbox.tree import Blob

MOST_BYTES = 64 * 2**20  # of one trial
MOST_FILES = 5000


class StateKeeper:
    """A step's effects are complete when the request that brings its results arrives, or the agent ends."""

    def __init__(self, sandbox: Sandbox, folder: TrialFolder) -> None:
        self._sandbox, self._folder = sandbox, folder
        self._kept = States()
        self._now: Files = {}
        self._sizes: dict[str, int] = {}  # by blob
        self._writers: dict[int, RequestRecord] = {}  # the replies whose calls may still change files
        self._lock = threading.Lock()
        with self._guarded(0):
            sandbox.watch()

    def replied(self, request: RequestRecord) -> None:
        """An agent may act on a reply's text too, where it calls no tool."""
        if request.reply is None or request.purpose == "auxiliary":
            return
        calls = [new_call(call.call_id, call.tool, call.arguments) for call in request.reply.calls]
        if not calls or any(map(may_write, calls)):
            self._writers[request.index] = request

    def before(self, request: RequestRecord) -> Callable[[], None] | None:
        """What must be done before this request goes to the model. A side request may come in mid-step."""
        writers = sorted(self._writers)
        if request.purpose == "auxiliary" or not writers:
            return None
        self._writers = {index: one for index, one in self._writers.items() if not _ends(request, one)}
        return lambda: self._look(writers, request.index)

    def files(self) -> Files | None:
        """How the workspace differs from its start at this moment, as `States.at` gives it. None if unknown."""
        self._look([], None, keep=False)
        with self._lock, self._guarded(None):
            self._add_originals()
            now = self._kept.model_copy(update={"states": [State(requests=[], files=self._now)]})
        return None if self._kept.problem else now.at()

    def finish(self) -> None:
        """Once the agent has ended."""
        self._look(sorted(self._writers), None)
        try:
            with self._lock:
                self._add_originals()
        except Exception as error:
            self._kept = States(problem=str(error) or repr(error), lost_from=0)
        try:
            (self._folder / STATES).write_text(to_json(self._kept))
        except OSError:
            with suppress(OSError):
                (self._folder / STATES).unlink()

    def _look(self, writers: list[int], before: int | None, *, keep: bool = True) -> None:
        with self._lock, self._guarded(min(writers, default=None)):
            if self._kept.problem:
                return
            room = MOST_BYTES - sum(self._sizes.values())
            for name, (is_new, blob) in self._sandbox.changes(room, MOST_FILES).items():
                if is_new:
                    self._kept.originals[name] = None
                self._now[name] = self._store(blob)
            last = {name: one for state in self._kept.states for name, one in state.files.items()}
            changed = {name: one for name, one in self._now.items() if name not in last or last[name] != one}
            if changed and keep:
                self._kept.states.append(State(requests=writers, before=before, files=changed))

    def _add_originals(self) -> None:
        """Late and all at once, since an image's files come from a second container."""
        if names := sorted(self._now.keys() - self._kept.originals.keys()):
            found = self._sandbox.originals(names)
            if sum(len(blob.content) for blob in found.values()) > MOST_BYTES:
                raise OverflowError("the files that changed were too large to keep")
            self._kept.originals |= {name: self._store(found.get(name)) for name in names}

    def _store(self, blob: Blob | None) -> Version | None:
        if blob is None:
            return None
        self._sizes[name := self._folder.add_blob(blob.content)] = len(blob.content)
        return Version(mode=blob.mode, blob=name)

    @contextmanager
    def _guarded(self, request: int | None) -> Iterator[None]:
        """After a gap, a change could be laid at the wrong step, so nothing more is kept."""
        try:
            yield
        except Exception as error:
            if not self._kept.problem:
                self._kept.problem, self._kept.lost_from = str(error) or repr(error), request


def _ends(request: RequestRecord, writer: RequestRecord) -> bool:
    """Subagents work beside each other and beside the main loop, so only their results tell."""
    calls = {call.call_id for call in writer.reply.calls} if writer.reply else set()
    in_turn = request.purpose == writer.purpose == "main"
    return in_turn or not calls or any(result.call_id in calls for result in request.results)
