"""Grading the trials of a run."""

import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from agentlab.core.errors import InfraError
from agentlab.core.records import ArmEntry, Manifest, TaskEntry, TrialStatus
from agentlab.core.run_folder import PATCH, TEST_OUTPUT, VERDICT, RunFolder
from agentlab.runner.grading import grade_trials, to_grade
from agentlab.sandbox import choose
from tests.tasks.folder.builders import FIX, UNITTEST, make_task, patch_for

STATUSES = ["completed", "timeout", "limit", "agent_error", "infra_error", "interrupted", "invalid", None]


@pytest.fixture
def run(tmp_path):
    """Attempts 1 to 4 are scored, and all but the second hold the fix."""
    run = RunFolder(tmp_path / "run")
    task = make_task(run.task_copy("calc"))
    arms = {"a": ArmEntry(hash="", agent="opencode", agent_version="1", model="rehearsal")}
    tasks = {"calc": TaskEntry(hash=task.hash, tests_hash=task.tests_hash)}
    names = {"agentlab_version": "0", "experiment": "e", "model": "rehearsal"}
    run.write_manifest(Manifest(**names, synthetic=True, attempts=8, settings={}, arms=arms, tasks=tasks))
    fix = patch_for(task, FIX)
    for attempt, status in enumerate(STATUSES, 1):
        trial = run.trial("a", "calc", attempt)
        trial.begin()
        (trial / PATCH).write_bytes(b"" if attempt == 2 else fix)
        if status:
            trial.write_status(TrialStatus(status=status, started_at=datetime.now(UTC)))
    return run


def graded(run, open_sandbox=None, regrade=False):
    due, local = to_grade(run, regrade), choose("local")
    verdicts = grade_trials(run, due, replace(local, open=open_sandbox or local.open), 2, regrade=regrade)
    return {trial.attempt: verdict.resolved for trial, verdict in zip(due, verdicts, strict=True)}


def broken_sandbox(setup):
    raise InfraError("no room")


@pytest.mark.slow
def test_only_scored_trials_are_graded_and_only_once(run, open_sandbox):
    assert graded(run, open_sandbox) == {1: True, 2: False, 3: True, 4: True}
    assert [trial.verdict() is not None for trial in run.trials()] == [True] * 4 + [False] * 4
    assert "FAILED test_calc.py" in (run.trial("a", "calc", 2) / TEST_OUTPUT).read_text()
    assert graded(run, open_sandbox) == {}
    assert len(graded(run, open_sandbox, regrade=True)) == 4


def test_grader_errors_and_damaged_verdicts_are_graded_again(run):
    assert graded(run, broken_sandbox) == dict.fromkeys([1, 2, 3, 4])
    assert run.trial("a", "calc", 1).verdict().grade == "grader_error"
    assert len(graded(run)) == 4
    (run.trial("a", "calc", 3) / VERDICT).write_text("{")
    assert graded(run) == {3: True}


def test_changed_tests_are_run_again(run):
    graded(run)
    make_task(run.task_copy("calc"), UNITTEST.replace('"6"', '"5"'))
    assert graded(run) == {1: False, 2: True, 3: False, 4: False}


def test_a_failed_regrade_keeps_the_good_verdict(run):
    graded(run)
    assert graded(run, broken_sandbox, regrade=True) == dict.fromkeys([1, 2, 3, 4])
    assert run.trial("a", "calc", 1).verdict().resolved


def test_a_lost_patch_is_not_taken_for_an_empty_one(run):
    trial = run.trial("a", "calc", 1)
    (trial / PATCH).unlink()
    assert graded(run)[1] is None
    assert PATCH in trial.verdict().reason


GRADE = """
import sys
from dataclasses import replace
from pathlib import Path
from agentlab.runner.grading import grade_trials, to_grade
from agentlab.sandbox import choose
from agentlab.core.run_folder import RunFolder

def open_sandbox(setup):
    sys.stdout.write("opened\\n")
    return choose("local").open(setup)

print("ready", flush=True)
sys.stdin.read()
run = RunFolder(Path(sys.argv[1]))
grade_trials(run, to_grade(run), replace(choose("local"), open=open_sandbox), 2, regrade=False)
"""


@pytest.mark.slow
def test_two_processes_grade_each_trial_once(run):
    argv = [sys.executable, "-c", GRADE, run.path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(argv, **pipes) as first, subprocess.Popen(argv, **pipes) as second:
        assert first.stdout.readline() == second.stdout.readline() == b"ready\n"
        first.stdin.close()
        second.stdin.close()
        output = first.stdout.read() + second.stdout.read()
    assert (first.returncode, second.returncode, output.count(b"opened")) == (0, 0, 4)
    assert graded(run) == {}
