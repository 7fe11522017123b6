"""What a project offers: its arms, tasks, agents and experiments. Nothing is run, fetched or installed."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from agentlab.agents import AGENTS
from agentlab.agents.protocol import Agent
from agentlab.config.arm import Arm, ArmSettings, load_arm
from agentlab.config.experiment import Experiment, ExperimentSettings, load_experiment
from agentlab.core.errors import UserError, choices
from agentlab.core.project import Kind, Project
from agentlab.runner.arm import prepare
from agentlab.runner.selection import project_tasks, task_folders
from agentlab.sandbox.programs import NotInstalled, Platform, host, looking_only
from agentlab.tasks.kinds import load_task


def listing(topic: str, project: Project) -> tuple[list[list[str]], dict[str, str]]:
    """A table under its heading, and by name why the others are broken."""
    if topic not in TOPICS:
        raise UserError(f"there is no list of {topic!r}. {choices(topic, TOPICS)}")
    heading, cells = TOPICS[topic]
    rows, broken = [heading.split(", ")], {}
    for name, source in _entries(topic, project):
        try:
            rows.append([name, *("-" if cell is None else str(cell) for cell in cells(source, project))])
        except (UserError, OSError) as error:
            broken[name] = str(error)
    return rows, broken


def _entries(topic: str, project: Project) -> list[tuple[str, Path | str]]:
    if topic == "agents":
        return [(name, name) for name in AGENTS]
    kind: Kind = "arm" if topic == "arms" else "experiment"
    return sorted((project_tasks(project) if topic == "tasks" else project.available(kind)).items())


def stock_agent(name: str, project: Project) -> Agent:
    """The agent at its default version. It gets no edit tools, since the built-in one has none of its own."""
    nowhere = project.root / "arms" / ".stock"
    experiment = Experiment("stock", nowhere, project, ExperimentSettings())
    return prepare(Arm(name, nowhere, ArmSettings(agent=name, tools=[])), experiment, {}).agent


def is_installed(install: Callable[[Platform], object]) -> bool:
    try:
        with looking_only():
            install(host())
    except NotInstalled:
        return False
    return True


def _agent(name: str, project: Project) -> tuple[object, ...]:
    agent = stock_agent(name, project)
    return agent.version, "yes" if is_installed(agent.install) else "on first use"


def _arm(path: Path, _: Project) -> tuple[object, ...]:
    settings = load_arm(path).settings
    if settings.command is None and settings.agent not in (None, *AGENTS):
        raise UserError(f"{path}: unknown agent {settings.agent!r}. {choices(settings.agent or '', AGENTS)}")
    return settings.agent or ("command" if settings.command else "any"), settings.description


def _task(path: Path, _: Project) -> tuple[object, ...]:
    about = load_task(path).about
    return about.language, about.difficulty, about.category, about.tests, about.title


def _experiment(path: Path, project: Project) -> tuple[object, ...]:
    experiment = load_experiment(path)
    settings = experiment.settings
    arms = [project.path_of("arm", name) for name in experiment.arms]
    if settings.dataset or settings.repository:
        tasks: object = "data set" if settings.dataset else "mined"
    else:
        tasks = sum(len(task_folders(project, name)) for name in experiment.tasks)
    return len(arms), tasks, settings.attempts, settings.description


TOPICS: dict[str, tuple[str, Callable[[Any, Project], tuple[object, ...]]]] = {
    "experiments": ("EXPERIMENT, ARMS, TASKS, ATTEMPTS, DESCRIPTION", _experiment),
    "arms": ("ARM, AGENT, DESCRIPTION", _arm),
    "tasks": ("TASK, LANGUAGE, DIFFICULTY, CATEGORY, TESTS, TITLE", _task),
    "agents": ("AGENT, DEFAULT VERSION, INSTALLED", _agent),
}
