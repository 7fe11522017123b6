"""The programs and variables that commands start with. Nothing of the user's own is passed on."""

import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path
from string import Template

from agentlab.core.hashing import digest
from agentlab.sandbox.programs import cached
from agentlab.sandbox.protocol import Command, Environment

INSTALLED = "environment"  # the name under which a task's installation is mounted
SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin")

# A version manager's launcher needs the user's home, so each program is asked where it really is.
_GOROOT = ("go", "env", "GOROOT")
_SYSROOT = ("rustc", "--print", "sysroot")
_WHERE = {
    "node": (("node", "-p", "process.execPath"), ""),
    "go": (_GOROOT, "/bin/go"),
    "gofmt": (_GOROOT, "/bin/gofmt"),
    "cargo": (_SYSROOT, "/bin/cargo"),
    "rustc": (_SYSROOT, "/bin/rustc"),
    "rustdoc": (_SYSROOT, "/bin/rustdoc"),
}
_PYTHON_HOMES = (".local/share/uv/python/cpython-{}.*", ".pyenv/versions/{}.*")
_PACKAGE_FOLDERS = ("lib/python*/*-packages", "lib*/node_modules", "share/nodejs")
_NESTINGS = ("", "*/_vendor/", "*/node_modules/")


@cache
def programs(extra: tuple[str, ...] = ()) -> dict[str, Path]:
    """The real files of those that are installed."""
    python = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    found = {name: path for name in ("node", "git", *extra) if (path := find(name))}
    return {"python3": python, "python": python} | found


def find(name: str) -> Path | None:
    if name.startswith("python3."):
        return _python(name.removeprefix("python"))
    if name in ("npm", "npx") and (node := find("node")) and node.with_name(name).exists():
        return node.with_name(name).resolve()
    if name in _WHERE:
        argv, rest = _WHERE[name]
        path = (answer := _ask(argv)) and answer + rest
    else:
        path = shutil.which(name)
    return Path(path).resolve() if path and Path(path).is_file() else None


def _python(version: str) -> Path | None:
    if version == f"{sys.version_info.major}.{sys.version_info.minor}":
        return programs()["python3"]
    homes = [home for pattern in _PYTHON_HOMES for home in sorted(Path.home().glob(pattern.format(version)))]
    for program in (f"python{version}", *(f"{home}/bin/python{version}" for home in homes)):
        if path := _ask((program, "-I", "-c", "import sys; print(sys._base_executable)")):
            return Path(path).resolve()
    return None


def _ask(argv: tuple[str, ...]) -> str | None:
    if shutil.which(argv[0]) is None:
        return None
    return subprocess.run(argv, capture_output=True, text=True, cwd=os.sep).stdout.strip()


def identity(extra: tuple[str, ...]) -> str:
    """It changes when one of the programs is moved or upgraded."""
    return digest([(name, str(path), path.stat().st_size) for name, path in programs(extra).items()])


def bin_folder(extra: tuple[str, ...] = ()) -> Path:
    """A folder of links to those programs, to put on PATH."""

    def link_all(folder: Path) -> None:
        for name, path in programs(extra).items():
            (folder / name).symlink_to(path)
        # As a virtual environment, Python imports no package of the host. A task that names a Python makes its own.
        if not any(name.startswith("python") for name in extra):
            home = programs()["python3"].parent
            (folder / "pyvenv.cfg").write_text(f"home = {home}\ninclude-system-site-packages = false\n")

    return cached(f"programs/{identity(extra)}/bin", link_all)


@cache
def installation(extra: tuple[str, ...] = ()) -> list[Path]:
    """What those programs need to run, and no more of the folders they are installed in."""
    found = programs(extra)
    needed = set(found.values())
    if "go" in found:
        needed.add(Path(str(_ask(_GOROOT))).resolve())
    if "npm" in found:
        needed.update([folder for folder in found["npm"].parents if folder.name == "npm"][:1])
    for prefix in _prefixes(extra):
        needed.update(prefix / part for part in ("bin", "lib", "lib64", "libexec", "ssl", "share/git-core"))
    return sorted(path for path in needed if path.exists())


@cache
def installed_copies(packages: tuple[str, ...], extra: tuple[str, ...]) -> list[Path]:
    """Where the host has releases of these packages among its programs."""
    prefixes = {Path("/usr"), Path("/usr/local"), *_prefixes(extra)}
    folders = [
        folder for prefix in prefixes for pattern in _PACKAGE_FOLDERS for folder in prefix.glob(pattern)
    ]
    patterns = [f"{nest}{name}{suffix}" for name in packages for nest in _NESTINGS for suffix in ("", ".py")]
    return sorted({path for folder in folders for pattern in patterns for path in folder.glob(pattern)})


@cache
def _is_checkout(prefix: Path) -> bool:
    """Files that git tracks may hold a task's answer. Version managers ignore what they install."""
    return (prefix / ".git").exists() or bool(_ask(("git", "-C", str(prefix), "ls-files", "bin", "lib")))


def _prefixes(extra: tuple[str, ...]) -> set[Path]:
    """A program that is not in a bin/ has no prefix, and its neighbours are the user's own files."""
    found = {path.parent.parent for path in programs(extra).values() if path.parent.name == "bin"}
    found -= {prefix for prefix in found if _is_checkout(prefix)}
    return {*found, Path(sys.base_prefix).resolve()} - {Path.home(), Path.home() / ".local"}


def defaults(*, workspace: str, home: str, tmp: str) -> dict[str, str]:
    return {
        "HOME": home,
        "PWD": workspace,
        "TMPDIR": tmp,
        "XDG_CONFIG_HOME": f"{home}/.config",
        "XDG_CACHE_HOME": f"{home}/.cache",
        "XDG_DATA_HOME": f"{home}/.local/share",
        "XDG_STATE_HOME": f"{home}/.local/state",
        "SHELL": "/bin/bash",
        "LANG": "C.UTF-8",
        "TERM": "dumb",
        "TZ": "UTC",
        # A same-size edit within the same second would otherwise run stale bytecode.
        "PYTHONDONTWRITEBYTECODE": "1",
    }


def for_command(
    command: Command, base: dict[str, str], task: Environment | None, workspace: str, mounts: dict[str, str]
) -> dict[str, str]:
    """Its own variables and PATH come first, then the task's, then `base`."""
    own, path = {}, [base["PATH"]]
    if task:
        own["WORKSPACE"] = workspace
        if installed := mounts.get(INSTALLED):
            own["ENVIRONMENT"] = installed
            path[:0] = [f"{workspace}/.venv/bin", f"{installed}/bin", f"{workspace}/node_modules/.bin"]
        own |= {name: Template(value).safe_substitute(own) for name, value in task.variables.items()}
    return {**base, "PATH": ":".join([*command.path, *path]), **own, **command.env}
