import csv
import difflib
import json
import random
from collections import Counter

import pytest

from agentlab.audit.matches import audit_log, audit_recorded
from agentlab.core.calls import new_call, settle
from agentlab.edits.fuzzy import find_match
from agentlab.edits.syntax import broke_syntax
from agentlab.forensics.detectors import detect
from agentlab.logs.sessions import read_log
from tests.forensics.cases import read, shell, trajectory, write

SOURCE = "class A:\n" + "".join(
    f"    def f{n}(self):\n        x = {n}\n        return x + {n}\n\n" for n in range(8)
)


def dedented_diff(before, after):
    """As OpenCode 1 reports it."""
    lines = list(difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm="", n=4))[2:]
    margin = min(
        len(line[1:]) - len(line[1:].lstrip()) for line in lines if line[0] != "@" and line[1:].strip()
    )
    return "\n".join(line if line[0] == "@" else line[0] + line[1 + margin :] for line in lines)


def accepted(arguments, tool="edit", **known):
    call = new_call("1", tool, arguments)
    settle(call, "ok", True)
    for name, value in known.items():
        setattr(call.edits[0], name, value)
    return call


def logged(old, new, found=None, before=SOURCE):
    diff = dedented_diff(before, before.replace(found or old, new, 1))
    return accepted({"filePath": "a.py", "oldString": old, "newString": new}, diff=diff, diff_dedented=True)


def reading(text=SOURCE):
    lines = [f"{number}: {line}" for number, line in enumerate(text.splitlines(), 1)]
    return read("a.py", "\n".join([*lines, "", f"(End of file - total {len(lines)} lines)"]))


def audited(*calls):
    audit_log(trajectory(*calls))
    return calls[-1].edits[0]


def recorded(before, after, arguments, tool="edit"):
    call = accepted(arguments, tool)
    audit_recorded(call, call.edits[0], before.encode(), after.encode(), native=True)
    edit = call.edits[0]
    return edit.match, edit.matcher, edit.reindented, edit.wrong_block


def test_old_text_far_beyond_the_context_is_proved_by_the_new_text():
    old = SOURCE[20:-30]
    assert audited(logged(old, old.replace("x = 4", "x = 44"))).match == "exact"


def test_a_deletion_is_decided_by_a_read_unless_the_file_may_have_changed_since():
    body = "        x = 3\n        return x + 3"
    shallow = body.replace("        ", "    ")
    assert audited(logged(body, "")).match == "unknown"
    assert audited(reading(), shell("git status | head"), logged(body, "")).match == "exact"
    assert audited(reading(), logged("x = 7", "x = 7\n        y = 0"), logged(body, "")).match == "exact"
    assert audited(reading(), logged(shallow, "", found=body)).match == "non_exact"
    assert audited(reading(), shell("black ."), logged(body, "")).match == "unknown"


def test_an_edit_with_no_diff_is_decided_by_an_earlier_write():
    def bare(old):
        return accepted({"filePath": "a.py", "oldString": old, "newString": "pass"})

    assert audited(bare("x = 3")).match == "unknown"
    assert audited(write("a.py", SOURCE), bare("x = 3")).match == "exact"
    assert audited(write("a.py", SOURCE), bare("x  =  3")).matcher == "whitespace"
    assert audited(write("a.py", SOURCE), bare("nowhere")).match == "unknown"


@pytest.mark.parametrize("formatted", ["x = 33", "x=33\n"])
def test_a_formatter_or_a_cut_diff_makes_no_edit_non_exact(formatted):
    call = logged("x = 3", "x=33")
    call.edits[0].diff = dedented_diff(SOURCE, SOURCE.replace("x = 3", formatted).replace("x + 3", "x+3"))
    assert audited(call).match == "unknown"
    call.edits[0].diff = call.edits[0].diff[:-40]
    assert audited(call).match == "unknown"


def slipped(rng, old):
    lines = old.split("\n")
    at = rng.randrange(len(lines))
    slips = [
        lines,
        lines,
        [line.removeprefix("  ") for line in lines],
        [line and f"    {line}" for line in lines],
        [*lines[:at], lines[at] + " " * bool(lines[at]), *lines[at + 1 :]],
        [*lines[:at], lines[at].replace("x", "y"), *lines[at + 1 :]],
    ]
    return "\n".join(rng.choice(slips))


@pytest.mark.slow
def test_no_inference_contradicts_what_really_happened():
    rng, lines, seen = random.Random(0), SOURCE.split("\n"), Counter()
    for _ in range(1500):
        start = rng.randrange(len(lines) - 2)
        old = slipped(rng, "\n".join(lines[start : start + rng.randint(1, 16)])[rng.choice([0, 0, 6]) :])
        parts = old.split("\n")
        at = rng.randrange(len(parts))
        parts[at : at + rng.randint(0, 2)] = rng.choice([[], ["        z = 0"], [parts[at] + "  # z"]])
        new, match = rng.choice(["", *["\n".join(parts)] * 5]), find_match(SOURCE, old)
        if not match or len(match.spans) > 1:
            continue
        (first, last), truth = match.spans[0], "exact" if match.rule == "exact" else "non_exact"
        after = SOURCE[:first] + new + SOURCE[last:]
        if after.splitlines() == SOURCE.splitlines() or not after.endswith("\n") or old == new:
            continue
        arguments = {"filePath": "a.py", "oldString": old, "newString": new}
        assert recorded(SOURCE, after, arguments)[0] == truth, (old, new)
        for earlier in ([], [reading()]):
            call = accepted(arguments, diff=dedented_diff(SOURCE, after), diff_dedented=True)
            inferred = audited(*earlier, call).match
            assert inferred in (truth, "unknown"), (old, new, earlier)
            seen[bool(earlier), inferred] += 1
    assert min(seen[False, "exact"], seen[False, "non_exact"]) > 100
    assert seen[True, "unknown"] < seen[False, "unknown"] / 5


NESTED = "fn a() {\n    if x {\n        if y {\n            p();\n        }\n    }\n}\n"
BLOCK = "if x:\n    first(1)\n    second(2)\nend()\n"


@pytest.mark.parametrize(
    ("before", "old", "new", "found", "expected"),
    [
        ("a\r\nb\r\n", "a\nb", "c", "a\r\nb", ("exact", "line_endings", False, False)),
        ("  a\n  b\n", "a\nb", "a\nc", "  a\n  b", ("non_exact", "line_trimmed", True, False)),
        ("  a\n  b\n", "a\nb", "  a\n  c", "  a\n  b", ("non_exact", "line_trimmed", False, False)),
        ("a\nb\n", "a \nb", "a\nc", "a\nb", ("non_exact", "line_trimmed", False, False)),
        ("x = a - b\n", "x = a \u2013 b", "y", "x = a - b", ("non_exact", "punctuation", False, False)),
        (
            BLOCK,
            "if x:\n    first(1)\n    second(3)\nend()",
            "z",
            BLOCK[:-1],
            ("non_exact", "block_anchor", False, False),
        ),
        (
            BLOCK,
            "if x:\n    quite_unlike()\nend()",
            "z",
            BLOCK[:-1],
            ("non_exact", "block_anchor", False, True),
        ),
        # The old text is in the file, but that is not where the edit landed.
        (NESTED, "    }\n}", "    }\nq\n}", "        }\n    }", ("non_exact", "line_trimmed", True, True)),
    ],
)
def test_a_native_edit_is_explained_by_the_bytes_after_it(before, old, new, found, expected):
    assert (
        recorded(before, before.replace(found, new), {"path": "a", "oldString": old, "newString": new})
        == expected
    )


@pytest.mark.parametrize(
    ("margin", "expected"), [(8, ("exact", "exact", False)), (4, ("non_exact", "line_trimmed", True))]
)
def test_a_native_patch_is_audited_hunk_by_hunk(margin, expected):
    pad = " " * margin
    hunks = f"@@\n-        x = 1\n+        x = 11\n@@\n-{pad}x = 5\n+{pad}x = 55\n"
    arguments = {"patchText": f"*** Begin Patch\n*** Update File: a.py\n{hunks}*** End Patch"}
    after = SOURCE.replace("x = 1", "x = 11").replace("        x = 5", f"{pad}x = 55")
    assert recorded(SOURCE, after, arguments, "apply_patch")[:3] == expected
    call = accepted(arguments, "apply_patch", diff=dedented_diff(SOURCE, after), diff_dedented=True)
    assert audited(call).match == expected[0]


def test_only_a_file_that_parsed_can_stop_parsing():
    assert broke_syntax("a.py", b"x = 1\n", b"x = (\n") is True
    assert broke_syntax("a.py", b"y = (\n", b"x = (\n") is False
    assert broke_syntax("a.txt", b"x", b"(") is None


def test_the_real_cli_s_edit_matrix(corpus):
    run = read_log(corpus / "streams/opencode-1.19.5/edit_matrix.jsonl")
    assert {e.path: (e.matcher, e.reindented) for call in run.calls for e in call.edits if e.ok} == {
        "exact.py": ("exact", False),
        "unread.py": ("exact", False),
        "indent.py": ("line_trimmed", True),
        "trailing.py": ("line_trimmed", False),
        "middle_near.py": ("block_anchor", False),
        "inner_space.py": ("whitespace", True),
    }


def accepted_part_ids(path):
    if path.suffix == ".jsonl":
        parts = [
            json.loads(line).get("part", {}) for line in path.read_text().split("\n") if line.startswith("{")
        ]
    else:
        parts = [part for message in json.loads(path.read_text())["messages"] for part in message["parts"]]
    return [
        part["id"] for part in parts if part.get("tool") == "edit" and part["state"]["status"] == "completed"
    ]


def test_public_logs_agree_with_their_labels(corpus):
    with (corpus / "opencode_edit_matches.csv").open() as file:
        labels = {(row["file"], row["part_id"]): row["match"] for row in csv.DictReader(file)}
    pairs = Counter()
    for name in {name for name, _ in labels}:
        calls = [call for call in read_log(corpus / name).calls if call.tool == "edit" and call.ok]
        for part_id, call in zip(accepted_part_ids(corpus / name), calls, strict=True):
            pairs[labels[name, part_id], call.edits[0].match] += 1
    assert not pairs["non_exact", "exact"] + pairs["non_exact", "unknown"] + pairs["exact", "non_exact"]
    assert pairs["consistent", "exact"] > 10 * pairs["consistent", "unknown"]


def test_the_public_wrong_block_edit_stands_out(corpus):
    run = read_log(
        corpus / "trajectories/opencode-run/deepseek-v4-pro__ce-05-mise-slsa-archive__stage-b-r6.jsonl"
    )
    (finding,) = [finding for finding in detect(run) if finding.pattern == "wrong_block"]
    assert finding.files == ("crates/mise-sigstore/src/lib.rs",)
