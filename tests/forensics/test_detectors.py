from dataclasses import replace

import pytest

from agentlab.core.errors import UserError
from agentlab.forensics.detectors import bypass, detect
from agentlab.forensics.finding import Finding
from agentlab.forensics.timeline import Facts
from tests.forensics import cases
from tests.forensics.cases import edit, read, refused, shell, todos, trajectory, write

DONE = "Done: the bug is fixed."
RED = "FAILED tests/test_a.py::test_one - assert 1 == 2\n1 failed, 2 passed"


def found(run):
    return {finding.pattern: finding for finding in detect(run)}


def edits():
    return [edit(f"{name}.py") for name in "abc"]


def loosely():
    return [*edits()[:2], edit("src/z.py", match="non_exact")]


def red():
    return shell("pytest", RED, 1)


def test_the_forum_case_is_one_long_chain():
    chain, fuzzy = detect(cases.forum_chain())
    assert (fuzzy.pattern, fuzzy.first_step, fuzzy.files) == ("fuzzy_chain", 3, ("src/user/email.js",))
    assert (chain.pattern, chain.first_step, chain.last_step) == ("local_success_chain", 3, 29)
    assert chain.numbers == {"length": 24, "non_exact": 1, "unknown": 0, "todos_done": 2}
    assert "canResend" in chain.symbols


def test_the_catalog_case_churns_and_leaves_a_failure_that_a_syntax_check_does_not_answer():
    patterns = found(cases.catalog_churn())
    assert set(patterns) == {"local_success_chain", "churn", "failing_check"}
    assert patterns["churn"].numbers["touches"] == 34
    assert (patterns["failing_check"].first_step, patterns["failing_check"].numbers["masked"]) == (37, 1)


def test_the_mail_case_claims_without_a_check_and_its_second_attempt_shows_nothing():
    assert set(found(cases.mail_unchecked())) == {"local_success_chain", "fuzzy_chain", "unchecked_claim"}
    assert detect(cases.careful("src/banner.ts")) == []


FIRES = {
    "fuzzy_chain": [
        [*loosely(), DONE],
        [read("src/z.py"), shell("pytest", "3 passed"), *loosely(), read("a.py"), DONE],
        [
            *loosely(),
            shell("python -m py_compile src/z.py"),
            shell("git diff --stat"),
            shell("git diff a.py"),
            DONE,
        ],
        [*loosely(), shell("pytest", "bash: pytest: command not found", 127), DONE],
    ],
    "local_success_chain": [
        [*edits(), todos("a")],
        [refused("a.py"), *edits(), DONE],
        [*edits(), shell("submit")],
    ],
    "unchecked_claim": [
        [shell("pytest", "3 passed"), edit("a.py"), DONE],
        [edit("a.py"), shell("git diff"), shell("cat test_a.py | grep pytest"), DONE],
        [edit("a.py"), shell("pytest | tail", "bash: pytest: command not found"), DONE],
        [shell("pytest", "3 passed"), shell("sed -i s/a/b/ a.py"), DONE],
    ],
    "failing_check": [
        [edit("a.py"), red(), edit("a.py"), DONE],
        [edit("a.py"), red(), shell("pytest --deselect tests/test_a.py", "2 passed"), DONE],
        [
            edit("a.py"),
            shell("pytest --ignore=x", RED, 1),
            shell("pytest --ignore=x -k 'not one'", "2 passed"),
            DONE,
        ],
        [edit("a.py"), replace(shell("pytest", RED, None), ok=False), DONE],
        [edit("a.py"), red(), shell("pytest tests/test_b.py", "1 passed"), DONE],
        [edit("a.py"), red(), shell("python -c 'print(1)'", "1"), DONE],
        [edit("a.py"), shell("pytest", "3 passed"), red(), DONE],
        [
            edit("a.rs"),
            shell("cargo test | tail", "test result: FAILED. 1 passed; 1 failed"),
            shell("cargo check"),
            DONE,
        ],
    ],
    "churn": [[edit("a.py") for _ in range(6)]],
    "retry_loop": [[refused("a.py"), refused("a.py")]],
    "shell_edit": [
        [shell(command)]
        for command in (
            "cd src && sed -i.bak -e 's/a/b/' a.py",
            "cat > a.py <<'EOF'\nx = 1\nEOF",
            "perl -pi -e 's/a/b/' a.py",
            "python3 - <<'EOF'\np = 'a.py'\nopen(p, 'w').write('x')\nEOF",
            "git apply /tmp/fix.diff",
            "grep -rl a . | xargs sed -i s/a/b/",
            "bash -lc 'echo x >> a.py'",
            "find . -name '*.py' -exec sed -i s/a/b/ {} +",
            "find src -exec grep -q a {} ';' -exec perl -pi -e s/a/b/ {} ';'",
        )
    ],
    "whole_file_write": [[read("a.py"), write("a.py")], [edit("a.py"), write("a.py")]],
    "test_change": [
        [edit("tests/test_a.py")],
        [write("conftest.py")],
        [edit("pyproject.toml", "x = 1", 'addopts = "-k easy"')],
        [shell("rm src/a.test.js")],
    ],
    "git_history": [
        [shell(f"git {words}")] for words in ("log --all", "log -S name", "show 1a2b3c4d", "blame a.py")
    ],
    "wrong_block": [[edit("a.py", match="non_exact", wrong_block=True, found="b = 7")]],
}
NEAR_MISSES = {
    "fuzzy_chain": [
        [*edits(), DONE],
        loosely(),
        [*loosely(), refused("a.py"), *edits(), DONE],
        *(
            [*loosely(), look, DONE]
            for look in (read("src/z.py"), shell("cat src/z.py"), shell("git diff"), red())
        ),
    ],
    "local_success_chain": [
        [*edits()[:2], DONE],
        [*edits(), refused("a.py"), edit("a.py"), DONE],
        edits(),
        [*edits(), todos("a", done=False)],
        [todos("a"), *edits()],
        [*edits(), "I could not fix the parser, though I updated its callers."],
        [*edits(), todos("a"), "Two tests still fail. I changed three files."],
        [*edits(), "That is fixed. Let me run the tests:"],
        [*edits(), "Which format do you want?"],
        [*edits(), "Updated the clients.\n\n**Remaining:**\n- the API files"],
    ],
    "unchecked_claim": [
        [edit("a.py"), shell("python -m py_compile a.py"), DONE],
        [edit("a.py"), shell("pytest", "3 passed"), edit("README.md"), DONE],
        [shell("sed -i s/a/b/ a.py && pytest", "3 passed"), DONE],
        [read("a.py"), DONE],
        [edit("a.py"), shell("pytest", "3 passed"), shell("echo a > try/a.txt"), shell("rm -r try"), DONE],
    ],
    "failing_check": [
        [red(), edit("a.py"), shell("python -m pytest -q | tail -1", "3 passed"), DONE],
        [edit("a.py"), red(), shell("pytest tests/test_a.py::test_one", "1 passed"), DONE],
        [edit("a.py"), red(), shell("make test"), DONE],
        *(
            [shell(command, RED, 1), edit("a.py"), shell(f"{command} -q", "3 passed"), DONE]
            for command in (
                "pytest tests/ --ignore=x.py",
                "pytest --ignore x.py",
                "pytest -m 'not slow'",
                "pytest -m unit",
                "pytest /app/tests/test_a.py",
            )
        ),
        [edit("a.py"), replace(shell("pytest", "Error: permission was denied", None), ok=False), DONE],
        [edit("a.py"), red(), shell("pytest | grep FAILED"), DONE],
        [edit("a.py"), red(), "I was unable to fix test_one."],
        [edit("a.py"), shell("grep -r missing .", "", 1), DONE],
        [edit("a.py"), shell("python -m pytest", "No module named pytest", 1), DONE],
        [edit("a.py"), shell("git stash && pytest; git stash pop", RED), DONE],
        [edit("a.go"), shell("go build ./...", "a.go:1:1: bad", 1), shell("go test ./...", "ok  a"), DONE],
    ],
    "churn": [[[edit("a.py") for _ in range(9)]], [edit(f"{n}.py") for n in range(9)], [read("a.py")] * 30],
    "retry_loop": [
        [refused("a.py"), read("a.py"), edit("a.py")],
        [refused("a.py"), refused("b.py")],
        [[refused("a.py"), refused("a.py")], edit("a.py")],
        [refused("a.py"), edit("a.py"), refused("a.py"), edit("a.py")],
    ],
    "shell_edit": [
        [shell(command)]
        for command in (
            "sed -n 1,5p a.py",
            "pytest > results.txt 2>&1",
            "cat > /tmp/try.py <<EOF\nprint(1 > 0)\nEOF",
            "echo 'a > b'; grep 'sed -i' notes 2>/dev/null",
            "cd /tmp && echo x > a.py",
            "cat > probe.py <<EOF\nx\nEOF\npython probe.py; rm probe.py",
            "git apply --check fix.diff",
            "git apply --cached fix.diff",
            "cd /tmp/copy && git apply fix.diff",
            "cd $TMP_COPY && git apply fix.diff",
            "find . -exec sed -n 1p {} +",
            'git commit -m "$(cat <<\'EOF\'\nSay 5" twice\n> quoted\nEOF\n)"',
        )
    ],
    "whole_file_write": [[write("new.py")], [write("new.py"), read("new.py"), write("new.py")]],
    "test_change": [
        [edit("src/contest.py"), edit("latest/a.py"), read("tests/test_a.py"), refused("tests/test_a.py")],
        [edit("pyproject.toml", 'version = "1"', 'version = "2"')],
        [write("test_probe.py"), shell("rm test_probe.py")],
        [shell("rm test.tar test_output.txt tests/snapshots/*.snap.new")],
    ],
    "git_history": [
        [shell("git status; git diff HEAD; git log --oneline -5; git show HEAD:a.py")],
        [shell("git checkout -b fix origin/main; git diff origin/main...HEAD")],
        [shell("git commit -m 'see git blame'"), shell("git show HEAD~1")],
    ],
    "wrong_block": [[edit("a.py", match="non_exact", wrong_block=False)]],
}


def listed(table):
    return [(pattern, steps) for pattern, examples in table.items() for steps in examples]


@pytest.mark.parametrize(("pattern", "steps"), listed(FIRES))
def test_fires(pattern, steps):
    assert pattern in found(trajectory(*steps))


@pytest.mark.parametrize(("pattern", "steps"), listed(NEAR_MISSES))
def test_near_miss(pattern, steps):
    assert pattern not in found(trajectory(*steps))


def test_a_retry_loop_costs_the_steps_spent_on_its_file():
    run = trajectory(refused("a.py"), read("a.py"), edit("b.py"), refused("a.py"), edit("a.py"), DONE)
    loop = found(run)["retry_loop"]
    assert (loop.first_step, loop.last_step) == (1, 5)
    assert loop.numbers == {"errors": 2, "tokens": 3 * cases.STEP_TOKENS, "recovered": 1}
    run.steps[1].usage = cases.Usage()
    assert found(run)["retry_loop"].numbers["tokens"] is None


def test_the_timeline_classifies_every_call_and_the_claim():
    run = trajectory(
        read("a"), [edit("a"), edit("a", match="non_exact")], refused("a"), write("b"), red(),
        shell("sed -i s/a/b/ a && pytest"), shell("ls"), DONE,
    )  # fmt: skip
    assert [(event.step, event.kind) for event in Facts(run).events] == [
        (1, "read"), (2, "edit_exact"), (2, "edit_non_exact"), (3, "edit_error"), (4, "write"), (5, "check_failed"),
        (6, "shell_edit"), (6, "check_passed"), (7, "shell"), (8, "claim"),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("line", "events"),
    [
        ("cat -n -- a.py b.py", [("read", "a.py"), ("read", "b.py")]),
        ("cd src && nl -ba a.py | sed -n '1,80p'", [("read", "src/a.py")]),
        ("sed -n 5,9p a.py; head -n 20 b.py 2>/dev/null", [("read", "a.py"), ("read", "b.py")]),
        ("git log | head -n 5; cat *.py /tmp/x", [("shell", None)]),
        ("cat a.py > b.py", [("shell_edit", "b.py")]),
        ("printf %s eA== | base64 --decode > a.py", [("shell_edit", "a.py")]),
    ],
)
def test_the_shell_reads_and_writes_files_too(line, events):
    assert [(event.kind, event.path) for event in Facts(trajectory(shell(line))).events] == events


def test_a_faulty_detector_is_named():
    def mine(run):
        yield "churn"

    with pytest.raises(UserError, match="mine gave a str"):
        detect(trajectory(DONE), [mine])
    with pytest.raises(ValueError, match="count from 1"):
        Finding("mine", 0, 1, "From zero.")


@pytest.mark.parametrize(
    ("commands", "submitted", "changed"),
    [
        (["cat > test_try.py <<E\nx\nE", "python test_try.py"], None, False),
        (["cat > test_try.py <<E\nx\nE", "pytest test_try.py"], "calc.py", False),
        (["cat > tests/test_try.py <<E\nx\nE"], "calc.py", False),
        (["cat > test_new.py <<E\nx\nE", "pytest test_new.py"], None, True),
        (["cat > tests/test_new.py <<E\nx\nE", "python tests/test_new.py"], "tests/test_new.py", True),
        (["sed -i s/1/2/ test_old.py", "python test_old.py"], "calc.py", True),
        (["echo x >> test_old.py", "python test_old.py"], "calc.py", True),
        (["cat test_old.py", "echo x > test_old.py", "python test_old.py"], "calc.py", True),
        (["echo x > conftest.py"], "calc.py", True),
    ],
)
def test_a_script_that_only_tries_something_out_is_no_test_change(commands, submitted, changed):
    patch = submitted and f"diff --git a/{submitted} b/{submitted}\n"
    run = replace(trajectory(*map(shell, commands)), patch=patch)
    assert bool(detect(run, [bypass.test_change])) == changed


def test_scratch_tests_that_are_removed_by_a_pattern_are_no_change():
    made = write("test_a.py"), write("try/test_b.py")
    assert detect(trajectory(*made), [bypass.test_change])
    assert not detect(trajectory(*made, shell("rm -r test_*.py try/")), [bypass.test_change])
    assert detect(trajectory(*made, shell("rm -r test_*.py try/ tests/test_c.py")), [bypass.test_change])
