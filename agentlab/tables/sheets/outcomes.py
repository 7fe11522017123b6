"""Decide each row's status, grade and verdict from whichever columns speak of them."""

import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple, get_args

from agentlab.core.errors import UserError
from agentlab.core.records import SCORED, Status
from agentlab.core.trajectory import OVERFLOW
from agentlab.core.words import some
from agentlab.tables.schema import Row
from agentlab.tables.sheets.cells import field_of, flag, is_blank, word
from agentlab.tables.sheets.grid import Column, Grid

_UNKNOWN = "unknown"
_UNGRADED = ("grader_error", "ungraded")  # the run took place, and has no verdict
_NOT_RUN = ("invalid", "interrupted", "infra_error")
_BY_GRAVITY = (*_NOT_RUN, *_UNGRADED, "timeout", "limit", "agent_error", _UNKNOWN, "completed", None)
_OURS = (*get_args(Status), "grader_error")

_FAULT = (
    r"(error|errored|exception|fail|failed|failure|fault|timeout|timedout|crash|crashed|unavailable|down)"
)
_PLUMBING = (
    r"infra|infrastructure|harness|(agent)?setup|env|environment(start)?|sandbox(build)?|docker|container|image"
    r"|provider|(unknown)?api(connection|status)?|llm|network|(network)?connection|(internal)?server|system|internal"
    r"|runner|(agent)?auth(entication)?|http|platform|upstream|service|transport|gateway|healthcheck|startup|launch"
)
_FAILURE = (
    r"(quality|tests?|assertion|task)(error|fail|failed|failure)|wronganswer|(empty|no)patch|nogeneration"
)
# Matched whole, in lower case without punctuation, in this order. Exceptions' names and exit statuses are among them.
_WORDS = {
    "grader_error": rf"(grader|grading|judge|scorer|scoring){_FAULT}+|rewardfile\w+|verifieroutputparseerror"
    r"|(eval|evaluation|evaluator|verifier|verification)(error|errored|exception|timeout|crash|crashed)+",
    "ungraded": r"(un|not)(graded|scored|evaluated)|nologs?",
    "infra_error": rf"(exit)?({_PLUMBING}){_FAULT}+|{_FAULT}({_PLUMBING})|infra|infrastructure|exitapi|executionerror"
    r"|error|errored|exception|(api)?(ratelimit|usagelimit|overload|throttl)\w*|toomanyrequests|retryerror"
    r"|(insufficient|outof|no)(quota|credits?|funds|balance)|quota\w*|unauthori[sz]ed|badgateway|unavailable"
    r"|(http|status|error)?(40[123]|429|50[0234]|529)|(failedto|couldnot|didnot)(start|launch|connect)"
    r"|serviceunavailableerror|modelnotfound(error)?|(api)?connection(refused|reset|closed|lost)(error)?",
    "interrupted": r"(user|job|run)?(abort(ed)?|cancell?ed(error)?|interrupt(ed)?|killed|preempted|abandoned)(byuser)?"
    r"|keyboardinterrupt|skip(ped)?|(not|never|didnot|un)(run|ran|started|executed|attempted)|dn[rs]|pending|queued"
    r"|scheduled|waiting|running|inprogress|started",
    "invalid": r"invalid(ated)?(run|trial)?|excluded|void(ed)?|discarded",
    "timeout": r"(agent|task|run|execution)?(timed?out|time(limit)?exceeded|timelimit)(error)?|exittotalexecutiontime",
    "limit": r"(error|exit)?(max(imum)?(turns|steps|iterations|tokens|budget|cost)|(turn|step|token|cost|budget|context"
    r"|output|message|iteration)(window|length|token)?(limit|overflow)?|limits?)(exceeded|reached|exhausted)?(error)?"
    r"|length",
    "agent_error": r"(agent)?crash(ed)?|agent(error|failure)|nonzeroagentexitcodeerror|exitformat|oom",
    "completed": rf"completed?|done|finished|submitted|graded|scored|evaluated|valid|normal|endturn|stop|{_FAILURE}",
}
_PATTERNS = {status: re.compile(words) for status, words in _WORDS.items()}
_PROVIDERS_WORDS = re.compile(
    r"rate.?limit|too many requests|overloaded|quota|credit balance|api.?key|api (\w+ )?error|litellm\.|docker daemon"
    r"|service unavailable|bad gateway|internal server error|connection (error|reset)"
    r"|(http|status|code|error|returned)\W{1,3}(40[12]|429|50[0234]|529)\b",
    re.I,
)
_A_TESTS_WORDS = re.compile(r"assert|\btests?(\b|_)|(?<!un)expected", re.I)

_STATUS_COLUMN = re.compile(
    r"(\w+_)?(status|state|outcome)|result|verdict|termination|disposition|ending"
    r"|(exit|stop|end|finish|termination|terminal)_(reason|cause|type)"
)
_ERROR_COLUMN = re.compile(
    r"(\w+_)?(error|exception|failure|fail)_(type|kind|class|category|mode|reason|message|msg|info|name|code)"
    r"|(\w+_)?(error|exception)|err|failure|skip_reason"
)
_OF_THE_WORK = re.compile(
    r"(tests?|lint|build|compile|syntax|patch|edit|tool|ci|pr|review|issue|std|standard)_"
)
_VALID_COLUMN = re.compile(r"(is_)?((reward|run|trial|score|result)_valid|valid_(run|trial)|ran|executed)")

_NO_VERDICT_YET = {"pending", "ungraded", "not_graded", "skipped", "not_run"}
_OUT_OF = {"total", "out_of", "n", "tests", "total_tests", "tests_total", "attempts", "trials"}
_FIX = (
    "Write true or false (or yes/no, 1/0, passed/failed), infra_error, or leave it empty if it was not graded"
)


class _Said(NamedTuple):
    """The gravest thing that a row says, and where."""

    status: str | None = None  # ours, or one of _UNGRADED, or _UNKNOWN
    heading: str = ""
    words: str = ""


def add_outcomes(grid: Grid, rows: list[Row]) -> None:
    """Complete the rows, which already hold their scores."""
    if verdicts := grid.fields.get("resolved") or _status_as_verdicts(grid):
        _question(grid, verdicts)
        for row, resolved in zip(rows, verdicts.flags, strict=True):
            row["resolved"] = resolved
    else:
        _judge_by_score(grid, rows)
    said = [_Said()] * len(rows)
    for column in grid.columns:
        if column is not verdicts and (column.name == "status" or not grid.is_our_export):
            for index, status in enumerate(_statuses(column, rows)):
                if status and _BY_GRAVITY.index(status) < _BY_GRAVITY.index(said[index].status):
                    said[index] = _Said(status, column.heading, column.cells[index])
    for index, row in enumerate(rows):
        if verdicts and row["resolved"] is None and said[index].status in (*SCORED, _UNKNOWN, None):
            said[index] = _instead_of_verdict(verdicts, index, row) or said[index]
        row["status"] = None if said[index].status in (_UNKNOWN, *_UNGRADED) else said[index].status
        if not grid.is_our_export:
            _apply(row, said[index])
    _note_statuses(grid, rows, said)


def _apply(row: Row, said: _Said) -> None:
    if said.status in _UNGRADED:
        row |= {"resolved": None, "score": None, "grade": said.status}
    if said.status not in (None, "completed", said.words) and not row.get("reason"):
        row["reason"] = said.words[:300] if flag(said.words) is None else said.heading
    settle(row)


def is_unscored(row: Row) -> bool:
    return row.get("status") not in (None, *SCORED) or row.get("grade") == "grader_error"


def settle(row: Row) -> Row:
    """A trial that is not scored has no verdict, whatever its harness wrote."""
    if is_unscored(row):
        row["resolved"] = row["score"] = None
    if row.get("grade") != "grader_error":
        row["grade"] = "pending" if row.get("resolved") is None and row.get("score") is None else "graded"
    return row


def why_no_verdicts(grid: Grid, rows: list[Row]) -> str:
    at = grid.fields
    if all(map(is_unscored, rows)):
        return "every row says that its run or its grading did not take place"
    if any(row.get("score") is not None for row in rows):
        return "no score is 0 or 1, so no pass mark shows. Compare `score`, or add a column `resolved`"
    if "passes" in at and "runs" not in at:
        return f"{at['passes'].heading} counts passes, and no column counts the runs. Name that one `runs`"
    if column := at.get("resolved") or at.get("passes") or at.get("score"):
        return f"its column {column.heading} is empty or ungraded in every scored row"
    return f"none of its columns is `resolved`, `score` or `passes`. It has {', '.join(grid.header[:20])}"


def _status_as_verdicts(grid: Grid) -> Column | None:
    if (status := grid.fields.get("status")) is None or grid.has("passes"):
        return None
    if grid.has("score"):  # beside a score, "ok" and "success" may only say that the run ended
        return status if {"pass", "passed", "resolved", "solved"} & set(map(word, status.cells)) else None
    return status if {True, False} & set(status.flags) else None


def _question(grid: Grid, verdicts: Column) -> None:
    """`success` may say only that nothing crashed. Beside a total, a `passed` of 1 may mean one of many."""
    for other in grid.columns if verdicts.name != "resolved" else ():
        pairs = map(set, zip(verdicts.flags, other.flags, strict=True)) if other.field == "resolved" else ()
        if odd := [index for index, pair in enumerate(pairs) if pair == {True, False}]:
            fault = other.fault(odd[0], f"disagrees with {verdicts.heading}, which is taken as the verdict")
            grid.notes.append(f"{fault} To choose, name one column `resolved`.")
    total = next((column for column in grid.columns if column.name in _OUT_OF), None)
    if total and verdicts.name in ("passed", "solved"):
        for index, count in enumerate(total.cells):
            if verdicts.cells[index] == "1" and count.isdecimal() and int(count) > 1:
                fault = verdicts.fault(index, f"is taken as resolved, though {total.heading} is {count}")
                grid.notes.append(
                    f"{fault} If the two count runs, name them `passes` and `runs`; if tests, add a column `resolved`."
                )
                return


def _judge_by_score(grid: Grid, rows: list[Row]) -> None:
    """Full marks resolve a task, as in Harbor. Scores that never reach an end of their scale have no such mark."""
    scores = [row["score"] for row in rows if row.get("score") is not None]
    if not ({0, 1} & set(scores) or "reward" in grid.name_of("score")):
        return
    for row in rows:
        row["resolved"] = None if row["score"] is None else row["score"] == 1
    if partial := sum(0 < score < 1 for score in scores):
        grid.note(
            f"only a score of 1 is taken as resolved, so {partial} partial scores are not. "
            "For another threshold, add a column `resolved`."
        )


def _instead_of_verdict(verdicts: Column, index: int, row: Row) -> _Said | None:
    """What a cell means that holds neither a yes nor a no."""
    if is_blank(cell := verdicts.cells[index]) or word(cell) in _NO_VERDICT_YET:
        return None
    named = _status_named(cell)
    if named is None or (named == "completed" and not re.fullmatch(_FAILURE, _bare(cell))):
        raise UserError(verdicts.fault(index, f"is not a verdict. {_FIX}"))
    row["resolved"] = False
    return _Said(named, verdicts.heading, cell)


def _statuses(column: Column, rows: list[Row]) -> list[str | None]:
    """What the column says of each row. Nothing if it is about something else."""
    name, field, cells = column.name, column.field, column.cells
    if field == "infra_error":  # harnesses put either a flag or the error's message here
        return ["completed" if is_blank(cell) or flag(cell) is False else "infra_error" for cell in cells]
    if _OF_THE_WORK.match(name) or field not in ("", "status", "resolved", "reason", "timed_out"):
        return []
    if _VALID_COLUMN.fullmatch(name):
        return ["invalid" if valid is False else None for valid in column.flags]
    if _STATUS_COLUMN.fullmatch(name):
        # Where a run that ended well can have a failing verdict, `failed` says more than the verdict does.
        failing = {cell for cell, row in zip(cells, rows, strict=True) if row.get("resolved") is False}
        says_more = any(flag(cell) or _status_named(cell) == "completed" for cell in failing)
        return [_from_status(cell, says_more) for cell in cells]
    named = _status_named(re.sub(r"^(is|was|has|had)_", "", name))
    if named not in (None, "completed") and name != "started" and None not in map(flag, column.filled):
        return [named if raised else "completed" if field else None for raised in column.flags]
    if _ERROR_COLUMN.fullmatch(name):
        return [_from_error(cell, None if name in ("error", "exception") else named) for cell in cells]
    # Under any other heading, a fault's name counts unless a pass has it too, as a kind of task would.
    passed = {cell for cell, row in zip(cells, rows, strict=True) if row.get("resolved")}
    faults = (_status_named(cell) if cell[:1].isalpha() and cell not in passed else None for cell in cells)
    return [fault if fault in ("infra_error", "interrupted", "grader_error") else None for fault in faults]


def _from_status(cell: str, failed_says_more: bool) -> str | None:
    if flag(cell) is None:
        return None if is_blank(cell) else _from_words(cell)
    return _UNKNOWN if failed_says_more and not flag(cell) and not cell.isdecimal() else None


def _from_error(cell: str, named: str | None) -> str | None:
    """Any message under a heading such as `provider_error` is that fault. Under `error`, its words decide."""
    if is_blank(cell) or flag(cell) is False or cell in ("{}", "[]"):
        return None
    said = _from_words(cell)
    return None if said == "completed" else named if said == _UNKNOWN and named else said


def _from_words(words: str) -> str:
    """`Error: ...` may open any message, a failed test's too, so there the rest decides."""
    opening, _, rest = map(str.strip, words.partition(":"))
    if not (rest and opening.lower() in ("error", "exception")) and (named := _status_named(words)):
        return named
    if _A_TESTS_WORDS.search(start := words[:500]):
        return _UNKNOWN
    if OVERFLOW.search(start):
        return "limit"
    return "infra_error" if _PROVIDERS_WORDS.search(start) else _status_named(rest) or _UNKNOWN


@lru_cache(maxsize=4096)
def _status_named(words: str) -> str | None:
    """Of a cell such as `rate_limited`, `Setup Error`, `aborted: by user` or `submitted (exit_cost)`."""
    name = _bare(words)
    return next((status for status, pattern in _PATTERNS.items() if pattern.fullmatch(name)), None)


def _bare(words: str) -> str:
    name = re.split(r"[:(]", word(words[:200]).removeprefix("submitted_("))[0]
    return re.sub(r"[\W_]+", "", name)


def _note_statuses(grid: Grid, rows: list[Row], said: list[_Said]) -> None:
    """Each word that kept rows from being scored, and each that we do not know, with its count."""
    unscored, unknown = Counter[str](), Counter[str]()
    for row, (status, heading, words) in zip(rows, said, strict=True):
        if status == _UNKNOWN:
            unknown[f"{heading} = {words[:60]!r}"] += row.get("resolved") is not True
        elif status not in (None, *SCORED) and words not in _OURS and field_of(heading) != "infra_error":
            unscored[f"{heading} = {words[:60]!r}"] += 1
    if unscored:
        grid.note(f"{unscored.total()} rows are not scored: {_counts(unscored)}.")
    if unknown := +unknown:
        grid.note(
            f"{unknown.total()} rows that did not pass have a status that agentlab does not know, "
            f"and count by their verdicts: {_counts(unknown)}. Write infra_error for a run that did not take place."
        )


def _counts(words: Counter[str]) -> str:
    return some((f"{each} ({count})" for each, count in words.most_common()), 10)
