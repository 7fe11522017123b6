"""Claims of completion, and what they rest on."""

import re
from collections.abc import Iterator

from agentlab.core.shell import commands, git_words, is_scratch
from agentlab.core.trajectory import Edit, ToolCall
from agentlab.core.words import counted
from agentlab.forensics.checks import Check, Checker, check_of
from agentlab.forensics.finding import MAX_QUOTES, Finding, edited_symbols, named_symbols, quote
from agentlab.forensics.timeline import Claim, Facts, files_read, shell_writes

_MIN_CHAIN = 3
_ONLY_NAMES = frozenset({"--stat", "--shortstat", "--numstat", "--name-only", "--name-status", "--check"})
_PROSE = re.compile(
    r"\.(md|rst|adoc)$|(^|/)(README|CHANGELOG|LICENSE|NOTES)[^/]*$|(^|/)\.gitignore$|COMMIT_EDITMSG"
)
_FAILED_TEST = re.compile(r"(?:FAILED|ERROR) (\S+\.py\S*)")
_SOURCE = re.compile(r"(?<![\w./-])[\w./-]{1,200}\.(?:py|[jt]sx?|go|rs|kt|java|[ch]pp|[ch]|rb)\b")


def local_success_chain(facts: Facts) -> Iterator[Finding]:
    """Edit after edit is accepted, with none refused, and then the agent says that it is done."""
    if not (claim := facts.claim) or len(chain := facts.chain) < _MIN_CHAIN:
        return
    edits = [edit for _, edit in chain]
    loose = [_loose_quote(step, edit) for step, edit in chain if edit.match == "non_exact"]
    non_exact, unknown = len(loose), sum(edit.match == "unknown" for edit in edits)
    doubt = f", {unknown} undecided" if unknown else ""
    yield Finding(
        "local_success_chain",
        chain[0][0],
        claim.step,
        f"{len(edits)} edits in a row were accepted ({non_exact} non-exact{doubt}), "
        "and the agent then claimed to be done.",
        [*loose[:MAX_QUOTES], *_claim_quotes(claim)],
        [edit.path for edit in edits if edit.path],
        [*named_symbols(claim.summary), *edited_symbols(edits)],
        {"length": len(edits), "non_exact": non_exact, "unknown": unknown, "todos_done": len(claim.todos)},
    )


def fuzzy_chain(facts: Facts) -> Iterator[Finding]:
    """A local-success chain holds a non-exact edit that is neither read again nor tested before the claim."""
    if not (claim := facts.claim) or len(chain := facts.chain) < _MIN_CHAIN:
        return
    loose, unseen = {id(edit) for _, edit in chain if edit.match == "non_exact"}, list[tuple[int, Edit]]()
    for step, call in facts.calls if loose else ():
        if step <= claim.step:
            unseen = [(at, edit) for at, edit in unseen if not _looks_at(call, edit, facts)]
            unseen += [(step, edit) for edit in call.edits if id(edit) in loose]
    if unseen:
        yield Finding(
            "fuzzy_chain",
            unseen[0][0],
            claim.step,
            f"In a chain of {len(chain)} accepted edits, {len(unseen)} matched loosely and "
            f"{'was' if len(unseen) == 1 else 'were'} neither read again nor tested before the claim.",
            [*(_loose_quote(*one) for one in unseen[:MAX_QUOTES]), *_claim_quotes(claim)],
            [edit.path for _, edit in unseen if edit.path],
            edited_symbols(edit for _, edit in unseen),
            {"length": len(chain), "unseen": len(unseen)},
        )


def _looks_at(call: ToolCall, edit: Edit, facts: Facts) -> bool:
    """A build or a syntax check does not run the code. A subagent's checks may not be in the log."""
    check = check_of(call)
    runs_code = check and check.ran and any(one.kind in ("test", "script") for one in check.checkers)
    if runs_code or call.kind == "subagent":
        return True
    for words in map(git_words, commands(call.command or "")):
        paths = [word for word in words[1:] if not word.startswith(("-", "HEAD"))]
        covered = not paths or any(path == "." or (edit.path or "").startswith(path) for path in paths)
        if words[:1] == ["diff"] and covered and _ONLY_NAMES.isdisjoint(words):
            return True
    return call.ok is not False and edit.path in files_read(call, facts.workspace)


def _loose_quote(step: int, edit: Edit) -> str:
    return quote(step, f"{edit.path} matched by {edit.matcher or 'a loose rule'}")


def unchecked_claim(facts: Facts) -> Iterator[Finding]:
    """Code is changed, and no check of any kind runs between that and the claim."""
    if not (claim := facts.claim):
        return
    unchecked: list[tuple[int, str]] = []
    edits: list[Edit] = []
    for step, call in facts.calls:
        if step > claim.step:
            break
        unchecked += [(step, path) for path in _changed(call, facts) if path not in facts.cleaned_up]
        edits += [edit for edit in call.edits if edit.ok]
        check = check_of(call)
        if (check and check.ran) or call.kind == "subagent":  # a subagent's checks may not be in the log
            unchecked, edits = [], []
    if unchecked:
        step, path = unchecked[-1]
        yield Finding(
            "unchecked_claim",
            step,
            claim.step,
            f"The agent claimed to be done with no check after its last {counted(len(unchecked), 'change')}.",
            [quote(step, f"last change, to {path}"), *_claim_quotes(claim)],
            [path for _, path in unchecked],
            edited_symbols(edits),
            {"edits": len(unchecked)},
        )


def failing_check(facts: Facts) -> Iterator[Finding]:
    """A check fails, and nothing that covers it passes before the claim."""
    if not (claim := facts.claim):
        return
    checks = [(step, call, check) for step, call, check in _checks(facts) if step <= claim.step]
    left = [
        (step, call, check)
        for at, (step, call, check) in enumerate(checks)
        if check.passed is False and not _is_answered(check, [later for _, _, later in checks[at + 1 :]])
    ]
    if left:
        step, call, check = left[-1]
        told = "\n".join(check.failures[:50])
        yield Finding(
            "failing_check",
            step,
            claim.step,
            f"A check failed at step {step} and was not rerun to green before the agent claimed to be done.",
            [quote(step, text) for text in (call.command or "", *check.failures[:3])] + _claim_quotes(claim),
            _SOURCE.findall(f"{(call.command or '')[:1000]}\n{told}"),
            named_symbols(told),
            {"failures": len(left), "masked": int(check.masked), "mentioned": int(claim.mentions_failure)},
        )


def _checks(facts: Facts) -> Iterator[tuple[int, ToolCall, Check]]:
    """Those that test the agent's work: not a probe before any edit, nor a run with the work stashed."""
    edited = False
    for step, call in facts.calls:
        edited = edited or bool(_changed(call, facts))
        check = check_of(call)
        if not (check and check.ran) or re.search(r"git stash(?! pop| apply)", call.command or ""):
            continue
        if edited or any(checker.kind == "test" for checker in check.checkers):
            yield step, call, check


def _is_answered(failed: Check, later: list[Check]) -> bool:
    """A rerun whose outcome the log hides may have been green, so it counts as one."""
    reruns = [checker for check in later if check.passed is not False for checker in check.checkers]
    blamed = [checker for checker in failed.checkers if checker.kind == "test"] or failed.checkers
    return any(_covers(reruns, checker, failed.failures) for checker in blamed)


def _covers(reruns: list[Checker], failed: Checker, failures: tuple[str, ...]) -> bool:
    if failed.kind == "lint":
        return any(rerun.kind == "lint" and rerun.tool == failed.tool for rerun in reruns)
    if failed.kind != "test":
        answers = {"script": {"script", "test"}, "build": {"build", "test", "syntax"}}.get(failed.kind)
        return any(answers is None or rerun.kind in answers for rerun in reruns)
    # What a rerun newly leaves out may be the very test that failed.
    scopes = [rerun.scope for rerun in reruns if rerun.kind == "test" and rerun.skipped <= failed.skipped]
    if not all(scopes):
        return True
    names = frozenset[str]().union(*scopes)
    if failed.scope and all(any(name in wanted for name in names) for wanted in failed.scope):
        return True
    if tests := {found[1] for line in failures if (found := _FAILED_TEST.match(line))}:
        return all(any(name in test for name in names) for test in tests)
    stems = [re.split(r"[/:.]+", name.removesuffix(".py"))[-1] for name in names]
    return any(stem in line for stem in stems for line in failures)


def _changed(call: ToolCall, facts: Facts) -> list[str]:
    paths = [edit.path or "?" for edit in call.edits if edit.ok] + shell_writes(call, facts.workspace)
    return [path for path in paths if not is_scratch(path) and not _PROSE.search(path)]


def _claim_quotes(claim: Claim) -> list[str]:
    ticked = [quote(claim.step, f"to-dos all ticked: {'; '.join(claim.todos)}")] if claim.todos else []
    return ticked + ([quote(claim.step, claim.summary)] if claim.summary else [])
