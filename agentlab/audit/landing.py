"""An edit as plain replacements, where each landed, and how that differs from what it named.

The evidence is the file before the edit (`audit_files`) or the edit's diff alone (`audit_diff`).
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from agentlab.core.calls import closest_path, new_text_in, old_text_in, patch_in, path_in
from agentlab.core.diffs import Hunk, file_patches
from agentlab.core.trajectory import Edit, Match, ToolCall

_MIN_LIKENESS = 0.8  # of the replaced text to the named text, whitespace aside
_MAX_PLACES = 200
_COMPARED_CHARS = 20_000

UNSEEN = "\0"  # stands for a line, or part of one, that the log does not show
_MAX_LINES = 5000  # of an edit's text, and kept between two hunks
_MAX_MARGIN = 80


@dataclass(frozen=True)
class Replacement:
    old: str
    new: str
    everywhere: bool = False
    whole_lines: bool = False  # a hunk of a patch


@dataclass(frozen=True)
class Audit:
    """The audit's fields of an `Edit`. None is not known."""

    match: Match
    matcher: str | None = None
    found: str | None = None
    reindented: bool | None = None
    wrong_block: bool | None = None


EXACT = Audit("exact", "exact", reindented=False, wrong_block=False)
UNKNOWN = Audit("unknown")


def replacements(call: ToolCall, edit: Edit) -> list[Replacement]:
    """In order. Nothing if the edit, or any part of it, is of another kind: a write, an anchor, a symbol."""
    parts = call.arguments.get("edits")
    if not isinstance(parts, list) and not patch_in(call.arguments):
        if not edit.old or edit.new is None:
            return []
        return [Replacement(edit.old, edit.new, edit.replace_all or _everywhere(call.arguments))]
    paths = [other.path or "" for other in call.edits]
    found: list[Replacement | None] = []
    for part in parts if isinstance(parts, list) else [call.arguments]:
        for name, one in named_replacements(part) if isinstance(part, dict) else [(None, None)]:
            if name is None or len(paths) == 1 or closest_path(name, paths) == edit.path:
                found.append(one)
    return [one for one in found if one] if all(found) else []


def named_replacements(arguments: Mapping[str, Any]) -> Iterator[tuple[str | None, Replacement | None]]:
    if patch := patch_in(arguments):
        for file in file_patches(patch):
            for hunk in file.hunks:
                before, after = ("".join(f"{line}\n" for line in side) for side in (hunk.old, hunk.new))
                yield file.path, Replacement(before, after, whole_lines=True) if before else None
    else:
        old, new = old_text_in(arguments), new_text_in(arguments)
        one = Replacement(old, new, _everywhere(arguments)) if old and new is not None else None
        yield path_in(arguments), one


def _everywhere(arguments: Mapping[str, Any]) -> bool:
    several = arguments.get("expected_occurrences") not in (None, 1)
    return several or arguments.get("replace_all") is True or arguments.get("replaceAll") is True


def audit_files(before: str, after: str | None, asked: list[Replacement]) -> Audit:
    """Old text that is in the file is not enough: where it is ambiguous, a fuzzy tool may edit elsewhere."""
    audit = _audit_texts(plain(before), after and plain(after), asked)
    if audit == EXACT and ("\r\n" in before) != ("\r\n" in asked[0].old) and "\n" in asked[0].old:
        return replace(EXACT, matcher="exact" if asked[0].old in before else "line_endings")
    return audit


def _audit_texts(before: str, after: str | None, asked: list[Replacement]) -> Audit:
    one, old, new = asked[0], plain(asked[0].old), plain(asked[0].new)
    if len(asked) == 1 and not one.whole_lines:
        if after is None and before.count(old) > 1 and not one.everywhere:
            return UNKNOWN
        if after is not None and not (one.everywhere and old in before):
            texts = list(_replaced_texts(before, after, old, new))
            if old in texts or before.replace(old, new) == after:
                return EXACT
            if texts and not one.everywhere and not _overshoots(found := _likeliest(texts, old), old):
                return _non_exact(old, new, found)
    return _in_turn(before, after, asked)


def _in_turn(before: str, after: str | None, asked: list[Replacement]) -> Audit:
    """Look for each replacement in the text that the earlier ones leave. The first loose one is reported."""
    text = "\n" + before.removeprefix("\ufeff").removesuffix("\n") + "\n"
    for one in asked:
        start = "\n" * one.whole_lines
        old, new = plain(one.old), plain(one.new)
        if start + old not in text and not (old.endswith("\n\n") and start and start + old[:-1] in text):
            return _audit_search(text, after, old, new, one.whole_lines)
        text = text.replace(start + old, start + new, -1 if one.everywhere else 1)
    return EXACT


def _audit_search(before: str, after: str | None, old: str, new: str, whole_lines: bool) -> Audit:
    from agentlab.edits.fuzzy import find_match

    found, matcher = _by_lines(before, old) if whole_lines else (None, None)
    if found is None and (match := find_match(before, old)) and match.rule != "exact":
        found, matcher = before[match.spans[0].start : match.spans[0].end], match.rule
    if found is None and not whole_lines:
        found, matcher = _by_lines(before, old)
    if found is None:
        return Audit("non_exact", "other")
    audit = _non_exact(old, new, found, matcher)
    if after is None:
        return audit
    gained = Counter(after.split("\n")) - Counter(before.split("\n"))  # some tools mend the indentation
    return replace(audit, reindented=any(line in gained for line in _misindented(old, new, found)))


def _by_lines(text: str, old: str) -> tuple[str | None, str | None]:
    from agentlab.edits.hunks import LINE_RULES, LineSearch

    lines, wanted = text.split("\n"), old.removesuffix("\n").split("\n")
    for name, rule in LINE_RULES.items():
        for at in LineSearch(list(map(rule, lines))).first(list(map(rule, wanted)), 0, 1):
            return "\n".join(lines[at : at + len(wanted)]) + "\n", name
    return None, None


def _misindented(old: str, new: str, found: str) -> list[str]:
    """The lines of `new` that keep the indentation of `old`, where the file had another."""
    named, written, real = ([line for line in text.split("\n") if line.strip()] for text in (old, new, found))
    margins: dict[str, set[str]] = {}
    for line in real:
        margins.setdefault("".join(line.split()), set()).add(_margin(line))
    kept = set(named)
    moved = [
        line
        for line in written
        if line in kept and _margin(line) not in margins.get("".join(line.split()), {_margin(line)})
    ]
    if named and written and real and _margin(written[0]) == _margin(named[0]) != _margin(real[0]):
        moved.append(written[0])
    return moved


def audit_diff(hunks: list[Hunk], asked: list[Replacement], margin: str | None) -> Audit:
    """`margin` is the indentation that was stripped from the diff, or None if that is not known.

    A replacing tool writes the new text as given. So the new text's place in the diff tells how much indentation the
    diff lost, and what the unchanged lines beyond its context are. Undoing the diff there gives the replaced text.
    """
    margins = _margins(asked) if margin is None else [margin]
    one = asked[0]
    if len(asked) > 1 or one.whole_lines:
        return _audit_hunks(hunks, asked, margins) if all(one.whole_lines for one in asked) else UNKNOWN
    old, new = plain(one.old), plain(one.new)
    too_long = max(old.count("\n"), new.count("\n")) > _MAX_LINES
    # A deletion of indented or several lines looks the same in the diff at any depth.
    shows_margin = new.strip() or (old == old.strip() and "\n" not in old)
    if too_long or (margin is None and not shows_margin):
        return UNKNOWN
    loose: list[tuple[str, str]] = []
    for indent in margins:
        named, written = _blanked(old, indent), _blanked(new, indent)
        before, after = _sides(hunks, indent, named.count("\n") + written.count("\n") + 1)
        if named in (seen := "\n".join(before)) and seen.replace(named, written) == "\n".join(after):
            return EXACT
        for found in () if one.everywhere else _replaced(before, after, named, written):
            if found == named:
                return EXACT
            loose.append((found, indent))
            if len(loose) > _MAX_PLACES:
                return UNKNOWN
    return _audit_readings(old, new, loose)


def _margins(asked: list[Replacement]) -> list[str]:
    lines = (line for one in asked for line in f"{one.old}\n{one.new}".split("\n") if line.strip())
    seen = sorted({_margin(line)[:_MAX_MARGIN] for line in lines}, key=len)
    shorter = (margin[:size] for margin in seen for size in range(len(margin)))
    return list(dict.fromkeys(["", *seen, *shorter]))


def _audit_hunks(hunks: list[Hunk], asked: list[Replacement], margins: list[str]) -> Audit:
    """A patch is exact if it names only lines that were there, and made just the changes that it spells out."""
    named = Counter(line for one in asked for line in one.old.split("\n") if line.strip())
    written = Counter(line for one in asked for line in one.new.split("\n") if line.strip())
    added = written - named
    shown, first = {line for hunk in hunks for line in hunk.new}, next(iter(added), None)
    if len(margins) > 1:  # an added line tells the margin; with none, nothing does
        margins = [one for one in margins if first and first.startswith(one) and first[len(one) :] in shown]
    for margin in margins:
        before = Counter(margin + line for hunk in hunks for line in hunk.old if line.strip())
        after = Counter(margin + line for hunk in hunks for line in hunk.new if line.strip())
        if added - (after - before):
            continue
        lost = {line.strip() for line in before - after if line not in named}
        if any(line.strip() in lost for line in named if line not in before):
            return Audit("non_exact", "line_trimmed")
        if (after - before, before - after) == (added, named - written) and not named.keys() - before.keys():
            return EXACT
    return UNKNOWN


def _blanked(text: str, margin: str) -> str:
    """Stripping the margin leaves no trace of the spaces on a blank line within it."""
    lines = text.split("\n")
    lines[1:-1] = ["" if len(line) <= len(margin) and line.isspace() else line for line in lines[1:-1]]
    return "\n".join(lines)


def _sides(hunks: list[Hunk], margin: str, reach: int) -> tuple[list[str], list[str]]:
    """The file before and after, for `reach` lines around the hunks. An unseen line has one name on both."""
    before: list[str] = []
    after: list[str] = []
    at = max(0, hunks[0].start - reach)
    for hunk in [*hunks, Hunk(hunks[-1].start + len(hunks[-1].old) + reach)]:
        gap = [f"{UNSEEN}{number}{UNSEEN}" for number in range(at, hunk.start)[: max(reach, _MAX_LINES)]]
        before += gap + indented(hunk.old, margin)
        after += gap + indented(hunk.new, margin)
        at = hunk.start + len(hunk.old)
    return before, after


def _replaced(before: list[str], after: list[str], old: str, new: str) -> Iterator[str]:
    """What the new text replaced, for each line that it can start on."""
    lines = new.split("\n")
    if len(lines) == 1:
        yield from _replaced_texts("\n".join(before), "\n".join(after), old, new)
        return
    changed = next(
        (at for at, (one, other) in enumerate(zip(before, after, strict=False)) if one != other), 0
    )
    seen = [at for at, line in enumerate(after) if not line.startswith(UNSEEN)]
    starts = range(max(0, changed - len(lines)), min(changed, len(after) - len(lines)) + 1)
    for start in (start for start in reversed(starts) if _fits(lines, after, start, seen)):
        covered = enumerate(zip(lines, after[start:], strict=False))
        unseen = {
            there: there * (at == 0) + line + there * (at == len(lines) - 1)
            for at, (line, there) in covered
            if there.startswith(UNSEEN)
        }
        sides = ("\n".join([unseen.get(line, line) for line in side]) for side in (before, after))
        yield from _replaced_texts(next(sides), next(sides), old, new)


def _fits(lines: list[str], after: list[str], start: int, seen: list[int]) -> bool:
    """The new text's first and last line may be parts of lines."""
    end = start + len(lines) - 1
    for index in range(bisect_left(seen, start), bisect_right(seen, end)):
        at = seen[index]
        line, there = lines[at - start], after[at]
        if not (
            there.endswith(line) if at == start else there.startswith(line) if at == end else there == line
        ):
            return False
    return True


def _audit_readings(old: str, new: str, loose: list[tuple[str, str]]) -> Audit:
    """Every reading of the diff has the edit replace something else than it named."""
    if not loose or any(
        _overshoots(found, old) or _tabs_aside(found, old, margin) for found, margin in loose
    ):
        return UNKNOWN
    found = _likeliest([found for found, _ in loose], old)
    return Audit("non_exact") if UNSEEN in found else _non_exact(old, new, found)


def _tabs_aside(found: str, old: str, margin: str) -> bool:
    """A stripped margin may have been tabs on one line and spaces on the next."""
    ours, theirs = ([line[len(margin) :] for line in text.split("\n")] for text in (old, found))
    return ours == theirs


def _replaced_texts(before: str, after: str, old: str, new: str) -> Iterator[str]:
    """Each text whose replacement by `new`, at one place, turns `before` into `after`. `old` comes first if it does."""
    size = len(before) - len(after) + len(new)
    first = max(0, len(after) - len(new) - _shared_start(before[::-1], after[::-1]))
    last = _shared_start(before, after)
    if size == len(old) and any(after.startswith(new, at) for at in _places(before, old, first, last)):
        yield old
    if size >= 0:
        yield from (before[at : at + size] for at in _places(after, new, first, last))


def _shared_start(one: str, other: str) -> int:
    low, high = 0, min(len(one), len(other))
    while low < high:  # comparing slices is far quicker than a loop over characters
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low


def _places(text: str, wanted: str, first: int, last: int) -> Iterator[int]:
    for _ in range(_MAX_PLACES):
        if (first := text.find(wanted, first, last + len(wanted))) < 0:
            return
        yield first
        first += 1


def _non_exact(old: str, new: str, found: str, matcher: str | None = None) -> Audit:
    """An edit that named `old`, replaced `found`, and wrote `new` as given."""
    reindented = bool(_misindented(old, new, found))
    return Audit("non_exact", matcher or _rule(old, found), found, reindented, _is_other_block(old, found))


def _rule(old: str, found: str) -> str:
    from agentlab.edits.fuzzy import find_match
    from agentlab.edits.hunks import LINE_RULES

    ours, theirs = (text.removesuffix("\n").split("\n") for text in (old, found))
    for name in ("line_trimmed", "punctuation"):
        if list(map(LINE_RULES[name], ours)) == list(map(LINE_RULES[name], theirs)):
            return name
    if (match := find_match(found, old)) and match.rule != "exact":
        return match.rule
    # Some releases of OpenCode take any block between the right first and last lines.
    anchored = len(ours) > 2 and all(ours[at].strip() == theirs[at].strip() for at in (0, -1))
    return "block_anchor" if anchored else "other"


def _is_other_block(old: str, found: str) -> bool:
    from rapidfuzz.distance.Indel import normalized_similarity

    if not re.search(r"\w", re.sub(r"\b(end|fi|done|esac)\b", "", old)):
        # Closers look all alike: only their depth says which block they close.
        depths = ([len(_margin(line)) for line in text.split("\n") if line.strip()] for text in (old, found))
        return next(depths) != next(depths)
    named, real = ("".join(text.split()) for text in (old, found))
    if min(len(named), len(real)) < _MIN_LIKENESS * max(len(named), len(real)):
        return True
    return normalized_similarity(named[:_COMPARED_CHARS], real[:_COMPARED_CHARS]) < _MIN_LIKENESS


def _likeliest(texts: list[str], old: str) -> str:
    return max(texts, key=lambda text: (text.strip() == old.strip(), text.split() == old.split()))


def _overshoots(found: str, old: str) -> bool:
    """More than the old text and its indentation changed, as when a formatter ran after the edit."""
    return old in found and found.strip(" \t") != old.strip(" \t")


def plain(text: str) -> str:
    return text.replace("\r\n", "\n")


def indented(lines: list[str], margin: str) -> list[str]:
    return [line and margin + line for line in lines]


def _margin(line: str) -> str:
    return line[: len(line) - len(line.lstrip())]
