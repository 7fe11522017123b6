"""An instance of SWE-bench Verified, or of a set with the same columns, graded as the official harness does."""

import re
import shlex
import tempfile
import threading
from functools import cache
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, Literal
from unittest import mock

from agentlab.core.errors import UserError
from agentlab.core.records import HiddenTestResult, Verdict
from agentlab.sandbox.process import capture
from agentlab.sandbox.protocol import Sandbox
from agentlab.tasks.swebench.instance import NO_RESULTS, NOT_REPORTED, Grading, Instance, step
from agentlab.tasks.verdicts import Excerpts, Outcome, not_applied, timed_out

_MAJOR_VERSION = "5"
_FALLBACKS = ("git apply --3way", "git apply --reject", "patch --batch --forward --fuzz=5 -p1 -i")
_STATUSES: dict[str, Outcome] = {
    "PASSED": "passed",
    "XFAIL": "passed",
    "FAILED": "failed",
    "SKIPPED": "skipped",
}

_importing = threading.Lock()


class VerifiedInstance(Instance):
    workdir = "/testbed"
    checkout = False  # some images pin dependencies in a commit of their own, and the grader keeps it
    graded_by = Instance.graded_by | {"eval_script", "log_parser", "eval_type"}
    own_gb = 0.45
    shared_gb = 2.0

    benchmark: Literal["verified"] = "verified"
    version: str = ""
    # Older copies of the data set lack these three.
    eval_script: str | None = None
    log_parser: str | None = None
    eval_type: str = "pass_and_fail"

    timeout_s: float = 1800.0
    test_timeout_s: float = 1800.0

    @property
    def prompt(self) -> str:
        return self.problem_statement.strip()

    @property
    def official_image(self) -> str:
        return f"swebench/sweb.eval.x86_64.{self.id.replace('__', '_1776_').lower()}:latest"

    def problem(self) -> str | None:
        if not self.eval_script:
            return (
                f"the rows of {self.source or self.id} have no 'eval_script', so they cannot be graded. "
                'Use a current copy: name = "verified" under [dataset].'
            )
        return _package_problem()

    def _grade_in(self, sandbox: Sandbox, patch: bytes) -> Grading:
        script = self._spec().eval_script.encode()
        sandbox.write_home({".grading/patch.diff": patch, ".grading/eval.sh": script})
        flags, complaint = _apply(sandbox) if patch.strip() else ([], b"")
        if flags is None:
            said = " ".join(complaint.decode(errors="replace").split())[:300]
            return Grading(not_applied(f"the patch does not apply: {said}"), complaint)
        ended, output = capture(
            sandbox.run, ["bash", f"{sandbox.home}/.grading/eval.sh"], self.test_timeout_s
        )
        verdict, blind = self.read_log(output.decode(errors="replace"))
        verdict.flags += flags
        if ended.ended != "exited":
            verdict.resolved, verdict.reason = False, timed_out(self.test_timeout_s)
        elif not patch.strip():  # the official harness does not run it; the tests' results still give a score
            verdict.resolved, verdict.reason = False, f"the patch is empty; {verdict.reason}"
        return Grading(verdict, output, blind)

    def read_log(self, log: str) -> tuple[Verdict, bool]:
        """The official verdict, and whether the log has a result for none of the required tests."""
        spec, grading, excerpts = self._spec(), _harness().grading, Excerpts(log)
        with tempfile.TemporaryDirectory(prefix="agentlab-log-") as scratch:
            path = Path(scratch, "test_output.txt")
            path.write_bytes(log.encode(errors="replace"))
            prediction = {"instance_id": self.id, "model_patch": ""}
            report = grading.get_eval_report(spec, prediction, path, True)[self.id]
            statuses, _ = grading.get_logs_eval(spec, path)
        accepted = {name for group in report.get("tests_status", {}).values() for name in group["success"]}
        tests = [
            _result(name, statuses.get(name), name in accepted, excerpts) for name in self.required_tests
        ]
        blind = not accepted and statuses.keys().isdisjoint(self.required_tests)
        verdict = self._tally(tests, accepted, NO_RESULTS if blind else "")
        verdict.resolved = report["resolved"]
        verdict.flags = [f"masked_failure:{name}" for name in sorted(accepted & _said_to_fail(log))]
        return verdict, blind

    def _spec(self) -> Any:
        """Where an older row names no parser, it is the one named after the repository's first word."""
        parser = self.log_parser or f"parse_log_{self.repo.partition('/')[2].partition('-')[0].lower()}"
        if parser not in _harness().grading.PARSER_REGISTRY:
            raise UserError(
                f"{self.id}: swebench has no {parser}. Correct the row's 'log_parser', or upgrade swebench."
            )
        row = self.model_dump(include={"instance_id", "repo", "version", "eval_type"}) | {
            "image": self.start.image,
            "eval_script": self.eval_script or "",
            "log_parser": parser,
            "FAIL_TO_PASS": self.fail_to_pass,
            "PASS_TO_PASS": self.pass_to_pass,
        }
        return _harness().utils.make_test_spec(row)


def _apply(sandbox: Sandbox) -> tuple[list[str] | None, bytes]:
    """The flags that a fallback earns, or None and git's complaint."""
    path = shlex.quote(f"{sandbox.home}/.grading/patch.diff")
    applied, complaint = step(sandbox, f"git apply {path}")
    if applied:
        return [], b""
    for command in _FALLBACKS:
        if step(sandbox, f"git checkout -- . ; git clean -fd ; {command} {path}")[0]:
            return ["applied_loosely"], b""
    if step(sandbox, f"git apply --check --reverse {path}")[0]:
        return ["applies_in_reverse"], b""
    return None, complaint


def _result(name: str, said: str | None, accepted: bool, excerpts: Excerpts) -> HiddenTestResult:
    status = _STATUSES.get(said or "", "passed" if accepted else "error")
    message = "" if accepted else excerpts.about(name) or ("" if said else NOT_REPORTED)
    file = name.partition("::")[0] if "::" in name else None
    return HiddenTestResult(name=name, status=status, file=file, message=message)


def _said_to_fail(log: str) -> set[str]:
    """The parsers cut pytest's names at a space and let the last line win, so a pass can hide a failure."""
    return {
        *re.findall(r"^(?:FAILED|ERROR) (\S+)", log, re.M),
        *re.findall(r"^(.+) \.\.\. (?:FAIL|ERROR)$", log, re.M),
    }


@cache
def _harness() -> Any:
    if missing := _package_problem():
        raise UserError(missing)
    # On import it would copy the nearest .env, keys and all, into the environment of every child process.
    with _importing, mock.patch("dotenv.load_dotenv"):
        import_module("swebench.harness.utils")
        import_module("swebench.harness.grading")
    return import_module("swebench.harness")


def _package_problem() -> str | None:
    try:
        found = version("swebench")
    except PackageNotFoundError:
        found = "none"
    if found.partition(".")[0] == _MAJOR_VERSION:
        return None
    return (
        f"grading SWE-bench Verified needs swebench {_MAJOR_VERSION} (installed: {found}). "
        "Run: pip install 'swebench>=5.0.2,<6'"
    )
