"""Install a task's environment once, in a sandbox with the network, and hand it to sandboxes that have none.

An installation is a folder of the cache. It holds what the set-up wrote to $ENVIRONMENT, what it added to its
workspace (workspace/), and its home (home/).
"""

import os
import re
import shutil
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from pathlib import Path

from filelock import FileLock

from agentlab.core.errors import InfraError, Stopped
from agentlab.core.hashing import LITTER, digest, files_under
from agentlab.core.project import Project, cache_root
from agentlab.sandbox import janitor
from agentlab.sandbox.process import capture
from agentlab.sandbox.programs import Platform, install_uv
from agentlab.sandbox.protocol import Environment, Opener, Sandbox, Setup, Source
from agentlab.sandbox.toolchain import INSTALLED

_TIMEOUT_S = 1800
_LOG_LINES = 25
_DOWNLOADS = "downloads"
_CERTIFICATES = "certificates.pem"


class SetupFailed(InfraError):
    def __init__(self, command: str, how: str, log: str) -> None:
        self.log = "\n".join(log.strip().splitlines()[-_LOG_LINES:])[-4000:]
        super().__init__(f"the set-up {how}: {command}\nThe end of its log:\n{self.log}")


def ensure(setup: Setup, opener: Opener, machine: object, platform: Callable[[], Platform]) -> Path | None:
    """The installation that this sandbox needs, if any. `machine` stands for all else that it depends on."""
    wanted = setup.environment
    if wanted is None or wanted.setup is None or setup.installing:
        return None
    key = digest(machine, setup.workdir, wanted.setup, wanted.content, wanted.variables, wanted.date)
    folder = cache_root() / "environments" / key
    log = folder.with_suffix(".log")  # written last, so an installation that has one is whole
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f".{key}.lock")):
        if not (log.exists() and folder.exists()):
            log.unlink(missing_ok=True)
            log.write_text(_install(setup, wanted, opener, folder, install_uv(platform())), "utf-8")
    return folder


def mount(installed: Path | None) -> dict[str, Path]:
    return {INSTALLED: installed} if installed else {}


def _install(setup: Setup, wanted: Environment, opener: Opener, folder: Path, tools: Path) -> str:
    """Returns the log. In place, since installers write their own location into what they install."""
    downloads = cache_root() / _DOWNLOADS / digest(wanted.repo or wanted.content)
    downloads.mkdir(parents=True, exist_ok=True)
    janitor.remove(folder)
    folder.mkdir()
    same = {
        name: getattr(setup, name) for name in ("image", "build", "workdir", "resources", "run", "secret")
    }
    writable = {INSTALLED: folder, _DOWNLOADS: downloads}
    online = Setup(wanted.source, wanted, mounts={"uv": tools}, network=True, installing=writable, **same)
    try:
        with closing(opener(online)) as sandbox:
            log = _run_setup(sandbox, wanted, setup.should_stop)
            sandbox.keep(folder)
        _drop_source(folder / "workspace", wanted.source)
        if sandbox.workspace != setup.workdir:
            _follow_workspace(folder, sandbox.workspace)
        (folder / "home" / _CERTIFICATES).unlink(missing_ok=True)
    except BaseException:
        janitor.remove(folder)
        raise
    return log


def _run_setup(sandbox: Sandbox, wanted: Environment, should_stop: Callable[[], bool] | None) -> str:
    assert wanted.setup is not None
    passed_on = Project.find().task_variables()
    variables = _installer_variables(sandbox, wanted.date) | passed_on
    argv = ["sh", "-ec", f'mkdir -p "$ENVIRONMENT" "$DOWNLOADS"\n{wanted.setup}']
    options = {"env": variables, "path": [sandbox.mounts["uv"]], "should_stop": should_stop}
    ended, output = capture(sandbox.run, argv, _TIMEOUT_S, **options)
    log = output.decode(errors="replace")
    for value in passed_on.values():
        log = log.replace(value, "***")
    if ended.ended == "stopped":
        raise Stopped
    if ended.code != 0:
        how = f"exited with code {ended.code}" if ended.code else f"took over {_TIMEOUT_S // 60} minutes"
        raise SetupFailed(wanted.setup, how, log)
    return log


def _installer_variables(sandbox: Sandbox, date: str | None) -> dict[str, str]:
    """Downloads stay out of the installation: they hold releases that other commits asked for."""
    caches = ("DOWNLOADS", "XDG_CACHE_HOME", "npm_config_cache", "npm_config_store_dir", "YARN_CACHE_FOLDER")
    variables = dict.fromkeys(caches, sandbox.mounts[_DOWNLOADS]) | {
        "CI": "1",
        "UV_LINK_MODE": "copy",
        "UV_COMPILE_BYTECODE": "1",  # the installation is read-only in use
        "UV_PYTHON_INSTALL_DIR": f"{sandbox.mounts[INSTALLED]}/python",
    }
    if date:
        variables |= dict.fromkeys(("UV_EXCLUDE_NEWER", "PIP_UPLOADED_PRIOR_TO", "npm_config_before"), date)
    if trusted := ssl.get_default_verify_paths().cafile:  # a company's proxy has a certificate of its own
        sandbox.write_home({_CERTIFICATES: Path(trusted).read_bytes()})
        readers = ("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "PIP_CERT")
        variables |= dict.fromkeys(readers, f"{sandbox.home}/{_CERTIFICATES}")
    return variables


def _drop_source(workspace: Path, source: Source) -> None:
    """Only what the set-up added stays, so no copy of the code can be tested in place of a trial's."""
    janitor.remove(workspace / ".git")
    for name in files_under(source) if isinstance(source, Path) else source.files():
        path = workspace / name
        inside = path.parent.resolve().is_relative_to(workspace.resolve())
        if inside and (path.is_file() or path.is_symlink()):
            path.unlink()


def _follow_workspace(folder: Path, workspace: str) -> None:
    """Where each workspace has a path of its own, Python's editable installs must read it from $WORKSPACE."""
    here = "__import__('os').environ['WORKSPACE']"
    for packages in (*folder.glob("lib/*/site-packages"), *folder.glob("workspace/*/lib/*/site-packages")):
        for file in packages.glob("*.pth"):
            line = rf"import sys; sys.path.append({here} + '\1')"
            file.write_text(re.sub(rf"(?m)^{re.escape(workspace)}(.*)$", line, file.read_text()))
        for file in packages.glob("_*editable*.py"):
            file.write_text(file.read_text().replace(f"'{workspace}", f"{here} + '"))


def furnish(installed: Path, scratch: Path, mounts: Mapping[str, str]) -> list[str]:
    """Give a new workspace/ and home/ what the set-up left in its own. Returns the paths added to the workspace."""
    shutil.copytree(installed / "home", scratch / "home", symlinks=True, dirs_exist_ok=True)
    added = []
    for name in _leftovers(installed / "workspace"):
        kept, place = installed / "workspace" / name, scratch / "workspace" / name
        if os.path.lexists(place) or not place.parent.resolve().is_relative_to(scratch / "workspace"):
            continue
        place.parent.mkdir(parents=True, exist_ok=True)
        if kept.is_dir() and not kept.is_symlink():
            _link_packages(kept, place, f"{mounts[INSTALLED]}/workspace/{name}")
        else:
            shutil.copy2(kept, place, follow_symlinks=False)
        added.append(name)
    return added


def _leftovers(folder: Path) -> Iterator[str]:
    """Files, links, and whole folders of packages."""
    for entry in folder.iterdir():
        if entry.name in LITTER:
            continue
        is_leaf = entry.is_symlink() or entry.is_file()
        if is_leaf or entry.name == "node_modules" or (entry / "pyvenv.cfg").exists():
            yield entry.name
        elif entry.is_dir():
            yield from (f"{entry.name}/{inner}" for inner in _leftovers(entry))


def _link_packages(kept: Path, place: Path, seen_as: str) -> None:
    """A writable folder, since tools keep caches in it, of links to read-only packages.

    The installer's own links are copied, so that one to a package of the repository leads into this workspace.
    """
    place.mkdir()
    for entry in kept.iterdir():
        if entry.is_symlink():
            (place / entry.name).symlink_to(entry.readlink())
        elif entry.is_dir() and (entry.name == ".bin" or entry.name.startswith("@")):
            _link_packages(entry, place / entry.name, f"{seen_as}/{entry.name}")
        elif entry.name != ".cache":
            (place / entry.name).symlink_to(f"{seen_as}/{entry.name}")
