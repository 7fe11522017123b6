"""Audit each edit of a trajectory, by what the log shows of its file just before it."""

import re
from collections.abc import Iterator
from dataclasses import replace

from agentlab.audit.landing import (
    EXACT,
    UNKNOWN,
    UNSEEN,
    Audit,
    Replacement,
    audit_diff,
    audit_files,
    indented,
    plain,
    replacements,
)
from agentlab.core.diffs import Hunk, whole_hunks
from agentlab.core.shell import only_reads
from agentlab.core.trajectory import Edit, ToolCall, Trajectory
from agentlab.edits.syntax import broke_syntax
from agentlab.edits.text import decode

_MAX_LINES = 100_000
_NUMBERED = re.compile(r"^(?:<content>)? *(\d{1,9})(?:: |\| |→|\t)(.*)$", re.M)
_TOTAL = re.compile(r"^\(End of file - total (\d+) lines\)$", re.M)
_CUT = re.compile(r"\.\.\.( \(line truncated.*)?$|\[truncated\]$")
_LONG_LINE = 2000
_LOOKUPS = re.compile(r"web|fetch|search|question|list|plan", re.I)

_EXACT_MATCHERS = frozenset({"exact", "line_endings"})
_WITHOUT_OLD_TEXT = frozenset({None, "symbol", "line_hash"})


def audit_recorded(
    call: ToolCall, edit: Edit, before: bytes | None, after: bytes | None, native: bool
) -> None:
    """Audit an edit of one of our runs, in place. It has its file before and after, and our matcher."""
    audit_match(call, edit, before, after, native)
    if call.ok and edit.broke_syntax is None:  # format 1 did not record it
        edit.broke_syntax = broke_syntax(edit.path or "", before, after)


def audit_match(call: ToolCall, edit: Edit, before: bytes | None, after: bytes | None, native: bool) -> None:
    edit.before, edit.after = (None if side is None else decode(side) for side in (before, after))
    if not call.ok:
        return
    asked = replacements(call, edit)
    edit.match = None if edit.matcher in _WITHOUT_OLD_TEXT else "non_exact"
    if edit.matcher in _EXACT_MATCHERS:
        _record(edit, replace(EXACT, matcher=edit.matcher))
    elif asked and edit.before is not None and (native or edit.match):
        audit = audit_files(edit.before, edit.after, asked)
        _record(edit, audit if native else replace(audit, match="non_exact", matcher=edit.matcher))
    elif asked and native:
        edit.match = "unknown"  # the file could not be read: it is too large, or outside the workspace


def audit_log(trajectory: Trajectory) -> None:
    """Audit each accepted edit of an imported log, in place. It stays `unknown` where nothing is proved."""
    undecided: dict[int, list[Replacement]] = {}
    for call in trajectory.calls:
        for edit in call.edits:
            if edit.ok and edit.match in (None, "unknown") and (asked := replacements(call, edit)):
                _record(edit, _by_itself(edit, asked))
                if edit.match == "unknown" or _hides_blank_lines(edit):
                    undecided[id(edit)] = asked
    for _, edit, text in known_files(trajectory) if undecided else ():
        if (asked := undecided.pop(id(edit), [])) and text is not None:
            audit = _with_known_text(edit, asked, text)
            if audit.match != "unknown":
                _record(edit, audit)
        if not undecided:
            break


def _by_itself(edit: Edit, asked: list[Replacement]) -> Audit:
    if edit.before is not None and (audit := audit_files(edit.before, edit.after, asked)) != UNKNOWN:
        return audit
    hunks = whole_hunks(edit.diff)
    return audit_diff(hunks, asked, None if edit.diff_dedented else "") if hunks else UNKNOWN


def _hides_blank_lines(edit: Edit) -> bool:
    """A dedented diff cannot show whether a removed blank line held spaces. A read can."""
    return edit.diff_dedented and edit.match == "exact" and "\n-\n" in (edit.diff or "")


def _with_known_text(edit: Edit, asked: list[Replacement], text: str) -> Audit:
    hunks = whole_hunks(edit.diff)
    margin = _margin_of(text, edit, hunks)
    audit = audit_files(text, None, asked)
    if audit.match == "non_exact" and audit.found is not None and _is_the_place(audit.found, edit, text):
        return audit
    if hunks and margin is not None and (shown := audit_diff(hunks, asked, margin)) != UNKNOWN:
        return shown
    return EXACT if audit.match == "exact" else UNKNOWN


def _is_the_place(found: str, edit: Edit, text: str) -> bool:
    """With gaps in the file, the old text may stand in one of them, unless the diff points here."""
    if is_whole(text):
        return True
    first = text.count("\n", 0, text.find(found))
    last = first + found.count("\n")
    inside = any(hunk.start <= last and first < hunk.start + len(hunk.old) for hunk in whole_hunks(edit.diff))
    return inside and UNSEEN not in found and found.split() == plain(edit.old or "").split()


def known_files(trajectory: Trajectory) -> Iterator[tuple[ToolCall, Edit, str | None]]:
    """Each edit with its file's text, in which UNSEEN marks the gaps. Whatever may have changed is forgotten."""
    edited = {edit.path for call in trajectory.calls for edit in call.edits}
    files: dict[str | None, str | None] = {}
    for call in trajectory.calls:
        if call.kind == "read" and call.ok and call.path in edited:
            files[call.path] = _with_read(files.get(call.path), call.output or "")
        elif _may_write(call):
            files.clear()
        for edit in call.edits:
            text = files.get(edit.path) if edit.before is None else plain(edit.before)
            if text is not None and edit.before is None and _contradicts(text, edit):
                text = None
            yield call, edit, text
            if edit.path:
                files[edit.path] = (
                    text if edit.ok is False else text_after(text, call, edit) if edit.ok else None
                )


def _with_read(text: str | None, output: str) -> str | None:
    shown = [(int(number), line) for number, line in _NUMBERED.findall(plain(output))]
    first = shown[0][0] if shown else 0
    if not 0 < first <= _MAX_LINES or [number for number, _ in shown] != [*range(first, first + len(shown))]:
        return text
    fresh = [UNSEEN if len(line) >= _LONG_LINE and _CUT.search(line) else line for _, line in shown]
    lines, end = (text or UNSEEN).split("\n"), first - 1 + len(fresh)
    if any(ours not in (UNSEEN, new) for ours, new in zip(lines[first - 1 :], fresh, strict=False)):
        lines = [UNSEEN]
    lines += [UNSEEN] * (end + 1 - len(lines)) if lines[-1] == UNSEEN or len(lines) < end else []
    lines[first - 1 : end] = fresh
    if (total := _TOTAL.search(output)) and int(total[1]) == end:
        # No read shows the last line's ending. Most files have one, which some releases show as a blank line.
        lines[end:] = [""] if fresh[-1] else [UNSEEN]
    return "\n".join(lines)


def _may_write(call: ToolCall) -> bool:
    if call.kind == "shell":
        return not (call.command and only_reads(call.command))
    unnamed = any(not edit.path and edit.ok is not False for edit in call.edits)
    return unnamed or call.kind == "subagent" or (call.kind == "other" and not _LOOKUPS.search(call.tool))


def _contradicts(text: str, edit: Edit) -> bool:
    return any(known.strip() != shown.strip() for known, shown in _pairs(text, whole_hunks(edit.diff)))


def _pairs(text: str | None, hunks: list[Hunk]) -> Iterator[tuple[str, str]]:
    """Each known line that the diff also shows, as known and as shown."""
    lines = text.split("\n") if text and hunks else []
    for hunk in hunks:
        pairs = zip(lines[hunk.start : hunk.start + len(hunk.old)], hunk.old, strict=False)
        yield from (pair for pair in pairs if pair[0] != UNSEEN)


def text_after(text: str | None, call: ToolCall, edit: Edit) -> str | None:
    if (whole := whole_text(call, edit)) is not None:
        return plain(whole)
    if text is None:
        return None
    hunks, exact = whole_hunks(edit.diff), _replaced(text, call, edit)
    margin = _margin_of(text, edit, hunks)
    if not hunks or margin is None:
        return None if edit.diff else exact
    patched = _patched(text, hunks, margin, edit.new or "")
    # The diff is the record, formatters included, but only the arguments keep every blank line's spaces.
    same = _trimmed if edit.diff_dedented else str.split  # Claude Code's diffs show tabs as spaces
    return exact if exact is not None and edit.match == "exact" and same(exact) == same(patched) else patched


def _replaced(text: str, call: ToolCall, edit: Edit) -> str | None:
    asked = replacements(call, edit)
    for one in asked:
        count = text.count(old := plain(one.old))
        if not (is_whole(text) and count if one.everywhere else count == 1):
            return None
        text = text.replace(old, plain(one.new))
    return text if asked else None


def _patched(text: str, hunks: list[Hunk], margin: str, new: str) -> str:
    lines = text.split("\n")
    for hunk in reversed(hunks):
        end = hunk.start + len(hunk.old)
        if lines[-1] == UNSEEN and end <= _MAX_LINES:
            lines += [UNSEEN] * (end + 1 - len(lines))
        # Within a stripped margin, a blank line may have held spaces.
        doubtful = margin and any(line.isspace() for line in lines[hunk.start : end] + new.split("\n")[1:-1])
        lines[hunk.start : end] = [line or UNSEEN * bool(doubtful) for line in indented(hunk.new, margin)]
    return "\n".join(lines)


def _trimmed(text: str) -> list[str]:
    return [line.rstrip() for line in text.split("\n")]


def whole_text(call: ToolCall, edit: Edit) -> str | None:
    """The file's new text, if the call writes it whole."""
    creates = call.arguments.get("command", call.tool) == "create"
    return edit.new if edit.old is None and (creates or "write" in call.tool.lower()) else None


def is_whole(text: str | None) -> bool:
    return text is not None and UNSEEN not in text


def _margin_of(text: str | None, edit: Edit, hunks: list[Hunk]) -> str | None:
    """The indentation that the edit's diff lost, if the known lines tell it."""
    if not edit.diff_dedented:
        return ""
    pairs = (pair for pair in _pairs(text, hunks) if pair[1].strip() and pair[0].endswith(pair[1]))
    return next((known.removesuffix(shown) for known, shown in pairs), None)


def _record(edit: Edit, audit: Audit) -> None:
    edit.match, edit.matcher, edit.found = audit.match, audit.matcher, audit.found
    edit.reindented, edit.wrong_block = audit.reindented, audit.wrong_block
