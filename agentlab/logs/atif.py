"""The Agent Trajectory Interchange Format, as Harbor and others write it."""

from dataclasses import astuple, dataclass, replace

from agentlab.core.calls import new_call, settle
from agentlab.core.trajectory import Json, Purpose, Step, ToolCall, Trajectory, Usage
from agentlab.logs import values
from agentlab.logs.claude import finish_call
from agentlab.logs.reader import COUNTS, Reader, adopt, extend

_WRITES = ("cache_write_tokens", "cache_creation_input_tokens", "cache_write_input_tokens")
_REASONING = ("reasoning_tokens", "reasoning_output_tokens")
_LABELS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("task", "arm", "status", "grade"), (str,)),
    **dict.fromkeys(("synthetic", "resolved"), (bool,)),
    **dict.fromkeys(("score", "wall_s"), (int, float)),
    "attempt": (int,),
}
_PURPOSES: dict[str, Purpose] = {"subagent": "subagent", "auxiliary": "auxiliary"}
_REPEATS = "steps repeat the usage of the step before; it is counted once, so totals are below the file's own"


@dataclass
class Atif(Reader):
    format = "atif"
    _tells_cache: bool = False
    _writes_in_prompt: bool = True
    _prompts: int = 0
    _repeated: bool = False

    @classmethod
    def recognises(cls, event: Json) -> bool:
        return str(event.get("schema_version")).startswith("ATIF") and "steps" in event

    def read(self, log: Json) -> Trajectory:
        run, agent, final = self.run, values.mapping(log, "agent"), values.mapping(log, "final_metrics")
        self.learn(agent=agent.get("name"), agent_version=agent.get("version"), model=agent.get("model_name"))
        self.learn(session_id=log.get("session_id"), continued_in=log.get("continued_trajectory_ref"))
        self._our_labels(values.mapping(log.get("extra"), "agentlab"))
        metrics = (values.mapping(step, "metrics") for step in log["steps"])
        counts = [_counts(final, "total_"), *map(_counts, metrics)]
        self._tells_cache |= any(cached is not None for _, cached, *_ in counts)
        # Harbor once left cache writes out of the prompt's tokens.
        self._writes_in_prompt = all(
            prompt is None or prompt >= (cached or 0) + (written or 0)
            for prompt, cached, written, *_ in counts
        )
        self.dispatch(log["steps"], {"user": self._user, "agent": self._agent}, "system", key="source")
        self._totals(final)
        if times := [time for step in log["steps"] if (time := values.seconds(values.at(step, "timestamp")))]:
            run.started_at, run.wall_s = min(times), max(times) - min(times)
        embedded = log.get("subagent_trajectories") or []
        adopt(run, [Atif(self.problems).read(inner) for inner in embedded], may_be_counted=True)
        run.subagent_files = _subagent_files(log["steps"], [inner.get("trajectory_id") for inner in embedded])
        return run

    def _our_labels(self, labels: Json) -> None:
        """What our own export says of the trial. Above all, a rehearsal must stay marked as one."""
        self.run.complete = labels.get("usage_complete") is not False
        if isinstance(uncounted := labels.get("uncounted"), list):
            self.run.unknown = frozenset(name for name in COUNTS if name in uncounted)
        self.run.about = {
            name: labels[name] for name, kinds in _LABELS.items() if type(labels.get(name)) in kinds
        }
        self._tells_cache = bool(self.run.about) and not labels.get("cache_unknown")

    def _user(self, entry: Json) -> None:
        if not values.at(entry, "extra", "is_sidechain"):
            self.learn(prompt=values.text(entry.get("message")))

    def _agent(self, entry: Json) -> None:
        if entry.get("is_copied_context"):
            return
        metrics, extra = values.mapping(entry, "metrics"), values.mapping(entry, "extra")
        step = Step(
            text=values.text(entry.get("message")),
            reasoning=values.text(entry.get("reasoning_content")),
            calls=[_call(call, entry, self.run.agent_version) for call in entry.get("tool_calls") or ()],
            usage=self._usage(metrics),
            cost_usd=values.price(metrics.get("cost_usd")),
            started_at=values.seconds(entry.get("timestamp")),
            purpose="subagent"
            if extra.get("is_sidechain")
            else _PURPOSES.get(str(extra.get("purpose")), "main"),
        )
        self.learn(workspace=extra.get("cwd"))
        # Harbor once made a step of each of Claude Code's content blocks, each with the whole message's usage.
        from_claude = "cache_read_input_tokens" in values.mapping(metrics, "extra")
        last = self.steps[-1] if self.steps and from_claude else None
        if last and replace(last.usage, output_tokens=0) == replace(step.usage, output_tokens=0):
            last.usage = max(last.usage, step.usage, key=lambda usage: usage.output_tokens or 0)
            extend(last, text="" if step.calls else step.text, reasoning=step.reasoning)
            last.calls += step.calls
            self.problems[_REPEATS] += 1
            self._repeated = True
        else:
            self.steps.append(step)
            self._prompts += values.count(metrics.get("prompt_tokens")) or 0

    def _usage(self, metrics: Json, prefix: str = "") -> Usage:
        prompt, cached, written, *output = _counts(metrics, prefix)
        prompt = prompt if self._tells_cache else None
        usage = values.openai_usage(prompt, cached, self._writes_in_prompt and written, *output)
        return replace(usage, cache_write_tokens=written)

    def _totals(self, final: Json) -> None:
        """Each kind of token as the file states it, or else as the steps add up."""
        run, stated = self.run, Usage() if self._repeated else self._usage(final, "total_")
        pairs = zip(astuple(stated), astuple(Usage.sum(step.usage for step in self.steps)), strict=True)
        run.usage = Usage(*(summed if total is None else total for total, summed in pairs))
        if stated.output_tokens is None:
            run.complete &= all(step.usage.output_tokens is not None for step in self.steps)
        costs = (step.cost_usd for step in self.steps)
        run.cost_usd = values.price(final.get("total_cost_usd")) or values.total_price(costs)
        if not self._tells_cache:
            run.prompt_tokens = values.count(final.get("total_prompt_tokens")) or self._prompts or None


def _counts(metrics: Json, prefix: str = "") -> list[int | None]:
    extra = values.mapping(metrics.get("extra"))
    named = [metrics.get(f"{prefix}{kind}_tokens") for kind in ("prompt", "cached", "completion")]
    written, reasoning = (
        next((extra[key] for name in names for key in (prefix + name, name) if key in extra), None)
        for names in (_WRITES, _REASONING)
    )
    return [values.count(count) for count in (*named[:2], written, named[2], reasoning)]


def _call(requested: Json, entry: Json, version: str | None) -> ToolCall:
    arguments = values.arguments(requested.get("arguments"))
    call = new_call(requested["tool_call_id"], requested["function_name"], arguments)
    alone = len(entry["tool_calls"]) == 1
    for result in values.at(entry, "observation", "results") or ():
        if result.get("source_call_id") == call.call_id or (alone and not result.get("source_call_id")):
            notes = (entry.get("extra") if alone else None, requested.get("extra"), result.get("extra"))
            extra = {key: value for note in notes for key, value in values.mapping(note).items()}
            _add_result(call, values.text(result.get("content")), extra, version)
    return call


def _add_result(call: ToolCall, output: str, extra: Json, version: str | None) -> None:
    """ATIF has no field for how a call ended. Writers put it in `extra`, or leave it in the tool's own JSON."""
    if isinstance(failed := extra.get("tool_result_is_error"), bool):
        details = values.mapping(extra.get("tool_result_metadata"), "tool_use_result")
        finish_call(call, output, failed, details, version)
        return
    told = values.arguments(output) if call.kind in ("edit", "shell") and output.startswith('{"') else {}
    told |= extra
    failed = told.get("is_error")
    ok = not failed if isinstance(failed, bool) else told.get("ok", told.get("success"))
    call.exit_code = values.exit_code(told.get("exit_code"))
    settle(call, output, ok if isinstance(ok, bool) else True if call.exit_code is not None else None)
    if call.ok and len(call.edits) == 1:
        call.edits[0].diff = values.name(told.get("diff"))


def _subagent_files(steps: list[Json], embedded: list[object]) -> list[str]:
    own = (step for step in steps if not values.at(step, "is_copied_context"))
    results = (result for step in own for result in values.at(step, "observation", "results") or ())
    links = (link for result in results for link in values.at(result, "subagent_trajectory_ref") or ())
    apart = (link for link in links if not link.get("trajectory_id") or link["trajectory_id"] not in embedded)
    return list(dict.fromkeys(filter(None, (values.name(link.get("trajectory_path")) for link in apart))))
