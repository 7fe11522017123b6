"""Recipes for Node: the project's own package manager installs, and its `test` script says how the tests run."""

import json
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from typing import Any

from agentlab.mining.recipe import Checkout, Language, Recipe, below, inside
from agentlab.tasks.paths import SCRIPT_SUFFIX

_LOCKS = ("package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock")
_PNPM_BY_LOCK = {"5.3": "6.35.1", "5.4": "7.33.7", "6.0": "8.15.9", "6.1": "8.15.9"}
_PNPM, _YARN, _JEST_JUNIT = "9.15.9", "1.22.22", "16.0.0"
_TOOL = 'npm_config_before= npm install --global --prefix "$ENVIRONMENT" --ignore-scripts'
# The project's own install scripts would build it, and a build of another commit must not be tested.
_BUILD_ADD_ONS = (
    "find node_modules -name binding.gyp | sed 's|/binding.gyp$||; s|.*node_modules/||' "
    "| xargs -r npm rebuild || true"
)
_NOT_A_BUILD = re.compile(r"lint|type|doc|format|prettier|\bman\b|clean|reset|cover|size|check|test:|dts")
_BUILD = re.compile(r"build|compile|bundle|generate|^pretest$")
# Flags that choose another report, stop early or do more than run the tests.
_UNWANTED = re.compile(
    r"--?(watch\w*|w|bail|b|(no-|check-)?coverage.*|typecheck.*|run|100|.*-test-coverage|verbose|runInBand)(=.*)?"
)
_UNWANTED_WITH_VALUE = re.compile(r"(-R|-O|--(test-)?reporter[\w-]*|--outputFile[\w.]*|--maxWorkers)(=.*)?")
_TAKES_VALUE = re.compile(
    r"-[rtuscj]|--(require|import|(experimental-)?loader|config|timeout|ui|slow|file|project|env(ironment)?|dir|root"
    r"|extension|compilers|opts|ignore|exclude|conditions|selectProjects|pool|mode|grep)"
)
_JEST_NAMES = (
    "JEST_JUNIT_CLASSNAME={{filepath}} JEST_JUNIT_TITLE='{{classname}} {{title}}' "
    "JEST_JUNIT_REPORT_TEST_SUITE_ERRORS=true JEST_JUNIT_OUTPUT_FILE={report} "
)
_REPORTING = {
    "vitest": "{start} --reporter=default --reporter=junit --outputFile={report} {rest}",
    # With one worker, tests would run in Jest's own process, and see these flags as theirs.
    "jest": _JEST_NAMES + '{start} --reporters="$ENVIRONMENT/lib/node_modules/jest-junit" '
    "--coverage=false --ci --maxWorkers=2 {rest}",
    "mocha": "{start} --reporter xunit -O output={report} {rest}",
    "node": "{start} --test-reporter=spec --test-reporter-destination=stdout "
    "--test-reporter=junit --test-reporter-destination={report} {rest}",
    "tap": "{start} --reporter=tap --jobs=1 {rest} >{report}",
    "ava": "{start} --tap {rest} >{report}",
    "tape": "{start} {rest} >{report}",
}


@dataclass(frozen=True)
class _Runner:
    """One call of a test runner, in words as the shell has them."""

    name: str
    start: list[str]
    flags: list[str]
    paths: list[str]

    def command(self, report: str | None = None, paths: Sequence[str] = ()) -> str:
        start, rest = " ".join(self.start), " ".join([*self.flags, *(paths or self.paths)])
        form = _REPORTING[self.name] if report else "{start} {rest}"
        return form.format(start=start, rest=rest, report=report).strip()


def recipes(checkout: Checkout) -> list[Recipe]:
    folder = checkout.nearest("package.json")
    installed_at_top = any(name in checkout.tree for name in _LOCKS) or "workspaces" in _package(checkout, "")
    root = "" if installed_at_top else folder
    own = _package(checkout, folder)
    if "test" not in own.get("scripts", {}):
        folder = root
    package = _package(checkout, folder)
    scripts = package.get("scripts", {})
    versions = package.get("dependencies", {}) | package.get("devDependencies", {})
    steps = list(_steps(scripts, "test"))
    called = [found for _, words in steps if (found := _runner(words, versions))]
    runners = list({runner.command(): runner for runner in called or _implied(checkout, versions)}.values())
    tools = [f"{_TOOL} jest-junit@{_JEST_JUNIT}"] if any(runner.name == "jest" for runner in runners) else []
    files = [shlex.quote(name) for name in below(folder, checkout.tests) if _is_test_module(name)]

    def command(builds: Sequence[str], chosen: list[_Runner], paths: Sequence[str] = ()) -> str:
        reports = ['"$JUNIT"'] if len(runners) == 1 else [f".report-{n}.xml" for n in range(len(chosen))]
        calls = [runner.command(report, paths) for runner, report in zip(chosen, reports, strict=True)]
        return inside(folder, "; ".join([*builds, *calls]))

    all_builds = dict.fromkeys([_builds(steps), _builds(_steps(scripts, "build"))])
    return [
        Recipe(
            install=inside(root, install),
            before=tools,
            after=[_BUILD_ADD_ONS],
            test=command(builds, runners) if runners else None,
            changed_test=command(builds, runners[:1], files) if runners and files else None,
            visible_test=inside(folder, " && ".join([*builds, *(runner.command() for runner in runners)])),
            reports=f"{folder}.report-*.xml" if len(runners) > 1 else None,
            env={"YARN_NODE_LINKER": "node-modules"} if "yarnpkg" in install else {},
            programs=["npm", "npx"],
            last_resort=place > 0,
            packages=[own["name"]] if isinstance(own.get("name"), str) else [],
        )
        for place, install in enumerate(_installs(checkout, root))
        for builds in all_builds
    ]


def _package(checkout: Checkout, folder: str) -> dict[str, Any]:
    try:
        found = json.loads(checkout.tree.read(f"{folder}package.json"))
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}


def _installs(checkout: Checkout, root: str) -> list[str]:
    """By the lock file; and without it, since one may be stale or need a newer Node."""
    if f"{root}package.json" not in checkout.tree:
        return ["true"]
    stated = re.match(r"(\w+)@([\w.-]+)", str(_package(checkout, root).get("packageManager", "")))
    version = {stated[1]: stated[2]} if stated else {}
    locked = []
    if lock := checkout.tree.read(f"{root}pnpm-lock.yaml"):
        form = re.search(r"lockfileVersion: '?([\d.]+)", lock)
        wanted = version.get("pnpm", "")
        # Before 8.6 and 7.33 it fails on Node 20, so the last release that reads the same lock file is taken.
        pnpm = _PNPM_BY_LOCK.get(form[1] if form else "") or wanted or _PNPM
        locked = [
            f"{_TOOL} pnpm@{pnpm} && pnpm install --frozen-lockfile --ignore-scripts --config.engine-strict=false"
        ]
    elif "__metadata:" in (lock := checkout.tree.read(f"{root}yarn.lock")):
        yarn = f"@yarnpkg/cli-dist@{version.get('yarn', '4.9.2')}"
        locked = [f"{_TOOL} {yarn} && YARN_ENABLE_SCRIPTS=false yarn install --no-immutable"]
    elif lock:
        locked = [f"{_TOOL} yarn@{_YARN} && yarn install --frozen-lockfile --ignore-scripts --ignore-engines"]
    elif any(root + name in checkout.tree for name in _LOCKS):
        locked = ["npm_config_before= npm ci --ignore-scripts --no-audit --legacy-peer-deps"]
    dated = "npm install --ignore-scripts --no-audit --no-package-lock"
    return [*locked, f"{dated} --prefer-offline || {dated} --force"]


def _steps(
    scripts: Mapping[str, Any], name: str, within: tuple[str, ...] = ()
) -> Iterator[tuple[str, list[str]]]:
    """The commands that a script comes down to, each with the name of the script that holds it."""
    if name in within or not isinstance(scripts.get(name), str):
        return
    yield from _steps(scripts, f"pre{name}", (*within, name))
    words = re.findall(r"""&&|\|\|?|;|(?:"[^"]*"|'[^']*'|[^\s;&|])+""", scripts[name])
    command: list[str] = []
    for word in [*words, ";"]:
        if word not in ("&&", "||", "|", ";"):
            command.append(word)
            continue
        program, *rest = [part.strip("\"'") for part in command if not part.startswith("-")] or [""]
        if program in ("run-s", "run-p", "npm-run-all"):
            called = [other for pattern in rest for other in scripts if fnmatch(other, pattern)]
        else:
            named = [part for part in rest if part not in ("run", "run-script")][:1]
            called = [other for other in named if other in scripts and program in ("npm", "pnpm", "yarn")]
        for other in called:
            yield from _steps(scripts, other, (*within, name))
        if command and not called:
            yield name, command
        command = []


def _builds(steps: Iterable[tuple[str, list[str]]]) -> tuple[str, ...]:
    """What must be built before each run, so that the tests see the workspace's code."""
    commands = [(name, " ".join(words)) for name, words in steps if not _runner(words, {})]
    wanted = [(name, command) for name, command in commands if _BUILD.search(name) or command == "tsc"]
    return tuple(
        command
        for name, command in wanted
        if not _NOT_A_BUILD.search(name)
        and not re.search(r"lint|prettier|--noEmit|^(standard|xo|tsd)\b", command)
    )


def _runner(words: list[str], versions: Mapping[str, Any]) -> _Runner | None:
    """Wrappers such as nyc and cross-env are left out, and variables are kept."""
    for place, word in enumerate(words):
        name = re.sub(r".*/_?|^_|\.js$", "", word)
        if name in ("node", "tsx") and "--test" in words:
            start, name = [word], "node"
        elif name in _REPORTING and name != "node":
            options = [flag for flag in words[:place] if flag.startswith("--experimental")]
            start = [*([f"NODE_OPTIONS='{' '.join(options)}'"] if options else []), name]
        else:
            continue
        variables = [word for word in words[:place] if re.match(r"[A-Z_]+=", word)]
        flags, paths = _arguments(words[place + 1 :])
        major = int(found[0]) if (found := re.search(r"\d+", str(versions.get(name, "")))) else 99
        if name == "vitest":
            start, paths = [*start, "run"], [path for path in paths if path not in ("run", "watch", "dev")]
        elif name == "mocha" and major >= 4:
            flags.append("--exit")
        elif name == "tap":
            flags += ["--disable-coverage"] if major >= 18 else ["--no-coverage", "--no-check-coverage"]
        return _Runner(name, [*variables, *start], flags, paths)
    return None


def _arguments(words: list[str]) -> tuple[list[str], list[str]]:
    flags: list[str] = []
    paths: list[str] = []
    remaining = iter(words)
    for word in remaining:
        if _UNWANTED_WITH_VALUE.fullmatch(word):
            if "=" not in word:
                next(remaining, None)
        elif _TAKES_VALUE.fullmatch(word):
            flags += [word, next(remaining, "")]
        elif not _UNWANTED.fullmatch(word):
            (flags if word.startswith("-") else paths).append(word)
    return flags, paths


def _implied(checkout: Checkout, versions: Mapping[str, Any]) -> list[_Runner]:
    """Where no script calls a runner plainly."""
    commands = [[name] for name in _REPORTING if name in versions and name != "node"]
    if any("node:test" in checkout.after.read(name) for name in checkout.tests):
        commands.insert(0, ["node", "--test"])
    return [runner for words in commands[:1] if (runner := _runner(words, versions))]


def _is_test_module(name: str) -> bool:
    helper = re.search(r"(^|/)_*(fixtures?|support|helpers?|utils?|mocks)_*[/.]|\.config\.|-d\.ts$", name)
    return re.search(f"{SCRIPT_SUFFIX}$", name) is not None and not helper


NODE = Language(
    dict.fromkeys((".js", ".mjs", ".cjs", ".jsx", ".vue", ".svelte"), "javascript")
    | dict.fromkeys((".ts", ".mts", ".cts", ".tsx"), "typescript"),
    ["package.json", "pnpm-workspace.yaml", ".npmrc", ".yarnrc.yml", *_LOCKS],
    _LOCKS,
    recipes,
)
