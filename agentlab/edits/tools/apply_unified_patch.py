"""Apply a unified diff, as git writes it or as a model does, to any number of files.

Models add code fences and prose, write a bare `@@`, drop a blank context line's space, and give hunks out of order.
Line numbers choose the nearest of equal matches, and a tie is refused. A bare `@@` needs one match after the hunk
before it, or one in the file. A line beyond the header's counts is part of the hunk, since git would drop it and
report an edit that was only half made. No file is created over another, and deleting one must list all its lines.
"""

import codecs
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any, Literal

from pydantic import Field, field_validator

from agentlab.edits.draft import Draft
from agentlab.edits.errors import EditError
from agentlab.edits.hunks import Hunk, LineFile, PatchReader, place_hunks
from agentlab.edits.tool import Arguments, BoundTool, Tool
from agentlab.edits.workspace import check_size

_QUOTED = re.compile(r'"((?:[^"\\]|\\[abfnrtv"\\]|\\[0-3][0-7]{2})*)"')
_TIMESTAMP = re.compile(r" \d{4}-\d\d-\d\d \d\d:\d\d.*")
_EXTENDED = re.compile(
    r"(old mode|new mode|new file mode|deleted file mode|(?:rename|copy) (?:from|to)"
    r"|(?:dis)?similarity index|index) (.+)"
)

_RANGES = re.compile(r"@@+ *-(\d{1,12})(?:,(\d{1,12}))? +\+\d{1,12}(?:,(\d{1,12}))?")
_CLOSERS = ("```", "~~~", "*** End Patch")
_FORM = "A file's part is `--- a/PATH`, `+++ b/PATH`, then hunks that each start with an `@@` line."


class ExpectedFile(Arguments):
    file: str
    sha256: str


class ApplyUnifiedPatch(Arguments):
    patch: str = Field(description="The unified diff.")
    allow_fuzz: bool = Field(
        False, description="Tolerate whitespace differences and wrong outer context lines. Default false."
    )
    expected_files: list[ExpectedFile] = Field(
        [], description="If given, each of these files must have this SHA-256 before the edit."
    )

    @field_validator("expected_files", mode="before")
    @classmethod
    def _from_map(cls, value: object) -> object:
        """Take {path: sha256} too. The schema offers a list, as not all providers can describe a map."""
        if isinstance(value, dict):
            return [{"file": file, "sha256": sha256} for file, sha256 in value.items()]
        return value


@dataclass
class _Section:
    """One file's part. A path is None for /dev/null, and still has its `a/` or `b/` unless `move` is set."""

    old: str | None = None
    new: str | None = None
    hunks: list[Hunk] = field(default_factory=list)
    move: Literal["rename", "copy"] | None = None
    executable: bool | None = None
    from_git: bool = False


def apply(edit: ApplyUnifiedPatch, draft: Draft, _: BoundTool) -> str:
    check_size("The patch", len(edit.patch))
    sections = [_resolved(_unprefixed(section), draft) for section in _parse(edit.patch)]
    for expected in edit.expected_files:
        draft.check_hash(draft.resolve(expected.file), expected.sha256)
    leaving = [s.old for s in sections if s.old and s.old != s.new and s.move != "copy"]
    folders = {str(folder) for path in leaving for folder in PurePosixPath(path).parents[:-1]}
    for section in sections:
        if section.new in folders and section.new != section.old:
            draft.expect_vacated(section.new)
    # git writes a copy against the source as it was before the whole patch.
    sources = {s.old: draft.read(s.old) for s in sections if s.old and s.move == "copy"}
    return "\n".join(_apply_section(section, draft, sources, edit.allow_fuzz) for section in sections)


def _unprefixed(section: _Section) -> _Section:
    old, new = section.old, section.new
    if section.move or old == new:
        return section
    if (old or "a/")[:2] == "a/" and (new or "b/")[:2] == "b/":
        return replace(section, old=old and old[2:], new=new and new[2:])
    if old and new and old.removeprefix("a/") == new.removeprefix("b/"):
        return replace(section, old=old.removeprefix("a/"), new=new.removeprefix("b/"))
    return section


def _resolved(section: _Section, draft: Draft) -> _Section:
    old, new = section.old, section.new
    if old and new and not section.move:
        old, new = old.removeprefix("./"), new.removeprefix("./")
        if old.removesuffix(".orig") == new or old == new.removesuffix(".new"):
            old = new = min(old, new, key=len)
        if old == new and old[:2] in ("a/", "b/") and draft.read(draft.resolve(old)) is None:
            old = new = old[2:]
    source, target = (None if path is None else draft.resolve(path) for path in (old, new))
    if old and source != target and section.move != "copy" and draft.is_link(old):
        raise EditError("PATCH_APPLY_ERROR", f"{old} is a symbolic link, which a patch cannot remove.")
    return replace(section, old=source, new=target)


def _apply_section(section: _Section, draft: Draft, sources: Mapping[str, bytes | None], fuzz: bool) -> str:
    old, new = section.old, section.new
    from_nothing = [(hunk.start, hunk.old) for hunk in section.hunks] == [(0, [])]
    if old and old == new and from_nothing and draft.read(old) is None:
        old = None  # `@@ -0,0` on a missing file, as `diff -N` writes a new one
    if old and sources.get(old) is None:
        draft.text(old)
    if new and new != old:
        if draft.read(new) is not None:
            raise EditError("PATCH_APPLY_ERROR", f"{new} already exists, so the patch cannot create it.")
        draft.write(new, b"" if old is None else sources[old] if section.move == "copy" else draft.read(old))
        draft.set_mode(new, draft.mode(old) if old else None)
    path = new or old or ""
    file = LineFile(draft.text(path), section.hunks, section.from_git)
    text, matcher = file.patched(path, list(place_hunks(path, file, section.hunks, fuzz)))
    if new is None:
        return _delete(path, text, draft)
    draft.write_text(new, text, matcher if old else None)
    if section.executable is not None:
        mode = draft.mode(new) or 0o644
        draft.set_mode(new, mode | (mode & 0o444) >> 2 if section.executable else mode & ~0o111)
    if old is None or old == new:
        return f"{'Edited' if old else 'Created'} {new}."
    if section.move == "copy":
        return f"Copied {old} to {new}."
    draft.write(old, None)
    return f"Renamed {old} to {new}."


def _delete(path: str, left: str, draft: Draft) -> str:
    if left.removeprefix("\ufeff"):
        raise EditError(
            "PATCH_APPLY_ERROR", f"To delete {path}, the patch must list all of its lines as removed."
        )
    draft.write(path, None)
    return f"Deleted {path}."


def _files(arguments: Mapping[str, Any], _: BoundTool) -> list[str]:
    if not isinstance(patch := arguments.get("patch"), str):
        return []
    with suppress(EditError):
        check_size("The patch", len(patch))
        return [path for s in map(_unprefixed, _parse(patch)) for path in (s.old, s.new) if path]
    named = (line[6:].strip() for line in patch.split("\n") if line.startswith(("--- a/", "+++ b/")))
    return list(dict.fromkeys(named))


def _parse(patch: str) -> list[_Section]:
    # CRs on the headers too mean that the patch as a whole was saved with CRLF.
    if re.search(r"^(@@[^\n]*@@|@@|diff --git [^\n]*|\+\+\+ [^\n]*\r\n@@[^\n]*)\r$", patch, re.M):
        patch = patch.replace("\r\n", "\n")
    sections = _Parser(patch.removeprefix("\ufeff").removesuffix("\n").split("\n")).sections()
    if not sections:
        raise EditError("PATCH_PARSE_ERROR", f"The patch names no file. {_FORM}")
    return sections


class _Parser(PatchReader):
    """A hunk ends where its lines end. Its counts only settle what a line means where that is in doubt."""

    def sections(self) -> list[_Section]:
        sections: list[_Section] = []
        closed = True  # whether text here is plainly outside the diff
        fenced = False  # a fence that nothing opened may be a Markdown context line that lost its space
        while self._at < len(self._lines):
            line = self._peek()
            if line.startswith("diff --git ") or self._at_file_header():
                sections.append(self._section())
                closed = any(hunk.stray and hunk.lines[-1] == ("-", "--") for hunk in sections[-1].hunks[-1:])
            elif line.startswith("@@"):
                raise self._error(f"is a hunk with no file header before it. {_FORM}")
            elif line.startswith(("Binary files ", "GIT binary patch")):
                raise self._error("is a binary change, which a patch cannot make.")
            elif line.startswith(("+", "-")) and line != "-- " and not closed:
                raise self._error("is a change outside any hunk. Check the lines before it.")
            else:
                is_fence = line.startswith(_CLOSERS)
                fenced = fenced or (is_fence and closed)
                closed = closed or (is_fence and fenced) or line == "-- "
                self._at += 1
        return sections

    def _section(self) -> _Section:
        section = _Section()
        if self._peek().startswith("diff --git "):
            section = _git_section(self._take().removeprefix("diff --git "))
            while _read_extended(self._peek(), section):
                self._at += 1
        if self._at_file_header():
            old, new = _path_of(self._take()[4:]), _path_of(self._take()[4:])
            if not section.move:
                section.old, section.new = old, new
            self._skip_blanks()
        if section.old is None and section.new is None:
            raise self._error(f"follows a header that names no file. {_FORM}")
        while self._peek().startswith("@@"):
            if (hunk := self._hunk(section.from_git)).lines:
                section.hunks.append(hunk)
        edits_in_place = section.old and section.new and not section.move and section.executable is None
        if edits_in_place and not section.hunks:
            raise self._error(f"follows a file header that has no hunk of text. {_FORM}")
        return section

    def _hunk(self, from_git: bool) -> Hunk:
        ranges = _RANGES.match(self._take())
        old, new = (int(ranges[2] or 1), int(ranges[3] or 1)) if ranges else (-1, -1)
        hunk = Hunk([], int(ranges[1]), old) if ranges else Hunk()
        blanks = 0  # empty lines at the end: context without its space, or only a gap
        promised = None  # how many lines it had when the counts were met
        while self._in_hunk(old, new, blanks, from_git):
            line = self._take()
            if line.startswith("\\"):
                self._mark_unterminated(hunk)
                continue
            bare = line in ("", "\r")
            sign, text = (" ", line) if bare else (line[0], line[1:])
            if not bare and (
                (hunk.old_unterminated and sign != "+") or (hunk.new_unterminated and sign != "-")
            ):
                raise self._error("follows the line that was marked as the file's last.", back=1)
            hunk.lines.append((sign, text))
            old, new, blanks = old - (sign != "+"), new - (sign != "-"), blanks + 1 if bare else 0
            promised = len(hunk.lines) if old == new == 0 and promised is None else promised
        counted = old == new and -blanks <= old <= 0 and ranges is not None
        del hunk.lines[len(hunk.lines) - (-old if counted else blanks) :]
        beyond = [sign + text for sign, text in hunk.lines[promised:]] if promised else []
        if all(re.fullmatch(r"\s*|-+\s*", line) for line in beyond):
            hunk.stray = len(beyond)
        self._check_end(plain=counted or blanks > 0 or hunk.stray > 0)
        return hunk

    def _in_hunk(self, old: int, new: int, blanks: int, from_git: bool) -> bool:
        """Whether the next line belongs to a hunk whose header promises `old` and `new` more lines."""
        if self._at >= len(self._lines):
            return False
        line = self._peek()
        if self._at_file_header():
            if from_git and old > 0 and new > 0 and not line.startswith(("--- a/", "--- /dev/null")):
                return True
            if _name_one_file(line, self._peek(1)):
                return False
            return not self._peek(2).startswith("@@") or old == new == 1
        if line == "-- " and old == new == -blanks and self._peek(1)[:1].isdigit():
            return False  # the signature of `git format-patch`
        return line[:1] in " +-" or line == "\r" or line.startswith("\\ ")

    def _mark_unterminated(self, hunk: Hunk) -> None:
        if not hunk.lines:
            raise self._error("marks no line.", back=1)
        sign = hunk.lines[-1][0]
        hunk.old_unterminated |= sign != "+"
        hunk.new_unterminated |= sign != "-"

    def _check_end(self, plain: bool) -> None:
        """A line that lost its sign must not pass for prose, or the rest of the hunk would be dropped."""
        follows = self._peek().startswith(("@@", "diff ", "Index: ", "--- ", *_CLOSERS))
        if self._at < len(self._lines) and not (plain or follows):
            raise self._error("is in a hunk, so it must start with a space, `-` or `+`.")

    def _at_file_header(self) -> bool:
        return self._peek().startswith("--- ") and self._peek(1).startswith("+++ ")


def _path_of(text: str) -> str | None:
    """The path in a header's field, without quotes or timestamp. None for /dev/null."""
    if quoted := _QUOTED.match(text.lstrip()):
        escaped = quoted.group(1).encode("utf-8", "surrogatepass")
        return codecs.decode(escaped, "unicode_escape").encode("latin-1").decode("utf-8", "surrogateescape")
    name, tab, _ = text.partition("\t")
    name = name if tab else _TIMESTAMP.sub("", name).strip()
    return None if name == "/dev/null" else name


def _name_one_file(minus: str, plus: str) -> bool:
    """Whether two lines read as a file's header, rather than as a removed `-- x` and an added `++ y`."""
    old, new = _path_of(minus[4:]), _path_of(plus[4:])
    return old is None or new is None or old == new or (old[:2], new[:2]) == ("a/", "b/")


def _git_section(names: str) -> _Section:
    """The section that `diff --git NAMES` opens. Names may hold spaces, but are equal unless renamed."""
    middle = len(names) // 2
    if names[middle : middle + 1] == " ":
        return _Section(_path_of(names[:middle]), _path_of(names[middle + 1 :]), from_git=True)
    old, _, new = names.partition(" ")
    return _Section(_path_of(old), _path_of(new), from_git=True)


def _read_extended(line: str, section: _Section) -> bool:
    """Note one of git's extended headers in `section`. False if the line is not one."""
    if not (header := _EXTENDED.match(line)):
        return False
    key, value = header.group(1), header.group(2).rstrip("\r")
    if key.endswith(("mode", "index")) and value.endswith(("120000", "160000")):
        raise EditError("PATCH_PARSE_ERROR", "A patch cannot change a symbolic link or a submodule.")
    if key in ("new mode", "new file mode"):
        section.executable = value.strip().endswith(("755", "775", "777"))
    if key == "new file mode":
        section.old = None
    elif key == "deleted file mode":
        section.new = None
    elif key.endswith(" from"):
        section.old, section.move = _path_of(value), "copy" if key == "copy from" else "rename"
    elif key.endswith(" to"):
        section.new = _path_of(value)
    return True


TOOL = Tool(
    "apply_unified_patch",
    "Edit files by applying a unified diff: `--- a/PATH`, `+++ b/PATH`, then `@@` hunks; `/dev/null` adds or "
    "deletes a file. Context and removed lines must match the file exactly, whitespace included; line "
    "numbers only choose among equal matches. If the edit fails, nothing is changed.",
    ApplyUnifiedPatch,
    apply,
    files=_files,
)
