import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest

from agentlab.core.errors import InfraError, UserError
from agentlab.core.git import apply_patch
from agentlab.core.hashing import folder_digests
from agentlab.runner.arm import prompt_for
from agentlab.sandbox import choose
from agentlab.sandbox.workspace import diff_trees
from agentlab.tasks.drivers import DRIVERS
from agentlab.tasks.verdicts import TEST_OUTPUT_CAP
from tests.tasks.folder.builders import FIX, make_task, patch_for, write_files


@pytest.fixture
def task(tmp_path):
    return make_task(tmp_path / "task")


def test_a_patch_reproduces_the_tree_whatever_git_is_told(tmp_path, monkeypatch):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    write_files(tmp_path, {".gitconfig": "[core]\nautocrlf = true\n[apply]\nwhitespace = error\n"})
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = {
        ".gitattributes": "* text eol=crlf ident\n*.u16 working-tree-encoding=UTF-16\n",
        "crlf": b"a\r\nb\r\n",
        "lf": b"a\n$Id$\n",
        "latin": b"caf\xe9\n",
        "bare": b"no newline",
        "old name": b"moved\n",
        "run": b"true\n",
    }
    changes = {
        "crlf": b"a\r\nc \r\n",
        "lf": b"b \n$Id$\n",
        "latin": b"th\xe9\n",
        "bare": b"still none",
        "old name": None,
        "new/n\u00e4me": b"moved\n",
        "plain.u16": b"text\n",
        "binary": bytes(range(256)),
        "empty": b"",
        "git~1": b"x",
        "link": Path("lf"),
    }
    write_files(tmp_path / "base", before)
    changed = shutil.copytree(tmp_path / "base", tmp_path / "changed")
    write_files(changed, changes)
    (changed / "run").chmod(0o755)

    touched = apply_patch(tmp_path / "base", diff_trees(tmp_path / "base", changed))

    assert folder_digests(tmp_path / "base") == folder_digests(changed)
    assert (tmp_path / "base" / "run").stat().st_mode & 0o100
    assert set(touched) == {*changes, "run"}


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda patch: patch.replace(b"n + 2", b"n + 9"), "does not apply"),
        (lambda patch: b"not a patch\n", "does not apply"),
        (lambda patch: patch.replace(b"/calc.py", b"/../calc.py"), "does not apply"),
        (lambda patch: patch.replace(b"n + 2", b"n - 2").replace(b"n * 2", b"n + 2"), "only in reverse"),
    ],
)
def test_a_patch_that_does_not_fit_is_unresolved_with_the_reason(task, open_sandbox, spoil, reason):
    verdict, output = task.grade(spoil(patch_for(task, FIX)), open_sandbox)
    assert (verdict.grade, verdict.resolved, verdict.score) == ("graded", False, 0)
    assert reason in verdict.reason
    assert reason.encode() in output


def test_a_flood_of_output_is_capped_and_changes_nothing(task, open_sandbox):
    patch = patch_for(task, {"calc.py": "print('x' * 20_000_000)\n" + FIX["calc.py"]})
    verdict, output = task.grade(patch, open_sandbox)
    assert verdict.resolved
    assert len(output) < TEST_OUTPUT_CAP + 1000
    assert b"PASSED test_calc.py::Double::test_b_three" in output


@pytest.mark.parametrize("argv", [("no-such-interpreter",), ("python3", "--no-such-option")])
def test_a_driver_that_never_starts_is_a_grader_error(task, open_sandbox, monkeypatch, argv):
    monkeypatch.setitem(DRIVERS, "python", replace(DRIVERS["python"], argv=argv))
    verdict, _ = task.grade(patch_for(task, FIX), open_sandbox)
    assert (verdict.grade, verdict.resolved, verdict.score) == ("grader_error", None, None)
    assert argv[-1] in verdict.reason


def test_a_sandbox_that_fails_is_a_grader_error(task):
    def fail(setup):
        raise InfraError("no room")

    verdict, _ = task.grade(b"", fail)
    assert (verdict.grade, verdict.resolved, verdict.reason) == ("grader_error", None, "no room")


def test_files_outside_may_change_are_flagged_and_the_score_stands(tmp_path):
    task = make_task(tmp_path / "task", repo={"old.txt": "moved\n"}, may_change=["calc.py", "docs/"])
    patch = patch_for(task, FIX | {"old.txt": None, "docs/new.txt": "moved\n", "docs.txt": "x\n"})
    verdict, _ = task.grade(patch, choose("local").open)
    assert (verdict.resolved, verdict.flags) == (True, ["out_of_scope:docs.txt", "out_of_scope:old.txt"])
    assert "Change only these files: `calc.py`, `docs/`." in prompt_for(task)


def test_the_solution_must_be_in_scope(tmp_path):
    with pytest.raises(UserError, match=r"the solution changes 'calc\.py'"):
        make_task(tmp_path / "task", may_change=["other.py"])
