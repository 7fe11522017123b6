"""Inspect's logs, as `.eval` archives or JSON. One file holds a trial for each sample and epoch."""

import copy
import math
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from agentlab.core.calls import new_call, settle
from agentlab.core.errors import UserError
from agentlab.core.records import SCORED
from agentlab.core.trajectory import Ending, Json, Purpose, Step, Trajectory, Usage, make_relative
from agentlab.logs import source, values
from agentlab.logs.formats import finish
from agentlab.logs.reader import COUNTS, MALFORMED, add_up, cause_of
from agentlab.logs.source import Problems

_MARKS = {"c": 1.0, "p": 0.5, "i": 0.0, "n": 0.0, "yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_LIMITS: dict[str, Ending] = {"time": "timeout", "working": "timeout", "operator": "interrupted"}
_TOKEN_KINDS = "input_tokens input_tokens_cache_read input_tokens_cache_write output_tokens reasoning_tokens"
_GRADING = frozenset({"scorer", "scorers"})
_DELEGATED = frozenset({"tool", "subtask", "handoff"})

_ZIP, _ZSTANDARD = b"PK\x03\x04", 93
_HEADERS = ("header.json", "_journal/start.json")  # a run that never finished has only the second
_FIRST_MEMBER = re.compile(rb"PK\x03\x04.{26}(_journal/|header\.json|samples/[^/]*_epoch_)", re.S)
_OPENING = re.compile(rb'\s*\{\s*"version"\s*:\s*\d+,\s*"status"\s*:\s*"\w+",\s*"eval"\s*:')
_ITS_KEYS = re.compile(rb'(?<!\\)"(eval"\s*:\s*\{|(samples|reductions)"\s*:\s*\[)')
_ARM_SETTINGS = "task_args solver_args model_args model_base_url model_generate_config model_roles"
_INCIDENTAL_SETTINGS = ("max_connections", "max_retries", "timeout", "attempt_timeout", "seed")


@dataclass(frozen=True)
class Sample:
    path: Path
    place: str | int  # its member of the archive, or its position in the JSON

    def trajectory(self) -> Trajectory:
        with _opened(self.path) as log:
            return log.trajectory(self.place)

    def patch(self) -> str | None:
        return None

    def test_output(self) -> str | None:
        with _opened(self.path) as log:
            scores = values.mapping(log.sample(self.place).get("scores")).values()
        return values.text([values.mapping(score).get("explanation") for score in scores]) or None


class _Log:
    """An open log: its header, and the places of its samples."""

    def __init__(self, path: Path, archive: zipfile.ZipFile | None) -> None:
        self.path, self._archive = path, archive
        self.places: list[str] | range
        if archive is None:
            self.header = _document(path, path.stat().st_mtime_ns, path.stat().st_size)
            self.places = range(len(self.header.get("samples") or ()))
        else:
            names = dict.fromkeys(archive.namelist())  # a sample that was logged again has two members
            self.header = _member(archive, next((name for name in _HEADERS if name in names), _HEADERS[0]))
            self.places = sorted(name for name in names if re.fullmatch(r"samples/.+\.json", name))
        self._config = _config(self.header)

    def sample(self, place: str | int) -> Json:
        return _member(self._archive, str(place)) if self._archive else self.header["samples"][place]

    def trajectory(self, place: str | int) -> Trajectory:
        sample, spec = self.sample(place), self.header["eval"]
        asked = sample.get("input")
        if isinstance(asked, list):
            asked = [message.get("content") for message in asked if message.get("role") == "user"]
        trajectory = Trajectory(
            "inspect",
            agent=values.name(spec.get("solver")) or "inspect",
            model=values.name(spec.get("model")),
            prompt=values.text(_attached(asked, sample)) or None,
            started_at=values.seconds(sample.get("started_at")),
            wall_s=values.price(sample.get("total_time")),
        )
        _add_steps(trajectory, sample)
        trajectory.status, trajectory.reason = _ending(sample)
        if sample.get("invalidation"):
            trajectory.about["status"], trajectory.reason = "invalid", "invalidated in Inspect"
        elif (scores := values.mapping(sample, "scores")) and trajectory.status in SCORED:
            _add_verdict(trajectory, scores, values.mapping(self.header, "results"))
        trajectory.about |= {
            "task": str(sample["id"]),
            "attempt": values.count(sample.get("epoch")),
            "arm": trajectory.model,
            "suite": str(spec.get("task")),
            "setup": self._config,
            "asked": values.digest(trajectory.prompt),
        }
        finish(trajectory, Problems())
        make_relative(trajectory)
        return trajectory


def is_log(path: Path) -> bool:
    try:
        start = source.head(path)
    except OSError:
        return False
    if start.startswith(_ZIP):
        return path.suffix == ".eval" or bool(_FIRST_MEMBER.match(start))
    if _OPENING.match(start):
        return True  # even if it is cut off, so that reading it says so
    if start.lstrip().startswith(b"{") and _ITS_KEYS.search(start):
        with suppress(UserError), _opened(path) as log:
            return {"task", "model"} <= set(log.header["eval"])
    return False


class Logs:
    """Afterwards it knows what could not be read, and what was left out."""

    def __init__(self, paths: list[Path]) -> None:
        self.errors: list[UserError] = []
        self.warnings: list[str] = []
        self._paths = paths
        self._seen: set[tuple[object, ...]] = set()

    def __iter__(self) -> Iterator[tuple[Sample, Trajectory]]:
        """A retry's log repeats the samples that were done and redoes the rest, so the latest log comes first."""
        created = {}
        for path in self._paths:
            try:
                with _opened(path) as log:
                    finished = log.header.get("status") == "success"
                    created[path] = values.seconds(log.header["eval"].get("created")) or 0, finished
            except UserError as error:
                self.errors.append(error)
        for path in sorted(created, key=created.__getitem__, reverse=True):
            with _opened(path) as log:
                yield from self._samples(log)

    def _samples(self, log: _Log) -> Iterator[tuple[Sample, Trajectory]]:
        spec, name, repeated = log.header["eval"], log.path.name, 0
        run = str(spec.get("task_id") or log.path), str(spec.get("task")), str(spec.get("model"))
        retried = any(key[:3] == run for key in self._seen)
        for place in log.places:
            try:
                with _explained(f"{log.path}, sample {place},"):
                    trajectory = log.trajectory(place)
            except UserError as error:
                self.errors.append(error)
                continue
            key = *run, trajectory.about["task"], trajectory.about["attempt"]
            if key in self._seen:
                repeated += 1
            else:
                self._seen.add(key)
                yield Sample(log.path, place), trajectory
        if repeated:
            self.warnings.append(f"{name}: {repeated} samples count only in a retry or copy of this log.")
        if not log.places:
            self.errors.append(UserError(f"{log.path} is an Inspect log that holds no samples."))
        elif not retried and (status := log.header.get("status", "started")) != "success":
            self.warnings.append(
                f"{name}: Inspect's status is {status!r}, so samples that it never logged are no trials."
            )


@contextmanager
def _opened(path: Path) -> Iterator[_Log]:
    with _explained(str(path)):
        if source.head(path, len(_ZIP)) != _ZIP:
            yield _Log(path, None)
            return
        with zipfile.ZipFile(path) as archive:
            yield _Log(path, archive)


@contextmanager
def _explained(place: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error, *MALFORMED) as error:
        raise UserError(f"{place} looks like Inspect's log, but is cut off or damaged: {error}.") from error


@lru_cache(maxsize=1)
def _document(path: Path, *version: int) -> Json:
    """Kept, or a report would parse the file anew for each of its samples."""
    return values.mapping(source.document(source.content(path, Problems()), Problems()))


def _member(archive: zipfile.ZipFile, name: str) -> Json:
    info = archive.getinfo(name)
    if info.file_size > source.MAX_BYTES:
        raise UserError(f"{archive.filename}: {name} holds more than {source.MAX_BYTES >> 20} MB, the limit.")
    if info.compress_type != _ZSTANDARD:
        with archive.open(info) as member:
            return values.mapping(source.parse(member.read(info.file_size)))
    # `zipfile` lacks Zstandard before Python 3.14, so it hands the packed bytes to Arrow.
    packed = copy.copy(info)
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, info.compress_size
    del packed.CRC
    data = pa.CompressedInputStream(pa.BufferReader(archive.read(packed)), "zstd").read(info.file_size)
    if zlib.crc32(data) != info.CRC:
        raise ValueError(f"{name} does not fit its checksum")
    return values.mapping(source.parse(data))


def _config(header: Json) -> str:
    """A digest of all but the model that sets one arm apart from another."""
    spec, plan = header["eval"], values.mapping(header.get("plan"))
    limits = {key: value for key, value in values.mapping(spec, "config").items() if key.endswith("_limit")}
    parts = [*map(spec.get, _ARM_SETTINGS.split()), plan.get("steps"), plan.get("config"), limits]
    for index, part in enumerate(parts):
        if isinstance(part, dict):
            parts[index] = {key: value for key, value in part.items() if key not in _INCIDENTAL_SETTINGS}
    return values.digest(parts)


def _attached(value: Any, sample: Json) -> Any:
    """Long texts are stored once, apart."""
    if isinstance(value, dict):
        return {key: _attached(inner, sample) for key, inner in value.items()}
    if isinstance(value, list):
        return [_attached(inner, sample) for inner in value]
    if isinstance(value, str) and value.startswith(("attachment://", "tc://")):
        return values.mapping(sample.get("attachments")).get(value.partition("://")[2], value)
    return value


def _add_steps(trajectory: Trajectory, sample: Json) -> None:
    """Inspect's totals include the requests of a model that grades, which are not the agent's."""
    events = list(_in_spans(sample.get("events") or [], frozenset()))
    requests = [(event, within) for event, within in events if event.get("event") == "model"]
    grading = []
    for event, within in requests:
        output = values.mapping(event.get("output"))
        message = values.mapping((output.get("choices") or [{}])[0].get("message"))
        purpose: Purpose = "subagent" if within & _DELEGATED else "main"
        step = _step(_attached(message, sample), values.mapping(output.get("usage")), purpose)
        step.started_at = values.seconds(event.get("timestamp"))
        if within & _GRADING:
            grading.append(step)
        elif not event.get("error") or step.usage.total_tokens:
            trajectory.steps.append(step)
    messages, pooled = sample.get("messages") or (), values.at(sample, "events_data", "messages") or ()
    if not requests:
        replies = (m for m in messages if m["role"] == "assistant" and m.get("source") != "input")
        trajectory.steps = [_step(_attached(reply, sample), {}, "main") for reply in replies]
    results = {m.get("tool_call_id"): m for m in (*pooled, *messages) if m.get("role") == "tool"}
    results |= {e.get("id"): e for e, _ in events if e.get("event") == "tool" and not e.get("pending")}
    for call in trajectory.calls:
        if result := results.get(call.call_id):
            error = values.mapping(result.get("error"))
            output = error.get("message") or result.get("result", result.get("content"))
            settle(call, values.text(_attached(output, sample)), not error)
    _add_totals(trajectory, list(values.mapping(sample.get("model_usage")).values()), grading)


def _in_spans(events: list[Json], around: frozenset[str]) -> Iterator[tuple[Json, frozenset[str]]]:
    """Each event with the kinds of span that it lies in. Older logs mark steps, and nest a tool's events."""
    spans: dict[object, frozenset[str]] = {}
    stage = around
    for event in events:
        if event.get("event") == "span_begin":
            spans[event["id"]] = spans.get(event.get("parent_id"), around) | {str(event.get("type"))}
        elif event.get("event") == "step" and event.get("type") == "scorer":
            stage = around | _GRADING if event.get("action") == "begin" else around
        within = spans.get(event.get("span_id"), stage)
        yield event, within
        yield from _in_spans(event.get("events") or [], within | _DELEGATED)


def _step(message: Json, usage: Json, purpose: Purpose) -> Step:
    content = message.get("content")
    blocks, calls = content if isinstance(content, list) else [], message.get("tool_calls") or ()
    return Step(
        text=values.text(content),
        reasoning=values.text([block.get("reasoning") for block in blocks if not block.get("redacted")]),
        calls=[new_call(c["id"], c["function"], values.arguments(c.get("arguments"))) for c in calls],
        usage=_usage(usage),
        cost_usd=values.price(usage.get("total_cost")),
        purpose=purpose,
    )


def _usage(stated: Json) -> Usage:
    """Older releases count as each provider does. Their own total shows how."""
    usage = values.usage(stated, _TOKEN_KINDS)
    if not usage.total_tokens:
        return Usage()
    fresh, cached = usage.input_tokens or 0, usage.cache_read_tokens or 0
    thought = usage.reasoning_tokens or 0
    gap = (values.count(stated.get("total_tokens")) or usage.total_tokens) - usage.total_tokens
    if gap and 0 < cached <= fresh and gap in (-cached, thought - cached):
        usage, gap = replace(usage, input_tokens=fresh - cached), gap + cached
    return replace(usage, output_tokens=(usage.output_tokens or 0) + gap) if gap == thought else usage


def _add_totals(trajectory: Trajectory, models: list[Json], grading: list[Step]) -> None:
    steps = trajectory.steps
    counted = Usage.sum(step.usage for step in steps)
    stated = values.less(Usage.sum(map(_usage, models)), Usage.sum(step.usage for step in grading)) or Usage()
    if (stated.total_tokens or 0) > (counted.total_tokens or 0):
        trajectory.usage = stated
        cost = values.total_price(values.price(model.get("total_cost")) for model in models) or 0
        trajectory.cost_usd = values.price(cost - sum(step.cost_usd or 0 for step in grading))
    else:
        add_up(trajectory)
    if not steps and trajectory.usage.total_tokens:
        trajectory.unknown = COUNTS


def _ending(sample: Json) -> tuple[Ending, str | None]:
    # The solver, the sandbox or the provider raised an error: a model's own mistakes go back to it.
    if error := values.mapping(sample, "error"):
        message = values.text(error.get("message"))
        return cause_of(message) or "infra_error", message[:300]
    if limit := values.mapping(sample, "limit"):
        return _LIMITS.get(str(limit.get("type")), "limit"), f"{limit.get('type')} limit"
    return "completed", None


def _add_verdict(trajectory: Trajectory, scores: Json, results: Json) -> None:
    """By the log's headline score, else its first."""
    first = values.mapping((results.get("scores") or [{}])[0])
    headline = values.mapping(results.get("headline"))
    scorer = headline.get("scorer") or first.get("scorer") or next(iter(scores))
    score = values.mapping(scores.get(scorer))
    value, name, several = score.get("value"), scorer, len(scores) > 1
    if isinstance(value, dict):
        keys = (headline.get("score"), first.get("name"), *value)
        key = next((key for key in keys if key in value), None)
        several, name, value = several or len(value) > 1, f"{scorer}.{key}", value.get(key)
    if several:
        trajectory.warnings.append(f"Inspect samples with several scores, judged by `{name}` (1)")
    number = _number(value)
    if score.get("reason") in ("grader_failed", "scoring_failed"):
        trajectory.about["grade"], trajectory.reason = "grader_error", score["reason"]
    elif 0 <= number <= 1:
        trajectory.about |= {"grade": "graded", "score": number, "resolved": number == 1}
    else:
        trajectory.warnings.append(f"Inspect samples left ungraded, as `{name}` is no score from 0 to 1 (1)")


def _number(value: Any) -> float:
    with suppress(TypeError, ValueError, OverflowError):
        return float(_MARKS.get(value.lower(), value) if isinstance(value, str) else value)
    return math.nan
