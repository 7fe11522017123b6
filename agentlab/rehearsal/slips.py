"""The mistakes of one trial. They are drawn before any tool is seen, so every arm meets the same ones."""

import random
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from rapidfuzz.distance import Postfix, Prefix

from agentlab.rehearsal.changes import Block, Lines, apply, changes_between, encode, find_blocks

Kind = Literal["indentation", "stale", "ambiguous", "flush"]
Contents = Mapping[str, bytes | None]

# The chance of each in a trial.
_MISQUOTES: dict[Kind, float] = {"indentation": 0.3, "stale": 0.3, "ambiguous": 0.3}
_FORGETS = 0.35
_DISMISSES_CHECK = 0.4
_SKIPS_CHECK = 0.25
_FLUSH = 0.15  # in each file

_WORD = re.compile(r"[A-Za-z]{3,}")


@dataclass(frozen=True)
class Slip:
    kind: Kind
    path: str
    line: int  # in the original file, from 0


@dataclass(frozen=True)
class Slips:
    misquotes: tuple[Slip, ...] = ()
    forgotten: Contents = field(default_factory=dict)  # files as they are with the forgotten part left out
    dismisses_check: bool = False
    skips_check: bool = False


def draw_slips(key: str, originals: Mapping[str, bytes], reference: Contents) -> Slips:
    places = random.Random(f"{key}/places")
    forgotten = _forget(places, originals, reference) if happens(key, "forgets", _FORGETS) else {}
    blocks = [
        (path, block)
        for path, wanted in sorted({**reference, **forgotten}.items())
        for block in find_blocks(*changes_between(originals.get(path), wanted))
    ]
    misquotes = []
    drawn = [(kind, list(reference)) for kind, chance in _MISQUOTES.items() if happens(key, kind, chance)]
    drawn += [("flush", [path]) for path in sorted(reference) if happens(key, f"no margin/{path}", _FLUSH)]
    for kind, paths in drawn:
        if prone := [(path, block) for path, block in blocks if path in paths and _is_prone(block, kind)]:
            path, block = place = places.choice(prone)
            blocks.remove(place)
            misquotes.append(Slip(kind, path, block.change.start))
    dismisses, skips = happens(key, "dismisses", _DISMISSES_CHECK), happens(key, "no tests", _SKIPS_CHECK)
    return Slips(tuple(misquotes), forgotten, dismisses, skips)


def happens(key: str, event: str, chance: float) -> bool:
    """Each event has a draw of its own, so that a new one leaves the others as they were."""
    return random.Random(f"{key}/{event}").random() < chance


def recall(block: Block) -> tuple[Lines, Lines]:
    """The block's old and new lines as the model writes them down."""
    if block.slip == "indentation":
        return _reindent(block.old, block.lines), _reindent(block.new, block.lines)
    if block.slip == "flush":
        return [line.lstrip(" \t") for line in block.old], [line.lstrip(" \t") for line in block.new]
    if block.slip == "stale":
        return _misremember(block.old, block.slip_line - block.first), block.new
    return block.old, block.new


def terse_quote(block: Block) -> tuple[str, str] | None:
    """Old and new text cut down to the words that differ, if the old then occurs more than once."""
    old, new = (re.findall(r"\s*(?:\w+|\S)|\s+", "".join(lines)) for lines in (block.old, block.new))
    start = min(Prefix.similarity(old, new), len(old) - 1)
    end = Postfix.similarity(old[start:], new[start:])
    while start > 0 and not "".join(old[start : len(old) - end]).strip():
        start -= 1
    terse_old, terse_new = ("".join(words[start : len(words) - end]) for words in (old, new))
    return (terse_old, terse_new) if block.is_ambiguous(terse_old) else None


def _forget(rng: random.Random, originals: Mapping[str, bytes], reference: Contents) -> Contents:
    """Leave out one change, or one whole file of several; never the entire solution."""
    if not reference:
        return {}
    path = rng.choice(sorted(reference))
    lines, changes = changes_between(originals.get(path), reference[path])
    if len(reference) > 1 and (len(changes) < 2 or rng.random() < 0.3):
        return {path: originals.get(path)}
    if len(changes) < 2:
        return {}
    del changes[rng.randrange(len(changes))]
    return {path: encode(apply(lines, changes), like=originals[path])}


def _is_prone(block: Block, kind: Kind) -> bool:
    if kind == "ambiguous":
        return terse_quote(block) is not None
    old, _ = recall(replace(block, slip=kind, slip_line=block.change.start))
    return "".join(old) not in "".join(block.old) if kind == "flush" else old != block.old


def _reindent(lines: Lines, file: Lines) -> Lines:
    """Two spaces for four; four for two, or for a tab."""
    unit = next((found[0] for line in file if (found := re.match(r"\t|  +(?=\S)", line))), "    ")
    wrong = "  " if unit == "    " else "    "
    indents = re.compile(f"^(?:{unit})+")
    return [indents.sub(lambda found: found[0].replace(unit, wrong), line) for line in lines]


def _misremember(lines: Lines, near: int) -> Lines:
    """Drop the last letter of the longest word, on the nearest line that has one."""
    worded = [index for index, line in enumerate(lines) if _WORD.search(line)]
    if not worded:
        return lines
    index = min(worded, key=lambda each: abs(each - near))
    word = max(_WORD.findall(lines[index]), key=len)
    return [*lines[:index], lines[index].replace(word, word[:-1], 1), *lines[index + 1 :]]
