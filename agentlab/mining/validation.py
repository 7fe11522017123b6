"""Make a task of one commit, and prove that its tests fail before it and pass after it."""

import math
import os
import re
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from datetime import datetime
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import Any

from agentlab.config.settings import RepositorySettings
from agentlab.core.diffs import touched
from agentlab.core.errors import UserError
from agentlab.core.git import STORE, git, scratch_repository
from agentlab.core.mined import MinedFolder
from agentlab.core.records import HiddenTestResult
from agentlab.mining.go import GO
from agentlab.mining.history import ChangedFile, Commit, Diff, Repository, Tree
from agentlab.mining.node import NODE
from agentlab.mining.prompts import Change, write_statement
from agentlab.mining.python import PYTHON
from agentlab.mining.recipe import Checkout, Language, Recipe
from agentlab.sandbox import toolchain
from agentlab.sandbox.installation import SetupFailed
from agentlab.sandbox.process import tail
from agentlab.sandbox.protocol import Opener
from agentlab.sandbox.tree import clear, write
from agentlab.tasks.command import CommandSettings, CommandTask, TestRun

_RUNS = 3
_QUICK_S = 15  # a suite that takes longer is narrowed to the changed test files
_LANGUAGES = (PYTHON, NODE, GO)
_OTHER_MANIFESTS = "Cargo.* pom.xml *.gradle* Gemfile* composer.* Makefile CMakeLists.txt mix.* *.csproj"
_OTHER = Language({}, _OTHER_MANIFESTS.split(), [], lambda checkout: [Recipe(None, None)])
_COMPANIONS = {"cargo": ["rustc", "rustdoc"], "go": ["gofmt"], "npm": ["npx"]}
_AS_PIP = 'export UV_VENV_SEED=1; pip() { uv pip "$@"; }; pip3() { uv pip "$@"; }'  # an old pip heeds no date
_LACKING = re.compile(
    r"No module named|ModuleNotFoundError|could not import|fixture '.*' not found"
    r"|Cannot find (module|package)|MODULE_NOT_FOUND|Failed to (resolve|load)"
)
_OFFLINE = re.compile(r"ENOTFOUND|EAI_AGAIN|dns error|Could not resolve host")

SETUP_FAILS = "the set-up fails"
NO_RUNNER = "has no test runner that is known"
HANGS = "the tests hang"
NO_REPORT = "the tests do not run"
FAIL_AFTER = "no test passes with it"
PASS_BEFORE = "no test goes from failing to passing"
FLAKY = "its new tests are flaky"
_LEAKS = "the environment holds the fix"
_NO_PATCH = "no patch can carry its fix"


class Rejected(Exception):
    def __init__(self, reason: str, detail: str = "", *, try_another: bool = False) -> None:
        self.reason, self.detail, self.try_another = reason, detail, try_another


Validated = tuple[CommandTask, int]  # in a temporary folder, with the number of flaky tests


class Validator:
    """`drafts` is a temporary folder, whose store of snapshots reads through to the repository."""

    def __init__(self, repository: Repository, drafts: Path, in_container: bool) -> None:
        self._repository, self._settings, self._drafts = repository, repository.settings, drafts
        self._in_container = in_container
        self._head = Tree(repository, repository.commit("HEAD"))
        self._slow: Counter[str] = Counter()  # by test command. Once may be a hang or a busy moment
        self._failed: dict[tuple[str, str], SetupFailed] = {}
        self._programs = _named_programs(repository.settings, repository.folder)
        if origin := repository.origin(None):
            MinedFolder(drafts).set_origin(repository.name, origin)  # which keeps it out of sight
        (drafts / STORE / "info").mkdir(parents=True)
        (drafts / STORE / "info" / "alternates").write_bytes(os.fsencode(repository.objects))

    def validate(self, diff: Diff, open_sandbox: Opener) -> Validated:
        """The solution is applied as a patch, as a trial's work is."""
        repository = self._repository
        folder = self._drafts / f"{repository.name}-{diff.commit.id[:8]}"
        for part, files in {"solution": diff.solution, "hidden": diff.of("test")}.items():
            modes = {file.path: int(file.mode, 8) for file in files}
            for name, content in repository.contents({file.path: file.after for file in files}).items():
                write(clear(folder / part, name), modes[name], content)
        if link := next((file.path for file in diff.solution if file.link), None):
            raise Rejected(_NO_PATCH, f"{link} is a symbolic link, which edit tools cannot write.")
        draft = partial(
            _task,
            folder,
            image=self._settings.image,
            snapshot=repository.commit(diff.commit.parents[0]).tree,
            delete=[file.path for file in diff.solution if not file.after],
            delete_tests=[file.path for file in diff.of("test") if not file.after],
            repo=repository.label,
            commit=diff.commit.id,
        )
        patch = draft().solution_patch()
        try:
            return self._try_each(diff, draft, patch, open_sandbox)
        except Rejected as rejection:
            lost = min({file.path for file in diff.solution}.difference(touched(patch)), default=None)
            if lost and rejection.reason in (PASS_BEFORE, FAIL_AFTER, NO_REPORT):
                raise Rejected(_NO_PATCH, f"A trial's patch leaves out {lost}, as git ignores it.") from None
            raise

    def _try_each(
        self, diff: Diff, draft: Callable[..., CommandTask], patch: bytes, open_sandbox: Opener
    ) -> Validated:
        """If no recipe works, it raises what the first that could be installed met."""
        rejections: list[Rejected] = []
        installed: set[str | None] = set()
        for recipe, fields in self._recipes(diff):
            if recipe.last_resort and installed - {recipe.setup}:
                continue
            try:
                return self._try(diff, recipe, draft(**fields), patch, open_sandbox)
            except Rejected as rejection:
                if not rejection.try_another:
                    raise
                rejections.append(rejection)
                installed |= {recipe.setup} if rejection.reason != SETUP_FAILS else set()
        raise min(rejections, key=lambda rejection: rejection.reason == SETUP_FAILS)

    def change(self, diff: Diff) -> Change:
        repository, tests = self._repository, diff.of("test")
        solution = {file.path: file.after for file in diff.solution}
        return Change(
            messages=repository.messages(diff.commit),
            people=repository.people,
            before=repository.contents({file.path: file.before for file in diff.solution + tests}),
            solution={**dict.fromkeys(solution), **repository.contents(solution)},
            tests=repository.contents({file.path: file.after for file in tests}),
        )

    def _recipes(self, diff: Diff) -> Iterator[tuple[Recipe, dict[str, Any]]]:
        """Each with the fields of task.json that follow from it."""
        repository = self._repository
        base = repository.commit(diff.commit.parents[0])
        language, label = _language(diff)
        sources = [file.path for file in diff.of("source") if Path(file.path).suffix in language.suffixes]
        tests = [file.path for file in diff.of("test") if file.after]
        after, version = Tree(repository, diff.commit), cache(partial(repository.version, base))
        for tree, snapshot, date in self._places_to_install(diff, base, language):
            checkout = Checkout(tree, date, version, sources, tests, after, self._head, self._in_container)
            fields = {"language": label, "date": f"{date:%Y-%m-%dT%H:%M:%SZ}", "setup_snapshot": snapshot}
            for recipe in self._as_the_user_says(language.recipes(checkout)):
                yield recipe, fields | recipe.settings()

    def _places_to_install(
        self, diff: Diff, base: Commit, language: Language
    ) -> Iterator[tuple[Tree, str, datetime]]:
        """The files for the set-up to run in, their snapshot, and the date of the dependencies.

        Commits share the environment of the oldest that declares the same dependencies, in the same month unless a
        lock file makes the date moot. Being the oldest, it has none of their fixes to build or install.
        """
        repository = self._repository
        others = [file for file in diff.files if file.role != "test"]
        manifests = [file for file in others if any(map(PurePosixPath(file.path).match, language.manifests))]
        if manifests:
            yield Tree(repository, base, manifests), self._with_files(base, manifests), diff.commit.date
            return
        own = Tree(repository, base)
        locked = any(name in own for name in language.locks) and not self._settings.setup
        changed, oldest = repository.last_change(base, language.manifests), base
        for commit in repository.ancestors(base):
            if not locked and f"{commit.date:%Y%m}" != f"{base.date:%Y%m}":
                break
            oldest = commit
            if commit.id == changed:
                break
        yield Tree(repository, oldest), oldest.tree, oldest.date
        if oldest != base and any(tree == oldest.tree for tree, _ in self._failed):
            yield own, base.tree, base.date  # the oldest may have lacked a file that the set-up needs

    def _with_files(self, base: Commit, files: list[ChangedFile]) -> str:
        entries = [f"{file.mode} {file.after or '0' * 40}\t{file.path}\0" for file in files]
        with scratch_repository() as scratch:
            run = partial(git, cwd=scratch, env={"GIT_OBJECT_DIRECTORY": str(self._drafts / STORE)})
            run("read-tree", base.tree)
            run("update-index", "-z", "--index-info", stdin=os.fsencode("".join(entries)))
            return run("write-tree").decode().strip()

    def _as_the_user_says(self, recipes: list[Recipe]) -> list[Recipe]:
        setup, test = self._settings.setup, self._settings.test
        if setup:
            before = [_AS_PIP, *recipes[0].before] if re.search(r"\bpip3?\b", setup) else recipes[0].before
            recipes = [replace(recipes[0], install=setup, before=before)]
        if test:
            visible = test.replace("$JUNIT", "/tmp/report.xml").replace("${JUNIT}", "/tmp/report.xml")
            recipes = [
                replace(r, test=test, changed_test=None, visible_test=visible, reports=None) for r in recipes
            ]
        return [replace(r, programs=list(dict.fromkeys([*r.programs, *self._programs]))) for r in recipes]

    def _try(
        self, diff: Diff, recipe: Recipe, task: CommandTask, patch: bytes, open_sandbox: Opener
    ) -> Validated:
        if recipe.test is None:
            raise Rejected(NO_RUNNER, "Say how the tests run, with --test and perhaps --setup.")
        key = str(task.settings.setup_snapshot), str(recipe.setup)
        try:
            if key in self._failed:
                raise self._failed[key]
            task, first = self._first_run(task, recipe, patch, open_sandbox)
        except SetupFailed as failure:
            self._failed[key] = failure
            fix = f"Correct this command, and give it as: --setup {shlex.quote(recipe.install or '')}"
            detail = f"The end of its log:\n{failure.log}\n{fix}"
            raise Rejected(SETUP_FAILS, detail, try_another=not _OFFLINE.search(failure.log)) from None
        limit = max(120, 60 * math.ceil(first.seconds / 6))  # ten times what it took, for a busy machine

        def run(applied: bytes, when: str) -> TestRun:
            timeout_s = min(limit, self._settings.test_timeout_s)
            return _ended(task.run_tests(applied, open_sandbox, timeout_s), when)

        afters, befores = [first], [run(b"", "before the commit")]
        if not _turned(befores, afters):
            raise Rejected(PASS_BEFORE, _failures(first), try_another=_lacks_dependency(diff, first))
        _refuse_leak(change := self.change(diff), first)
        for _ in range(_RUNS - 1):
            afters.append(run(patch, "with the commit"))
            befores.append(run(b"", "before the commit"))
        if not (turned := _turned(befores, afters)):
            raise Rejected(FLAKY, "\n".join(_turned(befores[:1], afters[:1])[:5]))
        steady = sorted(_always_passed(befores + afters))
        flaky = _varied(befores) | _varied(afters)
        output = befores[0].output.decode(errors="replace")
        statement = write_statement(change, _reported(befores[0], first, turned), output)
        proved = task.having(fail_to_pass=turned, pass_to_pass=steady, test_timeout_s=float(limit))
        proved = proved.having(title=statement.title, statement=statement.kind)
        proved = replace(proved, statement=statement.text.strip())
        proved.write_statement(proved.folder)
        return proved, len(flaky)

    def _first_run(
        self, task: CommandTask, recipe: Recipe, patch: bytes, open_sandbox: Opener
    ) -> tuple[CommandTask, TestRun]:
        """With the solution: the whole suite if that is quick, and else the changed tests."""
        limit, whole = self._settings.test_timeout_s, task.settings.test
        run = None
        if not (recipe.changed_test and self._slow[whole] >= 2):
            run = task.run_tests(patch, open_sandbox, min(_QUICK_S, limit) if recipe.changed_test else limit)
        if run is None or (recipe.changed_test and run.ending.ended != "exited"):
            self._slow[whole] += 1
            task = task.having(test=recipe.changed_test)
            run = task.run_tests(patch, open_sandbox, limit)
        if not _ended(run, "with the commit").tests:
            detail = f"`{task.settings.test}` wrote no report:\n{tail(run.output, 1200)}"
            raise Rejected(NO_REPORT, detail, try_another=True)
        if not run.passed:
            raise Rejected(FAIL_AFTER, _failures(run), try_another=True)
        return task, run


def _named_programs(settings: RepositorySettings, repository: Path) -> list[str]:
    """The host's programs that the user's commands start."""
    commands = f"{settings.setup or ''}\n{settings.test or ''}"
    words = re.findall(r"(?:^|[;&|(\n])\s*(?:\w+=\S*\s+)*(\w[\w.+-]*)", commands)
    named = [name for word in words for name in (word, *_COMPANIONS.get(word, ()))]
    found = {
        name: path
        for name in named
        if not re.match(r"python|pip|pytest|uv|tox|yarn|pnpm", name) and (path := toolchain.find(name))
    }
    for name, path in found.items():
        if path.is_relative_to(repository):
            raise UserError(
                f"`{name}` is {path}, in the repository as it is today, which would give the answers away. "
                f"Write ./{path.relative_to(repository)} for each commit's own copy. If git does not track it, "
                "install it with --setup and take that folder off PATH."
            )
    return list(found)


def _refuse_leak(change: Change, run: TestRun) -> None:
    """A release from before the commit may have its fix already, if it came from another branch."""

    def lines(content: bytes | None) -> set[bytes]:
        return set(map(bytes.strip, (content or b"").splitlines()))

    if run.installed is None:
        return
    for name, content in change.solution.items():
        added = lines(content) - lines(change.before.get(name))
        if PurePosixPath(name).suffix in (".json", ".toml", ".cfg", ".txt") or sum(map(len, added)) < 40:
            continue
        ending = "/" + re.sub(r"^(.*/)?src/", "", name)
        for copy in _installed_files(run.installed).get(PurePosixPath(name).name, ()):
            if copy.endswith(ending) and added <= lines(Path(copy).read_bytes()):
                raise Rejected(_LEAKS, f"{Path(copy).relative_to(run.installed)} has its new lines.")


def _task(folder: Path, test: str | None = None, **fields: Any) -> CommandTask:
    settings = CommandSettings(title="", fail_to_pass=["?"], test=test or "?", **fields)  # not known yet
    return CommandTask(folder.name, folder, settings, "")


def _language(diff: Diff) -> tuple[Language, str]:
    """That of the tests, or else of most of the source."""
    tests, sources = (
        [PurePosixPath(file.path).suffix for file in diff.of(kind)] for kind in ("test", "source")
    )
    fitting = [language for language in _LANGUAGES if language.suffixes.keys() & set(sources)]
    if not fitting:
        return _OTHER, Counter(sources).most_common()[0][0].lstrip(".")
    language = next((each for each in fitting if each.suffixes.keys() & set(tests)), fitting[0])
    labels = Counter(language.suffixes[suffix] for suffix in sources if suffix in language.suffixes)
    return language, labels.most_common()[0][0]


def _ended(run: TestRun, when: str) -> TestRun:
    if run.ending.ended != "exited":
        raise Rejected(
            HANGS,
            f"They did not end within {run.seconds:.0f} s {when}. Leave out those that hang with --test, "
            f"or allow more time with --test-timeout-s.\n{tail(run.output, 1200)}",
        )
    return run


def _always_passed(runs: list[TestRun]) -> set[str]:
    return set.intersection(*(run.passed for run in runs))


def _varied(runs: list[TestRun]) -> set[str]:
    return set.union(*(run.passed for run in runs)) - _always_passed(runs)


def _turned(befores: list[TestRun], afters: list[TestRun]) -> list[str]:
    """The tests that fail in every run before, and pass in every run after.

    One that a report lacks counts only if something broke in that run: else the fix merely gave it its name.
    """
    turned = _always_passed(afters)
    for run in befores:
        if run.tests and run.failed.keys() <= afters[0].failed.keys():
            return []
        turned -= {test.name for test in run.tests if test.name not in run.failed}
    return sorted(turned)


def _lacks_dependency(diff: Diff, run: TestRun) -> bool:
    """Whether one of the commit's own tests could not import something."""
    stems = [PurePosixPath(file.path).stem for file in diff.of("test")]
    said = [f"{test.name}\n{test.message}" for test in run.tests if test.status != "passed"]
    return any(_LACKING.search(text) and any(stem in text for stem in stems) for text in said)


def _reported(before: TestRun, after: TestRun, turned: Collection[str]) -> list[HiddenTestResult]:
    """What a CI log would show of the commit's tests before it."""
    known = {test.name for test in before.tests}
    failures = [test for name, test in before.failed.items() if name not in after.failed]
    return failures + [HiddenTestResult(name=name, status="error") for name in turned if name not in known]


def _failures(run: TestRun) -> str:
    if (first := next(iter(run.failed.values()), None)) is None:
        return ""
    count = f"{len(run.failed)} of {len(run.tests)} tests fail with the commit"
    return f"{count}, such as {first.name}:\n{first.message[-800:]}"


@cache
def _installed_files(folder: Path) -> dict[str, list[str]]:
    """By their last name."""
    found: dict[str, list[str]] = {}
    for root, _, names in os.walk(folder):
        for path in (f"{root}/{name}" for name in names):
            if not Path(path).is_symlink():
                found.setdefault(path.rpartition("/")[2], []).append(path)
    return found
