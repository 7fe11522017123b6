"""Before money is spent: does each arm take effect, can its tasks be graded, and do the key and the model work?"""

import json
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from agentlab.agents.launch import INSTRUCTION_NAMES, SKILL_FOLDERS, matching, read
from agentlab.agents.loaded import INSPECTED, Configurable, Loaded, arrived, offered_skills
from agentlab.agents.protocol import Session
from agentlab.config.settings import Wire
from agentlab.config.stacks import INSTRUCTIONS, declared_name
from agentlab.core.errors import InfraError, UserError
from agentlab.core.hashing import digest, files_under
from agentlab.core.progress import say
from agentlab.core.project import Project
from agentlab.core.records import Preflight, Reply, doubts
from agentlab.core.run_folder import TrialFolder, to_json
from agentlab.core.secrets import redact
from agentlab.core.trajectory import Usage
from agentlab.core.words import some
from agentlab.gateway.server import Gateway
from agentlab.gateway.upstream import ScriptedUpstream, probe
from agentlab.gateway.wires import Conversation
from agentlab.rehearsal.rendering import render
from agentlab.runner.arm import PreparedArm
from agentlab.runner.plan import Plan, Trial
from agentlab.runner.run import Run
from agentlab.runner.trial import start
from agentlab.sandbox import janitor
from agentlab.sandbox.protocol import Exit
from agentlab.tasks.check import TaskCheck, check_task
from agentlab.tasks.kinds import has_solution
from agentlab.tasks.protocol import Task

# A name that is also a plain word counts only where it is used as a name.
AS_A_NAME = r"[`'\"]{0}[`'\"]|\b{0} tool\b"
AS_A_PROPER_NAME = r"(?<=[a-z,:] ){0}\b(?!-)|(?<=[(/]){0}\b|\b{0}(?=/)"
# In the list of subagents, Claude Code says which tools each has or lacks. That recommends none.
SUBAGENT_TOOLS = re.compile(r"\(Tools: [^)\n]*\)")
VARYING = re.compile(r"(?=[a-f-]*\d)[\da-f-]{7,}")  # dates, commits and session ids
GUIDANCE = (
    *INSTRUCTION_NAMES,
    *(f".claude/{name}" for name in (*INSTRUCTIONS, "rules/*.md", "rules/*/*.md")),
    *(f"{folder}/*/SKILL.md" for folder in SKILL_FOLDERS),
)
SHOWN = 8  # names in a line; the file has them all
TIMEOUT_S = 180
TRIED_TASKS = 3


@dataclass(frozen=True)
class FirstRequest:
    arm: PreparedArm
    wire: Wire
    conversation: Conversation
    record: Preflight


def first_requests(run: Run, arms: list[PreparedArm]) -> list[FirstRequest]:
    """Start each arm's real agent against a stand-in for the model. It costs nothing."""
    with ThreadPoolExecutor(run.plan.jobs) as pool:
        try:
            found = list(pool.map(lambda arm: _first_request(run, arm), arms))
        except KeyboardInterrupt:
            run.stopping.set()
            raise
    if problems := [problem for problem in found if isinstance(problem, str)]:
        raise UserError("\n  ".join(["the preflight failed, and nothing was spent:", *problems]))
    requests = [request for request in found if isinstance(request, FirstRequest)]
    for request in requests:
        for tool, places in request.record.mentions_of_hidden_tools.items():
            say(f"  Note: {request.arm.name} hides {tool}, which is still named in {', '.join(places)}.")
    return requests


def _first_request(run: Run, arm: PreparedArm) -> FirstRequest | str:
    scratch = Path(tempfile.mkdtemp(dir=janitor.scratch_root()))
    trial = Trial(arm, run.first_task, 1)
    folder = TrialFolder(scratch, arm.name, trial.task.id, 1)
    try:
        with start(run, trial, folder, ScriptedUpstream(say_done)) as live:
            inspection = Inspection(arm, gateway := live.gateway)
            stop = live.judge(live.run_agent(TIMEOUT_S, inspection.run))
        if stop.status == "completed" and gateway.first_request and gateway.first_wire:
            wire, request = gateway.first_wire, gateway.first_request
            return FirstRequest(arm, wire, request, inspection.record(wire, request))
        reason = redact(stop.reason, _secrets(arm)).rstrip(".")
        if arm.settings.command and not gateway.steps and folder.requests():
            reason += ". If it offers the model no tools, set `calls_tools = false`"
        return f"arm {arm.name}: {reason}. Check the model's name and the files in {arm.setup.arm.folder}."
    except InfraError as error:
        return f"arm {arm.name}: {redact(str(error), _secrets(arm))}"
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def say_done(wire: Wire, body: dict[str, Any]) -> tuple[int, str, list[bytes]]:
    usage = Usage(input_tokens=0, output_tokens=0)
    return render(wire, Reply(text="Done."), usage, str(body.get("model")), bool(body.get("stream")))


def _secrets(arm: PreparedArm) -> list[str]:
    return [*arm.secrets, *Project.find().task_variables().values()]


def prove_gradable(plan: Plan, tasks: list[Task]) -> None:
    """Before money is spent, the solution of a task of each kind must pass here. One bad task proves nothing."""
    for kind in dict.fromkeys(map(type, tasks)):
        checks: list[TaskCheck] = []
        for task in [task for task in tasks if type(task) is kind and has_solution(task)][:TRIED_TASKS]:
            say(f"Grading the solution of {task.id}, to see that grading works here ...")
            checks.append(check_task(task, plan.open_sandbox, only_solution=True))
            if checks[-1].ok:
                break
        if checks and not checks[-1].ok:
            problems = [f"task {check.task}: {problem}" for check in checks for problem in check.problems]
            raise UserError("\n".join(["these tasks could not be graded, so nothing was spent.", *problems]))


def probe_models(run: Run, requests: list[FirstRequest]) -> None:
    """One tiny live request for each real model, on the wire format that its agent uses."""
    distinct = {(r.arm.setup.model, r.wire): r.arm for r in requests}
    for (model, wire), arm in distinct.items():
        if provider := arm.setup.provider:
            record = probe(provider, model, wire)
            priced = arm.pricer.now.cost(record.usage) if arm.pricer else None
            run.plan.folder.path.mkdir(parents=True, exist_ok=True)
            run.spend.add(record.reported_cost or priced or 0.0)


class Inspection:
    """Runs an arm's agent, and then asks it what it loaded. An arm without config is not asked."""

    def __init__(self, arm: PreparedArm, gateway: Gateway) -> None:
        self._arm, self._gateway = arm, gateway
        self._loaded = Loaded()
        self._prompt = ""
        self._places: list[str] = []
        self._guidance: dict[str, bytes] = {}

    def run(self, session: Session) -> Exit:
        agent = self._arm.agent
        self._prompt, self._places = session.prompt, [session.sandbox.workspace, session.sandbox.home]
        self._guidance = read(session, matching(session, GUIDANCE))
        if not (self._arm.has_config and isinstance(agent, Configurable)):
            return agent.run(session)
        session.sandbox.write_home({INSPECTED: b""})
        ended = agent.run(session)
        if ended.ended == "exited" and (request := self._gateway.first_request):
            try:
                self._loaded = agent.inspect(session, request)
            except (InfraError, ValueError) as error:  # another version may answer in another way
                self._loaded.note("the", "config", f"could not be checked: {error}")
        return ended

    def record(self, wire: Wire, request: Conversation) -> Preflight:
        """What the model was told and offered, with the arm's secrets masked."""
        messages = [message.text for message in request.messages]
        prompt = self._general("\n".join([request.system, *messages]))
        tools = self._general(json.dumps(sorted(map(asdict, request.tools), key=lambda tool: tool["name"])))
        reached: dict[bytes, str] = {}  # a link or a copy is named once
        for name, content in self._guidance.items():
            if _reached(name, content, request):
                reached.setdefault(content, name)
        taken = list(reached.values())
        record = Preflight(
            wire=wire,
            system=request.system,
            tools={t.name: {"description": t.description, "schema": t.schema} for t in request.tools},
            mentions_of_hidden_tools=mentions(request, self._arm.agent.expected.hidden),
            messages=messages,
            skills=offered_skills(request),
            prompt_chars=len(prompt),
            tool_chars=sum(len(t.name + t.description + json.dumps(t.schema)) for t in request.tools),
            fingerprint=digest(VARYING.sub("", prompt + tools)),
            config_hash=self._arm.config_hash,
            loaded=self._loaded.kept,
            dropped=[*self._loaded.dropped, *self._overlooked(taken)],
            from_workspace=taken,
        )
        return Preflight.model_validate(json.loads(redact(to_json(record), _secrets(self._arm))))

    def _overlooked(self, taken: Collection[str]) -> Iterator[str]:
        for name in files_under(folder := self._arm.setup.arm.folder):
            if not (folder / name).is_file() and "node_modules/" not in name:
                yield f"link {name} leads to no file, and is left out. Copy what it points to"
        # An agent reads one instruction file in place of another. That is a doubt only if it reads none.
        written = [name for name in INSTRUCTIONS if self._guidance.get(name, b"").strip()]
        if written and not any(name in taken for name in written):
            yield f"the workspace's {written[0]} did not reach the model: this agent does not load it"

    def _general(self, text: str) -> str:
        text = text.replace(self._prompt.strip(), "")
        for place, name in zip(self._places, ("/workspace", "/home/agent"), strict=True):
            text = text.replace(place, name)
        return text


def mentions(request: Conversation, hidden: Collection[str]) -> dict[str, list[str]]:
    """For each hidden tool that is mentioned, the places: the system prompt, or another tool's description."""
    texts = {"the system prompt": request.system} | {tool.name: tool.description for tool in request.tools}
    found = {name: [place for place in texts if _is_named(name, texts[place])] for name in sorted(hidden)}
    return {name: places for name, places in found.items() if places}


def _is_named(tool: str, text: str) -> bool:
    if not (tool.isalpha() and tool[1:].islower()) or tool.startswith("web"):
        pattern = r"\b{0}\b"
    else:
        pattern = f"{AS_A_NAME}|{AS_A_PROPER_NAME}" if tool.istitle() else AS_A_NAME
    return bool(re.search(pattern.format(re.escape(tool)), SUBAGENT_TOOLS.sub("", text)))


def _reached(name: str, content: bytes, request: Conversation) -> bool:
    if (path := PurePosixPath(name)).name == "SKILL.md":
        return not {path.parent.name, declared_name(content)}.isdisjoint(offered_skills(request))
    return arrived(content, request)


def account(arms: Mapping[str, Preflight], baseline: str | None, new: Collection[str]) -> Iterator[str]:
    """Lines for the terminal, about the `new` arms. Nothing, unless some arm has something to load."""
    if not any(arm.config_hash or arm.dropped or arm.from_workspace for arm in arms.values()):
        return
    baseline = baseline if baseline and baseline in arms else next(iter(arms))
    for name in sorted(new, key=lambda name: name != baseline):
        arm = arms[name]
        nothing = " no instruction file, skill or plugin" if arm.config_hash else " no config of its own"
        loaded = arm.loaded | ({"workspace": arm.from_workspace} if arm.from_workspace else {})
        yield f"{name} loaded:" + ("" if loaded else nothing)
        yield from (f"  {kind:<13} {some(names, SHOWN)}" for kind, names in loaded.items())
    for name in (name for name in arms if name != baseline and (name in new or baseline in new)):
        yield f"First request of {name} against {baseline}:"
        yield from (f"  {what:<13} {how}" for what, how in _differences(arms[name], arms[baseline]))
    yield from (f"Warning: {doubt}" for doubt in doubts(arms))


def _differences(arm: Preflight, base: Preflight) -> Iterator[tuple[str, str]]:
    reworded = [name for name, tool in arm.tools.items() if base.tools.get(name, tool) != tool]
    yield "prompt", _size(arm.prompt_chars, base.prompt_chars)
    yield "tool texts", _size(arm.tool_chars, base.tool_chars)
    yield (
        "tools",
        _names(arm.tools, base.tools) + (f"; reworded: {some(reworded, SHOWN)}" if reworded else ""),
    )
    yield "skills", _names(arm.skills, base.skills)
    if arm.from_workspace or base.from_workspace:
        yield "workspace", _names(arm.from_workspace, base.from_workspace)


def _size(size: int, base: int) -> str:
    return f"{size:,} characters against {base:,} ({size - base:+,})"


def _names(names: Collection[str], base: Collection[str]) -> str:
    changes = {"adds": [n for n in names if n not in base], "lacks": [n for n in base if n not in names]}
    said = [f"{verb} {some(found, SHOWN)}" for verb, found in changes.items() if found]
    return "; ".join(said) or f"the same {len(names)}"
