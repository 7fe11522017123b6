"""A run's parameters, declared once.

The classes are the bases of an experiment file's tables, so each field is a key. `takes` makes the same fields a
function's arguments or a command's flags, and `notebook_cell` a notebook's parameters. Nothing here imports pydantic,
since `agentlab --help` reads it.
"""

import functools
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypeVar, get_args, get_type_hints


class Bounds:
    """What pydantic's `Field` says of a value, without importing it."""

    def __init__(self, **bounds: float) -> None:
        self._bounds = bounds

    def __get_pydantic_core_schema__(self, source: type, schema_of: Callable[[type], Any]) -> Any:
        return schema_of(source) | self._bounds


Returned = TypeVar("Returned")
Count = Annotated[int, Bounds(gt=0)]
Positive = Annotated[float, Bounds(gt=0, lt=math.inf)]
Share = Annotated[float, Bounds(gt=0, lt=1)]
NameList = Annotated[list[str], Bounds(min_length=1)]


@dataclass(frozen=True)
class Help:
    """What a parameter means, and how a command line spells its value."""

    text: str
    metavar: str | None = None
    kind: type = str  # taken from the annotation


class RunKeys:
    """At the top of an experiment file."""

    arms: Annotated[NameList | None, Help("Arms, separated by commas.")] = None
    tasks: Annotated[NameList | None, Help("Tasks, or folders of them, separated by commas.")] = None
    attempts: Annotated[Count, Help("Attempts of each task in each arm.")] = 1
    model: Annotated[str | None, Help("provider/id[#variant], or rehearsal, which is free.")] = None
    agent: Annotated[str, Help("The agent of the arms that name none.")] = "opencode"
    agent_version: Annotated[str | None, Help("Its version. Default: the pinned one.")] = None
    profile: Annotated[str | None, Help("A named agent, for the arms whose config has it.")] = None
    wave: Annotated[Count | None, Help("Run only this attempt, to merge with others later.")] = None
    executor: Annotated[Literal["threads", "dask"] | None, Help("threads or dask.")] = None
    scheduler: Annotated[str | None, Help("The Dask scheduler's address.")] = None
    sandbox: Annotated[str | None, Help("bubblewrap, docker or local. Default: the first that works.")] = None
    jobs: Annotated[Count | None, Help("How many to run at once. Default: one a core, up to 8.")] = None
    seed: Annotated[int, Help("Sets the trials' order and the rehearsal's slips.")] = 0
    metric: Annotated[str, Help("The primary metric. Default: resolved.")] = "resolved"
    margin: Annotated[Share | None, Help("A difference too small to matter: 0.05 is 5 points.", "X")] = None
    stop_early: Annotated[bool | None, Help("Drop an arm once its verdict is sure or hopeless.")] = None
    planned_tasks: Annotated[
        Count | None, Help("The most tasks that the run may grow to, looking as it goes.")
    ] = None
    pilot: Annotated[bool, Help("Pay for a run even if it is too small for a verdict.")] = False
    out: Annotated[str | None, Help("The run folder.", "RUN_FOLDER")] = None


class LimitKeys:
    """Under [limits]."""

    max_cost: Annotated[float, Bounds(gt=0), Help("Dollars in all, or inf. Default: 5.", "USD")] = 5.0
    timeout_s: Annotated[
        Positive | None, Help("Seconds for one trial. Default: the task's own.", "SECONDS")
    ] = None


class RepositoryKeys:
    """Under [repository]."""

    repo: Annotated[str | None, Help("Mine the tasks from this git folder or URL.")] = None
    limit: Annotated[Count, Help("How many tasks to mine, newest first. Default: 50.")] = 50
    since: Annotated[str | None, Help("Mine no commit from before this day.", "DATE")] = None
    path: Annotated[NameList | None, Help("Mine only commits that change source under these paths.")] = None
    setup: Annotated[str | None, Help("Installs the dependencies. Default: worked out.", "COMMAND")] = None
    test: Annotated[str | None, Help("Runs the tests and writes $JUNIT. Default: worked out.", "COMMAND")] = (
        None
    )
    describe: Annotated[str | None, Help("A model that writes the tasks' prompts.", "MODEL")] = None


class MiningKeys:
    """Under [repository] too. Of the commands, only `mine` takes them."""

    having: Annotated[NameList | None, Help("Only commits that start with one of these files.")] = None
    image: Annotated[str | None, Help("A container image to install and test in.")] = None
    test_timeout_s: Annotated[Positive, Help("Seconds for one test run. Default: 300.", "SECONDS")] = 300
    partial: Annotated[bool, Help("Go on without submodules and LFS files.")] = False


class ForkKeys:
    """Of `fork` alone. They are in no file."""

    arm: Annotated[str, Help("The arm whose trials are forked.", "ARM")]
    task: Annotated[str, Help("The trial's task. With --at: only these tasks.", "TASK")]
    attempt: Annotated[int, Help("Its attempt. Default: 1, or with --at all.")]
    step: Annotated[int, Help("The last reply to replay. The change holds for its calls.")]
    at: Annotated[str, Help("Fork each trial at its first non_exact, retry_loop ...", "EVENT")]
    into: Annotated[str, Help("The change: the edit tools of this arm.", "ARM")]
    message: Annotated[str, Help("The change: this is said to the model.", "TEXT")]
    model: Annotated[str, Help("The change: this model goes on.", "PROVIDER/ID")]
    attempts: Annotated[int, Help("Forks of a trial in each arm. Default: 10 of one, 3 of many.")]
    out: Annotated[str, Help("The forks' run folder. Default: in RUN/forks/.", "FOLDER")]
    experiment: Annotated[str, Help("The run's experiment file, if not in data/experiments.", "FILE")]


def _declared(*tables: type) -> dict[str, Help]:
    hints = (item for table in tables for item in get_type_hints(table, include_extras=True).items())
    return {name: _typed(hint.__metadata__[-1], hint) for name, hint in hints}


def _typed(key: Help, hint: Any) -> Help:
    while inner := get_args(hint):
        hint = inner[0]
    kind = hint if hint in (int, float, bool) else str
    return Help(key.text, "N" if kind is int else key.metavar, kind)


def of_run(names: str) -> dict[str, Help]:
    return {name: OF_RUN[name] for name in names.split()}


OF_RUN = _declared(RunKeys, LimitKeys, RepositoryKeys)
OF_FETCH = of_run("arms tasks agent sandbox jobs") | _declared(RepositoryKeys)
OF_FORK = _declared(ForkKeys) | of_run("max_cost jobs pilot")
OF_MATRIX = of_run("arms tasks attempts model agent_version profile timeout_s max_cost sandbox jobs pilot")
OF_MINE = _declared(RepositoryKeys, MiningKeys) | of_run("max_cost sandbox jobs")


def takes(
    keys: Mapping[str, Help], hint: Callable[[str, Help], object] = lambda *_: inspect.Parameter.empty
) -> Callable[[Callable[..., Returned]], Callable[..., Returned]]:
    """Spell out a function's `**parameters` as these names, for help, completion and a TypeError on any other."""

    def decorate(function: Callable[..., Returned]) -> Callable[..., Returned]:
        written = inspect.signature(function)
        own = {name: each for name, each in written.parameters.items() if each.kind != each.VAR_KEYWORD}
        derived = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=hint(name, key))
            for name, key in keys.items()
            if name not in own
        ]
        signature = written.replace(parameters=[*own.values(), *derived])

        @functools.wraps(function)
        def checked(*arguments: Any, **keywords: Any) -> Returned:
            signature.bind(*arguments, **keywords)
            return function(*arguments, **keywords)

        checked.__signature__ = signature  # type: ignore[attr-defined]
        return checked

    return decorate


def parameters(variables: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a notebook's variables that are a run's parameters: `lab.run(**lab.parameters(globals()))`."""
    return {name: variables[name] for name in OF_RUN if name in variables}


def notebook_cell(keys: Mapping[str, Help]) -> list[str]:
    """A line for each, as papermill reads them. None leaves the experiment's own value."""
    return [f"{name} = None  # {key.text}" for name, key in keys.items()]
