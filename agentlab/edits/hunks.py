"""What the patch tools share: reading a patch, finding lines, and applying hunks. Context keeps the file's bytes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby
from operator import methodcaller

from agentlab.edits.draft import least_exact
from agentlab.edits.errors import EditError
from agentlab.edits.text import BOM, inherit_endings, nearest

_FEW = 20  # places of one line that are checked one by one
_PLAIN_PUNCTUATION = {
    **dict.fromkeys([*range(0x2010, 0x2016), 0x2212], "-"),
    **dict.fromkeys(range(0x2018, 0x201C), "'"),
    **dict.fromkeys(range(0x201C, 0x2020), '"'),
    **dict.fromkeys([0xA0, *range(0x2002, 0x200B), 0x202F, 0x205F, 0x3000], " "),
}

#: What each matcher compares of a line, from strict to loose.
LINE_RULES: dict[str, Callable[[str], str]] = {
    "exact": methodcaller("removesuffix", "\r"),
    "trailing_whitespace": str.rstrip,
    "line_trimmed": str.strip,
    "punctuation": lambda line: (
        line.strip() if line.isascii() else line.strip().translate(_PLAIN_PUNCTUATION)
    ),
}

_MAX_DROPPED_CONTEXT = 2
_FUZZ = ("exact", "trailing_whitespace", "line_trimmed")


@dataclass
class Hunk:
    """`lines` are (" ", "-" or "+", text). `start` and `old_count` are the header's claims, if any."""

    lines: list[tuple[str, str]] = field(default_factory=list)
    start: int | None = None
    old_count: int | None = None
    old_unterminated: bool = False
    new_unterminated: bool = False
    stray: int = 0  # how many of the last lines are blanks or dashes beyond what the header counts

    @property
    def marks_end(self) -> bool:
        return self.old_unterminated or self.new_unterminated

    @property
    def old(self) -> list[str]:
        return [text for sign, text in self.lines if sign != "+"]

    @property
    def new(self) -> list[str]:
        return [text for sign, text in self.lines if sign != "-"]


@dataclass(frozen=True)
class Placed:
    hunk: Hunk
    index: int
    matcher: str

    @cached_property
    def end(self) -> int:
        return self.index + len(self.hunk.old)


class PatchReader:
    """A parser's place among the lines of a patch. Past the last, they are empty."""

    def __init__(self, lines: list[str]) -> None:
        self._lines, self._at = lines, 0

    def _peek(self, ahead: int = 0) -> str:
        return self._lines[self._at + ahead] if self._at + ahead < len(self._lines) else ""

    def _take(self) -> str:
        self._at += 1
        return self._lines[self._at - 1]

    def _skip_blanks(self) -> int:
        while self._at < len(self._lines) and not self._lines[self._at]:
            self._at += 1
        return self._at

    def _error(self, problem: str, back: int = 0) -> EditError:
        line = self._peek(-back)[:120]
        return EditError("PATCH_PARSE_ERROR", f"Line {self._at + 1 - back} of the patch, {line!r}, {problem}")


class LineFile:
    """Lines are split at LF alone, so a CRLF line ends in its CR.

    Models see neither a byte order mark nor the lone CRs of a file that has no LF, while git shows both as part
    of a line. The old lines of its `hunks` tell which view an edit has.
    """

    def __init__(self, text: str, hunks: Sequence[Hunk] = (), from_git: bool = False) -> None:
        quoted = [line for hunk in hunks for line in hunk.old]
        shown = any(line.startswith(BOM) for line in quoted)
        self._bom = BOM if text.startswith(BOM) and not shown else ""
        self._lone_crs = "\n" not in text and "\r" in text and not any("\r" in line for line in quoted)
        self.lines = text.removeprefix(self._bom).split("\r" if self._lone_crs else "\n")
        self._terminated = not self.lines[-1]
        if self._terminated:
            self.lines.pop()
        self._from_git = from_git
        self._searches: dict[str, LineSearch] = {"exact": _ExactSearch(self.lines)}

    def find(self, rule: str, wanted: list[str], since: int, limit: int = 1) -> list[int]:
        """Up to `limit` places, from line index `since` on, where the lines fit under one of `LINE_RULES`."""
        return self.search(rule).first(list(map(LINE_RULES[rule], wanted)), since, limit)

    def search(self, rule: str) -> "LineSearch":
        if rule not in self._searches:
            self._searches[rule] = LineSearch(list(map(LINE_RULES[rule], self.lines)))
        return self._searches[rule]

    def fits(self, rule: str, wanted: list[str], index: int) -> bool:
        there, seen = self.lines[index : index + len(wanted)], LINE_RULES[rule]
        return index >= 0 and list(map(seen, there)) == list(map(seen, wanted))

    def nearest(self, wanted: str) -> str:
        return nearest("\n".join(map(LINE_RULES["exact"], self.lines)), wanted)

    def patched(self, path: str, placed: list[Placed]) -> tuple[str, str | None]:
        """The new text, and the least exact matcher."""
        placed = [self._with_true_matcher(one) for one in placed]
        text = self._joined(path, placed)
        if self._lone_crs:
            text = text.replace("\r\n", "\n").replace("\n", "\r")
        return self._bom + text, least_exact([one.matcher for one in placed])

    def _with_true_matcher(self, placed: Placed) -> Placed:
        same = self.lines[placed.index : placed.end] == placed.hunk.old and not self._lone_crs
        return replace(placed, matcher="line_endings") if placed.matcher == "exact" and not same else placed

    def _joined(self, path: str, placed: list[Placed]) -> str:
        lines, done = [], 0
        splices = (splice for one in placed for splice in self._splices(one))
        for start, end, added in sorted(splices, key=lambda splice: splice[:2]):
            if start < done:
                raise EditError(
                    "PATCH_APPLY_ERROR", f"Two hunks change line {start + 1} of {path}. Merge them."
                )
            lines += self._kept(done, start, followed=bool(added)) + added
            done = end
        lines += self.lines[done:]
        # The final newline changes only where a hunk marks one side and not the other.
        lopsided = (one.hunk for one in placed if one.hunk.old_unterminated != one.hunk.new_unterminated)
        if next((hunk.old_unterminated for hunk in lopsided), self._terminated):
            lines.append("")
            return "\n".join(lines)
        # A line that has become the last loses its whole ending, unless a hunk spelt out that CR.
        spelt = any(one.hunk.new_unterminated and one.matcher == "exact" for one in placed)
        return "\n".join(lines) if spelt or done < len(self.lines) else "\n".join(lines).removesuffix("\r")

    def _kept(self, start: int, end: int, followed: bool) -> list[str]:
        """Unchanged lines. A last line with no ending gains the file's when lines are added after it."""
        kept = self.lines[start:end]
        if kept and followed and end == len(self.lines) and not self._terminated:
            kept[-1:] = self._fitted(kept[-1:], end, end)
        return kept

    def _splices(self, placed: Placed) -> Iterator[tuple[int, int, list[str]]]:
        """Each run of changes: the lines from and to which it goes, and those that it puts there."""
        at, literal = placed.index, self._means_its_endings(placed)
        for is_context, run in groupby(placed.hunk.lines, key=lambda line: line[0] == " "):
            lines = list(run)
            added = [text for sign, text in lines if sign == "+"]
            start, at = at, at + len(lines) - len(added)
            if not is_context:
                yield start, at, added if literal else self._fitted(added, start, at)

    def _means_its_endings(self, placed: Placed) -> bool:
        """Added lines stay as written where the hunk's old lines show that it knows the file's endings."""
        hunk = placed.hunk
        if placed.matcher != "exact":
            return False
        ended = min(len(hunk.old), len(self.lines) - (not self._terminated) - placed.index)
        return ended > 0 or not self.lines or self._from_git or any(t.endswith("\r") for _, t in hunk.lines)

    def _fitted(self, added: list[str], start: int, end: int) -> list[str]:
        last = len(self.lines) - (not self._terminated)
        near = max(min(start, last) - 1, 0)
        models = self.lines[start : min(end, last)] or self.lines[near : near + 1] or [""]
        plain = [line.removesuffix("\r") for line in added]
        endings = ["\r" if line.endswith("\r") else "" for line in models]
        inherited = inherit_endings([line.removesuffix("\r") for line in models], endings, plain)
        return [line + ending for line, ending in zip(plain, inherited, strict=True)]


def place_hunks(path: str, file: LineFile, hunks: list[Hunk], fuzz: bool) -> Iterator[Placed]:
    """Those of a unified diff, in turn. All of them refer to the file as it was before the first."""
    drift = done = 0  # how far the last hunk stood from where it claimed, and where its changes ended
    for number, hunk in enumerate(hunks, 1):
        if hunk.old:
            placed = _by_context(file, hunk, fuzz, drift, done)
        elif not file.lines:
            placed = Placed(hunk, 0, "exact")
        elif hunk.start is None or hunk.old_count or not 0 <= hunk.start + drift <= len(file.lines):
            placed = "has no context to place it by. Add unchanged lines to it."
        else:
            placed = Placed(hunk, hunk.start + drift, "exact")
        if isinstance(placed, str):
            raise EditError("PATCH_APPLY_ERROR", f"Hunk {number} of {path} {placed}")
        if hunk.old and placed.hunk.start is not None:
            drift = placed.index - max(placed.hunk.start - 1, 0)
        done = placed.end - _context_run(placed.hunk.lines[::-1])
        yield placed


def _by_context(file: LineFile, hunk: Hunk, fuzz: bool, drift: int, done: int) -> Placed | str:
    """Its place, or else why it has none."""
    for reading, rule, matcher in _readings(hunk, fuzz):
        found = _candidates(file, reading, rule, drift, done)
        if len(found) > 1:
            lines = ", ".join(str(index + 1) for index in found)
            return f"fits equally at lines {lines}. Add context lines, or give the right line number in its `@@` line."
        if found:
            return Placed(reading, found[0], matcher)
    notes = ""
    if any(sign == "+" for sign, _ in hunk.lines) and (found := file.find("exact", hunk.new, 0)):
        notes = f"Its result already stands at line {found[0] + 1}. "
    if hunk.marks_end:
        notes += "Its `\\ No newline` mark ties it to the end of the file. "
    return f"does not match. {notes}" + file.nearest("\n".join(map(LINE_RULES["exact"], hunk.old)))


def _readings(hunk: Hunk, fuzz: bool) -> Iterator[tuple[Hunk, str, str]]:
    """From strict to loose, each with the rule that compares its lines and the matcher that it counts as."""
    for rule in _FUZZ if fuzz else ["exact"]:
        yield hunk, rule, rule
        if hunk.stray:  # the file does not have them, so git is right to pass over them
            yield replace(hunk, lines=hunk.lines[: -hunk.stray]), rule, rule
    for count in range(1, _MAX_DROPPED_CONTEXT + 1) if fuzz else []:
        head = min(count, _context_run(hunk.lines))
        tail = 0 if hunk.marks_end else min(count, _context_run(hunk.lines[::-1]))
        start = None if hunk.start is None else hunk.start + head
        shorter = replace(hunk, start=start, lines=hunk.lines[head : len(hunk.lines) - tail])
        if any(line.strip() for line in shorter.old):
            yield shorter, "exact", "context_dropped"


def _candidates(file: LineFile, hunk: Hunk, rule: str, drift: int, done: int) -> list[int]:
    old = hunk.old
    if hunk.marks_end:
        last = len(file.lines) - len(old)
        return [last] if file.fits(rule, old, last) else []
    if hunk.start is None:
        return file.find(rule, old, done, 10) or file.find(rule, old, 0, 10)
    claimed = max(hunk.start - 1, 0)
    for index in (claimed + drift, claimed):
        if file.fits(rule, old, index):
            return [index]
    return file.search(rule).nearest(list(map(LINE_RULES[rule], old)), claimed + drift)


class LineSearch:
    def __init__(self, lines: list[str]) -> None:
        self._lines = lines

    def first(self, wanted: list[str], since: int, limit: int) -> list[int]:
        """Up to `limit` matches that start at line index `since` or later."""
        needle, found = _joined(wanted), list[int]()
        index = min(max(since, 0), len(self._lines))
        start = counted = sum(map(len, self._lines[:index])) + index
        while len(found) < limit and (offset := self._text.find(needle, start)) >= 0:
            index += self._text.count("\n", counted, offset)
            found.append(index)
            start, counted = offset + 1, offset
        return found

    def nearest(self, wanted: list[str], index: int) -> list[int]:
        """The match nearest to `index`, or two if they are equally near."""
        found = self.first(wanted, index, 1)
        # Searching the mirrored lines keeps this linear; `str.rfind` can be quadratic.
        last = len(self._lines) - len(wanted)
        if index > 0:
            found = [last - at for at in self._mirror.first(wanted[::-1], last - index + 1, 1)] + found
        return [at for at in found if abs(at - index) == min(abs(other - index) for other in found)]

    @cached_property
    def _mirror(self) -> "LineSearch":
        return LineSearch(self._lines[::-1])

    @cached_property
    def _text(self) -> str:
        return _joined(self._lines)


class _ExactSearch(LineSearch):
    """Lines may end in a CR. Mostly a hunk's longest line is rare, and checking its few places is enough."""

    def first(self, wanted: list[str], since: int, limit: int) -> list[int]:
        longest = max(wanted, key=len)
        places = [*self._places(longest), *self._places(f"{longest}\r")]
        if len(places) > _FEW:
            return self._stripped.first(wanted, since, limit)
        starts = sorted(place - wanted.index(longest) for place in places)
        blocks = ((at, self._lines[at : at + len(wanted)]) for at in starts if at >= max(since, 0))
        return [at for at, lines in blocks if list(map(LINE_RULES["exact"], lines)) == wanted][:limit]

    def nearest(self, wanted: list[str], index: int) -> list[int]:
        found = self.first(wanted, 0, 2)
        return found if len(found) < 2 else self._stripped.nearest(wanted, index)

    def _places(self, line: str) -> list[int]:
        places: list[int] = []
        with suppress(ValueError):
            while len(places) <= _FEW:
                places.append(self._lines.index(line, places[-1] + 1 if places else 0))
        return places

    @cached_property
    def _stripped(self) -> LineSearch:
        return LineSearch([line.removesuffix("\r") for line in self._lines])


def _joined(lines: list[str]) -> str:
    return "\n" + "\n".join(lines) + "\n" * bool(lines)


def _context_run(lines: list[tuple[str, str]]) -> int:
    return next((index for index, (sign, _) in enumerate(lines) if sign != " "), len(lines))
