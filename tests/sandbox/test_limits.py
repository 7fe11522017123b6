"""No sandbox lets a command take the machine's memory, and a kill by the machine is told from its own."""

import os
from contextlib import closing

import pytest

from agentlab.core.errors import UserError
from agentlab.sandbox import jobs_that_fit, resources_from
from agentlab.sandbox.container import engine, images
from agentlab.sandbox.guest.files import killed_by_machine
from agentlab.sandbox.protocol import Command, Resources, Setup
from tests.support import working_sandbox, write_tree

GREEDY = {
    "memory": "python3 -c 'import time; data = b\"x\" * 2**29; time.sleep(50)'",
    "processes": "for n in $(seq 80); do sleep 50 & done; wait",
}


@pytest.mark.slow
@pytest.mark.parametrize("script", GREEDY.values(), ids=GREEDY)
@pytest.mark.parametrize("kind", ["bubblewrap", "local"])
def test_a_command_on_the_host_is_killed_at_its_limit(tmp_path, kind, script):
    setup = Setup(write_tree(tmp_path / "repo", {}), resources=Resources(memory_gb=0.25, processes=40))
    with closing(working_sandbox(kind).open(setup)) as sandbox:
        assert sandbox.run(Command(["sh", "-c", script], tmp_path / "out", timeout_s=40)).code in (-9, 137)
        assert sandbox.run(Command(["sleep", "0.7"], tmp_path / "out")).code == 0


@pytest.mark.slow
def test_limits_and_jobs_fit_a_small_engine(monkeypatch):
    kind = working_sandbox("docker")
    assert images.memory_gb() > 1
    monkeypatch.setattr(images, "memory_gb", lambda: 7.65)
    resources = resources_from(None, kind)
    assert (resources.memory_gb, jobs_that_fit(kind, resources)) == (7, 1)
    with pytest.raises(UserError, match="the engine has room for 7"):
        resources_from({"memory_gb": 8}, kind)


@pytest.mark.parametrize(("events", "blamed"), [("oom 0\noom_kill 1", True), ("oom 1\noom_kill 1", False)])
def test_a_kill_below_the_container_s_limit_is_the_machine_s(tmp_path, events, blamed):
    assert killed_by_machine(str(write_tree(tmp_path, {"memory.events": events}))) == blamed


@pytest.mark.slow
def test_the_default_image_can_be_made_without_the_builder():
    working_sandbox("docker")
    connected, name = engine.connect(), "agentlab-default:without-builder"
    images._build_foreign(
        connected, name, os.environ.get("AGENTLAB_BASE_IMAGE", images.BASE), connected.version["Arch"]
    )
    assert "Python 3" in engine.run_once(connected, name, "python --version")
