"""Pulling and removing images, against a registry on loopback."""

import gzip
import hashlib
import io
import json
import os
import re
import tarfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from agentlab.core.errors import InfraError, UserError
from agentlab.sandbox import programs
from agentlab.sandbox.container import engine, images

pytestmark = pytest.mark.slow

TYPES = "application/vnd.docker"


def sha(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def ensure(image):
    return images.prepare(image, None, None)


def image_files(machine):
    """What a registry serves for an image of one random file, by the last part of its address."""
    archive, member = io.BytesIO(), tarfile.TarInfo("data")
    member.size = 200_000
    with tarfile.open(fileobj=archive, mode="w") as tar:
        tar.addfile(member, io.BytesIO(os.urandom(member.size)))
    rootfs = {"type": "layers", "diff_ids": [sha(archive.getvalue())]}
    config = json.dumps({"architecture": machine, "os": "linux", "config": {}, "rootfs": rootfs}).encode()
    layer = gzip.compress(archive.getvalue())

    def entry(kind, data):
        return {"mediaType": f"{TYPES}.{kind}", "size": len(data), "digest": sha(data)}

    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{TYPES}.distribution.manifest.v2+json",
        "config": entry("container.image.v1+json", config),
        "layers": [entry("image.rootfs.diff.tar.gzip", layer)],
    }
    text = json.dumps(manifest).encode()
    return {"": b"{}", "1": text} | {sha(data): data for data in (text, config, layer)}


class Registry(BaseHTTPRequestHandler):
    def do_GET(self):
        body, status = self.server.files.get(self.path.rpartition("/")[2]), 200
        self.server.asked += "/manifests/" in self.path
        if self.server.down:
            body, status = b"", 503
        elif body is None:
            body, status = b'{"errors": [{"code": "MANIFEST_UNKNOWN", "message": "manifest unknown"}]}', 404
        self.send_response(status)
        self.send_header(
            "content-type", f"{TYPES}.distribution.manifest.v2+json" if status == 200 else "application/json"
        )
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body[:100_000])
        if len(body) > 100_000:
            time.sleep(self.server.pause_s)
            self.wfile.write(body[100_000:])

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def registry(docker, monkeypatch):
    monkeypatch.setattr(images, "FIRST_WAIT_S", 0.01)
    with ThreadingHTTPServer(("127.0.0.1", 0), Registry) as server:
        server.files, server.down, server.asked = image_files(engine.connect().version["Arch"]), False, 0
        server.pause_s = 0
        server.image = f"127.0.0.1:{server.server_port}/study/task:1"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
    images.release(server.image)


def test_a_pull_is_tried_again_and_reports_progress(registry, monkeypatch, capsys):
    pull, tries = engine.connect().api.pull, []
    registry.pause_s = 1.5  # engines report only on layers that take a while

    def recovering(*arguments, **options):
        registry.down = not tries
        tries.append(registry.down)
        return pull(*arguments, **options)

    monkeypatch.setattr(engine.connect().api, "pull", recovering)
    pulled = ensure(registry.image)
    assert pulled in registry.files
    assert tries == [True, False]
    assert re.search(r"100%.* (20\dk)/\1 ", capsys.readouterr().err.split("\r")[-1])

    registry.down = True
    assert ensure(registry.image) == pulled


def test_an_unknown_image_is_refused_at_once(registry):
    with pytest.raises(InfraError, match=r"could not pull .*task:12.*manifest unknown"):
        ensure(registry.image + "2")
    assert registry.asked < images.TRIES


def test_only_what_we_pulled_and_nobody_uses_is_removed(registry, api, busybox):
    pulled = ensure(registry.image)
    user = api.create_container(pulled, "true", host_config=api.create_host_config(network_mode="none"))
    assert not images.release(registry.image)
    api.remove_container(user)
    assert images.release(registry.image)
    assert pulled not in api.images(quiet=True)

    api.pull(registry.image)  # as the user might
    for name in (registry.image, busybox):
        ensure(name)
        assert not images.release(name)
    api.remove_image(registry.image)


def test_an_emulated_image_is_warned_of(registry):
    own = engine.connect().version["Arch"]
    other = "arm64" if own == "amd64" else "amd64"
    registry.files = image_files(other)
    with pytest.warns(UserWarning, match=f"{other} images are emulated on this {own} engine"):
        ensure(registry.image)


def test_programs_are_built_for_the_container_and_not_the_host(docker, busybox, monkeypatch):
    monkeypatch.setattr(programs, "host", lambda: programs.Platform("darwin", "arm64"))
    assert docker.platform(busybox).system == "linux"
    assert programs.describe("linux", "amd64", "flags: sse2") == programs.Platform(
        "linux", "x64", lacks_avx2=True
    )
    assert not programs.describe("linux", "aarch64", "").lacks_avx2
    with pytest.raises(UserError, match="not on linux s390x"):
        programs.describe("linux", "s390x", "")
