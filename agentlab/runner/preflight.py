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
from agentlab.core.files import write_atomically
from agentlab.core.hashing import digest, files_under
from agentlab.core.progress import say
from agentlab.core.project import Project
from agentlab.core.records import PREFLIGHT, Preflight, Reply, doubts
from agentlab.core.run_folder import TrialFolder
from agentlab.core.secrets import redact
from agentlab.core.trajectory import Usage
from agentlab.gateway.server import Gateway
from agentlab.gateway.upstream import ScriptedUpstream, probe
from agentlab.gateway.wires import Conversation
from agentlab.rehearsal.rendering import render
from agentlab.runner.arm import PreparedArm, config_hash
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
SHOWN = 8  # names in a line; the file has them all
VARYING = re.compile(r"(?=[a-f-]*\d)[\da-f-]{7,}")  # dates, commits and session ids
GUIDANCE = (
    *INSTRUCTION_NAMES,
    *(f".claude/{name}" for name in (*INSTRUCTIONS, "rules/*.md", "rules/*/*.md")),
    *(f"{folder}/*/SKILL.md" for folder in SKILL_FOLDERS),
)
TIMEOUT_S = 180
TRIED_TASKS = 3


@dataclass(frozen=True)
class FirstRequest:
    arm: PreparedArm
    wire: Wire
    conversation: Conversation
    findings: dict[str, Any]

    @property
    def mentions(self) -> dict[str, list[str]]:
        return mentions(self.conversation, self.arm.agent.expected.hidden)

    @property
    def record(self) -> Preflight:
        """What this arm's model was told and offered, with the arm's secrets masked."""
        tools = {
            tool.name: {"description": tool.description, "schema": tool.schema}
            for tool in self.conversation.tools
        }
        told = {"wire": self.wire, "system": self.conversation.system, "tools": tools}
        text = json.dumps(told | {"mentions_of_hidden_tools": self.mentions} | self.findings).encode()
        return Preflight.model_validate(json.loads(redact(text, _secrets(self.arm))))

    def save(self, run: Path) -> None:
        text = json.dumps(self.record.model_dump(), indent=2)
        write_atomically(run / PREFLIGHT / f"{self.arm.name}.json", text)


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
        for tool, places in request.mentions.items():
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
            request = gateway.first_request
            return FirstRequest(arm, gateway.first_wire, request, inspection.findings(request))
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
        if not (config_hash(self._arm.setup) and isinstance(agent, Configurable)):
            return agent.run(session)
        session.sandbox.write_home({INSPECTED: b""})
        ended = agent.run(session)
        if ended.ended == "exited" and (request := self._gateway.first_request):
            try:
                self._loaded = agent.inspect(session, request)
            except (InfraError, ValueError) as error:  # another version may answer in another way
                self._loaded.note("the", "config", f"could not be checked: {error}")
        return ended

    def findings(self, request: Conversation) -> dict[str, Any]:
        """Fields of `Preflight`."""
        messages = [message.text for message in request.messages]
        prompt = self._general("\n".join([request.system, *messages]))
        tools = self._general(json.dumps(sorted(map(asdict, request.tools), key=lambda tool: tool["name"])))
        reached: dict[bytes, str] = {}  # a link or a copy is named once
        for name, content in self._guidance.items():
            if _reached(name, content, request):
                reached.setdefault(content, name)
        taken = list(reached.values())
        return {
            "messages": messages,
            "skills": offered_skills(request),
            "prompt_chars": len(prompt),
            "tool_chars": sum(len(t.name + t.description + json.dumps(t.schema)) for t in request.tools),
            "fingerprint": digest(VARYING.sub("", prompt + tools)),
            "config_hash": self._arm.config_hash,
            "loaded": self._loaded.kept,
            "dropped": [
                *self._loaded.dropped,
                *_unfollowed_links(self._arm.setup.arm.folder),
                *self._overlooked(taken),
            ],
            "from_workspace": taken,
        }

    def _overlooked(self, taken: Collection[str]) -> Iterator[str]:
        """An agent reads one instruction file in place of another. That is a doubt only if it reads none."""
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
    found = {
        name: [
            place for place, text in texts.items() if re.search(_pattern(name), SUBAGENT_TOOLS.sub("", text))
        ]
        for name in sorted(hidden)
    }
    return {name: places for name, places in found.items() if places}


def _pattern(name: str) -> str:
    escaped = re.escape(name)
    if not (name.isalpha() and name[1:].islower()) or name.startswith("web"):
        return rf"\b{escaped}\b"
    return (f"{AS_A_NAME}|{AS_A_PROPER_NAME}" if name.istitle() else AS_A_NAME).format(escaped)


def _reached(name: str, content: bytes, request: Conversation) -> bool:
    if (path := PurePosixPath(name)).name == "SKILL.md":
        return not {path.parent.name, declared_name(content)}.isdisjoint(offered_skills(request))
    return arrived(content, request)


def _unfollowed_links(folder: Path) -> Iterator[str]:
    for name in files_under(folder):
        if not (folder / name).is_file() and "node_modules/" not in name:
            yield f"link {name} leads to no file, and is left out. Copy what it points to"


def account(arms: Mapping[str, Preflight], baseline: str | None, new: Collection[str]) -> Iterator[str]:
    """Lines for the terminal, about the `new` arms. Nothing, unless some arm has something to load."""
    if not any(arm.config_hash or arm.dropped or arm.from_workspace for arm in arms.values()):
        return
    baseline = baseline if baseline and baseline in arms else next(iter(arms))
    for name in sorted(new, key=lambda name: name != baseline):
        arm = arms[name]
        nothing = " nothing that shows" if arm.config_hash else " no config of its own"
        loaded = arm.loaded | ({"workspace": arm.from_workspace} if arm.from_workspace else {})
        yield f"{name} loaded:" + ("" if loaded else nothing)
        yield from (f"  {kind:<13} {_some(names)}" for kind, names in loaded.items())
    for name in (name for name in arms if name != baseline and (name in new or baseline in new)):
        yield f"First request of {name} against {baseline}:"
        yield from (f"  {what:<13} {how}" for what, how in _differences(arms[name], arms[baseline]).items())
    yield from (f"Warning: {doubt}" for doubt in doubts(arms))


def _differences(arm: Preflight, base: Preflight) -> dict[str, str]:
    reworded = [name for name, tool in arm.tools.items() if base.tools.get(name, tool) != tool]
    return {
        "prompt": _size(arm.prompt_chars, base.prompt_chars),
        "tool texts": _size(arm.tool_chars, base.tool_chars),
        "tools": _names(arm.tools, base.tools) + (f"; reworded: {_some(reworded)}" if reworded else ""),
        "skills": _names(arm.skills, base.skills),
    } | (
        {"workspace": _names(arm.from_workspace, base.from_workspace)}
        if arm.from_workspace or base.from_workspace
        else {}
    )


def _size(size: int, base: int) -> str:
    return f"{size:,} characters against {base:,} ({size - base:+,})"


def _names(names: Collection[str], base: Collection[str]) -> str:
    changes = {"adds": [n for n in names if n not in base], "lacks": [n for n in base if n not in names]}
    return (
        "; ".join(f"{verb} {_some(some)}" for verb, some in changes.items() if some)
        or f"the same {len(names)}"
    )


def _some(names: list[str]) -> str:
    return ", ".join(names[:SHOWN]) + (f" and {len(names) - SHOWN} more" if len(names) > SHOWN else "")
