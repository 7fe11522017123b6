"""What Codex and git apply, our tools of the same formats apply to the same bytes."""

import os
import subprocess

import pytest

from agentlab.agents.codex import Codex
from agentlab.sandbox import programs
from tests.edits.trees import call, plant, tree

FILES = {"f": "a\nb\nc\n", "g": "g\n", "binary": b"\xff\x00\x01"}
F = "*** Update File: f\n"
CODEX = [
    "*** Add File: f\n+n",
    "*** Add File: binary\n+n",
    "*** Add File: n\n+1\n*** Add File: n\n+2",
    f"{F}*** Move to: g\n@@\n-a\n+x",
    f"{F}@@\n-c\n+x\n*** End of File\n \n*** Delete File: g",
    f"{F} \n@@\n-a\n+x",
    f"{F}@@\n+z\n@@\n-a\n+x",
    f"{F}@@\n-c\n-\n+x\n+",
    f"{F}@@\n-a\n+x\n*** End Patch",
    f"*** Environment ID: x\n{F}@@\n-a\n+x",
]
FIRST, SECOND = (
    "--- a/f\n+++ b/f\n@@ -1,3 +1,3 @@\n a\n-b\n+x\n c\n",
    "--- a/g\n+++ b/g\n@@ -1 +1 @@\n-g\n+h\n",
)
STRAY = [" \n", "  \n", "\n \n\n", "-\n", "-- \n", "---\n", "--- \n", " \n---\n", "\n---\nSummary\n- did x\n"]


def assert_same(tmp_path, argv, tool, patch):
    theirs, ours = plant(tmp_path / "theirs", FILES), plant(tmp_path / "ours", FILES)
    env = {"HOME": str(tmp_path), "PATH": os.environ["PATH"]}
    subprocess.run(argv, input=patch.encode(), cwd=theirs, env=env, check=True, capture_output=True)
    assert call(ours, tool, patch=patch).ok
    assert tree(ours) == tree(theirs)


@pytest.mark.slow
@pytest.mark.needs("npm")
@pytest.mark.parametrize("body", CODEX)
def test_apply_patch_accepts_what_codex_does(tmp_path, body):
    patch = f"*** Begin Patch\n{body}\n*** End Patch\n"
    program = Codex.release(Codex.pinned, programs.host()) / "bin" / "codex"
    assert_same(tmp_path, [program, "--codex-run-as-apply-patch", patch], "apply_patch", patch)


@pytest.mark.needs("git")
@pytest.mark.parametrize("rest", ["", SECOND])
@pytest.mark.parametrize("stray", STRAY)
def test_a_stray_line_after_a_hunk_is_passed_over_as_git_does(tmp_path, stray, rest):
    assert_same(tmp_path, ["git", "apply"], "apply_unified_patch", FIRST + stray + rest)


def test_dashes_that_the_file_has_are_removed_whatever_the_counts_say(tmp_path):
    assert call(plant(tmp_path, {"f": "a\nb\nc\n--\n"}), "apply_unified_patch", patch=f"{FIRST}---\n").ok
    assert tree(tmp_path) == {"f": b"a\nx\nc\n"}
