"""The fuzzy cascade: rules that find text which a model quoted almost right, tried from strict to loose.

The rules were written from a description of OpenCode's, and adjusted by watching it run. Its last rule,
`multi_occurrence`, has no counterpart, since this replaces one place. As there, a match of whole lines stops before
the last line break, so new text that ends in one adds a blank line.
"""

import re
from bisect import bisect_left
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Literal, get_args

from agentlab.edits.hunks import LineSearch
from agentlab.edits.text import BOM, Span, Text

Rule = Literal[
    "line_trimmed", "block_anchor", "whitespace", "indentation", "escape", "trimmed_boundary", "context"
]
RULES: tuple[Rule, ...] = get_args(Rule)

_MIN_SIMILARITY = 0.65  # of the lines between a block's anchors
_MAX_SIZE_DRIFT = 0.25  # how much longer or shorter than the quote such a block may be
_MIN_EQUAL_SHARE = 0.5  # of the lines between a context's anchors
_COMPARED_WIDTH = 500
_SPARE_LINES, _SPARE_WIDTH = 3, 500  # by how much a match may outgrow a short quote
_RIVALS = 11
_WORK_PER_LINE = 4  # line comparisons that a rule may spend, which keeps a miss linear in the file's size
_ESCAPE = re.compile(r"\\([ntr'\"`$\\\n])")
_UNSQUEEZED = re.compile(r"\S|(?<=\S)\s")  # what is left of a line whose whitespace is squeezed
_CONTROLS = {"n": "\n", "t": "\t", "r": "\r"}


@dataclass(frozen=True)
class Match:
    """The first rule that found the text, and where. More than one span is an ambiguity."""

    rule: str
    spans: list[Span]


def find_match(content: str, old: str, rules: Collection[str] = RULES) -> Match | None:
    """Which rule finds `old` in a file's text, and where. `exact` and `line_endings` are always on."""
    if not old:
        return None
    text = Text(content)
    if spans := text.find_rivals(old):
        return Match(text.matcher(old, spans), spans)
    if not rules or not old.strip():  # loosely read, bare whitespace is everywhere
        return None
    cascade = _Cascade(text, old := old.replace("\r\n", "\n"))
    for rule in RULES:
        if rule in rules and (spans := getattr(cascade, rule)()):
            return None if _far_larger(content[slice(*spans[0])], old) else Match(rule, spans)
    return None


def _far_larger(found: str, old: str) -> bool:
    quoted, lines = old.count("\n") + 1, found.count("\n") + 1
    wider = quoted > 1 and len(found) > len(old) + max(_SPARE_WIDTH, 3 * len(old))
    return wider or lines >= quoted + max(_SPARE_LINES, quoted)


class _Cascade:
    """Each rule is a method of its name. They look at lines without their endings or a byte order mark."""

    def __init__(self, text: Text, old: str) -> None:
        self._text, self._lines = text, text.plain.removeprefix(BOM).split("\n")
        self._old, self._quoted = old, old.removesuffix("\n").split("\n")
        self._trimmed, self._wanted = list(map(str.strip, self._lines)), list(map(str.strip, self._quoted))

    def line_trimmed(self) -> list[Span]:
        return self._blocks(LineSearch(self._trimmed).first(self._wanted, 0, _RIVALS), len(self._wanted))

    def block_anchor(self) -> list[Span]:
        if self._old.count("\n") < 2:
            return []
        wanted, drift = self._wanted, max(1, int(len(self._wanted) * _MAX_SIZE_DRIFT))
        blocks = [(first, count) for first, count in self._anchored() if abs(count - len(wanted)) <= drift]
        if not self._affords(len(blocks) * sum(1 + len(line[:_COMPARED_WIDTH]) // 50 for line in wanted)):
            return []
        scores = [_similarity(self._trimmed[at + 1 : at + count - 1], wanted[1:-1]) for at, count in blocks]
        best = max([_MIN_SIMILARITY, *scores])
        return [self._block(*block) for block, score in zip(blocks, scores, strict=True) if score == best]

    def whitespace(self) -> list[Span]:
        """Any run of whitespace equals any other."""
        wanted, squeezed = " ".join(self._old.split()), [" ".join(line.split()) for line in self._lines]
        spans, count = [], self._old.count("\n") + 1
        for index in [index for index, line in enumerate(squeezed) if wanted in line][:_RIVALS]:
            if squeezed[index] == wanted:
                spans.append(self._block(index, 1))
                continue
            kept = [self._starts[index] + found.start() for found in _UNSQUEEZED.finditer(self._lines[index])]
            for start, end in Text(squeezed[index]).find(wanted, limit=_RIVALS):
                spans.append(self._text.raw_span(kept[start], kept[end - 1] + 1))
        return spans or self._blocks(_squeezed_blocks(squeezed, wanted, count), count)

    def indentation(self) -> list[Span]:
        """The same lines, all shifted by one amount."""
        wanted, found = _dedented(self._quoted), LineSearch(self._trimmed).first(self._wanted, 0, _RIVALS)
        if len(found) < _RIVALS:  # else there may be more, unseen, so none is known to be the only one
            found = [at for at in found if _dedented(self._lines[at : at + len(wanted)]) == wanted]
        return self._blocks(found, len(wanted))

    def escape(self) -> list[Span]:
        if spans := self._text.find_rivals(unescaped := _unescaped(self._old)):
            return spans
        lines = [_unescaped(line).replace("\n", "\\n") if "\\" in line else line for line in self._lines]
        wanted = unescaped.split("\n")
        return self._blocks(LineSearch(lines).first(wanted, 0, _RIVALS), len(wanted))

    def trimmed_boundary(self) -> list[Span]:
        return self._text.find_rivals(self._old.strip())

    def context(self) -> list[Span]:
        size, inner = len(self._wanted), self._wanted[1:-1]
        starts = [first for first, count in self._anchored() if count == size] if inner else []
        if not self._affords(len(starts) * size):
            return []
        alike = [at for at in starts if _mostly_equal(self._trimmed[at + 1 : at + size - 1], inner)]
        return self._blocks(alike, size)

    def _anchored(self) -> Iterator[tuple[int, int]]:
        """Each line that equals the first wanted one, and how many lines reach the next that equals the last."""
        opener, closer = self._wanted[0], self._wanted[-1]
        closers = [index for index, line in enumerate(self._trimmed) if line == closer]
        for first, line in enumerate(self._trimmed):
            if line == opener and (at := bisect_left(closers, first + 2)) < len(closers):
                yield first, closers[at] - first + 1

    def _affords(self, comparisons: int) -> bool:
        return comparisons <= _WORK_PER_LINE * max(len(self._lines), 5000)

    def _blocks(self, firsts: list[int], count: int) -> list[Span]:
        return [self._block(first, count) for first in firsts]

    def _block(self, first: int, count: int) -> Span:
        """Whole lines, up to but without the last one's ending."""
        return self._text.raw_span(self._starts[first], self._starts[first + count] - 1)

    @cached_property
    def _starts(self) -> list[int]:
        skipped = int(self._text.plain.startswith(BOM))
        return list(accumulate([len(line) + 1 for line in self._lines], initial=skipped))


def _similarity(found: list[str], wanted: list[str]) -> float:
    from rapidfuzz.distance.Levenshtein import normalized_similarity

    pairs = list(zip(found, wanted, strict=False))
    scores = (normalized_similarity(a[:_COMPARED_WIDTH], b[:_COMPARED_WIDTH]) for a, b in pairs if a or b)
    return sum(scores) / len(pairs) if pairs else 1


def _squeezed_blocks(squeezed: list[str], wanted: str, count: int) -> list[int]:
    """Runs of `count` lines that hold just the wanted words, wherever their breaks are."""
    flat = "".join([f"{line} " for line in squeezed if line])
    starts = list(accumulate([len(line) + bool(line) for line in squeezed], initial=0))
    wanted += " "
    fitting = (at for at in range(len(starts) - count) if starts[at + count] - starts[at] == len(wanted))
    return [at for at in fitting if flat.startswith(wanted, starts[at])][:_RIVALS]


def _dedented(lines: list[str]) -> list[str]:
    margin = min((len(line) - len(line.lstrip()) for line in lines if line.strip()), default=0)
    return [line[margin:] if line.strip() else line for line in lines]


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(lambda found: _CONTROLS.get(found[1], found[1]), text)


def _mostly_equal(found: list[str], wanted: list[str]) -> bool:
    equal = [a == b for a, b in zip(found, wanted, strict=True) if a or b]
    return sum(equal) >= _MIN_EQUAL_SHARE * len(equal)
