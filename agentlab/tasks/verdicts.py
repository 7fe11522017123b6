"""From what a test run reports, in JUnit XML, `go test -json`, TAP or a plain log, to its verdict."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from functools import wraps
from typing import Literal, TypeVar
from xml.etree import ElementTree

from agentlab.core.errors import InfraError
from agentlab.core.records import HiddenTestResult, Verdict
from agentlab.sandbox.protocol import Opener
from agentlab.tasks.protocol import Graded, Task

Outcome = Literal["passed", "failed", "error", "skipped"]
_AnyTask = TypeVar("_AnyTask", bound=Task)

TEST_OUTPUT_CAP = 2**20
_MESSAGE_LENGTH = 2000  # kept of each end
_WORST_FIRST = ("error", "failed", "skipped", "passed")
_JUNIT_MARKS: dict[str, Outcome] = {"error": "error", "failure": "failed", "skipped": "skipped"}
_GO_ACTIONS: dict[str, Outcome] = {"pass": "passed", "fail": "failed", "skip": "skipped"}
# Runners copy colour codes and control characters into their XML, which no parser accepts.
_NOT_XML = re.compile(
    r"\x1b\[[\d;]*m|[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|&#(x0*1?[\da-fA-F]|0*[12]?\d);"
)
_TAP_POINT = re.compile(r"( *)(not )?ok\b *\d* *-? *(.*?)(?: *(?<!\\)# *((?i:skip|todo)\b|time=).*)?")
# unittest heads a failure with a line of =, and pytest with its name between runs of _.
_BREAK = re.compile(r"^(?:={20,}\n(?=(?:FAIL|ERROR): )|(?=_{3,} \S.* _{3,}$))", re.M)
_END = re.compile(r"^(?:-{20,}\nRan \d+|={3,} \w|\+ )", re.M)


def grader(grade: Callable[[_AnyTask, bytes, Opener], Graded]) -> Callable[[_AnyTask, bytes, Opener], Graded]:
    """For a task's `grade`: the machine's faults become a `grader_error`, and each verdict names its tests."""

    @wraps(grade)
    def graded(task: _AnyTask, patch: bytes, open_sandbox: Opener) -> Graded:
        try:
            verdict, output = grade(task, patch, open_sandbox)
        except (InfraError, OSError) as error:
            verdict = Verdict(grade="grader_error", reason=str(error))
            output = verdict.reason.encode(errors="replace")
        verdict.tests_hash, verdict.score_rule = task.tests_hash, 2
        return verdict, output

    return graded


def tally(
    tests: list[HiddenTestResult], passed: Set[str], before: Set[str], total: int, *problems: str
) -> Verdict:
    """`before` passed without the patch.

    The score is the share of the tests that the fix must turn, with each one that it broke added to them, so an
    empty patch scores 0.
    """
    to_turn = total - len(passed & before)
    return Verdict(
        grade="graded",
        resolved=len(passed) == total,
        score=len(passed - before) / to_turn if to_turn else 1.0,
        score_rule=2,
        reason="; ".join([*filter(None, problems), f"{len(passed)} of {total} hidden tests passed"]),
        tests=tests,
    )


def not_applied(reason: object) -> Verdict:
    return Verdict(grade="graded", resolved=False, score=0.0, reason=str(reason))


def timed_out(limit_s: float) -> str:
    return f"the tests timed out after {limit_s:g} s"


def passed_names(tests: Iterable[HiddenTestResult]) -> set[str]:
    return {test.name for test in tests if test.status == "passed"}


def read_reports(reports: Iterable[str]) -> list[HiddenTestResult]:
    """Tests that share a name count as one, with the worst of their results."""
    tests: dict[str, HiddenTestResult] = {}
    for test in (test for report in reports for test in _read(report.lstrip("\ufeff \r\n"))):
        tests[test.name] = min(tests.get(test.name, test), test, key=lambda t: _WORST_FIRST.index(t.status))
    return list(tests.values())


def _read(report: str) -> Iterable[HiddenTestResult]:
    if report.startswith("<"):
        try:
            whole = _NOT_XML.sub(lambda found: " " if found[1] else "", report)
            return list(_junit(ElementTree.fromstring(whole), []))
        except (ElementTree.ParseError, RecursionError):
            return []  # cut short by a crash
    return _go(report) if re.search(r'(?m)^\{.*"Action":', report) else _tap(report)


def _junit(element: ElementTree.Element, suites: list[str]) -> Iterator[HiddenTestResult]:
    """A name is `classname::name`. Node gives all one classname and nests its suites, whose names stand in."""
    for child in element:
        if child.tag != "testcase":
            yield from _junit(child, [*suites, child.get("name", "")])
            continue
        group = child.get("classname", "")
        marks = [mark for tag in _JUNIT_MARKS for mark in child.findall(tag)]
        texts = [text for mark in marks[:1] for text in (mark.get("message", ""), mark.text or "")]
        yield _result(
            [*(suites if group == "test" else [group]), child.get("name", "")],
            _JUNIT_MARKS[marks[0].tag] if marks else "passed",
            texts[1] if texts and texts[0] in texts[1] else "\n".join(texts),
            child.get("file"),
        )


def _go(report: str) -> Iterator[HiddenTestResult]:
    """A package has a result of its own only when it fails, as when it does not compile."""
    printed: dict[tuple[str, str], list[str]] = defaultdict(list)
    for line in report.split("\n"):
        try:
            event = json.loads(line)
            key = str(event.get("Package") or event["ImportPath"]), str(event.get("Test", ""))
        except (ValueError, KeyError, AttributeError, RecursionError):
            continue
        if not (output := str(event.get("Output", ""))).startswith("=== "):
            printed[key].append(output)
        status = _GO_ACTIONS.get(str(event.get("Action")))
        if status and key[1]:
            yield _result(key, status, "" if status == "passed" else "".join(printed[key]))
        elif status == "failed" and not any(package == key[0] and test for package, test in printed):
            yield _result(key, "error", "".join(printed[str(event.get("FailedBuild", key[0])), ""]))


def _tap(report: str) -> Iterator[HiddenTestResult]:
    """A group's line follows its members', which are indented further. Below two levels are mere assertions."""
    points: list[tuple[int, list[str], Outcome, list[str]]] = []
    in_details = False
    for line in report.splitlines():
        in_details = line.strip() == "---" or (in_details and line.strip() != "...")
        if in_details and points:
            points[-1][3].append(line.strip())
        elif point := _TAP_POINT.fullmatch(line):
            depth, name, details = len(point[1]), point[3], []
            for inner, names, status, said in reversed(points):
                if inner <= depth:
                    break
                details += [*names, *said] if status == "failed" and len(names) == 1 else []
                names.insert(0, name)
            skipped = point[4] not in (None, "time=")
            points.append(
                (depth, [name], "skipped" if skipped else "failed" if point[2] else "passed", details)
            )
    for _, names, status, details in points:
        if len(names) <= 2:
            yield _result(names, status, "\n".join(line for line in details if line != "---"))


def _result(names: Iterable[str], status: Outcome, message: str, file: str | None = None) -> HiddenTestResult:
    name = "::".join(filter(None, map(str.strip, names))).encode(errors="replace").decode() or "(unnamed)"
    return HiddenTestResult(name=name, status=status, file=file, message=_shortened(message.strip()))


class Excerpts:
    """What a plain log of unittest or pytest says of each test that failed."""

    def __init__(self, log: str) -> None:
        self._by_heading: dict[str, str] = {}
        for block in _BREAK.split(log)[1:]:
            text = _END.split(block, maxsplit=1)[0].strip()
            # unittest's second line is the docstring, which some rows have as the test's name.
            for line in text.split("\n", 2)[:2]:
                self._by_heading.setdefault(re.sub(r"^(FAIL|ERROR): |^_+ | _+$", "", line), text)

    def about(self, test: str) -> str:
        unfiled = ".".join(test.split("::")[1:])
        return _shortened(self._by_heading.get(test) or self._by_heading.get(unfiled, ""))


def _shortened(text: str) -> str:
    if len(text) <= 2 * _MESSAGE_LENGTH:
        return text
    return f"{text[:_MESSAGE_LENGTH]}\n...\n{text[-_MESSAGE_LENGTH:]}"
