"""Examine this machine and a project. It installs nothing, runs no agent and contacts no provider."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from agentlab.agents import AGENTS
from agentlab.agents.launch import Binary
from agentlab.commands.catalog import is_installed, stock_agent
from agentlab.config.experiment import Experiment, load_experiment
from agentlab.config.settings import ModelName
from agentlab.config.validation import Problems
from agentlab.core.errors import InfraError, UserError
from agentlab.core.project import Project, cache_root
from agentlab.gateway import providers
from agentlab.runner import language_servers
from agentlab.runner.plan import make_plan, prepare_arms
from agentlab.runner.run import languages_to_serve
from agentlab.sandbox import SANDBOXES, SandboxKind, choose
from agentlab.sandbox.disk import MIN_FREE_BYTES
from agentlab.sandbox.programs import Platform, install_ripgrep

OLDEST_NODE = 20
AMPLE_BYTES = 3 * 10**9  # all the agents, and room for their trials
GET_NODE = f"Install Node.js {OLDEST_NODE} or newer."
LOGINS = (
    "Subscription logins (Claude, ChatGPT, `opencode auth`) are not used: an agent gets an empty home, "
    "and reaches its model through the gateway, with an API key."
)


class Check(NamedTuple):
    state: Literal["ok", "note", "fail"]  # a note is for what may be absent in good health
    name: str
    detail: str  # with the fix, unless it is ok


def examine(project: Project) -> dict[str, list[Check]]:
    """By topic."""
    ripgrep = _installation(
        "ripgrep", install_ripgrep, "agentlab's own copy", "agentlab's own copy is installed"
    )
    agents = {name: stock_agent(name, project) for name in AGENTS}
    return {
        "Programs": [_program("git", "Install git."), _node(), _program("npm", GET_NODE), ripgrep],
        "Agents": [
            _installation(name, one.install, one.version, one.version) for name, one in agents.items()
        ],
        "Sandboxes": list(map(_sandbox, SANDBOXES.values())),
        "Language servers": list(map(_language_server, language_servers.LANGUAGES)),
        "Keys": list(_keys(project)),
        "Disk": [
            _room("runs", project.root / "data" / "runs", "work in a project on another disk"),
            _room("cache", cache_root(), "set AGENTLAB_CACHE"),
            _room("scratch", Path(tempfile.gettempdir()), "set TMPDIR"),
        ],
    }


def obstacles(name: str | None, checks: dict[str, list[Check]]) -> list[str]:
    """What would stop `agentlab study` of this experiment, each with its fix."""
    found = [f"{check.name}: {check.detail}" for check in checks["Disk"] if check.state == "fail"]
    try:
        _vet(load_experiment(name))
    except (UserError, InfraError) as error:
        found.append(str(error))
    return found


def _vet(experiment: Experiment) -> None:
    """Planning would ask an arm's own binary for its version, and fetch a data set, so those are left out."""
    settings, plain = experiment.settings, []
    for name in experiment.arms:
        if binary := (arm := experiment.arm(name)).settings.binary:
            Binary(arm, binary)
        else:
            plain.append(name)
    experiment, problems = experiment.changed(arms=plain), Problems()
    with problems.collect():
        if settings.dataset:
            choose(settings.sandbox or "docker")
        elif plain:
            plan = make_plan(experiment)
            lacking = map(language_servers.problem, languages_to_serve(plan.arms, plan.tasks))
            if said := "\n".join(filter(None, lacking)):
                raise UserError(said)
            if any(task.about.language == "javascript" for task in plan.tasks) and not plan.sandbox.images:
                _require(_node())
    with problems.collect():
        if plain and not all(is_installed(arm.agent.install) for arm in prepare_arms(experiment)):
            _require(_program("npm", GET_NODE))
    problems.raise_all()


def _require(check: Check) -> None:
    if check.state == "fail":
        raise UserError(f"{check.name}: {check.detail}")


def _program(name: str, fix: str) -> Check:
    if (path := shutil.which(name)) is None:
        return Check("fail", name, f"not on PATH. {fix}")
    try:
        said = subprocess.run([path, "--version"], input=b"", capture_output=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        said = b""
    if version := re.search(rb"\d+(\.\d+)+", said):
        return Check("ok", name, version[0].decode())
    return Check("fail", name, f"`{path} --version` gives no version. {fix}")


def _node() -> Check:
    check = _program("node", GET_NODE)
    if check.state == "ok" and int(check.detail.partition(".")[0]) < OLDEST_NODE:
        return Check("fail", "node", f"{check.detail} is too old. {GET_NODE}")
    return check


def _installation(name: str, install: Callable[[Platform], object], what: str, if_there: str) -> Check:
    if is_installed(install):
        return Check("ok", name, if_there)
    if shutil.which("npm"):
        return Check("note", name, f"{what} will be installed from npm on first use")
    return Check("fail", name, f"{what} is not installed, and that needs npm. {GET_NODE}")


def _sandbox(kind: SandboxKind) -> Check:
    if problem := kind.problem():
        return Check("fail", kind.name, problem)
    caveat = "" if kind.isolates else ", but isolates nothing: a real model runs there only if you name it"
    return Check("ok", kind.name, f"works{caveat}")


def _language_server(name: str) -> Check:
    if problem := language_servers.problem(name):
        return Check("fail", name, problem)
    return _installation(name, lambda _: language_servers.ensure([name]), "it", "installed")


def _keys(project: Project) -> Iterator[Check]:
    try:
        environ = project.environ()
    except UserError as error:
        yield Check("fail", ".env", str(error))
        return
    for name in providers.KNOWN:
        if name in providers.LOCAL:
            continue
        try:
            provider = providers.resolve(ModelName(name, "*"), {}, environ)
            yield Check("ok", name, f"{provider.key_env} is set (not tried)")
        except UserError as error:
            unset = str(error).removeprefix(f"model {name}/* needs a key, and ")
            yield Check("fail" if unset == str(error) else "note", name, unset)


def _room(name: str, folder: Path, other_fix: str) -> Check:
    nearest = next(path for path in (folder, *folder.parents) if path.exists())
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        why = f"{nearest} cannot be written: {error.strerror}"
        return Check("fail", name, f"{why}. Correct that, or {other_fix}.")
    free = shutil.disk_usage(nearest).free
    detail = f"{free / 10**9:.1f} GB free at {folder}"
    if free >= AMPLE_BYTES:
        return Check("ok", name, detail)
    state: Literal["note", "fail"] = "fail" if free < MIN_FREE_BYTES else "note"
    return Check(state, name, f"only {detail}. Free some space, or {other_fix}.")
