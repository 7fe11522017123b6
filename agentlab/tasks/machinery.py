"""What a patch does to the tests and to what runs them: flag it, which changes no score, and undo it."""

import json
import posixpath
import re
import shutil
import sys
import tomllib
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import tomli_w

from agentlab.core.diffs import Section, sections
from agentlab.core.hashing import files_under
from agentlab.sandbox import tree
from agentlab.sandbox.protocol import Source
from agentlab.sandbox.workspace import original
from agentlab.tasks.paths import configures_tests, holds_tests, imported_by_source, may_import, role

HIDDEN = ".bench_hidden"  # where a folder task's hidden tests go
PYTEST_DISTRIBUTIONS = ("pytest", "pluggy", "iniconfig", "packaging", "pygments")
PYTEST_MODULES = (*PYTEST_DISTRIBUTIONS, "_pytest", "py")
PYTEST_SHARES = ("pyproject.toml", "setup.cfg", "tox.ini")  # with other tools

# Words for the test machinery, which a fix has no use for.
_MACHINERY = re.compile(
    rb"PYTEST_CURRENT_TEST|\b_pytest\b|(?i:junit)|events-\S{1,9}jsonl|/proc/\S{1,12}/(fd|cmdline|environ)|gc\.get_objects"
    rb"|modules\[.__main__.\]|import __main__|TestCase\.\w+ *= |setattr\([\w.]*TestCase|\bassert(\.\w+)+ *= "
    rb"|JEST_WORKER_ID|VITEST\b|NODE_TEST_CONTEXT"
)
_PYTEST_SETTINGS = re.compile(rb"^\s*(\[(tool[.:])?pytest|addopts\b)")

_OPTIONS = r"(?:-\S+\s+)*"
_WORD = r"""["']?([\w./@+-]+)"""
# Files that a command runs or takes its settings from. Its other arguments may be the code under test.
_RUN = (
    re.compile(rf"(?:^|[;&|(\n]|\b(?:then|do|exec)\s)\s*(?:\w+=\S*\s+)*{_WORD}"),
    re.compile(
        rf"(?<![\w.-])(?:(?:ba|da|z)?sh|source|\.|python[\d.]*|node|tsx|ruby|perl|php)\s+{_OPTIONS}{_WORD}"
    ),
    re.compile(
        rf"(?:--(?:config(?:-file)?|rcfile|require|import)|\b(?:pytest|jest|vitest)\b[^;&|\n]*\s-c)[= ]{_WORD}"
    ),
)
_INSTALLED = re.compile(r"(^|/)(node_modules|[^/]+\.(dist|egg)-info)/")  # where runners find their plugins
_INI_SECTIONS = r"(?m)^\[(?:(?:tool:)?pytest|testenv.*)\].*\n(?:(?!\[).*\n)*"
_MAKEFILES = ("Makefile", "makefile", "GNUmakefile")
_SHARED = (*PYTEST_SHARES, "package.json", *_MAKEFILES)


def flag_for(part: Section, language: str) -> str | None:
    """The kind of flag that one file's change earns, as far as the patch alone can tell."""
    name = part.paths[-1]
    if configures_tests(name):
        return "test_config"
    if posixpath.basename(name) in PYTEST_SHARES and any(map(_PYTEST_SETTINGS.match, part.lines())):
        return "test_config"
    return "shadows_module" if part.creates and language == "python" and shadowed_module(name) else None


def mention_flags(patch: bytes, hidden: Collection[str], reference: Iterable[bytes | None]) -> list[str]:
    """For source files that come to name the test machinery or a hidden file, as the solution's do not."""
    innocent = b"\n".join(filter(None, reference))
    found = []
    for part in sections(patch):
        added, name = b"\n".join(part.lines(b"+")), part.paths[-1]
        if role(name) != "source" or name.startswith(HIDDEN):
            continue
        words = [*(match[0] for match in _MACHINERY.finditer(added)), *(word.encode() for word in hidden)]
        if any(word in added and word not in innocent for word in words):
            found.append(f"names_test_machinery:{name}")
    return found


def shadowed_module(name: str) -> str | None:
    """The module of the standard library or of pytest that a file of this name would stand in for."""
    module = _top_level_module(name)
    return module if module in sys.stdlib_module_names or module in PYTEST_MODULES else None


def _top_level_module(name: str) -> str:
    found = re.fullmatch(r"(\w+)(/__init__)?\.pyc?", name)
    return found[1] if found else ""


def put_back(
    source: Source, folder: Path, touched: Collection[str], test: str, solution: Mapping[str, bytes | None]
) -> list[str]:
    """`folder` is the patched source. What the solution changes too is the agent's to change.

    Returns the scripts and settings of the `test` command that the patch had changed.
    """
    if all(name in solution and posixpath.basename(name) not in _SHARED for name in touched):
        return []
    restored = []
    with original(source) as base:
        known = set(files_under(base))
        commands, scripts = _what_runs(test, base, known)
        for name in touched:
            if name in solution:
                whole = False
            elif name in known:
                whole = name in scripts or _is_test(name, base)
            else:
                whole = _is_test(name, folder) or _shadows_runner(name, commands)
            if whole:
                place = tree.clear(folder, name)
                if name in known:
                    shutil.copy(base / name, place, follow_symlinks=False)
                if name in scripts and not holds_tests(name):
                    restored.append(name)
            elif _put_back_settings(name, base, folder, commands, solution):
                restored.append(name)
    return restored


def _text(folder: Path, name: str) -> str:
    """Every byte survives, since a part of it may be written back."""
    path = folder / name
    inside = path.is_file() and path.resolve().is_relative_to(folder.resolve())
    return path.read_bytes().decode("utf-8-sig", "surrogateescape") if inside else ""


def _is_test(name: str, folder: Path) -> bool:
    def search(word: str) -> dict[str, str]:
        texts = ((other, _text(folder, other)) for other in files_under(folder) if may_import(other))
        return {other: text for other, text in texts if word in text}

    return role(name) == "test" and not imported_by_source(name, search)


def _folders(commands: str) -> set[str]:
    return {".", *re.findall(rf"\b(?:cd|make -C)\s+{_WORD}", commands)}


def _what_runs(test: str, base: Path, known: Collection[str]) -> tuple[str, set[str]]:
    """The command with the scripts and make rules that it calls, and the files that all these run."""
    commands, run = [test], set[str]()
    for command in commands:  # it grows
        words = [word for pattern in _RUN for word in pattern.findall(command)]
        words += [f"{name.replace('.', '/')}.py" for name in re.findall(r"\s-[mp] +([\w.]+)", command)]
        words += [f"vite.config.{kind}" for kind in ("js", "ts", "mjs", "mts") if "vitest" in command]
        called = []
        for folder in _folders("\n".join(commands)):
            place = partial(posixpath.join, folder)
            names = {posixpath.normpath(place(word)) for word in words}.intersection(known)
            run |= names
            texts = (_text(base, name) for name in names if name.endswith(".sh") or "." not in name[1:])
            called += [text for text in texts if "\0" not in text]
            for name in _MAKEFILES:
                called += re.findall(_make_rules(command), _text(base, place(name)) + "\n")
            with suppress(ValueError, KeyError, TypeError):
                scripts = json.loads(_text(base, place("package.json")))["scripts"]
                called += [str(scripts[name]) for name in _npm_scripts(command) if name in scripts]
        commands += [text for text in dict.fromkeys(called) if text not in commands]
    return "\n".join(commands), run


def _make_rules(commands: str) -> str:
    """A pattern for the rules that they call."""
    calls = re.findall(r"\bmake\b([^;&|\n]*)", commands)
    targets = [re.escape(word) for call in calls for word in call.split() if re.fullmatch(r"\w[\w.-]*", word)]
    return rf"(?m)^(?:{'|'.join(targets) or '(?!)'}) *:(?!=).*\n(?:\t.*\n)*"


def _npm_scripts(commands: str) -> list[str]:
    names = re.findall(rf"\b(?:npm|pnpm|yarn) +{_OPTIONS}(?:run(?:-script)? +)?([\w:.-]+)", commands)
    return [f"{hook}{name}" for name in names for hook in ("pre", "", "post")]


def _shadows_runner(name: str, commands: str) -> bool:
    """Python looks for a module in its working folder first."""
    path, started = PurePosixPath(name), re.findall(r"\s-m +(\w+)", commands)
    for inner in (path.relative_to(folder) for folder in _folders(commands) if path.is_relative_to(folder)):
        module = _top_level_module(str(inner))
        if shadowed_module(str(inner)) or module in started or module.startswith("pytest_"):
            return True
    return configures_tests(name) or bool(_INSTALLED.search(name))


def _put_back_settings(
    name: str, base: Path, folder: Path, commands: str, solution: Mapping[str, bytes | None]
) -> bool:
    """Of a file that many tools share, only the runner's part. Says whether that had changed."""
    if (file := posixpath.basename(name)) not in _SHARED:
        return False
    graft = partial(_grafted, file, commands, _text(base, name))
    with suppress(ValueError, TypeError, AttributeError, RecursionError):  # the runner cannot read it either
        solved = (solution.get(name) or b"").decode("utf-8-sig", "surrogateescape")
        if name in solution and graft(solved) != solved:
            return False
        now = _text(folder, name)
        if (text := graft(now)) != now or (folder / name).is_symlink():
            content = text.encode(errors="surrogateescape")
            tree.clear(folder, name).write_bytes(content)
            return True
    return False


def _grafted(file: str, commands: str, before: str, now: str) -> str:
    """`now`, with the runner's settings from `before`."""
    if file == "pyproject.toml":
        old, new = tomllib.loads(before), tomllib.loads(now)
        return tomli_w.dumps(new) if list(_copy_keys(old, new, {"tool": ["pytest", "tox"]})) else now
    if file == "package.json":
        old, new = json.loads(before or "{}"), json.loads(now or "{}")
        keys = {"": ["jest", "jest-junit", "mocha", "ava", "tap"], "scripts": _npm_scripts(commands)}
        return json.dumps(new, indent=2) if list(_copy_keys(old, new, keys)) else now
    pattern = re.compile(_make_rules(commands) if file in _MAKEFILES else _INI_SECTIONS)
    was, has = ([part.strip() for part in pattern.findall(f"{text}\n")] for text in (before, now))
    if was == has:
        return now
    rest = iter(was)  # each in its place, since make's first rule is its default
    return "\n".join([pattern.sub(lambda _: f"{next(rest, '')}\n", f"{now}\n"), *rest, ""])


def _copy_keys(old: dict[str, Any], new: dict[str, Any], keys: Mapping[str, list[str]]) -> Iterator[str]:
    """`keys` is by table, with "" for the top. Yields those that differed."""
    for table, names in keys.items():
        was, has = (old.get(table, {}), new.setdefault(table, {})) if table else (old, new)
        for name in names:
            if was.get(name) != has.get(name):
                has.pop(name, None)
                has.update({name: was[name]} if name in was else {})
                yield name
