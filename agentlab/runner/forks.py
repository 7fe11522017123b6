"""Plan forks of a run's trials: the control, the one change, and the steps at which both can go on."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from agentlab.agents import AGENTS
from agentlab.agents.opencode import OpenCode
from agentlab.agents.protocol import OWN_EDITOR, AgentSetup
from agentlab.config.arm import Arm
from agentlab.config.experiment import Experiment
from agentlab.config.settings import ModelName, ResourceSettings
from agentlab.core.errors import UserError
from agentlab.core.files import digest_of
from agentlab.core.records import CONTROL, ForkPoint, Forks, Manifest
from agentlab.core.run_folder import REQUESTS, RunFolder
from agentlab.core.trajectory import Usage
from agentlab.core.transcript import total_cost
from agentlab.core.words import counted
from agentlab.gateway.history import is_sealed
from agentlab.runner.arm import PreparedArm, prepare
from agentlab.runner.grading import refuse_changed_copies
from agentlab.runner.plan import Plan, Trial, choose_sandbox, require_price
from agentlab.runner.recording import Change, Fork, Record, ToolSwap, Unforkable
from agentlab.tasks.kinds import load_copy, require_gradable

Place = tuple[str, int, int]  # task, attempt and step
_OF_EDITING = {"description", "tools", "native_tools", "tool", "loose_edits"}


@dataclass(frozen=True)
class ForkRequest:
    """What the user asks for. At most one of the last three is set."""

    run: RunFolder
    arm: str  # a name or a path, as is `into`
    at: str | None
    places: Sequence[Place]
    trials: Mapping[str, int]  # by task, how many were searched for the event
    into: str | None = None
    message: str | None = None
    model: str | None = None


@dataclass(frozen=True, kw_only=True)
class ForkPlan(Plan):
    source: RunFolder
    changes: Mapping[str, Change] = field(default_factory=dict)  # by arm; the control has none

    def trials(self) -> list[Trial]:
        """Each of the usual ones stands for a fork of every trial of its task."""
        assert self.forks is not None
        trials = []
        for wave in super().trials():
            change = self.changes.get(wave.arm.name, Change())
            for number, point in self.forks.attempts(wave.task.id, wave.attempt).items():
                source = self.source.trial(self.forks.arm, point.task, point.attempt)
                fork = Fork(source, self.arms[0], point.step, change)
                trials.append(Trial(wave.arm, wave.task, number, fork))
        return trials


def plan_forks(experiment: Experiment, request: ForkRequest) -> ForkPlan:
    """`experiment` is the run's, with the fork's own folder, attempts, jobs and budget."""
    manifest, name = request.run.manifest(), Path(request.arm).name
    experiment = _as_it_ran(experiment, manifest, name)
    control = _recorded_arm(experiment, manifest, request.arm)
    arms, changes, described = [_named(control, CONTROL, "nothing changed")], {}, {}
    if request.into or request.message or request.model:
        arm, change, words = _changed(experiment, control, request)
        arms.append(arm)
        changes[arm.name], described[arm.name] = change, words
        if arm.name == CONTROL:
            raise UserError(f"{CONTROL!r} names the forks that change nothing. Rename that arm.")
    for arm in arms:
        require_price(arm, experiment)
    points, refused = [], []
    for task, attempt, step in sorted(request.places):
        source = request.run.trial(name, task, attempt)
        try:
            record = Record(source, step)
            for objection in _objections(record, arms, changes.get(arms[-1].name, Change()), manifest):
                raise Unforkable(objection)
            points.append(_point(record, step))
        except Unforkable as why:
            refused.append(f"{source} cannot be forked, since {why}.")
    if not points:
        raise UserError("\n".join(refused[:5]))
    refuse_changed_copies(request.run, regrade=False)
    tasks = [load_copy(request.run.task_copy(task)) for task in dict.fromkeys(point.task for point in points)]
    require_gradable(tasks)
    forks = Forks(
        run=request.run.path.name,
        arm=name,
        at=request.at,
        points=points,
        trials=dict(request.trials),
        events=Counter(task for task, _, _ in request.places),
        changes=described,
    )
    notes = [f"Left out {counted(len(refused), 'trial')}:", *refused[:5]] if refused else []
    experiment = experiment.changed(description=f"Does a change at {forks.where} alter the outcome?")
    kind = choose_sandbox(manifest.settings["sandbox"], tasks)
    return ForkPlan(experiment, arms, tasks, kind, notes, forks=forks, source=request.run, changes=changes)


def _as_it_ran(experiment: Experiment, manifest: Manifest, arm: str) -> Experiment:
    """All that bears on a trial comes from the run, whatever the experiment's file says by now."""
    ran, entry, own = manifest.settings, manifest.arms[arm], experiment.settings
    limits = {name: value for name, value in ran["limits"].items() if name != "max_cost"}
    metric = manifest.design.metric if manifest.design else own.metric
    if manifest.design and metric.startswith(("pass@", "strict")):
        metric = "resolved"  # forks of several trials are no k attempts
    unset = ("margin", "wave", "executor", "scheduler", "stop_early", "planned_tasks", "repository")
    return experiment.changed(
        model=manifest.model,
        agent=entry.agent,
        agent_version=None,
        profile=entry.profile,
        seed=ran["seed"],
        baseline=CONTROL,
        limits=own.limits.model_copy(update=limits),
        resources=ResourceSettings(**ran.get("resources") or {}),
        metric=metric,
        **dict.fromkeys(unset),
    )


def _prepared(experiment: Experiment, arm: Arm, version: str) -> PreparedArm:
    found = prepare(arm, experiment)
    return (
        found if found.agent.version == version else prepare(arm, experiment.changed(agent_version=version))
    )


def _recorded_arm(experiment: Experiment, manifest: Manifest, name: str) -> PreparedArm:
    arm = experiment.arm(name)
    then = manifest.arms[arm.name]
    found = _prepared(experiment, arm, then.agent_version)
    same = {"hash", "agent", "agent_version", "model"}
    if found.entry().model_dump(include=same) != then.model_dump(include=same):
        raise UserError(
            f"{arm.folder} has changed since the run, so its trials cannot be replayed. Restore it."
        )
    return found


def _named(arm: PreparedArm, name: str, change: str) -> PreparedArm:
    named = replace(arm.setup.arm.changed(description=f"Goes on with {change}."), name=name)
    return replace(arm, setup=replace(arm.setup, arm=named))


def _changed(
    experiment: Experiment, control: PreparedArm, request: ForkRequest
) -> tuple[PreparedArm, Change, str]:
    """The arm, what it does otherwise, and that in words."""
    if request.message:
        words = f"the message {request.message!r}"
        return _named(control, "message", words), Change(message=request.message), words
    own, version = control.setup.arm, control.agent.version
    if request.model:
        if experiment.model.synthetic or (model := ModelName.parse(request.model)).synthetic:
            raise UserError(
                "rehearsed and real steps cannot be part of one trial. Fork a real run into a real model."
            )
        arm, words = _prepared(experiment, own.changed(model=str(model)), version), f"the model {model}"
        return _named(arm, re.sub(r"[^\w.-]", "-", str(model)), words), Change(), words
    into = _prepared(experiment, experiment.arm(str(request.into)), version)
    _require_other_edits_alone(control, into)
    described = f"the edit tools of {into.name}"
    if (control.setup.tools, _editors(control)) == (into.setup.tools, _editors(into)):
        return into, Change(edits=True), described
    old, new = control.agent.expected, into.agent.expected
    both, specs = _both_sets(control, into), {tool.name: tool for tool in into.setup.tools}
    swap = ToolSwap(new.hidden | (old.required - new.required), new.required, specs, both.tools)
    return replace(into, agent=AGENTS[into.agent_name](both)), Change(edits=True, swap=swap), described


def _editors(arm: PreparedArm) -> list[str]:
    """The agent's own edit tools that it has."""
    return arm.settings.native_tools if arm.setup.chooses_tools else [OWN_EDITOR]


def _require_other_edits_alone(control: PreparedArm, into: PreparedArm) -> None:
    def rest(arm: PreparedArm) -> dict[str, object]:
        config = {name: data for name, data in arm.setup.config_files().items() if not name.endswith(".py")}
        own = arm.settings.model_dump(exclude=_OF_EDITING)
        found = {"agent": arm.agent_name, "model": arm.setup.model, "agent_version": arm.agent.version}
        given = {"config": config, "workspace": arm.overlay, "read tool": arm.setup.replaces_read}
        return own | found | given

    old, new = rest(control), rest(into)
    if other := [name for name in old if old[name] != new[name]]:
        raise UserError(
            f"{into.name} differs from {control.name} in its {other[0]}, which cannot change in mid-trial. "
            "Fork into an arm that differs only in its edit tools."
        )
    lost = set(_editors(control)) - set(_editors(into))
    if lost and not isinstance(control.agent, OpenCode):
        raise UserError(
            f"{control.agent_name} cannot be made to refuse its own edit tool in mid-trial. "
            f'Fork into an arm that keeps it, with `native_tools = ["{OWN_EDITOR}"]` beside its `tools`.'
        )
    if control.settings.command and control.setup.tools != into.setup.tools:
        raise UserError(f"{control.name} runs a command, whose tools cannot be exchanged in mid-trial.")
    if twice := {tool.name for tool in into.setup.tools} & lost:
        raise UserError(
            f"{into.name} and {control.agent_name} both have a tool {min(twice)!r}. Rename that of the arm."
        )


def _both_sets(control: PreparedArm, into: PreparedArm) -> AgentSetup:
    """A tool that the two word differently takes the arguments of either, and the gateway checks them."""
    specs = {tool.name: tool for tool in control.setup.tools}
    for tool in into.setup.tools:
        if (old := specs.setdefault(tool.name, tool)) != tool:
            names = {**old.schema["properties"], **tool.schema["properties"]}
            either = {"type": "object", "properties": {name: {} for name in names}}
            specs[tool.name] = replace(tool, schema=either)
    editors = list(dict.fromkeys([*_editors(control), *_editors(into)]))
    arm = into.setup.arm.changed(tools=list(specs), native_tools=editors)
    return replace(into.setup, arm=arm, tools=list(specs.values()))


def _objections(record: Record, arms: list[PreparedArm], change: Change, manifest: Manifest) -> Iterator[str]:
    """What a provider would reject. To drop the reasoning instead would be a second change."""
    old, new, wire = arms[0].setup.model, arms[-1].setup.model, record.at.wire
    sealed = not old.synthetic and is_sealed(wire, record.after.body)
    if sealed and "claude" in old.id.lower():
        if change.swap:
            yield "Claude's thinking is signed for the tools that were on offer. Change what a tool does instead"
        if manifest.settings["sandbox"] == "local":
            yield "Claude's thinking is signed for the workspace's path, which the local sandbox cannot repeat"
    if (old.provider, old.id) == (new.provider, new.id):
        return
    if (provider := arms[-1].setup.provider) and wire not in provider.wires:
        yield f"its record is in the {wire} format, which {provider.name} does not speak"
    if sealed:
        yield f"it holds signed or encrypted reasoning, which only {old.id} is sure to read"
    if "gemini" in new.id.lower():
        yield "Gemini takes only tool calls that it has signed"
    replies = (one.record.reply for one in record.replayed if one.record.purpose == "main")
    if new.provider == "deepseek" and not all(reply and reply.reasoning for reply in replies):
        yield "DeepSeek wants the reasoning of each tool call back, and some steps have none"


def _point(record: Record, step: int) -> ForkPoint:
    replayed, source = [one.record for one in record.replayed], record.source
    return ForkPoint(
        task=source.task,
        attempt=source.attempt,
        step=step,
        requests_hash=digest_of(source / REQUESTS) or "",
        replayed_tokens=Usage.sum(request.usage for request in replayed).total_tokens,
        replayed_cost_usd=total_cost(replayed),
        rest_cost_usd=total_cost(record.rest),
    )
