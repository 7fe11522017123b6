"""Which commands check the code, what they cover, and how they ended."""

import posixpath
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from agentlab.core.shell import SHELLS, Command, commands, targets
from agentlab.core.trajectory import ToolCall

Kind = Literal["test", "build", "lint", "syntax", "script"]

# Each pattern is matched against a command's words, joined by spaces. What follows the match is its scope.
_PACKAGE = r"(?:npm|pnpm|yarn|bun|mise|just|task)(?: (?:-\S+|(?:--prefix|workspace) \S+))*?(?: run)?"
_MAKE = r"(?:g?make|ninja)(?: -[Cf] \S+| -\S+)*"
_KINDS: dict[Kind, str] = {
    "syntax": r"py_compile|compileall|(?:node|ruby|perl) (?:--check|-c)|(?:ba|z|da)?sh -n|php -l|json\.tool"
    r"|\S+(?= .*-fsyntax-only)",
    "test": r"py\.?test|unittest(?: discover)?|doctest|tox|nox|nosetests|jest|vitest(?: run)?|mocha|ava|rspec"
    r"|phpunit|ctest|clitest|bats|ansible-test|(?:node|tsx)(?: -\S+)* --test|cargo(?: \+\S+)? (?:test|nextest run)"
    r"|(?:go|deno|dotnet|swift|mix|bazel|rake|playwright|manage\.py|setup\.py|django) test"
    rf"|{_PACKAGE} (?:t|test\S*)|{_MAKE} (?:test\S*|check)|(?:gradlew?|mvnw?)(?= .*(?:[tT]est|check|verify)\b)"
    r"|(?:run[-_]?\w*tests?|tests?)(?:\.(?:py|sh|js))?(?!\S)(?<!^test)",
    "lint": r"mypy|pyright|flake8|pylint|pyflakes|ruff check|eslint|shellcheck|actionlint|golangci-lint(?: run)?"
    rf"|biome (?:check|lint)|go vet|cargo clippy|(?:{_PACKAGE}|{_MAKE}) (?:lint\S*|check\S*)",
    "build": rf"tsc|go build|cargo (?:build|check)|cmake --build|(?:dotnet|swift|bazel) build|javac|rustc"
    rf"|(?:gcc|g\+\+|cc|c\+\+|clang|clang\+\+)(?:-\d+)?(?! .*-E )|{_PACKAGE} (?:build|compile|type-?check)\S*"
    rf"|{_MAKE}(?: all| build|$)|ninja|(?:gradlew?|mvnw?)(?= .*(?:build|compile|assemble|package))",
}
_PATTERNS = {
    kind: re.compile(rf"(?:(?:yarn|pnpm|bun)(?: run)? )??(?:{pattern})(?!\S)")
    for kind, pattern in _KINDS.items()
}
_SKIP = re.compile(r"(?<!\S)(?:--(?:skip|deselect|ignore(?:-glob)?)[= ]|not )(\S+)")
_INTERPRETERS = frozenset({"python", "node", "ruby", "php", "tsx", "ts-node", "source", *SHELLS})
_NO_CHECK = re.compile(
    r"(?<!\S)(-*version|-V|--help|-h|--collect-only|--co|--list|-list|--dry-run|tasks|dependencies)(?!\S)"
)
_HOUSEKEEPING = re.compile(
    r"gen(?!eral)|env|activate|nvm|profile|rc$|setup|install|migrat|format|release|configure|^(pip|venv|black|isort|ruff)$"
)
_EVERYTHING = frozenset({".", "./...", "...", "test", "tests", "short", "long", "line", "no", "auto", "and"})
_ONLY_PARSES = re.compile(r"\b(ast\.parse|py_compile|compile\(open|yaml\.safe_load|tomllib\.load)")

_READ_CHARS = 20_000  # from each end of the output
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_FAILED = re.compile(
    r"^(?:FAILED\b|FAIL\b|ERROR[: ].*(?:test|\.py)|--- FAIL|not ok \d|\s{0,8}[✖✗] (?!\d+ problems? \(0 errors)"
    r"|panic: |BUILD FAIL|Traceback \(most"
    r"|(?:\w+\.)*[A-Z]\w*Error\b(?: \[\w+\])?(?::|$)|error(?:\[E\d+\])?: |e: |[#\u2139] fail [1-9]|npm (?:ERR!|error)"
    r"|g?make(?:\[\d+\])?: \*\*\*|ninja: build stopped|\S{1,300}\.go:\d+:\d+: |Found [1-9]\d* errors?"
    r"|\S{1,300}(?::\d+:|\(\d+,\d+\):) (?:fatal )?error\b|test \S+ \.\.\. FAILED"
    r"|.{0,200}?(?<![\w.])[1-9]\d* (?:failed|failing\b|errors? in \d|errors? generated|tests? failed)).*",
    re.M,
)
_PASSED = re.compile(
    r"^(?:OK\b|ok\s|PASS\b|BUILD SUCCESS|[#\u2139] fail 0| {0,12}Finished\b|Success: "
    r"|All checks passed|test result: ok|✖ \d+ problems? \(0 errors)"
    r"|\b[1-9]\d* (?:tests? )?(?:passed|passing)\b|\b[Aa]ll (?:\w+ )?(?:passed|pass)\b|Built target",
    re.M,
)
_NEVER_RAN = re.compile(
    r"command not found|^\S+: (?:\d+: )?\S+ not found$|No module named '?(?:pytest|mypy|ruff|flake8|tox)\b"
    r"|is not installed for the toolchain|no such command|Missing script|No rule to make target|can't open file"
    r"|no tests ran|^Ran 0 tests"
    r"|^[#\u2139] tests 0|file or directory not found|unrecognized arguments|unexpected argument"
    r"|no (?:library|bin|test) targets?|did not match any packages|(?:Cannot locate tasks?|Task '\S+' not found)"
    r"|^\S*sh: .*(?:No such file or directory|Permission denied)|terminated command after|[Cc]ommand timed out",
    re.M,
)
_COUNTED = re.compile(
    r"\b[1-9]\d* (?:tests? |examples?, \d+ )?(?:passed|passing|failed|failing|failures?)\b|^Ran [1-9]|^OK\b"
    r"|^[#\u2139] (?:tests|pass|fail) [1-9]|^ok\s+\S+\s+(?:\(cached\)|[\d.]+s)$|Tests run: [1-9]|\d% tests passed"
)
_EMPTY = re.compile(r"running 0 tests|\b0 passed; 0 failed|\[no test(?: files|s to run)\]|^\s*Doc-tests ")
_ECHOED_CODE = re.compile(r"(?:exit|status|rc)\w*(?: code)?[ :=]+(\d{1,3})\s*\Z", re.I)
_TRIMMERS = frozenset({"head", "tail", "cat", "tee"})


@dataclass(frozen=True)
class Checker:
    kind: Kind
    tool: str
    scope: frozenset[str] = frozenset()  # the files, packages or tests that it names; none means all
    skipped: frozenset[str] = frozenset()  # what it is told to leave out


@dataclass(frozen=True)
class Check:
    """The checkers of one shell call, which share its outcome."""

    checkers: tuple[Checker, ...]
    passed: bool | None  # None: the log does not tell
    ran: bool = True  # False: the checker was missing, misused or stopped, or it found nothing to run
    masked: bool = False  # a pipe or a later command hid its exit code
    failures: tuple[str, ...] = ()  # the lines of output that report a failure


def check_of(call: ToolCall) -> Check | None:
    if call.kind != "shell" or not call.command:
        return None
    check = _check(call.command, call.output, call.exit_code)
    if call.failed and call.exit_code is None and check and check.passed:
        return None  # whatever it printed, it did not end well
    if call.ok or call.exit_code is not None:
        return check
    # Some logs give a failed command no exit code, so only its output tells it from a call that was refused.
    return check if call.ok is False and check and check.failures else None


@lru_cache(maxsize=256)
def _check(line: str, output: str | None, exit_code: int | None) -> Check | None:
    parts = commands(line)
    found = {at: checker for at, command in enumerate(parts) if (checker := _checker_of(command))}
    found = {at: one for at, one in found.items() if not (at and _only_filters(one, parts[at - 1]))}
    if not found:
        return None
    checkers, text, last = tuple(found.values()), _readable(output or ""), max(found)
    passing = {"&&", "|"} if "pipefail" in line else {"&&"}
    hidden = [at for at in range(min(found), len(parts) - 1) if parts[at].joint not in passing]
    masked = bool(hidden) or parts[-1].joint == "&"
    code = _own_code(parts[last:], passing, text, exit_code)
    if code in (124, 126, 127) or (_NEVER_RAN.search(text) and not _ran_anyway(text)):
        return Check(checkers, None, ran=False, masked=masked)
    if code == 0 and not masked and checkers[-1].kind != "script":
        return Check(checkers, True)
    failures, succeeded = tuple(failure_lines(text)), bool(_PASSED.search(text))
    if failures or (code and not (succeeded and last < len(parts) - 1)):
        return Check(checkers, False, masked=masked, failures=failures)
    succeeded = succeeded and not _is_cut(parts[last:], text)
    silent = output is not None and _passes_silently(checkers[-1], parts[last:], text)
    return Check(checkers, True if code == 0 or succeeded or silent else None, masked=masked)


def _only_filters(checker: Checker, previous: Command) -> bool:
    """Inline code at the end of a pipe is there to read another command's output."""
    return checker.kind == "script" and not checker.scope and previous.joint == "|"


def _own_code(parts: tuple[Command, ...], passing: set[str], text: str, exit_code: int | None) -> int | None:
    """The exit code of the first of these commands, where the rest let it through or print it."""
    if all(part.joint in passing for part in parts[:-1]) and parts[-1].joint != "&":
        return exit_code
    echo = " ".join(parts[-1].words)
    direct = all(part.joint in passing for part in parts[:-2]) and "$?" in echo
    echoed = _ECHOED_CODE.search(text[-100:]) if direct or "PIPESTATUS[0]" in echo else None
    return int(echoed[1]) if echoed else None


def _ran_anyway(text: str) -> bool:
    """A test's own output may say "not found" too."""
    counted = r"\b[1-9]\d* (?:tests? )?(?:pass|fail)(?:ed|ing)|^Ran [1-9]|^[#\u2139] tests [1-9]"
    failed = any(line.startswith(("--- FAIL", "AssertionError")) for line in failure_lines(text))
    return failed or bool(re.search(counted, text, re.M))


def _is_cut(parts: tuple[Command, ...], text: str) -> bool:
    """Whether `head` may have dropped a failure that followed the first successes."""
    limits = (re.search(r"\d{1,9}", " ".join(part.words)) for part in parts if part.program == "head")
    return any(len(text.splitlines()) >= (int(limit[0]) if limit else 10) for limit in limits)


def _passes_silently(checker: Checker, parts: tuple[Command, ...], text: str) -> bool:
    """Compilers and linters say nothing when all is well, but so does anything behind a filter."""
    unfiltered = all(part.program in _TRIMMERS for part in parts[1:]) and not parts[0].outputs
    return checker.kind in ("syntax", "build", "lint") and unfiltered and text.strip() in ("", "(no output)")


def failure_lines(output: str) -> list[str]:
    return [line.strip()[:300] for line in _FAILED.findall(_readable(output))]


def telling_lines(output: str, passed: bool | None) -> list[str]:
    """The lines that show how a check ended. The last ones may be of a suite with no tests, or of a later command."""
    if passed is False and (failures := failure_lines(output)):
        return failures
    lines = [line.rstrip() for line in _readable(output).splitlines() if line.strip()]
    lines = [line for line in lines if not _EMPTY.search(line)] or lines
    if not passed:  # whatever stopped it came last
        return lines[-3:]
    return list(filter(_COUNTED.search, lines)) or list(filter(_PASSED.search, lines))[-3:] or lines[-3:]


def _readable(output: str) -> str:
    if len(output) > 2 * _READ_CHARS:
        output = f"{output[:_READ_CHARS]}\n{output[-_READ_CHARS:]}"
    return _COLOUR.sub("", output).replace("\r", "")


def _checker_of(command: Command) -> Checker | None:
    words = _without_interpreter(command)
    line = " ".join(word[:200] for word in words[:100])
    if not words or _NO_CHECK.search(line.partition("\n")[0]) or command.program in ("echo", "grep", "rg"):
        return None
    for kind, pattern in _PATTERNS.items():
        if found := pattern.match(line):
            rest = line[found.end() :]
            scope, skipped = _scope(_SKIP.sub("", rest).split()), frozenset(_SKIP.findall(rest))
            return Checker(kind, words[0], scope, skipped)
    return _script(command)


def _without_interpreter(command: Command) -> list[str]:
    """`python -m pytest` is `pytest`, and `bash run_tests.sh` is `run_tests.sh`."""
    words = command.words
    if command.program == "python" and "-m" in words[1:4]:
        words = words[words.index("-m") + 1 :]
    elif command.program in ("python", *SHELLS) and words[1:] and not words[1].startswith("-"):
        words = words[1:]
    else:
        return [command.program, *words[1:]] if words else []
    return [posixpath.basename(words[0]), *words[1:]] if words else []


def _scope(words: list[str]) -> frozenset[str]:
    names = (word.removeprefix("./").removesuffix("/...").rstrip("/") for word in words if word[0] != "-")
    return frozenset(
        name for name in names if name and name not in _EVERYTHING and not re.match(r"no:|\d+$", name)
    )


def _script(command: Command) -> Checker | None:
    """Code that the agent runs to see what happens, unless it edits files or keeps house."""
    program, words = command.program, command.words
    runs = program in _INTERPRETERS or words[:2] in (["go", "run"], ["cargo", "run"])
    runs = runs or (program == "bun" and bool(re.search(r"^-e$|\.[cm]?[jt]sx?$", "".join(words[1:2]))))
    if not (runs or words[0].startswith(("./", "/tmp/"))) or program.startswith(("gradle", "mvn")):
        return None
    if any(targets(command)):
        return None
    if command.stdin or {"-c", "-e", "-p", "--eval"} & set(words[1:4]):
        code = command.stdin or words[-1]
        return Checker("syntax" if _ONLY_PARSES.search(code) and "assert" not in code else "script", program)
    name = posixpath.basename(command.operands[0]) if runs and command.operands else "" if runs else program
    if not name or _HOUSEKEEPING.search(name) or "generate" in words:
        return None
    is_test = re.search(r"^test_.*\.py$|[._]test\.\w+$", name)
    return Checker("test" if is_test else "script", program, frozenset({name}))
