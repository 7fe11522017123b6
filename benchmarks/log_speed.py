"""What reading logs costs: against json.loads, on a 1 GB folder, and on a run of 10,000 trials.

Usage: python benchmarks/log_speed.py FOLDER_OF_LOGS. Times are CPU times.
"""

import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from agentlab.core.records import (
    ArmEntry,
    Manifest,
    Reply,
    RequestedCall,
    RequestRecord,
    TaskEntry,
    TrialStatus,
)
from agentlab.core.run_folder import RunFolder
from agentlab.core.trajectory import Usage
from agentlab.logs.formats import FORMATS, parse_log
from agentlab.logs.sessions import read_log
from agentlab.tables.load import load


def cpu(work: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def bare(path: Path, by_line: bool) -> None:
    data = path.read_bytes()
    for piece in data.split(b"\n") if by_line else [data]:
        with suppress(ValueError):
            json.loads(piece)


def for_each(work: Callable[[Path], object], paths: Iterable[Path]) -> None:
    for path in paths:
        work(path)


def parsing(logs: dict[str, list[Path]]) -> None:
    print("format            MB   parsing  with the match audit   (times json.loads)")
    for name, paths in sorted(logs.items()):
        readers = partial(bare, by_line=bool(FORMATS[name].marks)), parse_log, read_log
        base, parsed, audited = (cpu(partial(for_each, reader, paths)) for reader in readers)
        size = sum(path.stat().st_size for path in paths) / 1e6
        print(f"{name:15} {size:5.1f} {parsed / base:8.2f} {audited / base:8.2f}")


def large_folder(paths: list[Path], scratch: Path) -> None:
    size = sum(path.stat().st_size for path in paths)
    (first := scratch / "arm0").mkdir(parents=True)
    copies = [Path(shutil.copy(path, first / f"task{number}.json")) for number, path in enumerate(paths)]
    for arm in range(1, arms := 2**30 // size + 1):
        (scratch / f"arm{arm}").mkdir()
        for copy in copies:
            (scratch / f"arm{arm}" / copy.name).hardlink_to(copy)
    script = "import sys; from agentlab import load; print(load(sys.argv[1]))"
    subprocess.run([sys.executable, "-c", script, scratch], check=True)
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{arms * size / 2**30:.2f} GB: {used.ru_utime + used.ru_stime:.0f} s, peak {used.ru_maxrss / 1024:.0f} MB"
    )


def large_run(run: RunFolder) -> None:
    arms = {f"arm{n}": ArmEntry(hash="h", agent="opencode", agent_version="1", model="p/m") for n in range(4)}
    tasks = {f"task{n}": TaskEntry(hash="h", tests_hash="h") for n in range(500)}
    run.write_manifest(
        Manifest(
            agentlab_version="0",
            experiment="e",
            model="p/m",
            synthetic=True,
            attempts=5,
            settings={},
            arms=arms,
            tasks=tasks,
        )
    )
    sample = sample_trial(run)
    for place in (run.trial(arm, task, n).path for arm in arms for task in tasks for n in range(1, 6)):
        place.mkdir(parents=True)
        for file in sample.iterdir():
            (place / file.name).hardlink_to(file)
    kept = sample.rename(run.path / "later")
    print(
        f"10,000 trials: first {cpu(lambda: load(run.path), 1):.1f} s, reopened {cpu(lambda: load(run.path)):.2f} s"
    )
    kept.rename(sample)
    print(f"after one more trial: {cpu(lambda: load(run.path), 1):.2f} s")


def sample_trial(run: RunFolder) -> Path:
    """Of 20 steps, each with a call."""
    (trial := run.trial("arm0", "task0", 6)).begin()
    for index in range(20):
        call = RequestedCall(call_id=f"c{index}", tool="read", arguments={"path": f"src/{index}.py"})
        trial.add_request(
            RequestRecord(
                index=index,
                started_at=index,
                duration_s=1,
                wire="chat",
                model="m",
                tools=[],
                body={},
                purpose="main",
                reply=Reply(calls=[call]),
                usage=Usage(input_tokens=900, output_tokens=50),
            )
        )
    trial.write_status(TrialStatus(status="completed", started_at=datetime.now(UTC)))
    return trial.path


def main(folder: Path) -> None:
    logs = defaultdict(list)
    for path in sorted(filter(Path.is_file, folder.rglob("*"))):
        if trajectory := parse_log(path):
            logs[trajectory.format].append(path)
    parsing(logs)
    with tempfile.TemporaryDirectory() as scratch:
        large_folder([path for paths in logs.values() for path in paths], Path(scratch, "logs"))
        large_run(RunFolder(Path(scratch, "run")))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
