"""Apply a patch in Codex's `*** Begin Patch` format to any number of files.

Like Codex, it falls back from exact lines to `trailing_whitespace`, `line_trimmed` and `punctuation`, and `Add
File` and `Move to` replace a file that is there. It differs where Codex can damage a file: a hunk that fits a
second place is refused, as is a patch that changes nothing; context keeps its bytes; and a hunk that only adds
lines goes right below its `@@` line, if it has one.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic import AliasChoices, Field

from agentlab.edits.draft import Draft
from agentlab.edits.errors import EditError
from agentlab.edits.hunks import LINE_RULES, Hunk, LineFile, PatchReader, Placed
from agentlab.edits.tool import Arguments, BoundTool, Tool
from agentlab.edits.workspace import MAX_FILE_BYTES, check_size

_BEGIN, _END, _END_OF_FILE, _MOVE = "*** Begin Patch", "*** End Patch", "*** End of File", "*** Move to:"
_ACTION = re.compile(r"\*\*\* (Add|Update|Delete) File:(.*)")
_NAMED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to):(.*)", re.M)
_HEREDOC = re.compile(r"(?:apply_?patch +)?<<-? *(['\"]?)(\w+)\1")
_ACTIONS = "`*** Add File: PATH`, `*** Update File: PATH` or `*** Delete File: PATH`"

_NAMES = ("patch", "input", "patchText")  # ours, Codex's and OpenCode's


class ApplyPatch(Arguments):
    patch: str = Field(validation_alias=AliasChoices(*_NAMES), description="The whole patch.")


@dataclass
class _Chunk(Hunk):
    headers: list[str] = field(default_factory=list)  # the texts after `@@`, outermost first
    at_end: bool = False


@dataclass
class _Action:
    verb: str
    path: str
    move_to: str | None = None
    chunks: list[_Chunk] = field(default_factory=list)
    content: str = ""


@dataclass(frozen=True)
class _Found(Placed):
    hunk: _Chunk
    opening: int  # the line of the first header, or else of the match


def apply(edit: ApplyPatch, draft: Draft, _: BoundTool) -> str:
    check_size("The patch", len(edit.patch))
    verbs = {"Add": _add, "Delete": _delete, "Update": _update}
    return "\n".join(verbs[action.verb](action, draft) for action in _parse(edit.patch))


def _add(action: _Action, draft: Draft) -> str:
    path = draft.resolve(action.path)
    verb = "Created" if draft.read(path) is None else "Replaced"
    draft.write(path, None)  # or the text would take the old file's encoding
    draft.write_text(path, action.content, None)
    return f"{verb} {path}."


def _delete(action: _Action, draft: Draft) -> str:
    path = _removable(action.path, draft)
    draft.write(path, None)
    return f"Deleted {path}."


def _update(action: _Action, draft: Draft) -> str:
    path = draft.resolve(action.path)
    file = LineFile(draft.text(path), action.chunks)
    text, matcher = file.patched(path, _place_chunks(path, file, action.chunks))
    if action.move_to is None or draft.resolve(action.move_to) == path:
        draft.write_text(path, text, matcher)
        return f"Edited {path}."
    target = draft.resolve(action.move_to)
    draft.write(target, draft.read(_removable(action.path, draft)))
    draft.write_text(target, text, matcher)
    draft.set_mode(target, draft.mode(path))
    draft.write(path, None)
    return f"Renamed {path} to {target}."


def _removable(name: str, draft: Draft) -> str:
    path = draft.resolve(name)
    if draft.is_link(name):
        raise EditError("PATCH_APPLY_ERROR", f"{name} is a symbolic link, which a patch cannot remove.")
    draft.text(path)
    return path


def _files(arguments: Mapping[str, Any], _: BoundTool) -> list[str]:
    return paths_named(next((text for name in _NAMES if isinstance(text := arguments.get(name), str)), ""))


def paths_named(patch: str) -> list[str]:
    """Also in a patch that does not parse."""
    return [path for named in _NAMED.findall(patch[:MAX_FILE_BYTES]) if (path := named.strip())]


def _parse(patch: str) -> list[_Action]:
    patch = patch.removeprefix("\ufeff")
    if f"{_BEGIN}\r\n" in patch:  # the patch as a whole was saved with CRLF
        patch = patch.replace("\r\n", "\n")
    lines = patch.strip().split("\n")
    if (heredoc := _HEREDOC.fullmatch(lines[0].strip())) and lines[-1].strip() == heredoc[2]:
        lines = lines[1:-1]
    if not lines or lines[0].strip() != _BEGIN:
        raise EditError("PATCH_PARSE_ERROR", f"The first line of the patch must be `{_BEGIN}`.")
    if lines[-1].strip() != _END:
        raise EditError("PATCH_PARSE_ERROR", f"The last line of the patch must be `{_END}`.")
    while lines[-2:-1] == [_END]:
        lines.pop()
    if not (actions := _Parser(lines).actions()):
        raise EditError("PATCH_PARSE_ERROR", f"The patch names no file. Add {_ACTIONS}.")
    return actions


class _Parser(PatchReader):
    def actions(self) -> list[_Action]:
        self._at = 2 if self._peek(1).startswith("*** Environment ID:") else 1
        actions = []
        while self._skip_blanks() < len(self._lines) - 1:
            header = _ACTION.fullmatch(self._peek().strip())
            if not header or not header[2].strip():
                raise self._error(f"must be {_ACTIONS}.")
            action = _Action(header[1], header[2].strip())
            self._at += 1
            if action.verb == "Add":
                action.content = self._content()
            elif action.verb == "Update":
                self._update(action)
            actions.append(action)
        return actions

    def _content(self) -> str:
        lines = []
        while self._peek().startswith("+"):
            lines.append(self._take()[1:] + "\n")
        gap = self._at
        if self._skip_blanks() < len(self._lines) - 1 and not self._peek().lstrip().startswith("***"):
            self._at = gap
            raise self._error("is in a new file, so it must start with `+`.")
        return "".join(lines)

    def _update(self, action: _Action) -> None:
        if self._peek().startswith(_MOVE):
            action.move_to = self._peek().removeprefix(_MOVE).strip()
            if not action.move_to:
                raise self._error("names no file.")
            self._at += 1
        while self._skip_gap() < len(self._lines) - 1 and not self._peek().startswith("***"):
            if action.chunks and not self._peek().startswith("@@"):
                raise self._error("is in a hunk, so it must start with a space, `-` or `+`.")
            action.chunks.append(self._chunk())
        if not action.chunks and not action.move_to:
            raise self._error(f"follows `*** Update File: {action.path[:200]}`, which has no hunk.")

    def _chunk(self) -> _Chunk:
        chunk = _Chunk()
        while self._peek().startswith("@@"):
            if (header := self._take()[2:].removeprefix(" ")).strip():
                chunk.headers.append(header)
        while self._at < len(self._lines) - 1 and self._peek()[:1] in " +-":
            line = self._take()
            chunk.lines.append((line[:1] or " ", line[1:]))
        if not chunk.lines:
            raise self._error("must be a line of a hunk, which starts with a space, `-` or `+`.")
        if self._peek().rstrip() == _END_OF_FILE:
            chunk.at_end = True
            self._at += 1
        return chunk

    def _skip_gap(self) -> int:
        """A line of spaces is context, unless only a header follows it."""
        start = self._skip_blanks()
        while not self._peek().strip():
            self._at += 1
        self._at = self._at if self._peek().startswith(("@@", "***")) else start
        return self._at


def _place_chunks(path: str, file: LineFile, chunks: list[_Chunk]) -> list[Placed]:
    found, since = list[_Found](), 0
    for number, chunk in enumerate(chunks, 1):
        if (one := _find(file, chunk, since, list(LINE_RULES))) is None:
            raise EditError("PATCH_APPLY_ERROR", f"Hunk {number} of {path} {_hint(file, chunk, since)}")
        found.append(one)
        since = one.end if one.hunk.old or chunk.headers else since  # else it went to the file's end
    limits, first = [*(one.opening for one in found), len(file.lines)][1:], 0
    for number, (chunk, one, limit) in enumerate(zip(chunks, found, limits, strict=True), 1):
        if all(sign == " " for sign, _ in chunk.lines):
            continue  # it only leads to the next chunk, as a header does
        rival, first = _rival(file, found[first:number]), number
        if rival and rival.index != one.index and rival.end <= limit:
            raise EditError(
                "PATCH_APPLY_ERROR",
                f"Hunk {number} of {path} fits equally at lines {one.index + 1} and "
                f"{rival.index + 1}. Add context lines, or an `@@` line with the enclosing definition.",
            )
    return list(found)


def _find(file: LineFile, chunk: _Chunk, since: int, rules: list[str]) -> _Found | None:
    if len(headers := _headers(file, chunk, since)) < len(chunk.headers):
        return None
    since = headers[-1] + 1 if headers else since
    for reading in _readings(chunk):
        if not (old := reading.old):
            index = since if headers and not chunk.at_end else len(file.lines)
            return _Found(reading, index, "exact", headers[0] if headers else index)
        start = max(since, len(file.lines) - len(old)) if chunk.at_end else since
        for rule in rules:
            if hit := file.find(rule, old, start):
                return _Found(reading, hit[0], rule, (headers or hit)[0])
    return None


def _rival(file: LineFile, found: list[_Found]) -> _Found | None:
    """The next place where the last chunk fits as well as it does here, with those that lead to it."""
    first, since, rival = found[0], found[0].opening + 1, None
    if since > len(file.lines):
        return None
    if header := first.hunk.headers[:1]:  # a later line must fit it as closely as this one
        rule = next(rule for rule in LINE_RULES if file.fits(rule, header, first.opening))
        if not file.find(rule, header, since):
            return None
    if len(found) > 1:  # a repeat that still comes before the second chunk leads to the same place
        since = max(since, found[1].opening - len(first.hunk.old) + 1)
    for one in found:
        rival = _find(file, one.hunk, since, [one.matcher])
        if rival is None or rival.hunk != one.hunk:
            return None
        since = rival.end
    return rival


def _hint(file: LineFile, chunk: _Chunk, since: int) -> str:
    if since and _find(file, chunk, 0, ["exact"]):
        return "fits only before the end of the hunk above it. Put hunks in the order of the file."
    if missing := chunk.headers[len(_headers(file, chunk, since)) :]:
        return f"has `@@ {missing[0][:120]}`, which is not a whole line there. {file.nearest(missing[0])}"
    place = " at the end of the file" if chunk.at_end else " below its `@@` line" if chunk.headers else ""
    return f"does not match{place}. " + file.nearest("\n".join(chunk.old))


def _headers(file: LineFile, chunk: _Chunk, since: int) -> list[int]:
    """The line of each header, as far as they are found."""
    found: list[int] = []
    for header in chunk.headers:
        if not (hit := next(filter(None, (file.find(rule, [header], since) for rule in LINE_RULES)), None)):
            break
        found += hit
        since = hit[0] + 1
    return found


def _readings(chunk: _Chunk) -> Iterator[_Chunk]:
    """Blank lines that end a chunk are context, or else only a gap before the next."""
    lines, count = chunk.lines, len(chunk.lines)
    while count and lines[count - 1] == (" ", ""):
        count -= 1
    shorter = replace(chunk, lines=lines[:count])
    if count < len(lines) and shorter.old:
        yield chunk
    yield shorter
    if lines[-1:] == [("+", "")] and ("-", "") in lines:  # the file's last line break, as a line
        last = len(lines) - 1 - lines[::-1].index(("-", ""))
        if all(sign == "+" for sign, _ in lines[last + 1 :]) and any(chunk.old):
            yield replace(chunk, lines=[*lines[:last], *lines[last + 1 : -1]])


TOOL = Tool(
    "apply_patch",
    "Edit files by applying a patch of this form:\n"
    "*** Begin Patch\n"
    "*** Update File: PATH\n"
    "*** Move to: NEW_PATH (optional)\n"
    "@@ a line above the change, such as its function's first (optional text)\n"
    " unchanged line\n"
    "-removed line\n"
    "+added line\n"
    "*** Add File: PATH\n"
    "+each line of the new file\n"
    "*** Delete File: PATH\n"
    "*** End Patch\n"
    "Each hunk starts with `@@`, in the order of the file, and needs enough unchanged lines to fit one place. "
    "`*** End of File` after a hunk ties it to the file's end. If the edit fails, nothing is changed.",
    ApplyPatch,
    apply,
    files=_files,
)
