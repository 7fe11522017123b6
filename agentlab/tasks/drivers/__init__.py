"""Run a folder task's hidden tests in a sandbox, through a driver, and read what the driver reports.

The drivers beside this file stand alone and import nothing of ours. Each reads a job as JSON from standard input,
prints the job's `banner`, and appends signed JSON lines to the job's `events` file.
"""

import ast
import compileall
import hashlib
import json
import re
import secrets
import shutil
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from agentlab.core.errors import InfraError
from agentlab.core.hashing import digest, files_under
from agentlab.core.records import HiddenTestResult
from agentlab.edits.syntax import parse_python
from agentlab.sandbox.process import capture, tail
from agentlab.sandbox.programs import cached
from agentlab.sandbox.protocol import Exit, Sandbox
from agentlab.tasks.machinery import HIDDEN, PYTEST_DISTRIBUTIONS, PYTEST_MODULES
from agentlab.tasks.verdicts import TEST_OUTPUT_CAP, Outcome, timed_out

# Printed before the workspace's code runs. That code could delete a file, but cannot take back output.
_BANNER = "Running hidden tests"
_WHOLE_RUN = "(test run)"
_VOID = {"forged_results", "replaces_assertions"}  # flags under which no result counts
_IMPORTS_PYTEST = re.compile(rb"^(\xef\xbb\xbf)?\s*(import|from) [\w, ]*\bpytest\b", re.M)


@dataclass(frozen=True)
class Driver:
    file: str
    argv: tuple[str, ...]  # {} is the file's path
    process_per_file: bool
    test_pattern: str
    language: str


# By the `runner` of task.json.
DRIVERS = {
    "python": Driver("run_python.py", ("python3", "-I", "-B", "-u", "{}"), False, "test*.py", "python"),
    "node": Driver("run_node.cjs", ("node", "--test-reporter={}", "{}"), True, "*.test.js", "javascript"),
}


class _Event(BaseModel):
    event: Literal["plan", "running", "result", "finished", "flag"]
    names: list[str] = []
    name: str = ""  # the file, then any classes or suites, then the test, joined by ::
    status: Outcome = "error"
    message: str = ""


@dataclass(frozen=True)
class Results:
    tests: list[HiddenTestResult]
    problem: str  # why the run did not come to a proper end
    flags: set[str]  # how the code under test meddled
    output: bytes


def run(
    driver: Driver, sandbox: Sandbox, files: list[str], job: Mapping[str, object], timeout_s: float
) -> Results:
    """The test `files` are in the workspace, under HIDDEN. `job` is what else the driver is told."""
    sandbox.write_home({driver.file: Path(__file__).with_name(driver.file).read_bytes()})
    argv = [word.format(f"{sandbox.home}/{driver.file}") for word in driver.argv]
    told = {"banner": _BANNER, "hidden": HIDDEN, "pytest": sandbox.mounts.get("pytest"), **job}
    deadline = time.monotonic() + timeout_s
    tests, problem, flags, output = [], "", set(), b""
    for number, batch in enumerate([[name] for name in files] if driver.process_per_file else [files]):
        log, secret = f"events-{number}.jsonl", secrets.token_hex()
        own = {"files": batch, "events": f"{sandbox.home}/{log}", "secret": secret}
        stdin = json.dumps({**told, **own}).encode()
        left_s = deadline - time.monotonic()
        ending, printed = capture(sandbox.run, argv, left_s, stdin=stdin, output_cap=TEST_OUTPUT_CAP)
        if number == 0 and _BANNER.encode() not in printed:
            raise InfraError(f"{argv[0]} did not start the test driver: {tail(printed) or ending.ended}")
        events = list(_events(sandbox.read_home(log) or b"", secret))
        found, fault = _results(events, ending, timeout_s)
        tests += found
        flags |= {event.name for event in events if event.event == "flag"}
        problem, output = problem or fault, output + printed
        if ending.ended != "exited":
            break
    for test in tests:
        test.message = _relative(test.message.encode(), sandbox).decode()
    return Results(tests, problem, flags, _relative(output, sandbox))


def _events(log: bytes, secret: str) -> Iterator[_Event]:
    for count, signed in enumerate(log.split(b"\n")[:-1], 1):  # a crash may cut the last line short
        signature, _, line = signed.partition(b" ")
        if signature != hashlib.sha256(b"%d %b %b" % (count, line, secret.encode())).hexdigest().encode():
            yield _Event(event="flag", name="forged_results")
            return
        # Lone surrogates, from file names or messages, would break every later writer.
        whole = json.dumps(json.loads(line), ensure_ascii=False).encode(errors="replace")
        yield _Event.model_validate_json(whole)


def _results(events: list[_Event], ending: Exit, timeout_s: float) -> tuple[list[HiddenTestResult], str]:
    """A run that ended badly always has a test that did not pass, so it can never resolve a task."""
    tests: dict[str, HiddenTestResult] = {}
    for event in events:
        if event.event == "result" and (event.name not in tests or tests[event.name].status == "passed"):
            tests[event.name] = _result(event.name, event.status, event.message)
    if any(event.event == "flag" and event.name in _VOID for event in events):
        problem = "the code under test meddled with the tests, so their results do not count"
        return [HiddenTestResult(name=_WHOLE_RUN, status="error", message=problem)], problem
    problem = _problem(events, list(tests.values()), ending, timeout_s)
    running = [event.name for event in events if event.event == "running"]
    if problem and running and running[-1] not in tests:
        tests[running[-1]] = _result(running[-1], "error", f"{problem} here")
    for name in (name for event in events for name in event.names):
        tests.setdefault(name, _result(name, "error", f"not run: {problem}" if problem else "not run"))
    if problem and all(test.status == "passed" for test in tests.values()):
        tests[_WHOLE_RUN] = HiddenTestResult(name=_WHOLE_RUN, status="error", message=problem)
    return list(tests.values()), problem


def _problem(events: list[_Event], tests: list[HiddenTestResult], ending: Exit, timeout_s: float) -> str:
    if ending.ended != "exited":
        return timed_out(timeout_s)
    if not any(event.event == "finished" for event in events):
        return f"the tests ended early (exit code {ending.code})"
    if ending.code and all(test.status == "passed" for test in tests):
        return f"an error outside any test gave exit code {ending.code}"
    return ""


def _result(name: str, status: Outcome, message: str) -> HiddenTestResult:
    return HiddenTestResult(name=name, status=status, file=name.partition("::")[0], message=message)


def _relative(text: bytes, sandbox: Sandbox) -> bytes:
    """The same failure then reads the same in every trial and sandbox."""
    for path, short in ((sandbox.workspace, b""), (sandbox.home, b"~/")):
        text = re.sub(rb"(?:file://|(?<![\w/]))" + re.escape(path.encode()) + b"/", short, text)
    return text


def needs_pytest(hidden: Path, test_files: Sequence[str]) -> bool:
    """unittest starts several times faster, so it runs all that it can."""
    sources = {name: (hidden / name).read_bytes() for name in files_under(hidden) if name.endswith(".py")}
    named = any(Path(name).name == "conftest.py" for name in sources)
    imported = any(map(_IMPORTS_PYTEST.search, sources.values()))
    return named or imported or any(_has_plain_tests(sources[name]) for name in test_files)


def _has_plain_tests(code: bytes) -> bool:
    """Whether there are test functions or classes that unittest would not find."""
    try:
        body = parse_python(code).body
    except (SyntaxError, ValueError):
        return False  # the driver reports it
    if any(isinstance(node, ast.FunctionDef) and node.name.startswith("test") for node in body):
        return True
    bases = {node.name: set(map(ast.unparse, node.bases)) for node in body if isinstance(node, ast.ClassDef)}
    plain = {"object"}
    for name, parents in bases.items():
        if parents <= plain:
            plain.add(name)
    return any(name.startswith("Test") for name in plain.difference(*bases.values()))


def pytest_folder() -> Path:
    """pytest and what it imports, without the plugins and packages installed beside it."""
    try:
        key = digest(sys.implementation.cache_tag, *map(version, PYTEST_DISTRIBUTIONS))
    except ImportError as error:
        raise InfraError(f"these hidden tests need pytest: {error}. Run `pip install pytest`.") from None
    return cached(f"pytest/{key}", _copy_pytest)


def _copy_pytest(folder: Path) -> None:
    for name in PYTEST_MODULES:
        spec = find_spec(name)
        if spec is None or spec.origin is None:
            raise InfraError(f"pytest's module {name!r} is missing. Reinstall pytest.")
        origin = Path(spec.origin)
        if spec.submodule_search_locations:
            shutil.copytree(origin.parent, folder / name)
        else:
            shutil.copy2(origin, folder)
    # The mount is read-only, so what is not compiled now is compiled in every grading.
    compileall.compile_dir(folder, quiet=2, rx=re.compile(r"pygments/lexers/(?!python|diff|_)"))
