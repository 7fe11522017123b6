"""Recipes for Python: uv installs the project editable, with its test dependencies, and pytest runs the tests."""

import configparser
import re
import shlex
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import PurePosixPath
from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet

from agentlab.mining.recipe import Checkout, Language, Recipe, below, inside
from agentlab.sandbox import toolchain
from agentlab.tasks.paths import role

_PACKAGING = ("pyproject.toml", "setup.py", "setup.cfg")
_OLDEST_MINOR = 8  # uv supports no older Python
_FOR_TESTS = re.compile(r"(^|[-_./])(tests?|testing|pytest)($|[-_./])")
_FOR_DEVELOPMENT = re.compile(r"(^|[-_./])(dev|develop|development|ci|all)($|[-_./])")
_NOT_FOR_TESTS = re.compile(r"doc|rtd|lint|style|typ|mypy|commit|bench|profil|release|build|min\b|gha|pypy")
# An older commit gets these as of a later day: builders that can install editable, and a pytest for its Python.
_BUILDERS = ("setuptools", "wheel", "flit-core", "poetry-core", "hatchling", "setuptools-scm")
_EDITABLE_SINCE = datetime(2022, 10, 1, tzinfo=UTC)
_RUNNER = ("pytest", "pluggy", "py", "attrs", "packaging", "importlib-metadata", "iniconfig", "wcwidth")
_TEST_MODULE = re.compile(r"(^|/)test[^/]*\.py$|_tests?\.py$")
_PYTEST = 'python -m pytest --junitxml="$JUNIT" --continue-on-collection-errors --maxfail=0 --tb=short -q'


@dataclass
class _Declared:
    """What a project declares, by the name that it gives each set of dependencies."""

    extras: list[str]
    groups: list[str]
    files: list[str]
    lists: dict[str, list[str]]
    for_tox: set[str]  # the names that tox installs before the tests

    def arguments(self, *, broad: bool) -> tuple[list[str], list[str]]:
        """The extras, and the other arguments of `pip install`."""

        def named(pattern: re.Pattern[str]) -> set[str]:
            names = (*self.extras, *self.groups, *self.files, *self.lists)
            return {name for name in names if pattern.search(name) and not _NOT_FOR_TESTS.search(name)}

        chosen = named(_FOR_TESTS) | self.for_tox
        if broad or not chosen:
            chosen |= named(_FOR_DEVELOPMENT)
        if broad:
            chosen |= {name for name in self.extras if not _NOT_FOR_TESTS.search(name)}
        others = [f"--group={name}" for name in self.groups if name in chosen]
        others += [f"--requirement={name}" for name in self.files if name in chosen]
        others += [wanted for name, listed in self.lists.items() if name in chosen for wanted in listed]
        return [name for name in self.extras if name in chosen], others


def recipes(checkout: Checkout) -> list[Recipe]:
    folder = checkout.nearest(*_PACKAGING, "requirements.txt")
    texts = {name: checkout.tree.read(folder + name) for name in (*_PACKAGING, "tox.ini")}
    project: dict[str, Any] = {}
    with suppress(tomllib.TOMLDecodeError):
        project = tomllib.loads(texts["pyproject.toml"])
    names = below(folder, list(checkout.tree))
    packaging = "\n".join(texts.values())
    dependencies, minor = _dependencies(project, texts, names), _python(checkout, packaging)
    steps = [f'uv venv --no-config --allow-existing --python 3.{minor} "$ENVIRONMENT"']
    if re.search(r'setuptools[-_]scm|hatch-vcs|versioneer|dynamic-versioning|"scm"', packaging):
        steps.append(f"git tag {checkout.version()}")  # the version is read from a history that is not there
    install = ["uv", "pip", "install", "--no-config", *_later_tools(checkout.date, minor), "pytest"]
    installs = [shlex.join([*install, *rest]) for rest in _alternatives(dependencies, project, names)]
    whole, changed = _test_paths(checkout, folder, packaging)
    root = "src" if any(name.startswith("src/") for name in names) else ""
    visible = shlex.join(["python", "-m", "pytest", *_without_hidden(whole, names)])
    packages = {_package(name) for name in below(folder, checkout.sources) if name.endswith(".py")}
    return [
        Recipe(
            install=inside(folder, command),
            before=steps,
            test=inside(folder, f"{_PYTEST} {shlex.join(whole)}".strip()),
            changed_test=inside(folder, f"{_PYTEST} {shlex.join(changed)}") if changed else None,
            visible_test=inside(folder, visible),
            env={"VIRTUAL_ENV": "$ENVIRONMENT"}
            | ({} if "--editable" in command else {"PYTHONPATH": f"$WORKSPACE/{folder}{root}"}),
            programs=[f"python3.{minor}"],
            packages=sorted(packages),
            last_resort=command not in installs[:2],
        )
        for command in dict.fromkeys(installs)
    ]


def _alternatives(dependencies: _Declared, project: dict[str, Any], names: list[str]) -> list[list[str]]:
    """The test dependencies; then those for development too; then none; last, without installing the project."""
    base = ["--requirement=requirements.txt"] if "requirements.txt" in names else []
    choices = [dependencies.arguments(broad=False), dependencies.arguments(broad=True), ([], [])]
    if not ("setup.py" in names or project.keys() & {"project", "build-system"}):
        return [[*base, *others] for _, others in choices]
    editable = [
        [f"--editable=.[{','.join(extras)}]" if extras else "--editable=.", *base, *others]
        for extras, others in choices
    ]
    declared = "pyproject.toml" if "project" in project or "setup.py" not in names else "setup.py"
    return [*editable, [f"--requirement={declared}", *choices[0][1]]]


def _dependencies(project: dict[str, Any], texts: dict[str, str], names: list[str]) -> _Declared:
    tool, setup_cfg, tox = project.get("tool", {}), _ini(texts["setup.cfg"]), _ini(texts["tox.ini"])
    poetry = tool.get("poetry", {})
    in_setup_py = re.findall(
        r"""["']([\w-]+)["']\s*:|\b(\w+)\s*=\s*\[""", texts["setup.py"].partition("extras_require")[2]
    )
    extras = [
        *project.get("project", {}).get("optional-dependencies", ()),
        *poetry.get("extras", ()),
        *tool.get("flit", {}).get("metadata", {}).get("requires-extra", ()),
        *setup_cfg.get("options.extras_require", ()),
        *(quoted or bare for quoted, bare in in_setup_py),
    ]
    files = [name for name in names if re.fullmatch(r"([\w-]+/)?[\w.-]*require[\w.-]*(/[\w.-]+)?\.txt", name)]
    for_tests = re.search(r"tests_require\s*=\s*\[(.*?)\]\s*[,)\n]", texts["setup.py"], re.S)
    lists = {
        "tests_require": re.findall(
            r"""["']([A-Za-z][\w.\[\]<>=!~, -]*)["']""", for_tests[1] if for_tests else ""
        ),
        "dev": [*poetry.get("dev-dependencies", ()), *tool.get("uv", {}).get("dev-dependencies", ())],
    }
    for name, group in poetry.get("group", {}).items():
        lists[f"{name}-group"] = list(group.get("dependencies", ()))
    lists = {name: listed for name, listed in lists.items() if listed}
    dependencies = _Declared(extras, list(project.get("dependency-groups", ())), files, lists, set())
    run = tox.get("testenv") or tool.get("tox", {}).get("env_run_base", {})
    for key in ("deps", "extras", "dependency_groups"):
        lines: Any = run.get(key, [])
        for line in re.split("\n" if key == "deps" else "[\n,]", lines) if isinstance(lines, str) else lines:
            if not isinstance(line, str) or re.search(r"[{:#]", line) or not (line := line.strip()):
                continue  # for some of tox's environments only
            if key == "deps" and not line.startswith("-"):
                dependencies.lists.setdefault("tox", []).append(line)
                line = "tox"
            dependencies.for_tox.add(line.removeprefix("-r").strip())
    return dependencies


def _ini(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    with suppress(configparser.Error):
        parser.read_string(text)
    return {name: dict(section) for name, section in parser.items()}


def _settled(minor: int) -> datetime:
    """When libraries had caught up with a Python. One comes out each October, and 3.8 did in 2019."""
    return datetime(2011 + minor, 10, 1, tzinfo=UTC) + timedelta(days=120)


def _python(checkout: Checkout, packaging: str) -> int:
    """The minor version: of those installed, the nearest to that of the commit's day. uv fetches one that is not."""
    minors = list(range(_OLDEST_MINOR, datetime.now(UTC).year - 2010))
    stated = re.search(r"""(?:requires-python|python_requires)\s*=\s*["']?([<>=!~][^"'\n]*)""", packaging)
    with suppress(InvalidSpecifier):
        allowed = SpecifierSet(stated[1] if stated else "")
        minors = [minor for minor in minors if allowed.contains(f"3.{minor}.99")] or minors
    older = [minor for minor in reversed(minors) if _settled(minor) <= checkout.date]
    ranked = older + [minor for minor in minors if minor not in older]
    installed = (minor for minor in ranked if checkout.in_container or toolchain.find(f"python3.{minor}"))
    return next(installed, ranked[0])


def _later_tools(date: datetime, minor: int) -> list[str]:
    days = dict.fromkeys(_RUNNER, _settled(minor))
    days |= dict.fromkeys(_BUILDERS, max(_EDITABLE_SINCE, _settled(minor)))
    return [f"--exclude-newer-package={name}={day:%Y-%m-%d}" for name, day in days.items() if date < day]


def _test_paths(checkout: Checkout, folder: str, configuration: str) -> tuple[list[str], list[str]]:
    """What to give pytest for the whole suite, and for the changed tests. It runs unittest's tests too."""
    everything, changed = (
        [name for name in below(folder, names) if role(name) == "test" and _TEST_MODULE.search(name)]
        for names in (list(checkout.after), checkout.tests)
    )
    if "testpaths" in configuration:
        return [], changed
    tops = {name.partition("/")[0] for name in everything}
    if usual := tops & {"tests", "test"}:
        tops = usual | {name.partition("/")[0] for name in changed}
    found_by_pytest = all(re.search(r"(^|/)test_[^/]*$|_test\.py$", name) for name in changed)
    if found_by_pytest or "python_files" in configuration:
        return sorted(tops), changed
    return ["-o", "python_files=test*.py *_test*.py", *sorted(tops)], changed


def _without_hidden(arguments: list[str], names: list[str]) -> list[str]:
    """The agent is not pointed at a path that only the hidden tests bring."""
    tops = {name.partition("/")[0] for name in names}
    return [word for word in arguments if word in tops or word.startswith(("-o", "python_files"))]


def _package(source: str) -> str:
    parts = PurePosixPath(source).with_suffix("").parts
    return parts[1] if parts[0] in ("src", "lib") and len(parts) > 1 else parts[0]


PYTHON = Language(
    {".py": "python", ".pyx": "python"},
    [*_PACKAGING, "tox.ini", "*require*.txt", "requirements/*.txt"],
    [],
    recipes,
)
