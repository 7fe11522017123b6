"""Load, findings, search and the explorer on a large run: python benchmarks/analysis_scale.py [TRIALS] [FOLDER]

The trials are invented, from the standard library's source, and as long as the mean of public logs of real agents.
Up to DISTINCT are written, and the rest are links to those. Times are given as ratios to reading the same files and
parsing their JSON on one core. CPU time and memory include the workers'.
"""

import gzip
import json
import os
import random
import sys
import sysconfig
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

import psutil

import agentlab as lab
from agentlab.core import records
from agentlab.core.run_folder import EVENTS, PATCH, PROMPT, RunFolder, TrialFolder
from agentlab.core.trajectory import Usage
from agentlab.core.transcript import unified_diff
from agentlab.edits.syntax import broke_syntax
from agentlab.forensics.table import findings
from agentlab.views.explorer.app import explore

Result = TypeVar("Result")
ARMS, DISTINCT = 20, 100
# 92 public logs have a mean of 47 calls, 7 edits and 156,000 characters.
STEPS, EDITS, OUTPUT_CHARS = 48, 7, 3500
RECORDED = not os.environ.get("FORMAT_1")  # which did not record whether an edit broke its file's syntax
LIBRARY = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
SOURCES = [path for path in LIBRARY if 8_000 < path.stat().st_size < 30_000]


def calls(trial: TrialFolder, chance: random.Random) -> Iterator[tuple[records.RequestedCall, str]]:
    files = {path.name: path.read_text("utf-8") for path in chance.sample(SOURCES, 3)}
    originals, editing = dict(files), chance.sample(range(STEPS - 1), EDITS)
    for step in range(STEPS - 1):
        name = chance.choice(list(files))
        before, call_id = files[name], f"call_{step}"
        start = before.index("\n", chance.randrange(len(before) - 2 * OUTPUT_CHARS))
        output = before[start : start + OUTPUT_CHARS]
        if step in editing:
            old = output[: output.find("\n", 300)]
            files[name] = before.replace(old, new := f"{old}  # step {step}", 1)
            asked: dict[str, Any] = {"call_id": call_id, "tool": "edit"}
            asked["arguments"] = {"filePath": name, "oldString": old, "newString": new}
            was, now = (trial.add_blob(text.encode()) for text in (before, files[name]))
            broke = broke_syntax(name, before.encode(), files[name].encode()) if RECORDED else None
            changed = [records.FileRecord(path=name, before=was, after=now, broke_syntax=broke)]
            trial.add_edit(records.EditRecord(**asked, ok=True, native=True, files=changed))
            yield records.RequestedCall(**asked), "Edit applied successfully."
        elif step % 2:
            yield records.RequestedCall(call_id=call_id, tool="read", arguments={"filePath": name}), output
        else:
            program = "grep -n" if step % 6 else "python -m pytest -k"
            command = {"command": f"cd /work && {program} case_{start} {name} 2>&1 | tail -60"}
            yield records.RequestedCall(call_id=call_id, tool="bash", arguments=command), output
    diffs = (unified_diff(name, originals[name].encode(), files[name].encode()) for name in files)
    (trial / PATCH).write_text("".join(f"{diff}\n" for diff in diffs if diff), "utf-8")


def write_trial(trial: TrialFolder, seed: int) -> None:
    trial.begin()
    chance, events, results = random.Random(seed), [], list[records.ToolResult]()
    for index, (call, output) in enumerate([*calls(trial, chance), (None, "")]):
        text = f"Next I will look at {output[:200]}" if call else f"Done. I fixed bug number {seed}."
        request = {"index": index, "started_at": index, "duration_s": 1, "wire": "chat", "purpose": "main"}
        request |= {"model": "m", "tools": ["read", "edit", "bash"], "http_status": 200, "results": results}
        request["body"] = {"messages": [{"role": "tool", "content": one.text} for one in results]}
        request["reply"] = records.Reply(text=text, calls=[call] if call else [])
        request["usage"] = Usage(input_tokens=900 * index, output_tokens=90)
        trial.add_request(records.RequestRecord.model_validate(request))
        if call:
            results = [records.ToolResult(call_id=call.call_id, text=output)]
            ending = {"call_id": call.call_id, "ok": True, "output": output, "exit_code": None}
            events.append(json.dumps({"type": "agentlab.call", **ending}) + "\n")
    (trial / EVENTS).write_text("".join(events))
    (trial / PROMPT).write_text("Fix the bug.")
    trial.write_status(records.TrialStatus(status="completed", started_at=datetime.now(UTC), wall_s=60))
    passed = chance.random() < 0.6
    test = records.HiddenTestResult(name="test_it", status="passed" if passed else "failed")
    trial.write_verdict(records.Verdict(grade="graded", resolved=passed, score=passed, tests=[test]), b"ran")


def write_run(run: RunFolder, trials: int) -> None:
    arms, tasks = [f"arm-{n}" for n in range(ARMS)], [f"task-{n}" for n in range(trials // ARMS)]
    arm_entry = records.ArmEntry(hash="", agent="builtin", agent_version="1", model="m")
    about: dict[str, Any] = {"agentlab_version": "0", "experiment": "scale", "model": "m", "synthetic": True}
    about["arms"] = dict.fromkeys(arms, arm_entry)
    about["tasks"] = dict.fromkeys(tasks, records.TaskEntry(hash="", tests_hash=""))
    run.write_manifest(records.Manifest(**about, attempts=1, settings={}))
    folders = [run.trial(arm, task, 1) for arm in arms for task in tasks]
    for number, trial in enumerate(folders):
        if number < DISTINCT:
            write_trial(trial, number)
        else:
            trial.path.parent.mkdir(parents=True)
            trial.path.symlink_to(folders[number % DISTINCT].path)


def read_and_parse(run: RunFolder) -> None:
    for trial in run.trials():
        for path in filter(Path.is_file, trial.path.rglob("*")):
            with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
                data = file.read()
            for text in data.splitlines() if ".jsonl" in path.name else [data] * (path.suffix == ".json"):
                json.loads(text)


class Meter:
    def __init__(self) -> None:
        self.peak, self._cpu, self._base = 0, dict[int, float](), (0.0, 0.0)
        threading.Thread(target=self._watch, daemon=True).start()

    def timed(self, label: str, work: Callable[[], Result]) -> Result:
        """The first that is timed is the measure of the rest."""
        began, used = time.monotonic(), self._sample()
        result = work()
        wall, cpu = time.monotonic() - began, self._sample() - used
        self._base = self._base if any(self._base) else (wall, cpu)
        ratios = f"{wall / self._base[0]:5.2f}x wall, {cpu / self._base[1]:5.2f}x CPU"
        print(f"{label:34} {wall:6.2f} s, {cpu:6.2f} s CPU   {ratios}", flush=True)
        return result

    def _sample(self) -> float:
        memory, own = 0, psutil.Process()
        for process in (own, *own.children()):
            try:
                self._cpu[process.pid] = sum(process.cpu_times()[:2])
                memory += process.memory_info().rss
            except psutil.Error:
                continue
        self.peak = max(self.peak, memory)
        return sum(self._cpu.values())

    def _watch(self) -> None:
        while True:
            time.sleep(0.5)
            self._sample()


def main(trials: int, folder: Path) -> None:
    write_run(run := RunFolder(folder), trials)
    meter, load = Meter(), lab.load
    timed = meter.timed
    timed("read the files, parse their JSON", lambda: read_and_parse(run))
    results = timed("first load", lambda: load(folder))
    timed("findings after it", lambda: findings(results))
    explorer = timed("open the explorer", lambda: explore(results))
    timed("first search, which indexes", lambda: setattr(explorer.text, "value", "no such text"))
    for text in ("nor this one", "bug number 7.", "self"):
        timed(f"search for {text!r}", lambda text=text: setattr(explorer.text, "value", text))  # type: ignore[misc]
    timed("open a hit", lambda: setattr(explorer.hits, "index", 0))
    timed("choose a finding", lambda: setattr(explorer.finding, "index", 1))
    timed("load again", lambda: load(folder))
    write_trial(run.trial("arm-0", "task-0", 2), DISTINCT)
    grown = timed("one more trial: load", lambda: load(folder))
    timed("one more trial: findings", lambda: findings(grown))
    explorer = explore(grown)
    timed("one more trial: first search", lambda: setattr(explorer.text, "value", "no such text"))
    print(f"{results}, {psutil.cpu_count()} cores, peak {meter.peak / 2**20:,.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(int(sys.argv[1]) if sys.argv[1:] else 10_000, Path(*sys.argv[2:3] or [scratch, "run"]).resolve())
