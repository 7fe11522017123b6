"""An arm made ready to run: its agent, model, tools and config, and the hashes by which a change is noticed."""

import ast
import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, date, datetime
from functools import cache
from pathlib import Path

import agentlab
from agentlab.agents import AGENTS
from agentlab.agents.command import CommandAgent
from agentlab.agents.launch import Binary
from agentlab.agents.loaded import SETTINGS_FILES
from agentlab.agents.opencode import OpenCode
from agentlab.agents.protocol import OWN_EDITOR, Agent, AgentSetup
from agentlab.config.arm import ARM_FILE, Arm, ArmSettings
from agentlab.config.experiment import Experiment
from agentlab.config.settings import Limits, ModelName
from agentlab.config.stacks import INSTRUCTIONS, acting
from agentlab.core.errors import UserError, choices
from agentlab.core.hashing import digest
from agentlab.core.records import ArmEntry
from agentlab.edits.symbols import SymbolFinder
from agentlab.edits.toolbox import Toolbox
from agentlab.gateway.policy import Policy
from agentlab.gateway.prices import Pricer, price_of
from agentlab.gateway.providers import ALL_WIRES, resolve
from agentlab.sandbox.protocol import Overlay
from agentlab.tasks.harbor import HarborTask
from agentlab.tasks.protocol import Task

PACKAGE = Path(agentlab.__file__).parent
TOOL_CODE = ("edits/**/*.py", "gateway/tools.py")  # what decides all that a tool does and answers
# What every agent is told. It names no tool, so that it favours no arm.
RULES = (
    "The repository is the current directory. Make the change there, and finish on your own: "
    "nobody will answer questions. Do not use the web or install packages."
)
HARBOR_RULES = "Finish on your own: nobody will answer questions."  # many such tasks are about installing


def prompt_for(task: Task) -> str:
    return f"{task.prompt}\n\n{HARBOR_RULES if isinstance(task, HarborTask) else RULES}\n"


@dataclass(frozen=True)
class PreparedArm:
    setup: AgentSetup
    agent_name: str
    agent: Agent
    pricer: Pricer | None
    build: str | None = None  # a hash of the arm's own binary, whose version a rebuild leaves as it was
    overlay: Overlay = field(default_factory=Overlay)  # read once, so an edit in mid-run cannot mix in
    parts: Mapping[str, str] = field(default_factory=dict)  # hashes of what it takes from elsewhere

    @property
    def name(self) -> str:
        return self.setup.arm.name

    @property
    def settings(self) -> ArmSettings:
        return self.setup.arm.settings

    @property
    def secrets(self) -> list[str]:
        """The values that the arm passes on by name, which must not stay in a run folder."""
        return list(self.setup.env.values()) if isinstance(self.settings.env, list) else []

    @property
    def has_config(self) -> bool:
        return bool(acting(self.setup.config_files()) or self.setup.profile)

    @property
    def models(self) -> list[str]:
        """The ids of all that it may call."""
        model = self.setup.model
        auxiliary = (name.removeprefix(f"{model.provider}/") for name in self.settings.auxiliary_models)
        return sorted({model.id, *auxiliary})

    @property
    def config_hash(self) -> str | None:
        """Of its set-up: the agent's config and the changes to the workspace. None if it has neither."""
        files, profile = self.setup.config_files(), self.setup.profile
        config = digest(_digests(files), profile) if self.has_config else None
        return digest(config, *changes) if (changes := self._changes()) else config

    def _changes(self) -> list[object]:
        """The overlay, for a hash. It adds nothing to that of an arm without one."""
        files, remove = self.overlay.files, self.overlay.remove
        return [_digests(files), list(remove)] if files or remove else []

    def priced_on(self, day: date | None) -> "PreparedArm":
        """With the listed prices of a run that began on that day. None leaves those of today."""
        return replace(self, pricer=replace(self.pricer, day=day)) if self.pricer and day else self

    def toolbox(self, symbols: SymbolFinder) -> Toolbox:
        return _toolbox(self.setup.arm, symbols)

    def policy(self, limits: Limits) -> Policy:
        setup, expected = self.setup, self.agent.expected
        return Policy(
            frozenset(self.models),
            setup.provider.wires if setup.provider else ALL_WIRES,
            expected.required,
            expected.hidden,
            limits,
            expected.aliases,
            expected.watched,
            self.settings.calls_tools,
        )

    def entry(self) -> ArmEntry:
        """Its line in the run's manifest. The hash covers the tools' wording, which the model sees."""
        settings = self.settings
        files = _digests(self.setup.config_files())
        if settings.binary and self.build:
            files[settings.binary] = self.build
        listed_apart = {"description", "agent", "agent_version", "model", "workspace"}
        own = settings.model_dump(exclude=listed_apart, exclude_defaults=True)
        served = [tool.name for tool in self.setup.tools]
        return ArmEntry(
            hash=digest(own, files, [asdict(tool) for tool in self.setup.tools], *self._changes()),
            description=settings.description,
            agent=self.agent_name,
            agent_version=self.agent.version,
            model=str(self.setup.model),
            tools=settings.native_tools + served if self.setup.chooses_tools else None,
            network=settings.network,
            config_hash=self.config_hash,
            profile=self.setup.profile,
            parts=dict(self.parts),
        )


def prepare(arm: Arm, experiment: Experiment, environ: Mapping[str, str] | None = None) -> PreparedArm:
    """Refuses, with a UserError, whatever could not run. It installs nothing."""
    settings, environ = experiment.settings, experiment.project.environ() if environ is None else environ
    agent_name, kind = _agent(arm, settings.agent)
    tools = _toolbox(arm, None).specs
    overlay = Overlay(arm.workspace_files(), arm.settings.workspace.remove)
    # A rehearsal never spends money, whatever model an arm names.
    own_model = None if experiment.model.synthetic else arm.settings.model
    model = ModelName.parse(own_model) if own_model else experiment.model
    if model.synthetic != experiment.model.synthetic:
        raise UserError(f"{arm.source}: a rehearsed arm cannot be compared with real ones. Remove 'model'.")
    provider = None if model.synthetic else resolve(model, settings.providers, environ)
    model_settings = settings.models.get(str(ModelName(model.provider, model.id)))
    inherits = agent_name == settings.agent and not arm.settings.binary
    version = arm.settings.agent_version or (settings.agent_version if inherits else None)
    env = _variables(arm, environ, provider.key if provider else None)
    shared, profile = shared_files(experiment, agent_name), arm.settings.profile
    setup = AgentSetup(arm, version, model, model_settings, provider, tools, env, profile, shared)
    # The experiment's profile holds where this arm's config defines it, as if arm.toml had named it.
    if settings.profile and settings.profile in kind.profiles(setup.config_files()):
        setup = replace(setup, arm=arm.changed(profile=settings.profile), profile=settings.profile)
    pricer = price_of(model, model_settings, settings.models, datetime.now(UTC).date())
    agent = kind(setup)
    has_loose_editor = isinstance(agent, OpenCode) and OWN_EDITOR in arm.settings.native_tools
    if not (arm.settings.loose_edits or has_loose_editor):
        raise setup.refusal("'loose_edits' is only for OpenCode with native_tools = [\"edit\"]. Remove it.")
    build = Binary(arm, arm.settings.binary).digest if arm.settings.binary else None
    return PreparedArm(setup, agent_name, agent, pricer, build, overlay, parts_of(setup, agent_name, agent))


def _agent(arm: Arm, default: str) -> tuple[str, type[Agent]]:
    """With a `command`, the key `agent` is only the name under which the tables list it."""
    if arm.settings.command is not None:
        return arm.settings.agent or "command", CommandAgent
    if not arm.settings.calls_tools:
        raise UserError(f"{arm.source}: 'calls_tools' is only for an arm with a 'command'. Remove it.")
    name = arm.settings.agent or default
    if name not in AGENTS:
        place = f"{arm.source}: " if arm.settings.agent else ""
        raise UserError(f"{place}unknown agent {name!r}. {choices(name, AGENTS)}")
    return name, AGENTS[name]


def _toolbox(arm: Arm, symbols: SymbolFinder | None) -> Toolbox:
    try:
        return Toolbox(arm.settings.tools or [], arm.settings.tool, symbols, folder=arm.folder)
    except ValueError as error:
        raise UserError(f"{arm.source}: {error}") from None


def _variables(arm: Arm, environ: Mapping[str, str], key: str | None) -> dict[str, str]:
    wanted = arm.settings.env
    if isinstance(wanted, list):
        if missing := [name for name in wanted if name not in environ]:
            raise UserError(f"{arm.source}: 'env' passes on {missing[0]}, which is not set. Add it to .env.")
        wanted = {name: environ[name] for name in wanted}
    if leaking := [name for name, value in wanted.items() if key and key in value]:
        raise UserError(
            f"{arm.source}: {leaking[0]} in 'env' holds the model's key, which stays outside. Remove it."
        )
    return wanted


def shared_path(experiment: Experiment) -> Path | None:
    if not (named := experiment.settings.shared_config):
        return None
    path, root = experiment.project.root / Path(named).expanduser(), experiment.project.root
    if not path.exists():
        raise UserError(f"{experiment.source}: shared_config names {path}, which does not exist. Create it.")
    if root.resolve().is_relative_to(path.resolve()):
        raise UserError(
            f"{experiment.source}: shared_config holds the whole project, with its keys and hidden tests. "
            "Give it a folder of its own."
        )
    if path.name == ARM_FILE or (path / ARM_FILE).exists():
        raise UserError(f"{path}: an {ARM_FILE} cannot be shared. Put its settings in each arm's own.")
    return path


def shared_files(experiment: Experiment, agent: str = "") -> dict[str, bytes]:
    if (path := shared_path(experiment)) is None:
        return {}
    if path.is_dir():
        return Arm(path.name, path, ArmSettings()).config_files()
    keeps_name = agent not in AGENTS or path.name in (*SETTINGS_FILES, *INSTRUCTIONS)
    names = {} if keeps_name else AGENTS[agent].config_names
    return {names.get(path.suffix, path.name): path.read_bytes()}


def shared_hash(experiment: Experiment) -> str | None:
    return digest(_digests(files)) if (files := shared_files(experiment)) else None


def parts_of(setup: AgentSetup, agent_name: str, agent: Agent) -> dict[str, str]:
    """Hashes of what an arm takes from outside its own files, by the names that a refusal gives them.

    An address is hashed too, since it may name an account.
    """
    parts = {"agentlab's prompt": digest(RULES, HARBOR_RULES)}
    if isinstance(agent, CommandAgent):
        parts[f"the program of arm {setup.arm.name}"] = agent.digest
    else:
        code = (f"agents/{pattern}" for pattern in agent.code)
        parts[f"agentlab's set-up of the agent {agent_name}"] = _code_digest(*code)
        if binary := setup.arm.settings.binary:
            parts[f"the program of arm {setup.arm.name}"] = Binary(setup.arm, binary).whole_digest
    if setup.tools:
        parts["the code of agentlab's edit tools"] = _code_digest(*TOOL_CODE)
    if provider := setup.provider:
        parts[f"the base URL of provider {provider.name}"] = digest(provider.base_url)
    return parts


@cache
def _code_digest(*patterns: str) -> str:
    files = sorted(path for pattern in patterns for path in PACKAGE.glob(pattern))
    return digest([_meaning(path) for path in files])


def _meaning(path: Path) -> object:
    """Python without its comments and layout. Not `ast.dump`, whose text differs between versions of Python."""
    text = path.read_text("utf-8")
    if path.suffix != ".py":
        return text
    parts: list[object] = [ast.parse(text)]
    said: list[object] = []
    for part in parts:  # it grows as it is read, which is four times as quick as `ast.walk`
        if isinstance(part, ast.AST):
            parts += [getattr(part, name) for name in part._fields]
            said.append(type(part).__name__)
        elif isinstance(part, list):
            parts += part
            said += [len(part)] if part else []  # a later Python may add empty fields
        elif part is not None:
            said.append(repr(part))
    return said


def _digests(files: Mapping[str, bytes]) -> dict[str, str]:
    return {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
