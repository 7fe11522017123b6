"""What a detector reports, the names that it is about, and the failing test that shares one."""

import posixpath
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile

from agentlab.core.diffs import changed_lines, hunks_of
from agentlab.core.trajectory import Edit, Trajectory

_QUOTE_CHARS = 200
MAX_QUOTES = 8

_MAX_SYMBOLS = 100
_DEFINED = re.compile(
    r"^[-+ \t]*+(?:(?:export|default|async|pub(?:\(\w+\))?|static|public|private|const|let|var) )*+"
    r"(?:(?:def|class|function|fn|struct|interface|func(?: \([^)\n]{0,80}\))?) (\w+)"
    r"|(?:\w+\.)*+(\w+) ?[=:] ?(?:async )?(?:function\b|\([^()\n]{0,200}\) ?=>)"
    r"|(?!(?:if|for|while|switch|catch)\b)(\w+)\([^()\n]{0,200}\) \{$)",
    re.M,
)
_QUOTED = re.compile(
    r"`(?:\w+(?:\.|::))*(\w{3,})(?:\([^`\n]{0,80}\))?`|\b(\w{3,})\(\)|\b([a-z]+(?:_[a-z]+|[A-Z][a-z]+)+)\b"
)
_EXTENSIONS = frozenset({"json", "toml", "yaml", "yml", "html", "tsx", "jsx", "cpp", "hpp", "txt", "java"})

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_COMMON = re.compile(
    r"_*(tests?|main|init|index|self|true|false|none|null|error|assert|value|type|name|data|result|constructor"
    r"|utils|setup|import|module|class|function|string|list)?_*",
    re.I,
)
_MESSAGE_CHARS = 5000


@dataclass(frozen=True)
class Finding:
    """One occurrence of a pattern. Steps count from 1, as in the tables, and the range includes both ends.

    `summary` is one sentence and `evidence` holds short quotes. `files` and `symbols` are what a failing test may
    later be found to share. A number that is not known is None.
    """

    pattern: str
    first_step: int
    last_step: int
    summary: str
    evidence: Sequence[str] = ()
    files: Sequence[str] = ()
    symbols: Sequence[str] = ()
    numbers: Mapping[str, float | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not 1 <= self.first_step <= self.last_step:
            raise ValueError(
                f"Steps count from 1 and run forwards; got {self.first_step} to {self.last_step}."
            )
        for name in ("evidence", "files", "symbols"):
            given = getattr(self, name)
            texts = [given] if isinstance(given, str) else [str(text) for text in given if text]
            object.__setattr__(self, name, tuple(dict.fromkeys(texts)))


Detector = Callable[[Trajectory], Iterable[Finding]]


@dataclass(frozen=True)
class FailingTest:
    name: str
    file: str = ""
    message: str = ""

    @cached_property
    def text(self) -> str:
        return f"{self.name}\n{self.file}\n{self.message[:_MESSAGE_CHARS]}"

    @cached_property
    def name_words(self) -> str:
        return _words(re.sub(r"^\S+\.\w+::", "", self.name))  # its file's name is shared by all its tests

    @cached_property
    def identifiers(self) -> frozenset[str]:
        return frozenset(re.findall(r"\w+", self.message[:_MESSAGE_CHARS]))


def quote(step: int, text: str) -> str:
    line = " ".join(text[: 10 * _QUOTE_CHARS].split())
    return f"step {step}: {line[:_QUOTE_CHARS]}{'…' * (len(line) > _QUOTE_CHARS)}"


def edited_symbols(edits: Iterable[Edit]) -> list[str]:
    """What the edits define or remove, and the definition that each begins in."""
    names: list[str] = []
    for edit in edits:
        changed = changed_lines(edit.diff) if edit.diff else [edit.old or "", edit.new or ""]
        names += _defined("\n".join(changed)) + _defined(_above(edit))[-1:]
    return list(dict.fromkeys(names))[:_MAX_SYMBOLS]


def _defined(code: str) -> list[str]:
    return ["".join(groups) for groups in _DEFINED.findall(code)]


def _above(edit: Edit) -> str:
    """The text that leads up to the first change, as far as it is known."""
    if not (hunks := hunks_of(edit.diff)):
        return ""
    lead = list(takewhile(lambda line: line.startswith(" "), hunks[0].lines))
    end = hunks[0].start + len(lead)
    return "\n".join(lead if edit.before is None else edit.before.split("\n", end)[max(0, end - 200) : end])


def named_symbols(text: str) -> list[str]:
    names = ("".join(groups) for groups in _QUOTED.findall(text[:20_000]))
    return [name for name in dict.fromkeys(names) if name not in _EXTENSIONS][:_MAX_SYMBOLS]


def link(finding: Finding, tests: Iterable[FailingTest]) -> tuple[str, str] | None:
    """The name of the most closely tied test, and what it shares. A symbol says more than a file."""
    tests = list(tests)
    symbols = [name for name in finding.symbols if len(name) > 2 and not _COMMON.fullmatch(name)]
    for symbol in sorted(symbols, key=len, reverse=True):
        words = _words(symbol)
        # A plain word in a message is mostly prose, such as "expected" or "equal".
        distinct = words.count(" ") > 2
        for test in tests:
            in_message = symbol in test.identifiers and (distinct or _is_code(symbol, test))
            if in_message or words in test.name_words:
                return test.name, symbol
    return next(((test.name, path) for path in finding.files for test in tests if _shares(path, test)), None)


def _words(name: str) -> str:
    return f" {' '.join(_WORD.findall(name)).lower()} "


def _is_code(symbol: str, test: FailingTest) -> bool:
    return any(form in test.text for form in (f"{symbol}(", f"'{symbol}'", f".{symbol}", f"in {symbol}\n"))


def _shares(path: str, test: FailingTest) -> bool:
    """The test or its message names the file or its module, or the test's file is named after it."""
    module = posixpath.splitext(path)[0]
    spellings = [path, module.replace("/", ".")] if "/" in path else [path]
    present = (re.escape(name) for name in spellings if name in test.text)
    if any(re.search(rf"(?<![\w-]){name}(?!\w)", test.text) for name in present):
        return True
    stem = posixpath.basename(module)
    tested = posixpath.basename(test.file or test.name.partition("::")[0]).partition(".")[0]
    return not _COMMON.fullmatch(stem) and stem == re.sub(r"^test_|_test$|Tests?$", "", tested)
