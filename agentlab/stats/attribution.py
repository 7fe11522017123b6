"""Attribute context tokens to what put them there, counting each time that they are sent again.

`prompt` is the first request, and growth that follows no tool call. A kind of tool has its calls' arguments and
results, and with them any reminder that the agent slips in. `subagents` has their requests, briefs and reports.
`unattributed` is what the trial's total has and no step reports.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from agentlab.core.trajectory import Step, ToolCall, Trajectory, Usage
from agentlab.stats.trials import KEY, checked
from agentlab.tables.results import Results, trajectories

BY_KIND = {"read": "reads", "search": "searches", "edit": "edits", "subagent": "subagents"}
LONGEST_COMMAND = 2000
SHELL = re.compile(r"^\s*(?:\S*/)?(?:ba|z)?sh\s+-\w*c\s+['\"]?")
WRAPPERS = re.compile(
    r"^(?:[\s(]|\w+=\S*\s|timeout \S+\s|(?:env|time|sudo|npx|(?:uv|poetry) run|\w+ exec)\s)*"
)
# In order: a line that edits and then tests mostly brings test output.
BY_PROGRAM = {
    "test output": r"(?:python[\d.]* (?:-\w+ )*?(?:-m )?(?:\S*/)?)?"
    r"(?:pytest|py\.test|unittest|tox|nox|run_?tests?|test_\w+\.py|manage\.py test)\b"
    r"|(?:jest|vitest|mocha|rspec|phpunit|ctest)\b|node .*--test\b"
    r"|(?:npm|pnpm|yarn|bun|deno|go|cargo|make|mvnw?|gradlew?|dotnet|mix|swift)(?: run| -\S+)* test",
    "edits": r"apply_patch\b|patch\b|git apply\b|sed (?:-\w+ )*-i|tee\b"
    r"|(?:cat|echo|printf)\b[^|]*(?<![2&])> ?(?!/dev|&)",
    "searches": r"(?:[ef]?grep|rg|ag|find|fd|ls|tree|git grep|git ls-files)\b",
    "reads": r"(?:cat|head|tail|nl|less|sed -n|git show)\b",
}
PROMPT, MODEL, SIDE, UNKNOWN = "prompt", "model's text", "compaction and side requests", "unattributed"
SOURCES = (
    *(PROMPT, "reads", "searches", "test output", "other shell output", "edits", MODEL),
    *("other tools", "subagents", SIDE, UNKNOWN),
)
CHARS_PER_TOKEN = 4
Tokens = dict[str, float]


def source_of(call: ToolCall) -> str:
    if call.kind != "shell":
        return BY_KIND.get(call.kind, "other tools")
    programs = _programs(call)
    matching = (name for name, pattern in BY_PROGRAM.items() if any(re.match(pattern, p) for p in programs))
    return next(matching, "other shell output")


def _programs(call: ToolCall) -> list[str]:
    """Each command of the line, from the bare name of its program on."""
    command = call.arguments.get("command") or call.arguments.get("cmd") or ""
    line = (" ".join(map(str, command)) if isinstance(command, list) else str(command))[:LONGEST_COMMAND]
    line = re.sub(r"(<<[^\n]*)\n.*", r"\1", SHELL.sub("", line), flags=re.S)  # a here-document is data
    return [re.sub(r"^\S*/", "", WRAPPERS.sub("", part)) for part in re.split(r"&&|\|\||;|\n", line)]


def token_attribution(results: Results, trials: pd.DataFrame | None = None) -> pd.DataFrame:
    """A row per scored trial and source, whose `tokens` add up to the trial's input, cached or not.

    It reads one trajectory at a time. `trials` narrows it to some rows of `results.trials`.
    """
    rows: list[dict[str, Any]] = []
    for trial, trajectory in trajectories(results, attributable(results, trials)[KEY]):
        rows += [trial | {"source": name, "tokens": size} for name, size in attribute(trajectory).items()]
    return pd.DataFrame(rows, columns=[*KEY, "source", "tokens"])


def attributable(results: Results, trials: pd.DataFrame | None = None) -> pd.DataFrame:
    """The scored trials whose logs give tokens step by step."""
    trials = checked(results.trials if trials is None else trials)
    measured = results.steps.dropna(subset="input_tokens")[KEY].drop_duplicates()
    return trials[trials["exclusion"] == ""].merge(measured, on=KEY)


def attribute(trajectory: Trajectory) -> Tokens:
    spent: Tokens = defaultdict(float)
    context = _Context()
    for step in trajectory.steps:
        size = _sent(step.usage)
        if step.purpose != "main":  # these have contexts of their own
            spent["subagents" if step.purpose == "subagent" else SIDE] += size
            continue
        if size:
            context.resize(size)
            _add(spent, context.parts)
        context.unsent.append(step)
    counted = sum(spent.values())
    total = _sent(trajectory.usage) or counted
    if total < counted:  # where a log disagrees with itself, its total is what the tables report
        spent = _split(total, spent)
    spent[UNKNOWN] = total - counted
    return {source: spent[source] for source in SOURCES if spent.get(source, 0) > 1e-6}


class _Context:
    """What the main conversation holds. Its size is measured; only the split of each change is estimated."""

    def __init__(self) -> None:
        self.parts: Tokens = {}
        self.unsent: list[Step] = []

    def resize(self, size: int) -> None:
        held = sum(self.parts.values())
        if not held:
            self.parts = {PROMPT: size}
        elif size >= held - 1e-6:
            _add(self.parts, _growth(max(0.0, size - held), self.unsent))
        else:
            self._shrink(size)
        self.unsent = []

    def _shrink(self, size: int) -> None:
        prompt = min(size, self.parts.pop(PROMPT))
        if size - prompt < sum(self.parts.values()) / 2:  # a summary took the history's place
            self.parts = {SIDE: 1}
        else:  # old output was pruned while new output came
            _add(self.parts, _split(_result_chars(self.unsent) / CHARS_PER_TOKEN, _results(self.unsent)))
        self.parts = {**_split(size - prompt, self.parts), PROMPT: prompt}


def _growth(tokens: float, steps: list[Step]) -> Tokens:
    """First what the model wrote, which is measured; the rest is its tools' results."""
    found: Tokens = {}
    for step in steps:
        wrote = _written(step)
        output = step.usage.output_tokens
        visible = (
            output - (step.usage.reasoning_tokens or 0) if output else sum(wrote.values()) / CHARS_PER_TOKEN
        )
        _add(found, _split(taken := min(tokens, max(0, visible)), wrote, otherwise=MODEL))
        tokens -= taken
    # Some providers send reasoning again and some drop it: it gets what the results do not explain.
    reasoning = sum(step.usage.reasoning_tokens or 0 for step in steps)
    kept = min(reasoning, max(0.0, tokens - _result_chars(steps) / CHARS_PER_TOKEN))
    _add(found, {MODEL: kept})
    _add(found, _split(tokens - kept, _results(steps), otherwise=PROMPT))  # with no call, the user spoke
    return found


def _written(step: Step) -> Tokens:
    thought = "" if step.usage.reasoning_tokens else step.reasoning
    calls = ((source_of(call), len(str(call.arguments))) for call in step.calls)
    return _totals([(MODEL, len(step.text) + len(thought)), *calls])


def _results(steps: list[Step]) -> Tokens:
    return _totals((source_of(call), len(call.output or "") + 1) for step in steps for call in step.calls)


def _result_chars(steps: list[Step]) -> int:
    return sum(len(call.output or "") for step in steps for call in step.calls)


def _sent(usage: Usage) -> int:
    if usage.input_tokens is None:
        return 0
    return usage.input_tokens + (usage.cache_read_tokens or 0) + (usage.cache_write_tokens or 0)


def _split(tokens: float, weights: Mapping[str, float], otherwise: str = UNKNOWN) -> Tokens:
    total = sum(weights.values())
    if not total:
        return {otherwise: tokens}
    return {name: tokens * weight / total for name, weight in weights.items()}


def _add(into: Tokens, more: Mapping[str, float]) -> None:
    for name, tokens in more.items():
        into[name] = into.get(name, 0) + tokens


def _totals(pairs: Iterable[tuple[str, float]]) -> Tokens:
    totals: Tokens = {}
    for name, size in pairs:
        _add(totals, {name: size})
    return totals
