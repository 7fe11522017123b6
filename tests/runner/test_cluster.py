"""A real Dask scheduler and two worker processes, which cannot see the project's folder."""

import json
import subprocess
import threading
import time

import psutil
import pytest

import agentlab as lab
from agentlab.core.run_folder import RunFolder, Spend
from tests.endpoint import KEY, declare_model, in_turn
from tests.runner.builders import TINY_TASK
from tests.runner.test_design import EXPERIMENT, PRICE, names
from tests.support import BIN, files_holding, working_sandbox, write_tree

pytest.importorskip("distributed", reason="needs the dask extra")
pytestmark = [pytest.mark.slow, pytest.mark.needs("git", "bwrap")]

WRITE = "write", {"file": "note.txt", "content": "hello\n"}


@pytest.fixture
def cluster(project, endpoint, tmp_path):
    working_sandbox("bubblewrap")
    declare_model(project)
    write_tree(project / "arms" / "mine", {"arm.toml": 'tools = ["replace_exact"]'})
    elsewhere = write_tree(tmp_path / "worker", {".env": endpoint.dotenv(), "data/experiments/none.toml": ""})
    file, quiet = tmp_path / "scheduler.json", {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    loopback = [
        "--host=127.0.0.1",
        "--no-dashboard",
        "--dashboard-address=127.0.0.1:0",
        f"--scheduler-file={file}",
    ]
    blind = ["bwrap", "--die-with-parent", "--dev-bind", "/", "/", "--tmpfs", project]
    worker = [*blind, BIN / "dask", "worker", *loopback, "--nthreads=1", "--no-nanny"]
    processes = [psutil.Popen([BIN / "dask", "scheduler", *loopback, "--port=0"], **quiet)]
    processes += [psutil.Popen(worker, cwd=elsewhere, **quiet) for _ in range(2)]
    try:
        while not file.exists() or not file.read_text():
            time.sleep(0.1)
        yield json.loads(file.read_text())["address"], processes[1:]
    finally:
        for process in processes:
            if process.poll() is None:
                process.kill()
            process.wait()


def test_trials_survive_a_killed_worker_and_the_budget_holds_across_workers(project, endpoint, cluster):
    address, workers = cluster
    options = {"arms": "mine", "tasks": "py-business-days", "agent": "builtin", "model": "acme/m", "jobs": 2}
    options |= {"executor": "dask", "scheduler": address, "sandbox": "local"}
    script, both_mid_trial = in_turn([WRITE]), threading.Barrier(2, action=workers[0].kill, timeout=120)

    def model(asked):
        if asked.results and workers[0].poll() is None and not passed.is_set():
            both_mid_trial.wait()
            passed.set()
        return script(asked)

    passed = threading.Event()
    endpoint.model = script
    run = lab.run(**options, attempts=20, max_cost=0.0012 * 8.5)
    assert (
        9 <= len(endpoint.asked + endpoint.asides) <= 10
    )  # the ninth spends it, and one more may be in flight
    assert Spend(run).spent == pytest.approx(0.0012 * len(endpoint.asked + endpoint.asides))

    endpoint.model = model
    results = lab.load(lab.evaluate(lab.run(**options, attempts=8)))
    assert workers[0].wait(10) != 0
    assert (
        results.trials[["status", "grade", "total_tokens"]].to_numpy().tolist()
        == [["completed", "graded", 2500]] * 8
    )
    assert "+hello" in results.patch("mine", "py-business-days", 8)
    assert (
        Spend(run).spent >= 0.0012 * (len(endpoint.asked + endpoint.asides) - 1) - 1e-9
    )  # all but the one cut off
    assert files_holding(run, KEY) == []


def test_a_run_stops_early_on_dask(project, cluster):
    tasks = [write_tree(project / "tasks" / name, TINY_TASK).name for name in names(7)]
    write_tree(project, {"data/experiments/e.toml": EXPERIMENT + PRICE})
    write_tree(project, {f"arms/{arm}/arm.toml": 'tools = ["replace_exact"]' for arm in ("base", "fixes")})
    results = lab.load(lab.run("e", tasks=tasks, scheduler=cluster[0], stop_early=True, jobs=1))
    (row,) = lab.compare(results.trials, "base").to_dict("records")
    assert (row["tasks"], row["stopped_early"]) == (4, "hopeless")
    assert len(results.trials) == 8


def test_what_workers_spent_after_their_starter_died_is_booked_by_the_next_call(cluster, tmp_path):
    from distributed import Client

    from agentlab.runner.cluster import Board, Books

    with Client(cluster[0]) as client:
        dead, orphan = Books(client, RunFolder(tmp_path), "first"), Board(client, "first")
        orphan.add(1)
        dead.update()
        orphan.add(2)
        later = Books(client, RunFolder(tmp_path), "second")
        assert (later.update(), Spend(tmp_path).spent) == (0, 3)
        orphan.add(4)
        for books in (later, dead, later):  # had the first been alive after all
            books.update()
    assert Spend(tmp_path).spent == 7


def test_a_missing_address_is_refused(project):
    with pytest.raises(lab.UserError, match="needs a scheduler's address"):
        lab.run(executor="dask")
