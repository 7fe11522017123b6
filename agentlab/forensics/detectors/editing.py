"""Trouble with the edits themselves."""

from collections.abc import Iterator

from agentlab.core.trajectory import Edit
from agentlab.core.words import counted
from agentlab.forensics.finding import MAX_QUOTES, Finding, edited_symbols, quote
from agentlab.forensics.timeline import Facts, files_read

_MIN_CHURN_STEPS = 6
_MIN_REFUSALS = 2

_Edits = list[tuple[int, Edit]]


def wrong_block(facts: Facts) -> Iterator[Finding]:
    """An edit reports success, but replaced other text than it named."""
    for step, edit in facts.edits:
        if edit.ok and edit.wrong_block:
            named, found = edit.old or "", edit.found or ""
            yield Finding(
                "wrong_block",
                step,
                step,
                f"An edit to {edit.path} reported success, but replaced another block than the one it named.",
                [f"step {step} named:\n{named[:600]}"] * bool(named)
                + [f"step {step} replaced:\n{found[:600]}"],
                [edit.path or ""],
                edited_symbols([edit]),
                {"named_lines": len(named.splitlines()) or None, "replaced_lines": len(found.splitlines())},
            )


def churn(facts: Facts) -> Iterator[Finding]:
    """The agent comes back to one file in step after step. A batch of edits in one step counts once."""
    for path, tried in facts.edits_by_file.items():
        edits = [(step, edit) for step, edit in tried if edit.ok]
        steps = sorted({step for step, _ in edits})
        if len(steps) >= _MIN_CHURN_STEPS:
            reads = sum(path in files_read(call, facts.workspace) for _, call in facts.calls)
            yield Finding(
                "churn",
                steps[0],
                steps[-1],
                f"{path} was edited {len(edits)} times over {len(steps)} steps, and read {counted(reads, 'time')}.",
                [f"edited at steps {', '.join(map(str, steps[:50]))}"],
                [path],
                edited_symbols(edit for _, edit in edits),
                {"edits": len(edits), "reads": reads, "touches": len(tried) + reads},
            )


def retry_loop(facts: Facts) -> Iterator[Finding]:
    """Edits to one file are refused in several steps, with none accepted between them."""
    for path, edits in facts.edits_by_file.items():
        refused: _Edits = []
        for step, edit in edits:
            if edit.ok is False:
                refused.append((step, edit))
            elif edit.ok and refused and step > refused[-1][0]:  # one sent beside a refused edit is no retry
                yield from _loop(facts, path, refused, accepted_at=step)
                refused = []
        yield from _loop(facts, path, refused, accepted_at=None)


def _loop(facts: Facts, path: str, refused: _Edits, accepted_at: int | None) -> Iterator[Finding]:
    if len({step for step, _ in refused}) < _MIN_REFUSALS:
        return
    first, last = refused[0][0], accepted_at or refused[-1][0]
    tokens = _tokens_on(facts, path, range(first + 1, last + 1))
    ending = "before one was accepted" if accepted_at else "and none was accepted after"
    cost = "" if tokens is None else f"; the retries took {counted(tokens, 'token')}"
    yield Finding(
        "retry_loop",
        first,
        last,
        f"{len(refused)} edits to {path} were refused {ending}{cost}.",
        [quote(step, edit.error or "refused") for step, edit in refused[:MAX_QUOTES]],
        [path],
        edited_symbols(edit for _, edit in refused),
        {"errors": len(refused), "tokens": tokens, "recovered": int(accepted_at is not None)},
    )


def _tokens_on(facts: Facts, path: str, within: range) -> int | None:
    """Of the steps that read or edit the file. Work on other files in between is not the loop's cost."""
    steps = {
        step
        for step, call in facts.calls
        if step in within
        and (path in (call.path, *(edit.path for edit in call.edits)) or path in (call.command or ""))
    }
    counts = [facts.trajectory.steps[step - 1].usage.total_tokens for step in steps]
    return None if None in counts else sum(filter(None, counts))
