"""Pull images, build the default one and those of tasks, and remove those that we pulled."""

import io
import os
import sys
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from agentlab.core.errors import InfraError
from agentlab.core.hashing import digest
from agentlab.core.project import Project
from agentlab.sandbox.container.engine import CACHE, Engine, connect, failing_as, run_once
from agentlab.sandbox.programs import Platform, describe
from agentlab.sandbox.protocol import Machine

BASE = "docker.io/library/node:20-bookworm-slim"
_RECIPE = """
FROM {base}
RUN (command -v git && command -v python3 && command -v ps) || (apt-get update \\
    && apt-get install -y --no-install-recommends ca-certificates git procps python3 && rm -rf /var/lib/apt/lists/*)
RUN command -v python || ln -s "$(command -v python3)" /usr/local/bin/python
"""
_BUILD_TIMEOUT_S = 1800
_LOG_LINES = 25
TRIES = 5
FIRST_WAIT_S = 2.0
_HOPELESS = ("manifest unknown", "not found", "denied", "unauthorized", "invalid reference", "no space left")


def prepare(image: str, build: Path | None, machine: Machine | None) -> str:
    def from_dockerfile(engine: Engine) -> None:
        print(f"Building {build}/Dockerfile (once) ...", file=sys.stderr)
        named = Project.find().task_variables()
        proxies = {name: value for name, value in named.items() if name.lower().endswith("_proxy")}
        timeout_s = (machine and machine.build_timeout_s) or _BUILD_TIMEOUT_S
        _build(engine, image, timeout_s, path=str(build), buildargs=proxies, use_config_proxy=False)

    if build:
        _present(image, from_dockerfile, f"build {build}/Dockerfile")
    found = details(image)
    user = (found.get("Config") or {}).get("User") or "root"
    if machine and user.partition(":")[0] not in ("root", "0"):
        name = f"of {build}" if build else image
        raise InfraError(
            f"the image {name} has USER {user}, and a user other than root is not supported. Leave its task out."
        )
    return str(found["Id"])


def details(image: str | None) -> dict[str, Any]:
    own = connect().version["Arch"]
    found = _pulled(image) if image else default(own)
    if (built_for := found["Architecture"]) != own:
        warnings.warn(
            f"{built_for} images are emulated on this {own} engine. They run several times slower, and may time "
            f"out or crash for that reason alone. For a study, point DOCKER_HOST at an {built_for} machine.",
            stacklevel=1,
        )
    return found


def release(image: str) -> bool:
    engine = connect()
    note = engine.note("pulled", digest(image))
    with engine.lock(image), failing_as(f"remove the image {image}"):
        found = _inspect(engine, image)
        if found is None or not note.exists() or note.read_text() != found["Id"]:
            return False
        if any(container["ImageID"] == found["Id"] for container in engine.api.containers(all=True)):
            return False
        engine.api.remove_image(image)
        note.unlink()
    return True


def platform(image: str | None) -> Platform:
    return _platform(connect(), details(image)["Architecture"])


@cache
def _platform(engine: Engine, machine: str) -> Platform:
    """The processor is the engine's, or an emulator's."""
    cpuinfo = run_once(engine, default(machine)["Id"], "grep -m1 ^flags /proc/cpuinfo || true")
    return describe("linux", machine, cpuinfo)


def memory_gb() -> float:
    """Docker Desktop's engine has only that of its virtual machine."""
    with failing_as("ask the container engine for its memory"):
        return float(connect().api.info()["MemTotal"] / 2**30)


def default(machine: str) -> dict[str, Any]:
    """The image for folder tasks, and the source of the guest's runtime for all other images of that architecture."""
    base = os.environ.get("AGENTLAB_BASE_IMAGE") or BASE
    recipe = _RECIPE.format(base=base)
    name = f"agentlab-default:{digest(recipe, machine)}"

    def build(engine: Engine) -> None:
        foreign = _pulled(base)["Architecture"] != machine
        print("Building the default image (once) ...", file=sys.stderr)
        if foreign:
            _build_foreign(engine, name, base, machine)
        else:
            _build(engine, name, _BUILD_TIMEOUT_S, fileobj=io.BytesIO(recipe.encode()))

    action = f"build the default image from {base} (AGENTLAB_BASE_IMAGE names another base)"
    return _present(name, build, action)


def _pulled(image: str) -> dict[str, Any]:
    def pull(engine: Engine) -> None:
        _pull(engine, image)
        engine.note("pulled", digest(image)).write_text(engine.image(image)["Id"])

    return _present(image, pull, f"find the image {image}")


def _present(image: str, make: Callable[[Engine], None], action: str) -> dict[str, Any]:
    """Its details. Of all who find it missing, one makes it."""
    engine = connect()
    with failing_as(action):
        if found := _inspect(engine, image):
            return found
        with engine.lock(image):
            if not _inspect(engine, image):
                make(engine)
            return engine.image(image)


def _build_foreign(engine: Engine, name: str, base: str, machine: str) -> None:
    """By running the recipe's commands: with Docker Desktop's image store, the API's builder cannot cross-build."""
    target = f"linux/{machine}"
    if engine.image(base)["Architecture"] != machine:
        _pull(engine, base, target)
    script = "\n".join(f"({command}) || exit" for command in _RECIPE.split("RUN ")[1:])
    container = engine.create(base, ["sh", "-c", script], {}, platform=target)
    try:
        engine.api.start(container)
        if engine.api.wait(container, timeout=_BUILD_TIMEOUT_S)["StatusCode"]:
            raise OSError(engine.api.logs(container, tail=_LOG_LINES).decode(errors="replace"))
        repository, _, tag = name.partition(":")
        engine.api.commit(container, repository, tag, changes=f"LABEL {CACHE}=image")
    finally:
        engine.remove(container)


def _build(engine: Engine, name: str, timeout_s: float, **options: Any) -> None:
    from urllib3.exceptions import ReadTimeoutError

    options |= {"rm": True, "forcerm": True, "decode": True, "labels": {CACHE: "image"}, "timeout": timeout_s}
    log, until, cause = "", time.monotonic() + timeout_s, f"it took over {timeout_s:g} s"
    with suppress(ReadTimeoutError):
        for event in engine.api.build(tag=name, **options):
            log = (log + event.get("stream", ""))[-4000:]
            if "error" in event or time.monotonic() > until:
                cause = event.get("error", cause).strip()
                break
        else:
            return
    said = "\n".join([cause, "The end of its log:", *log.strip().splitlines()[-_LOG_LINES:]])
    for value in options.get("buildargs", {}).values():
        said = said.replace(value, "***")
    raise OSError(said)


def _inspect(engine: Engine, image: str) -> dict[str, Any] | None:
    from docker.errors import NotFound

    try:
        return engine.image(image)
    except NotFound:
        return None


def _pull(engine: Engine, image: str, wanted: str | None = None) -> None:
    import tenacity
    from tqdm import tqdm

    def may_pass(error: BaseException) -> bool:
        return isinstance(error, InfraError) and not any(words in str(error).lower() for words in _HOPELESS)

    with tqdm(desc=f"Pulling {image}", unit="B", unit_scale=True) as bar:
        tenacity.Retrying(
            retry=tenacity.retry_if_exception(may_pass),
            stop=tenacity.stop_after_attempt(TRIES),
            wait=tenacity.wait_exponential(FIRST_WAIT_S),
            reraise=True,
        )(_download, engine, image, wanted, bar)


def _download(engine: Engine, image: str, wanted: str | None, bar: Any) -> None:
    done: dict[str, int] = {}
    sizes: dict[str, int] = {}
    try:
        with failing_as(f"pull {image}"):
            for event in engine.api.pull(image, stream=True, decode=True, platform=wanted):
                if "error" in event:
                    raise OSError(event["error"])
                layer, detail = event.get("id", ""), event.get("progressDetail") or {}
                if event.get("status") == "Downloading" and detail.get("total"):
                    done[layer], sizes[layer] = detail.get("current", 0), detail["total"]
                elif event.get("status") == "Download complete" and layer in sizes:
                    done[layer] = sizes[layer]
                bar.total = sum(sizes.values())
                bar.update(sum(done.values()) - bar.n)
    except InfraError as error:
        if wanted or "no matching manifest" not in str(error):
            raise
        _download(engine, image, "linux/amd64", bar)  # benchmarks' images exist for x86 only
