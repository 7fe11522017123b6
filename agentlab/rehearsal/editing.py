"""A change to one file as calls of whichever edit tool the agent has.

To teach it another tool, add the tool's names and arguments to `_ROLES` in tools.py. Then give `Revision` a method
that returns the calls for one file, or none to pass the file on, and list it in `Revision.calls`.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property

from agentlab.core.trajectory import Json
from agentlab.rehearsal.changes import Block, Change, Lines, diff, find_blocks, gather, outline, quoted
from agentlab.rehearsal.slips import Slip, recall, terse_quote
from agentlab.rehearsal.tools import Call, Tools

_DEFAULT_LINE_LIMIT = 200
_CONTEXT = 3


@dataclass(frozen=True)
class Revision:
    """A file as the model believes it to be, and as it should become."""

    path: str
    lines: Lines
    wanted: Lines
    tools: Tools
    slips: Sequence[Slip]
    ids: Sequence[str]  # of each line, where reads show them

    def calls(self, plainly: bool) -> list[Call]:
        """Calls that can run in any order. There are none if these tools cannot make the whole change.

        The most specific tool is preferred. `plainly` turns the order round, for when that one keeps refusing.
        """
        formats = [
            (self._by_symbols, ["symbol"]),
            (self._by_anchors, ["insert", "between"]),
            (self._by_line_ids, ["by_line"]),
            (self._by_unified_diff, ["patch"]),
            (self._by_codex_patch, ["codex_patch"]),
            (self._by_replacing, ["replace"]),
        ]
        for write, roles in reversed(formats) if plainly else formats:
            if any(role in self.tools for role in roles) and (calls := write()) and all(calls):
                return [call for call in calls if call]
        return []

    def _call(self, role: str, **arguments: object) -> Call:
        return self.tools.call(role, self.path, **arguments)

    @cached_property
    def _changes(self) -> list[Change]:
        return diff(self.lines, self.wanted)

    def _found(self, changes: Sequence[Change]) -> list[Block]:
        """With the context that finds each."""
        return self._with_slips(find_blocks(self.lines, changes))

    def _with_slips(self, blocks: list[Block]) -> list[Block]:
        """Each slip falls on the block nearest to its line. A block takes the first that falls on it."""
        for slip in reversed(self.slips):
            changes = (block.change for block in blocks)
            distances = [max(each.start - slip.line, slip.line - each.end, 0) for each in changes]
            nearest = distances.index(min(distances))
            blocks[nearest] = replace(blocks[nearest], slip=slip.kind, slip_line=slip.line)
        return blocks

    def _by_symbols(self) -> list[Call | None]:
        whole: list[Change] = []
        symbols = {}
        wanted = {(each.container, each.name): each for each in outline(self.path, self.wanted)}
        here = there = 0
        for old in outline(self.path, self.lines):
            if (new := wanted.get((old.container, old.name))) is None or new.start < there:  # gone, or moved
                continue
            if (text := self.wanted[new.start : new.end]) != self.lines[old.start : old.end]:
                whole += diff(self.lines[here : old.start], self.wanted[there : new.start], offset=here)
                whole.append(Change(old.start, old.end, text))
                symbols[old.start, old.end], here, there = old, old.end, new.end
        if not symbols:
            return []
        whole += diff(self.lines[here:], self.wanted[there:], offset=here)
        calls: list[Call | None] = []
        for block in self._found(whole):
            if block.change in whole and (symbol := symbols.get((block.change.start, block.change.end))):
                code = quoted(recall(replace(block, first=symbol.start, last=symbol.end))[1]).lstrip()
                container = None if block.slip == "ambiguous" else symbol.container or ""
                calls.append(self._call("symbol", name=symbol.name, container=container, new_text=code))
            else:
                calls.append(self._replacement(block))
        return calls

    def _by_anchors(self) -> list[Call | None]:
        blocks = self._found(self._changes)
        return [self._insertion(block) or self._range(block) or self._replacement(block) for block in blocks]

    def _insertion(self, block: Block) -> Call | None:
        at = block.change.start
        if "insert" not in self.tools or at != block.change.end or at not in (block.first, block.last):
            return None
        old, new = recall(block)
        if at == block.last:
            position, anchor, content = "after", "".join(old), new[len(old) :]
        else:
            position, anchor, content = "before", quoted(old), new[: -len(old)]
        place = {"anchor": _shortened(anchor, block), "position": position}
        return self._call("insert", **place, content="".join(content), max_insert_lines=_limit(content))

    def _range(self, block: Block) -> Call | None:
        sizes = range(1, len(block.old))
        head = next((size for size in sizes if block.is_unique(quoted(block.old[:size]))), None)
        tail = next((size for size in sizes if block.is_unique(quoted(block.old[-size:]))), None)
        if "between" not in self.tools or not head or not tail or head + tail >= len(block.old):
            return None  # the anchors would quote it all anyway
        old, new = recall(block)
        anchors = {"start_anchor": _shortened(quoted(old[:head]), block), "end_anchor": quoted(old[-tail:])}
        return self._call("between", **anchors, new=quoted(new), max_target_lines=_limit(old))

    def _by_line_ids(self) -> list[Call | None]:
        if len(self.ids) != len(self.lines):
            return []
        blocks = self._with_slips([Block(self.lines, each, each.start, each.end) for each in self._changes])
        return [self._call("by_line", edits=list(map(self._operation, blocks)))]

    def _operation(self, block: Block) -> Json:
        """No old text is quoted, so a stale memory shows as a wrong hash, and nothing can be ambiguous."""
        start, end, ids = block.first, block.last, self.ids
        if end > start:
            place = {"op": "replace", "start": ids[start], "end": ids[end - 1]}
        else:
            place = {"op": "insert_after" if start else "insert_before", "start": ids[max(start - 1, 0)]}
        if block.slip == "stale":
            place["start"] = place["start"][:-1] + ("1" if place["start"].endswith("0") else "0")
        return {**place, "lines": [line.removesuffix("\n") for line in recall(block)[1]]}

    def _by_unified_diff(self) -> list[Call | None]:
        changes = gather(self.lines, self._changes, gap=2 * _CONTEXT)
        blocks = [Block(self.lines, c, max(c.start - _CONTEXT, 0), c.end + _CONTEXT) for c in changes]
        text, growth = f"--- a/{self.path}\n+++ b/{self.path}\n", 0
        for block in self._with_slips(blocks):
            if block.slip == "ambiguous":  # too little context, though the line numbers are right
                block = replace(block, first=max(block.change.start - 1, 0), last=max(block.change.end, 1))
            old, new = recall(block)
            text += f"@@ -{block.first + 1},{len(old)} +{block.first + growth + 1},{len(new)} @@\n"
            text += "".join(_signed_lines(old, new))
            growth += len(new) - len(old)
        return [self._call("patch", patch=text)]

    def _by_codex_patch(self) -> list[Call | None]:
        text = f"*** Begin Patch\n*** Update File: {self.path}\n"
        for block in self._found(self._changes):
            if block.slip == "ambiguous" and block.change.end > block.change.start:  # no context at all
                block = replace(block, first=block.change.start, last=block.change.end)
            old, new = ([line.removesuffix("\n") + "\n" for line in side] for side in recall(block))
            text += "@@\n" + "".join(_signed_lines(old, new))
        return [self._call("codex_patch", patch=f"{text}*** End Patch")]

    def _by_replacing(self) -> list[Call | None]:
        return [self._replacement(block) for block in self._found(self._changes)]

    def _replacement(self, block: Block) -> Call | None:
        if "replace" not in self.tools:
            return None
        terse = terse_quote(block) if block.slip == "ambiguous" else None
        old, new = terse or map(quoted, recall(block))
        return self._call("replace", old=old, new=new)


def _shortened(anchor: str, block: Block) -> str:
    words = anchor.split() if block.slip == "ambiguous" else []
    return next(filter(block.is_ambiguous, words), anchor)


def _limit(lines: Lines) -> int | None:
    return len(lines) + 1 if len(lines) >= _DEFAULT_LINE_LIMIT else None


def _signed_lines(old: Lines, new: Lines) -> Iterator[str]:
    for tag, i, j, k, m in SequenceMatcher(None, old, new).get_opcodes():
        for sign, lines in [(" ", old[i:j])] if tag == "equal" else [("-", old[i:j]), ("+", new[k:m])]:
            for line in lines:
                yield sign + line if line.endswith("\n") else f"{sign}{line}\n\\ No newline at end of file\n"
