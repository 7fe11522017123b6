"""A solution as changes to one file: runs of lines, the context that finds them, and the functions that hold them."""

import ast
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from agentlab.edits.syntax import parse_python

Lines = list[str]  # each with its "\n", except perhaps the last

_BOM = b"\xef\xbb\xbf"

_JS_CLASS = re.compile(r"(?:export (?:default )?)?class (\w+)")
_JS_FUNCTION = re.compile(r"()(?:async )?function\*? ?(\w+)\(.*\{$")
_JS_METHOD = re.compile(r"(\s+)(?:(?:static|async|get|set) )*(#?\w+)\(.*\{$")


@dataclass(frozen=True)
class Change:
    """Put `new` in place of lines[start:end]."""

    start: int
    end: int
    new: Lines


@dataclass(frozen=True)
class Block:
    """A change, quoted as lines[first:last]."""

    lines: Lines
    change: Change
    first: int
    last: int
    surroundings: tuple[str, ...] = ()  # the file before any other block is applied, and after all are
    slip: str | None = None  # the kind of mistake that the model makes in quoting it
    slip_line: int = 0

    @property
    def old(self) -> Lines:
        return self.lines[self.first : self.last]

    @property
    def new(self) -> Lines:
        change = self.change
        return self.lines[self.first : change.start] + change.new + self.lines[change.end : self.last]

    def is_unique(self, quote: str) -> bool:
        once = (text.find(quote) == text.rfind(quote) for text in self.surroundings)
        return bool(quote.strip()) and all(once)

    def is_ambiguous(self, quote: str) -> bool:
        return bool(quote.strip()) and all(text.count(quote) > 1 for text in self.surroundings)


@dataclass(frozen=True)
class Definition:
    container: str | None
    name: str
    start: int
    end: int


def editable(before: bytes | None, after: bytes | None) -> bool:
    """Whether edits to the lines that a model sees can turn one file into the other."""
    form = _form(before)
    return form is not None and form == _form(after)


def _form(data: bytes | None) -> tuple[bool, bool, bool] | None:
    """What a listing does not show of a file. None unless it is text, not blank, with one kind of line ending."""
    if data is None or not is_text(data) or not data.removeprefix(_BOM).decode().strip():
        return None
    endings = set(re.findall(rb"\r\n?|\n", data))
    if len(endings) > 1 or b"\r" in endings:
        return None
    return data.startswith(_BOM), b"\r\n" in endings, data.endswith(b"\n")


def is_text(data: bytes) -> bool:
    return b"\0" not in data and data.decode(errors="ignore").encode() == data


def decode(data: bytes) -> Lines:
    return re.findall(r"[^\n]*\n|[^\n]+", data.decode("utf-8-sig").replace("\r\n", "\n"))


def encode(lines: Lines, like: bytes) -> bytes:
    """Undo `decode`, with the byte order mark and line endings of `like`."""
    data = "".join(lines).encode().replace(b"\n", b"\r\n" if b"\r\n" in like else b"\n")
    return _BOM + data if like.startswith(_BOM) else data


def diff(old: Lines, new: Lines, offset: int = 0) -> list[Change]:
    """Changes fewer than three lines apart are one, as a person would make them."""
    opcodes = SequenceMatcher(None, old, new).get_opcodes()
    changes = [Change(i, j, new[k:m]) for tag, i, j, k, m in opcodes if tag != "equal"]
    return [Change(each.start + offset, each.end + offset, each.new) for each in gather(old, changes, gap=2)]


def changes_between(before: bytes | None, after: bytes | None) -> tuple[Lines, list[Change]]:
    if before is None or after is None or not editable(before, after):
        return [], []
    return decode(before), diff(decode(before), decode(after))


def gather(lines: Lines, changes: Sequence[Change], gap: int) -> list[Change]:
    gathered: list[Change] = []
    for change in changes:
        close = gathered and change.start - gathered[-1].end <= gap
        gathered.append(_join(lines, gathered.pop(), change) if close else change)
    return gathered


def _join(lines: Lines, first: Change, second: Change) -> Change:
    return Change(first.start, second.end, first.new + lines[first.end : second.start] + second.new)


def apply(lines: Lines, changes: Sequence[Change]) -> Lines:
    result = list(lines)
    for change in reversed(changes):
        result[change.start : change.end] = change.new
    return result


def quoted(lines: Lines) -> str:
    """Lines as a model writes them in an argument: without the last line break."""
    return "".join(lines).removesuffix("\n")


def find_blocks(lines: Lines, changes: Sequence[Change]) -> list[Block]:
    """Blocks never share a line. A change with no room for unique context joins its neighbour."""
    pending = list(changes)
    blocks: list[Block] = []
    while (index := len(blocks)) < len(pending):
        floor = blocks[-1].last if blocks else 0
        ceiling = pending[index + 1].start if index + 1 < len(pending) else len(lines)
        others = pending[:index] + pending[index + 1 :]
        surroundings = ("".join(lines), "".join(apply(lines, others)))
        block = _grow(lines, pending[index], floor, ceiling, surroundings)
        if _is_findable(block) or len(pending) == 1:
            blocks.append(block)
        else:
            index = max(index - 1, 0)
            pending[index : index + 2] = [_join(lines, *pending[index : index + 2])]
            del blocks[index:]
    return blocks


def outline(path: str, lines: Lines) -> list[Definition]:
    """Leaves out what a name and a container do not single out, such as a getter and its setter."""
    if path.endswith(".py"):
        symbols = list(_python(lines))
    elif path.endswith((".js", ".mjs", ".cjs", ".ts")):
        symbols = list(_javascript(lines))
    else:
        return []
    uses = Counter(key for each in symbols for key in {(each.container, each.name), (None, each.name)})
    return [each for each in symbols if uses[each.container, each.name] == 1]


def _grow(lines: Lines, change: Change, floor: int, ceiling: int, surroundings: tuple[str, ...]) -> Block:
    """Context above alone, then below alone, then both; twice as much each time."""
    reach = 0
    while True:
        first, last = max(change.start - reach, floor), min(change.end + reach, ceiling)
        for span in ((first, change.end), (change.start, last), (first, last)):
            block = Block(lines, change, *span, surroundings)
            if _is_findable(block):
                return block
        if (first, last) == (floor, ceiling):
            return block
        reach = reach * 2 or 1


def _is_findable(block: Block) -> bool:
    return bool(quoted(block.new).strip()) and block.is_unique(quoted(block.old))


def _python(lines: Lines) -> Iterator[Definition]:
    try:
        module = parse_python("".join(lines))
    except SyntaxError:
        return
    for parent in module.body:
        container = parent.name if isinstance(parent, ast.ClassDef) else None
        for node in parent.body if isinstance(parent, ast.ClassDef) else [parent]:
            if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.end_lineno:
                # Servers differ on decorators, and on a comment after the last statement.
                bare_end = len(lines[node.end_lineno - 1].rstrip("\n").encode()) == node.end_col_offset
                if bare_end and not node.decorator_list:
                    yield Definition(container, node.name, node.lineno - 1, node.end_lineno)


def _javascript(lines: Lines) -> Iterator[Definition]:
    """Goes by indentation, so it finds symbols only in conventionally formatted code."""
    container, start = None, 0
    while start < len(lines):
        line = lines[start]
        if line[0].strip():
            container = declared[1] if (declared := _JS_CLASS.match(line)) else None
        found = (_JS_METHOD if container else _JS_FUNCTION).match(line)
        if found and (end := _closing_brace(lines, start, found[1])):
            yield Definition(container, found[2], start, end)
            start = end
        else:
            start += 1


def _closing_brace(lines: Lines, start: int, indent: str) -> int | None:
    for index in range(start + 1, len(lines)):
        line = lines[index].rstrip("\n")
        if line.strip() and not line.startswith((f"{indent} ", f"{indent}\t")):
            return index + 1 if line == f"{indent}}}" else None
    return None
