import subprocess

import pytest

from agentlab.core.diffs import changed_lines, file_patches, hunks_of, sections, touched, whole_hunks
from agentlab.core.transcript import patch_metrics

DIFF = "--- a/x\n+++ b/x\n@@ -2,3 +2,3 @@\n a\n--- b\n+++ c\n d"


@pytest.mark.needs("git")
def test_a_patch_is_read_as_git_made_it(tmp_path):
    def git(*words):
        return subprocess.run(["git", "-C", tmp_path, *words], check=True, capture_output=True).stdout

    git("init")
    (tmp_path / "a b.sql").write_text("-- old\nkept\n")
    git("add", ".")
    tree = git("write-tree").decode().strip()
    (tmp_path / "a b.sql").write_text("++ new\nkept\n")
    (tmp_path / "café.txt").write_text("one\ntwo\n")
    (tmp_path / "logo.png").write_bytes(b"\0\1")
    git("add", ".")
    patch = git("diff", "--cached", "--binary", tree)
    assert touched(patch) == ["a b.sql", "café.txt", "logo.png"]
    assert [(part.creates, part.binary) for part in sections(patch)] == [
        (False, False),
        (True, False),
        (True, True),
    ]
    assert patch_metrics(patch) == {"files_changed": 3, "lines_added": 3, "lines_removed": 1}


def test_a_diff_that_git_did_not_make_is_counted_by_file():
    changed = b"--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n--- x\n+++ y\n z\n"
    created = b"--- /dev/null\n+++ b/%b\n@@ -0,0 +1 @@\n+new\n"
    patch = changed + created % b"g" + created % b"h"
    assert patch_metrics(patch) == {"files_changed": 3, "lines_added": 3, "lines_removed": 1}
    assert patch_metrics(b"") == {"files_changed": 0, "lines_added": 0, "lines_removed": 0}


def test_within_a_hunk_nothing_is_a_header():
    (hunk,) = whole_hunks(DIFF)
    assert (hunk.start, hunk.old, hunk.new) == (1, ["a", "-- b", "d"], ["a", "++ c", "d"])
    assert changed_lines(DIFF) == ["--- b", "+++ c"]


def test_a_cut_diff_is_read_as_far_as_it_goes_but_is_not_whole():
    cut = DIFF.removesuffix("\n d")
    assert hunks_of(cut)[0].old == ["a", "-- b"]
    assert whole_hunks(cut) == []


@pytest.mark.parametrize(
    "patch",
    [
        "*** Begin Patch\n*** Update File: x\n@@ def f\n a\n-b\n+c\n*** Add File: y\n+d\n*** End Patch\n",
        "--- a/x\r\n+++ b/x\r\n@@\r\n a\r\n-b\r\n+c\r\n--- /dev/null\r\n+++ b/y\r\n@@ -0,0 +1,9 @@\r\n+d\r\n",
    ],
)
def test_a_models_patch_needs_no_right_line_numbers(patch):
    files = {file.path: [(hunk.old, hunk.new) for hunk in file.hunks] for file in file_patches(patch)}
    assert files == {"x": [(["a", "b"], ["a", "c"])], "y": [([], ["d"])]}
