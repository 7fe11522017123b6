"""The gateway's tool endpoint: it runs an arm's edit tools, and watches the agent's own."""

import threading
from collections.abc import Collection
from contextlib import suppress

from agentlab.core.calls import error_code, old_text_in, patch_in, path_in
from agentlab.core.records import EditRecord, FileRecord
from agentlab.core.run_folder import TrialFolder
from agentlab.core.trajectory import Json
from agentlab.edits.errors import EditError
from agentlab.edits.syntax import broke_syntax
from agentlab.edits.text import decode
from agentlab.edits.tool import ToolSpec
from agentlab.edits.toolbox import Outcome, Toolbox
from agentlab.edits.tools.apply_patch import paths_named
from agentlab.edits.workspace import Workspace, Write

WRITE_FILE = ToolSpec(
    "write_file",
    "Create a file, or replace all of one.",
    {
        "type": "object",
        "properties": {"file": {"type": "string"}, "content": {"type": "string"}},
        "required": ["file", "content"],
    },
)


class ToolEndpoint:
    """Every edit is recorded with the file's bytes before and after, so that it can be audited and replayed."""

    def __init__(
        self, toolbox: Toolbox, workspace: Workspace, folder: TrialFolder, loose_edits: bool = True
    ) -> None:
        self.specs = list(toolbox.specs)
        self._workspace, self._folder = workspace, folder
        self.answer_with(toolbox, loose_edits)
        self._lock = threading.Lock()
        self._under_way: dict[str, EditRecord] = {}
        self._paused: set[str] = set()
        self._serves_write = False

    def answer_with(self, toolbox: Toolbox, loose_edits: bool, withdrawn: Collection[str] = ()) -> None:
        """From now on. A fork changes this in mid-trial, when the agent still has the `withdrawn` tools."""
        self._toolbox, self._loose_edits, self._withdrawn = toolbox, loose_edits, withdrawn
        self._readers = {spec.name for spec in toolbox.specs if not spec.edits}

    def add_write_file(self) -> None:
        """Serve `write_file` too, for an agent that has no such tool."""
        self.specs = list({spec.name: spec for spec in [*self.specs, WRITE_FILE]}.values())
        self._serves_write = True

    def call(self, call_id: str, tool: str, arguments: Json, called_as: str | None = None) -> Outcome:
        """Run one of the arm's tools. `called_as` is the model's name for it, where the agent adds a prefix."""
        if self._serves_write and tool == WRITE_FILE.name:
            return self.write(call_id, tool, arguments)
        with self._lock:
            outcome = self._toolbox.call(tool, arguments, self._workspace)
            if tool not in self._readers:
                self._record(call_id, called_as or tool, arguments, outcome)
        return outcome

    def write(self, call_id: str, tool: str, arguments: Json) -> Outcome:
        """Write a whole file. It is recorded as the agent's own edit, since it is no part of the arm."""
        file, content = arguments.get("file"), arguments.get("content")
        self.begin(call_id, tool, arguments)
        try:
            if not isinstance(file, str) or not isinstance(content, str):
                raise EditError("INVALID_EDIT_SPEC", "Give `file` and `content`, both as text.")
            path = self._workspace.resolve(file)
            before = self._workspace.read(path)
            self._workspace.commit([Write(path, before, content.encode(errors="replace"))])
            outcome = Outcome(True, None, None, f"Wrote {path}.")
        except EditError as error:
            outcome = Outcome(False, error.code, None, error.message)
        self.end(call_id, outcome.ok, outcome.text)
        return outcome

    def begin(self, call_id: str, tool: str, arguments: Json, hidden: bool = False) -> None:
        """The agent is about to use an edit tool of its own."""
        record = EditRecord(
            call_id=call_id, tool=tool, arguments=arguments, native=True, hidden=hidden, ok=None
        )
        paths = [named] if (named := path_in(arguments)) else paths_named(patch_in(arguments) or "")
        with self._lock:
            for path in dict.fromkeys(paths):
                with suppress(EditError):
                    path = self._workspace.resolve(path)
                record.files.append(FileRecord(path=path, before=self._snapshot(path)))
            self._under_way[call_id] = record

    def pause(self, call_id: str) -> None:
        """That edit is over, though how it went is not known yet."""
        with self._lock:
            if record := self._under_way.get(call_id):
                self._snapshot_after(record)

    def end(self, call_id: str, ok: bool | None, message: str, seen_late: bool = False) -> str | None:
        """Where `ok` is None, an edit worked if it changed a file. Returns why the arm undid it, if it did."""
        refusal = None
        with self._lock:
            if record := self._under_way.pop(call_id, None):
                if ok is None:
                    self._snapshot_after(record)
                    ok = any(file.before != file.after for file in record.files)
                if ok and (refusal := self._refusal(record)):
                    self._undo(record)
                    ok, message = False, refusal
                if ok and seen_late:
                    record.files = []  # what was kept is not what the edit found
                record.ok, record.message, record.error = ok, message, None if ok else error_code(message)
                self._finish(record)
        return refusal

    def close(self) -> None:
        """Record the native edits whose end the agent never reported."""
        with self._lock:
            while self._under_way:
                self._finish(self._under_way.popitem()[1])

    def _refusal(self, record: EditRecord) -> str | None:
        """Judged once the agent's tool has accepted, so that its own refusals keep their words."""
        if record.tool in self._withdrawn:
            return f"UNKNOWN_EDIT_TOOL: {record.tool} is no longer available. Nothing was changed."
        old, file = old_text_in(record.arguments), next(iter(record.files), None)
        if self._loose_edits or not old or file is None or file.before is None:
            return None
        text = decode(self._folder.blob(file.before)).replace("\r\n", "\n")
        count = text.count(old.replace("\r\n", "\n"))
        if count == 1 or (count and record.arguments.get("replaceAll") is True):
            return None
        if count:
            return f"AMBIGUOUS_MATCH: oldString is in {file.path} {count} times. Quote more of the text around it."
        return f"OLD_TEXT_NOT_FOUND: oldString is not in {file.path}. Copy it exactly, whitespace included."

    def _undo(self, record: EditRecord) -> None:
        changed = [file for file in record.files if self._snapshot(file.path) != file.before]
        befores = {file.path: self._folder.blob(file.before) if file.before else None for file in changed}
        self._workspace.commit(
            [Write(path, self._workspace.read(path), old) for path, old in befores.items()]
        )

    def _record(self, call_id: str, tool: str, arguments: object, outcome: Outcome) -> None:
        given = arguments if isinstance(arguments, dict) else {"input": arguments}
        record = EditRecord(call_id=call_id, tool=tool, arguments=given, ok=outcome.ok)
        record.error, record.message = outcome.error, outcome.message
        for edit in outcome.changes:
            before, after = self._keep(edit.before), self._keep(edit.after)
            record.files.append(FileRecord(path=edit.path, before=before, after=after, matcher=edit.matcher))
        self._save(record)

    def _finish(self, record: EditRecord) -> None:
        self._snapshot_after(record)
        self._paused.discard(record.call_id)
        self._save(record)

    def _save(self, record: EditRecord) -> None:
        for file in record.files:
            before, after = (self._folder.blob(name) if name else None for name in (file.before, file.after))
            file.broke_syntax = broke_syntax(file.path, before, after)
        self._folder.add_edit(record)

    def _snapshot_after(self, record: EditRecord) -> None:
        """Only once, since later edits may have changed the files again."""
        if record.call_id not in self._paused:
            self._paused.add(record.call_id)
            for file in record.files:
                file.after = self._snapshot(file.path)

    def _snapshot(self, path: str) -> str | None:
        try:
            return self._keep(self._workspace.read(path))
        except EditError:
            return None

    def _keep(self, content: bytes | None) -> str | None:
        return None if content is None else self._folder.add_blob(content)
