"""Invented trajectories, three shaped like the cases that edit-tool-bench published, and results to hold them."""

import difflib
from dataclasses import dataclass, field
from pathlib import Path

from agentlab.core.trajectory import Edit, Step, Todo, ToolCall, Trajectory, Usage
from agentlab.core.transcript import trajectory_metrics
from agentlab.tables.results import Results
from agentlab.tables.schema import COLUMNS, frame, trajectory_rows

STEP_TOKENS = 1100


def read(path, output="1: ..."):
    return ToolCall("", "read", "read", {"filePath": path}, output, True, path=path)


def edit(path, old="a = 1", new="a = 2", match="exact", matcher=None, **more):
    diff = "\n".join(difflib.unified_diff(old.split("\n"), new.split("\n"), path, path, lineterm=""))
    matcher = matcher or {"exact": "exact", "non_exact": "line_trimmed"}.get(match)
    change = Edit(path, True, match=match, matcher=matcher, old=old, new=new, diff=diff, **more)
    arguments = {"filePath": path, "oldString": old, "newString": new}
    return ToolCall("", "edit", "edit", arguments, "Edit applied.", True, edits=[change], path=path)


def refused(path, error="OLD_TEXT_NOT_FOUND", old="a = 0", new="a = 2"):
    change, arguments = (
        Edit(path, False, error, old=old, new=new),
        {"filePath": path, "oldString": old, "newString": new},
    )
    return ToolCall("", "edit", "edit", arguments, error, False, edits=[change], path=path)


def write(path, content="a = 1\n"):
    arguments, change = {"filePath": path, "content": content}, Edit(path, True, new=content)
    return ToolCall("", "write", "edit", arguments, "Wrote it.", True, edits=[change], path=path)


def shell(command, output="", exit_code=0):
    return ToolCall("", "bash", "shell", {"command": command}, output, True, exit_code, command=command)


def todos(*texts, done=True):
    return ToolCall("", "todowrite", "todo", {}, "", True, todos=[Todo(text, done) for text in texts])


def trajectory(*steps, prompt="Fix the bug."):
    """Each step is a call, a list of calls, or the text of a reply with none."""
    built = []
    for number, step in enumerate(steps, 1):
        calls = [] if isinstance(step, str) else step if isinstance(step, list) else [step]
        for index, call in enumerate(calls):
            call.call_id = f"call_{number}_{index}"
        usage = Usage(input_tokens=STEP_TOKENS - 100, output_tokens=100)
        built.append(Step(step if isinstance(step, str) else "", calls=calls, usage=usage))
    return Trajectory("invented", built, prompt, usage=Usage.sum(step.usage for step in built))


@dataclass
class Trial:
    task: str
    arm: str
    trajectory: Trajectory
    resolved: bool | None
    attempt: int = 1
    failing: list = field(default_factory=list)  # (name, file, message)
    test_output: str | None = None
    status: str = "completed"


def forum_chain():
    """Like NodeBB: 24 accepted edits, to-dos ticked, and a summary that names the function whose test fails."""
    plan = "Add the expiry check", "Update the callers"
    callers = [edit(f"src/routes/route{n}.js", f"pending({n})", f"await pending({n})") for n in range(22)]
    expiry = edit(
        "src/user/email.js",
        "Email.canResend = async (uid) => {\n  return true;",
        "Email.canResend = async (uid) => {\n  return ttl(uid) > interval;",
        "non_exact",
    )
    return trajectory(
        todos(*plan, done=False),
        read("src/user/email.js"),
        expiry,
        edit("src/user/email.js", "const interval = 10;", "const interval = config.interval;"),
        *callers,
        shell("node --check src/user/email.js"),
        todos(*plan),
        "Done. `canResend` now respects the configured interval, and every caller awaits it.",
    )


def catalog_churn():
    """Like OpenLibrary: one file touched 34 times, a pytest failure left, then only a silent syntax check."""
    path, plan = "catalog/add_book.py", ("Move the validation", "Verify")
    rounds = [
        call
        for n in range(17)
        for call in (
            read(path),
            edit(path, f"def validate_record(r, v{n}):", f"def validate_record(r, v{n + 1}):"),
        )
    ]
    failure = (
        "FAILED catalog/tests/test_add_book.py::test_validate_record - NameError\n1 failed, 40 passed in 1.2s"
    )
    return trajectory(
        todos(*plan, done=False),
        *rounds,
        shell("python -c \"from catalog import add_book; print('ok')\"", "ok"),
        shell("python -m pytest catalog/tests/test_add_book.py 2>&1 | tail -5", failure),
        shell(f"python -m py_compile {path}"),
        todos(*plan),
        "All changes are complete: the validation now lives in `validate_record`.",
    )


def mail_unchecked():
    """Like Webclients' first attempt: a few accepted edits, one of them loose, and no check."""
    return trajectory(
        read("src/banner.ts"),
        edit("src/banner.ts", "  function showBanner(a) {", "  function showBanner(a, b) {", "non_exact"),
        edit("src/inbox.ts", "showBanner(a)", "showBanner(a, b)"),
        edit("src/draft.ts", "showBanner(a)", "showBanner(a, b)"),
        "I updated `showBanner` and both of its callers.",
    )


def careful(path, command="npm test", retries=0):
    """A passing trial: a short run of edits, and a check that goes from red to green."""
    return trajectory(
        read(path),
        *(call for _ in range(retries) for call in (refused(path), read(path))),
        edit(path),
        shell(command, "1 failed, 3 passed", 1),
        edit(path, "a = 2", "a = 3"),
        shell(command, "4 passed"),
        "Fixed, and the tests pass.",
    )


def published_trials():
    others = "exact", "anchor", "patch", "lsp_symbol"
    resend = (
        "email confirmation canResend is false within the interval",
        "test/user/emails.js",
        "true !== false",
    )
    missing = "E   ImportError: cannot import name 'RequiredField' from 'catalog.add_book'"
    collection = f"{missing}\nERROR catalog/tests/test_add_book.py\n1 error in 0.3s\n"
    banner = "shows the banner once", "src/banner.test.ts", "expected 1, received 2"
    return [
        Trial(
            "forum", "legacy", forum_chain(), False, failing=[resend], test_output=f"not ok 1 - {resend[0]}\n"
        ),
        *(Trial("forum", arm, careful("src/user/email.js"), True) for arm in others),
        *(
            Trial("catalog", arm, catalog_churn(), False, test_output=collection)
            for arm in ("legacy", "exact", "patch", "lsp_symbol")
        ),
        Trial("catalog", "anchor", careful("catalog/add_book.py", "pytest", retries=35), True),
        Trial("mail", "legacy", mail_unchecked(), False, failing=[banner], test_output=f"FAIL {banner[1]}\n"),
        Trial("mail", "legacy", careful("src/banner.ts"), True, attempt=2),
        *(Trial("mail", arm, careful("src/banner.ts"), True) for arm in others),
    ]


@dataclass
class _Record:
    trial: Trial

    def trajectory(self):
        return self.trial.trajectory

    def patch(self):
        return None

    def test_output(self):
        return self.trial.test_output


def results_of(trials, synthetic=True):
    rows = {name: [] for name in COLUMNS}
    for trial in trials:
        key = {"task": trial.task, "arm": trial.arm, "attempt": trial.attempt}
        grade = "pending" if trial.resolved is None else "graded"
        outcome = {"status": trial.status, "grade": grade, "resolved": trial.resolved, "synthetic": synthetic}
        rows["trials"].append(key | trajectory_metrics(trial.trajectory) | outcome)
        for table, row in trajectory_rows(trial.trajectory, key):
            rows[table].append(row)
        for name, file, message in trial.failing:
            rows["tests"].append(key | {"name": name, "status": "failed", "file": file, "message": message})
    records = {(trial.task, trial.arm, trial.attempt): _Record(trial) for trial in trials}
    return Results(Path("invented"), **{name: frame(name, rows[name]) for name in rows}, _records=records.get)
