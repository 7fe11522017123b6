"""The results of other harnesses: the official graders, the SWE-bench leaderboard and OpenBench."""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, ValidationError
from pydantic.alias_generators import to_camel

from agentlab.core.errors import UserError, choices
from agentlab.logs import values
from agentlab.tables.schema import Row
from agentlab.tables.sheets.cells import field_of
from agentlab.tables.sheets.files import as_text, document, whole
from agentlab.tables.sheets.grid import Found, check_shape
from agentlab.tables.sheets.outcomes import settle
from agentlab.tables.sheets.trials import total_tokens

_LEADERBOARD = re.compile(r'\{\s*"(no_generation|no_logs|generated|resolved)"\s*:\s*\[\s*(\]|"[^"]+__)')
_DETAILS = re.compile(r'\{\s*"[^"]+__[^"]+"\s*:\s*\{[^{}]*?"resolved"\s*:\s*(true|false|null)')
_PRO = re.compile(r'\{\s*"([^"]+)"\s*:\s*"?(?:true|false|null|[01])"?\s*[,}]', re.IGNORECASE)

# An empty patch is a failure. An error may be the patch's fault or Docker's, and the report does not say which.
_REPORT_LISTS: dict[str, Row] = {
    "resolved_ids": {"resolved": True},
    "unresolved_ids": {"resolved": False},
    "empty_patch_ids": {"resolved": False, "reason": "empty patch"},
    "error_ids": {"grade": "grader_error", "reason": "the grader gave no report"},
}

DETAILS = "per_instance_details.json"
_SIZES = {"lite": 300, "verified": 500, "bash-only": 500, "multilingual": 300, "test": 2294}
_FAILED: Row = {"resolved": False}
_NO_LOGS = ("no_logs", "install_fail", "reset_failed")
# An instance takes the last of these that lists it. Only the first submissions have more than three.
_SUBMISSION_LISTS: dict[str, Row] = {
    **dict.fromkeys(["generated", "with_logs", "applied", "unresolved"], _FAILED),
    **{name: _FAILED | {"reason": name} for name in ("no_apply", "test_errored", "test_timeout")},
    **{name: {"grade": "grader_error", "reason": name} for name in _NO_LOGS},
    "no_generation": _FAILED | {"reason": "empty patch"},
    "resolved": {"resolved": True},
}

_STATUSES = dict.fromkeys(["success", "failed", "regression"], "completed")
_STATUSES |= {
    "crash": "agent_error",
    "oom": "agent_error",
    "timeout": "timeout",
    "setup_error": "infra_error",
}


def kind_of(path: Path, start: str) -> str | None:
    """Of a file that starts with this text."""

    def has(*keys: str) -> bool:
        return all(f'"{key}"' in start and re.search(rf'(?<!\\)"{key}"\s*:', start) for key in keys)

    if not start.startswith("{"):
        return None
    pro = _PRO.match(start)
    if pro and ("__" in pro[1] or path.name.startswith("eval_results.")) and not field_of(pro[1]):
        return "pro"
    # The grader's report.json on one instance has this shape too, and is no arm.
    if (_DETAILS.match(start) and '"patch_exists"' not in start) or path.name == DETAILS:
        return "details"
    if has("resolved_ids") and (has("unresolved_ids") or has("submitted_ids")) and not has("type"):
        return "swebench"
    if _LEADERBOARD.match(start) or (has("resolved", "no_generation", "no_logs") and not has("type")):
        return "leaderboard"
    if has("agents", "normalization_references"):
        return "manifest"
    return "openbench" if has("agent", "suite", "tasks") and (has("task_count") or has("tier")) else None


def run_report(path: Path, report: dict[str, Any], arm: str) -> Found:
    unsubmitted = set(_ids_in(path, report, "incomplete_ids"))
    rows: dict[str, Row] = {}
    for name, outcome in _REPORT_LISTS.items():
        for task in _ids_in(path, report, name):
            if task in rows:
                raise UserError(f"{rows[task]['_at']} and {name} both list {task!r}. Keep one.")
            if task not in unsubmitted:
                rows[task] = _trial(f"{path}, {name}", task, arm, outcome)
    trials = [rows[task] for task in sorted(rows)]
    notes, passed = [], sum(bool(row["resolved"]) for row in trials)
    if errors := sum(row["grade"] == "grader_error" for row in trials):
        notes.append(
            f"{path}: {errors} instances ended in an error and are not scored. A patch that does not apply "
            f"is one cause; counted as failures, as on the leaderboard, they give {passed} of {len(trials)}."
        )
    if isinstance(total := report.get("total_instances"), int) and total > len(trials):
        notes.append(
            f"{path}: {total - len(trials)} of the data set's {total} instances were not submitted, and are "
            f"not trials. The leaderboard would count {passed} of {total}."
        )
    return trials, notes


def detail_rows(path: Path, details: dict[str, Any], arm: str) -> Found:
    rows = []
    for task, detail in details.items():
        if not isinstance(detail, dict) or not isinstance(detail.get("resolved"), bool | None):
            raise UserError(f"{path}: {task} must be an object whose `resolved` is true or false.")
        cost, steps = values.price(detail.get("cost")), values.count(detail.get("api_calls"))
        outcome = {"cost_usd": cost, "steps": steps, "resolved": detail.get("resolved")}
        rows.append(_trial(f"{path}, {task}", task, arm, outcome))
    idle = sum(row["steps"] == 0 and row["resolved"] is False for row in rows)
    note = f"{path}: {idle} instances made no request, and count as failures, as on the leaderboard."
    return rows, [note] if idle else []


def result_rows(path: Path, results: dict[str, Any], arm: str) -> Found:
    """Without the instances that simply failed, which the file does not list: see `with_unlisted`."""
    submitted = list(_beside(submission(path) / DETAILS))
    with suppress(UserError):
        predictions = as_text(whole(submission(path) / "all_preds.jsonl"))
        submitted += re.findall(r'(?<!\\)"instance_id"\s*:\s*"([^"]+)"', predictions)
    outcomes, size = dict.fromkeys(submitted, _FAILED), _size(path)
    lists_all = len(outcomes) >= (size or 1) or "generated" in results or "unresolved" in results
    for name, outcome in _SUBMISSION_LISTS.items():
        outcomes |= dict.fromkeys(_ids_in(path, results, name), outcome)
    partial = {} if lists_all else {"_listing": path, "_size": size}
    rows = [_trial(f"{path}, {task}", task, arm, outcomes[task] | partial) for task in sorted(outcomes)]
    errors = sum(row["grade"] == "grader_error" for row in rows)
    note = f"{path}: {errors} instances have no test logs and are not scored. The leaderboard counts them as failures."
    return rows, [note] if errors else []


def _beside(path: Path) -> dict[str, Any]:
    with suppress(UserError):
        return values.mapping(document(path, as_text(whole(path))))
    return {}


def _size(path: Path) -> int | None:
    repos = _beside(path.with_name("resolved_by_repo.json")).values()
    split = submission(path).parent
    # A folder named `test` is too common to go by alone.
    by_folder = _SIZES.get(split.name) if split.name != "test" or split.parent.name == "evaluation" else None
    stated = sum(values.count(values.at(repo, "total")) or 0 for repo in repos)
    check_shape(path, stated, 1)
    return stated or by_folder


def with_unlisted(rows: list[Row], tasks: Iterable[str] = ()) -> Found:
    """Add those failures: the instances that other submissions or `tasks` name, then enough to fill the data set."""
    listings: dict[Path, list[Row]] = defaultdict(list)
    named: dict[object, set[str]] = defaultdict(set)
    for row in rows:
        if "_listing" in row:
            listings[row["_listing"]].append(row)
            named[row["_size"], submission(row["_listing"]).parent].add(row["task"])
    added, notes, more = [], [], set(tasks)
    for path, listed in listings.items():
        size, own = listed[0]["_size"], {row["task"] for row in listed}
        together = named[size, submission(path).parent]  # of one data set
        candidates = (together | more if more & own else together, together)
        known = next((each for each in candidates if len(each) <= (size or len(each))), own)
        nameless = [f"unlisted-{number:04}" for number in range(1, (size or 0) - len(known) + 1)]
        failed, arm = _FAILED | {"source": listed[0].get("source")}, listed[0]["arm"]
        added += [_trial(f"{path}, {task}", task, arm, failed) for task in sorted(known - own) + nameless]
        if nameless:
            notes.append(
                f"{path} does not list plain failures. {len(nameless)} of its {size} instances are named nowhere, "
                "and are trials `unlisted-0001` and on."
            )
        elif size is None and not more & own:
            notes.append(
                f"{path} does not list plain failures, and nothing beside it gives the number of instances, so rates "
                f"are over the {len(known)} that are named and too high. Keep it in the leaderboard's folders, such as "
                "verified/<submission>/results/, or give it as `verdicts` for the submission's logs."
            )
    return rows + added, notes


def submission(path: Path) -> Path:
    folder = path.absolute().parent
    return folder.parent if folder.name == "results" else folder


def _ids_in(path: Path, report: dict[str, Any], name: str) -> list[str]:
    ids = report.get(name) or []
    if not isinstance(ids, list) or not all(isinstance(task, str) for task in ids):
        raise UserError(f"{path}: {name} must be a list of instance ids.")
    return ids


def _trial(place: str, task: str, arm: str, outcome: Row) -> Row:
    return settle({"_at": place, "_no_arm": True, "task": task, "arm": arm} | outcome)


_Count = Annotated[int | None, Field(ge=0, lt=2**53)]


class _Usage(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True, allow_inf_nan=False)
    input_tokens: _Count = None
    output_tokens: _Count = None
    cache_read_input_tokens: _Count = None
    cache_creation_input_tokens: _Count = None


class _Log(_Usage):
    cached_input_tokens: _Count = None  # Codex's, which are part of its input
    cost_usd: NonNegativeFloat | None = None
    model_usage: dict[str, _Usage] | None = None


class _Raw(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)
    agent_log: _Log | None = None
    token_usage: dict[str, Any] | None = None
    classification: str | None = None
    difficulty: str | None = None
    category: str | None = None
    repo: str | None = None
    duration_ms: NonNegativeFloat | None = None


class _Task(BaseModel):
    task_name: str
    status: str
    raw: _Raw = _Raw()


class _Suite(BaseModel):
    agent: str
    suite: str
    tasks: list[_Task]


def suite_rows(path: Path, results: dict[str, Any]) -> Found:
    try:
        suite = _Suite.model_validate(results)
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(f"{path}: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    if suite.suite == "runtime":
        return [], [f"{path} measures start-up time and size. It holds no trials."]
    rows = []
    for number, task in enumerate(suite.tasks, 1):
        place, status, raw = f"{path}, task {number}", task.status, task.raw
        if status not in _STATUSES:
            raise UserError(f"{place} has the unknown status {status!r}. {choices(status, _STATUSES)}")
        row: Row = {"_at": place, "task": task.task_name, "arm": suite.agent, "agent": suite.agent}
        row |= {"status": _STATUSES[status], "resolved": status == "success", "reason": raw.classification}
        row |= {"suite": suite.suite, "wall_s": raw.duration_ms and raw.duration_ms / 1000}
        rows.append(settle(row | raw.model_dump(include={"difficulty", "category", "repo"}) | _spend(raw)))
    return rows, []


def _spend(raw: _Raw) -> Row:
    """OpenBench's own total leaves out Claude's cache and its second model, so the agent's log is used."""
    if (log := raw.agent_log) is None:
        cost = values.at(raw.token_usage, "estimated_cost_usd")
        return {"cost_usd": cost if isinstance(cost, int | float) else None}
    models = log.model_usage or {}
    row: Row = {"cost_usd": log.cost_usd}
    for kind in _Usage.model_fields:
        counts = [count for part in models.values() or [log] if (count := getattr(part, kind)) is not None]
        row[field_of(kind)] = sum(counts) if counts else None
    if (cached := log.cached_input_tokens) is not None and log.input_tokens is not None:
        row |= {"input_tokens": log.input_tokens - cached, "cache_read_tokens": cached}
    main = max(models, key=lambda name: models[name].output_tokens or 0, default=None)
    return row | {"total_tokens": total_tokens(row), "model": main}
