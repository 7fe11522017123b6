"""The course of a trial: plan, read, edit, recover, check, sum up."""

import base64
import os
import posixpath
import re
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from shlex import quote
from typing import TypeVar

from agentlab.core.records import ToolResult
from agentlab.rehearsal.changes import Lines, decode, editable, is_text, outline
from agentlab.rehearsal.editing import Revision
from agentlab.rehearsal.slips import Contents, Slip, Slips
from agentlab.rehearsal.tools import Call, Tools, check_failed, edit_failed, line_ids, listed_lines, next_page
from agentlab.sandbox.tree import LINK, Blob

_CHECK_OUTCOMES = {
    None: "I have no test result to report.",
    True: "The visible tests pass.",
    False: "The visible tests fail, but that looks unrelated to this change.",
}

_RETRIES = 2
_MAX_PAGES = 20

T = TypeVar("T")
# Yields a turn and is sent its calls' results; None is one that a compaction took away.
Steps = Generator["Turn", list[ToolResult | None], T]
Held = Mapping[str, Lines | None]  # what files hold, None where that is not known

_PIECE_BYTES = 45_000  # in base64 it still fits one argument
# Agents' shell tools wait only so long, so a solution runs in the background while the script looks in on it.
_START = (
    "s=sh; command -v bash >/dev/null && s=bash; "
    "$(command -v setsid) $s -c {} </dev/null >/tmp/solving.log 2>&1 &"
)
_WAIT = (
    "n=0; until [ -e /tmp/solved ] || [ $((n += 1)) -gt 80 ]; do sleep 0.1; done; "
    "if [ -e /tmp/solved ]; then tail -n 20 /tmp/solving.log; else echo still running, look {}; fi"
)


@dataclass(frozen=True)
class Turn:
    reasoning: str
    calls: Sequence[Call]


@dataclass(frozen=True)
class Solution:
    folder: str  # where its files expect to be
    files: Mapping[str, Blob]  # solve.sh among them
    variables: Mapping[str, str]


@dataclass
class EditScript:
    """For a task whose solution is a set of files."""

    originals: Mapping[str, bytes]
    reference: Contents
    check_command: str | None
    slips: Slips
    likes_transactions: bool
    tools: Tools
    ids: dict[str, tuple[str, ...]] = field(default_factory=dict)  # from each file's last read

    def play(self) -> Steps[str]:
        goal = self._goal(self.slips.forgotten)
        plan = self._todo_list(goal, done=False) + self._search(goal)
        yield Turn("First a plan, and a search for the code that the task is about.", plan)
        yield from self._read(goal, "I should read these files before I change them.")
        held = {path: decode(data) for path, data in self.originals.items() if is_text(data)}
        unfinished = yield from self._edit(goal, held, self.slips.misquotes)
        passed = yield from self._check()
        if passed is False and not self.slips.dismisses_check:
            goal = self._goal({})
            seen = yield from self._read(goal, "The tests fail. I will look at what the files hold now.")
            unfinished = yield from self._edit(goal, seen)
            passed = yield from self._check()
        yield Turn("That settles the list.", self._todo_list(goal, True, unfinished))
        return self._summary(goal, unfinished, passed)

    def _goal(self, forgotten: Contents) -> Contents:
        files = sorted({**self.reference, **forgotten}.items())
        return {path: content for path, content in files if content != self.originals.get(path)}

    def _edit(self, goal: Contents, held: Held, slips: Sequence[Slip] = ()) -> Steps[frozenset[str]]:
        """Returns the files that it could not bring to their goal."""
        reasoning = "I know what has to change, so I will make the edits together."
        for retries_left in range(_RETRIES, -1, -1):
            calls, impossible = self._express(goal, held, slips, plainly=not retries_left)
            outcomes = yield Turn(reasoning, calls)
            failed = (call for call, got in zip(calls, outcomes, strict=True) if not got or edit_failed(got))
            doubtful = impossible.union(*(call.paths for call in failed))
            if doubtful == impossible or not retries_left:
                break
            goal, slips = {path: goal[path] for path in goal if path in doubtful}, ()
            held = yield from self._read(goal, "An edit may not have applied. I will read the file again.")
            reasoning = "Now I can redo the rest from the text that is really there."
        return doubtful

    def _express(
        self, goal: Contents, held: Held, slips: Sequence[Slip], plainly: bool
    ) -> tuple[list[Call], frozenset[str]]:
        """The calls, and the files that the tools cannot change."""
        edits: list[Call] = []
        writes: list[Call] = []
        impossible = set()
        for path, content in goal.items():
            revision = self._revision(path, held.get(path), content, slips)
            if revision and revision.lines == revision.wanted:
                continue
            if revision and (calls := revision.calls(plainly)):
                edits += calls
            elif calls := self._write(path, content):
                writes += calls
            else:
                impossible.add(path)
        if self.likes_transactions and "transaction" in self.tools and len(edits) > 1:
            edits = [self.tools.transaction(edits)]
        return edits + writes, frozenset(impossible)

    def _revision(
        self, path: str, lines: Lines | None, goal: bytes | None, slips: Sequence[Slip]
    ) -> Revision | None:
        if not lines or goal is None or not editable(self.originals.get(path), goal):
            return None
        if not goal.endswith(b"\n"):  # a listing does not show this, and no edit changes it
            lines = [*lines[:-1], lines[-1].removesuffix("\n")]
        here = [slip for slip in slips if slip.path == path]
        return Revision(path, lines, decode(goal), self.tools, here, self.ids.get(path, ()))

    def _write(self, path: str, content: bytes | None) -> list[Call]:
        if content is None:
            return self.tools.shell(f"rm -f -- {quote(path)}", f"Delete {path}", path)
        if is_text(content) and "write" in self.tools:
            return [self.tools.call("write", path, content=content.decode())]
        folder, encoded = quote(posixpath.dirname(path) or "."), quote(base64.b64encode(content).decode())
        command = f"mkdir -p -- {folder} && printf %s {encoded} | base64 --decode > {quote(path)}"
        return self.tools.shell(command, f"Write {path}", path)

    def _read(self, paths: Iterable[str], reasoning: str) -> Steps[Held]:
        if "read" not in self.tools and "shell" not in self.tools:
            return {}
        listings = {path: "" for path in paths if path in self.originals and is_text(self.originals[path])}
        offsets: dict[str, int | None] = dict.fromkeys(listings)
        for _ in range(_MAX_PAGES):
            pages = yield Turn(reasoning, [self._page(path, offset) for path, offset in offsets.items()])
            texts = {path: page.text if page else "" for path, page in zip(offsets, pages, strict=True)}
            listings |= {path: f"{listings[path]}\n{text}" for path, text in texts.items()}
            offsets = {path: offset for path, text in texts.items() if (offset := next_page(text))}
        self.ids |= {path: line_ids(listing) for path, listing in listings.items()}
        return {path: listed_lines(listing) for path, listing in listings.items()}

    def _page(self, path: str, offset: int | None) -> Call:
        if "read" in self.tools:
            return self.tools.call("read", path, offset=offset)
        return self.tools.shell(f"cat -n -- {quote(path)}", "Read a file", path)[0]

    def _check(self) -> Steps[bool | None]:
        if not self.check_command or "shell" not in self.tools or self.slips.skips_check:
            return None
        calls = self.tools.shell(self.check_command, "Run the tests")
        (outcome,) = yield Turn("The edits are in, so I will run the tests.", calls)
        return None if outcome is None else not check_failed(outcome)

    def _search(self, goal: Contents) -> list[Call]:
        names = [name for path in goal for name in self._changed_names(path, goal[path])]
        pattern = "|".join(re.sub(r".*\W", "", name) for name in names[:3]) or "TODO"
        if "search" in self.tools:
            return [self.tools.call("search", pattern=pattern)]
        return self.tools.shell(f"git grep -nE '{pattern}'", "Search the code")

    def _todo_list(self, goal: Contents, done: bool, unfinished: Collection[str] = ()) -> list[Call]:
        if "todo" not in self.tools:
            return []
        items = {f"Update {path}": done and path not in unfinished for path in goal} | {"Run the tests": done}
        required = self.tools.schema("todo")["properties"]["todos"].get("items", {}).get("required", ())
        todos = []
        for number, (text, ticked) in enumerate(items.items(), 1):
            others = {"priority": "high", "id": str(number), "activeForm": text}
            todo = {"content": text, "status": "completed" if ticked else "pending"}
            todos.append(todo | {key: value for key, value in others.items() if key in required})
        return [self.tools.call("todo", todos=todos)]

    def _summary(self, goal: Contents, unfinished: Collection[str], passed: bool | None) -> str:
        lines = ["The change is incomplete." if unfinished else "The task is done.", ""]
        for path, content in goal.items():
            verb = "Deleted" if content is None else "Updated" if path in self.originals else "Added"
            names = ", ".join(f"`{name}`" for name in self._changed_names(path, content))
            done = f"- {verb} `{path}`: {names}." if names else f"- {verb} `{path}`."
            lines.append(f"- Could not finish `{path}`." if path in unfinished else done)
        return "\n".join([*lines, "", _CHECK_OUTCOMES[passed]])

    def _changed_names(self, path: str, content: bytes | None) -> list[str]:
        old = _definitions(path, self.originals.get(path))
        return [name for name, text in _definitions(path, content).items() if old.get(name) != text]


@dataclass
class ShellScript:
    """For a task whose solution is a program to run."""

    solution: Solution
    gives_up: bool
    tools: Tools

    def play(self) -> Steps[str]:
        if "shell" not in self.tools:
            return "I have no shell, so I could not do the task."
        yield Turn("First a look at what is here.", self.tools.shell("ls -la", "List the files"))
        if self.gives_up:
            return "This looks as it should already, so I changed nothing."
        for command in self._sending():
            yield Turn("A script will do this best.", self.tools.shell(command, "Write the script"))
        exports = "".join(f"export {quote('='.join(pair))}; " for pair in self.solution.variables.items())
        start = _START.format(quote(f"{exports}{self.solution.folder}/solve.sh; : >/tmp/solved")) + "\n"
        for look in count(1):
            (got,) = yield Turn(
                "Now it can run.", self.tools.shell(start + _WAIT.format(look), "Run the script")
            )
            start = ""
            if got is not None and f"still running, look {look}\n" not in f"{got.text}\n":
                break
        return "The task is done. I wrote a script for it, and ran that."

    def _sending(self) -> Iterator[str]:
        """Commands that write the files, as few as will hold them."""
        batch: list[str] = []
        for command in self._writes():
            if sum(map(len, batch)) > _PIECE_BYTES:
                yield " && ".join(batch)
                batch = []
            batch.append(command)
        yield " && ".join(batch)

    def _writes(self) -> Iterator[str]:
        for name, (mode, content) in self.solution.files.items():
            path = posixpath.join(self.solution.folder, name)
            yield f"mkdir -p {quote(posixpath.dirname(path))}"
            if mode == LINK:
                yield f"ln -s -- {quote(os.fsdecode(content))} {quote(path)}"
                continue
            for at in range(0, len(content) or 1, _PIECE_BYTES):
                piece = quote(base64.b64encode(content[at : at + _PIECE_BYTES]).decode())
                yield f"printf %s {piece} | base64 -d {'>>' if at else '>'} {quote(path)}"
            yield f"chmod {mode & 0o777:o} {quote(path)}"


def _definitions(path: str, data: bytes | None) -> dict[str, list[str]]:
    lines = decode(data) if data and is_text(data) else []
    return {
        f"{each.container}.{each.name}" if each.container else each.name: lines[each.start : each.end]
        for each in outline(path, lines)
    }
