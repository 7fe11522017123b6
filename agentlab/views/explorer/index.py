"""All that the explorer shows of some trials, redacted, in compressed Arrow files that every core scans at once.

A run keeps the files in tables/search/. One is used only while each trial in it has the stamp that it had then.
"""

import contextlib
import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from agentlab.core.errors import UserError
from agentlab.core.files import write_atomically
from agentlab.core.secrets import Redactor
from agentlab.core.trajectory import ToolCall
from agentlab.tables.batches import in_batches
from agentlab.tables.recorded import digest
from agentlab.tables.results import Key, Record, Results, keys_of, record_of, stamps_of
from agentlab.views.html import words
from agentlab.views.trace import LABELS, Trace, view_call

Part = tuple[str, int | None, int | None, Iterable[Any]]  # its kind, its step and call if any, and its texts
# `row` counts a file's own trials, until a search turns it into their labels.
SCHEMA = pa.schema(
    {"row": pa.int64(), "kind": pa.string(), "step": pa.int32(), "nth": pa.int32(), "text": pa.large_string()}
)
_CODE = [
    (Path(__file__).parents[1] / name).read_bytes() for name in ("explorer/index.py", "trace.py", "html.py")
]


@dataclass(frozen=True)
class _Entry:
    stamp: str
    record: Record
    ending: list[str]  # what the tables say of the trial
    findings: list[list[str]]


class Index:
    """A message, a call, a finding, the prompt, the patch and the outcome are one row each."""

    def __init__(self, results: Results, trials: pd.DataFrame, found: pd.DataFrame) -> None:
        self._files: list[tuple[bytes, list[int]]] = []  # each with the labels of its trials
        redactor, stamps = Redactor.here(), stamps_of(results, keys_of(trials))
        entries = list(_entries(results, trials, found, stamps, redactor))
        self._lacking = {entry.stamp: row for entry, row in zip(entries, trials.index, strict=True)}
        folder = results.path / "tables" / "search" if len(stamps) == len(entries) > 0 else None
        for path in sorted(folder.glob("*.arrow")) if folder else ():
            with contextlib.suppress(OSError):  # a read-only run folder is still searched
                if path.name != _name(content := path.read_bytes()) or not self._take(content):
                    path.unlink()
        unread = [entry for entry in entries if entry.stamp in self._lacking]
        for content in in_batches("Indexing transcripts", partial(_pack, redactor), unread):
            self._take(content)
            if folder:
                with contextlib.suppress(OSError):
                    write_atomically(folder / _name(content), content)
        self.unreadable = set(self._lacking.values())

    def matches(self, text: str, rows: Collection[int]) -> Iterator[pa.Table]:
        """The parts of these trials that hold the text, in any letter case and spacing."""
        wanted, among = " ".join(text.split()), pa.array(rows, pa.int64())

        def scan(content: bytes, labels: list[int]) -> pa.Table:
            table = pa.ipc.open_file(content, options=pa.ipc.IpcReadOptions(use_threads=False)).read_all()
            table = table.filter(pc.match_substring(table["text"], wanted, ignore_case=True))
            table = table.set_column(0, "row", pc.take(labels, table["row"]))
            return table if chosen.issuperset(labels) else table.filter(pc.is_in(table["row"], among))

        chosen, cores = set(rows), pa.cpu_count()
        files = [file for file in self._files if not chosen.isdisjoint(file[1])]
        with ThreadPoolExecutor(cores) as threads:
            for at in range(0, len(files), 4 * cores):  # or a common word would unpack all the text at once
                yield from threads.map(lambda file: scan(*file), files[at : at + 4 * cores])

    def _take(self, content: bytes) -> bool:
        stamps = json.loads(pa.ipc.open_file(content).schema.metadata[b"stamps"])
        if current := bool(stamps) and all(stamp in self._lacking for stamp in stamps):
            self._files.append((content, [self._lacking.pop(stamp) for stamp in stamps]))
        return current


def _name(content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()[:24]}.arrow"


def _entries(
    results: Results, trials: pd.DataFrame, found: pd.DataFrame, stamps: dict[Key, str], redactor: Redactor
) -> Iterator[_Entry]:
    ending, findings = defaultdict[Key, list[str]](list), defaultdict[Key, list[list[str]]](list)
    unpassed = results.tests[results.tests["status"] != "passed"]
    for table, names in ((trials, ["reason", "flags", "status"]), (unpassed, ["name", "file", "message"])):
        for key, texts in zip(keys_of(table), table.reindex(columns=names).to_numpy(object), strict=True):
            ending[key] += (text for text in texts if isinstance(text, str))
    for key, summary, pattern in zip(keys_of(found), found["summary"], found["pattern"], strict=True):
        findings[key].append([summary, words(pattern), pattern])
    # So short that it confirms no guess at a secret.
    shared = digest(ascii([_CODE, redactor.fingerprint]))[:8]
    for key in keys_of(trials):
        stamp = digest(ascii([shared, key, stamps.get(key), ending[key], findings[key]]))
        yield _Entry(stamp, record_of(results, key), ending[key], findings[key])


def _pack(redactor: Redactor, entries: Sequence[_Entry]) -> bytes:
    """A trial that cannot be read is left out, and tried again next time."""
    stamps: list[str] = []
    rows: list[dict[str, Any]] = []
    for entry in entries:
        with contextlib.suppress(UserError, OSError):
            for kind, step, nth, texts in list(_parts(entry)):
                distinct = dict.fromkeys(text for text in texts if text and isinstance(text, str))
                # No search holds a line break, so none can run from one text into the next.
                text = "\n".join(" ".join(redactor.text(text).split()) for text in distinct)
                rows.append({"row": len(stamps), "kind": kind, "step": step, "nth": nth, "text": text})
            stamps.append(entry.stamp)
    table = pa.Table.from_pylist(rows, SCHEMA.with_metadata({"stamps": json.dumps(stamps)}))
    sink, options = pa.BufferOutputStream(), pa.ipc.IpcWriteOptions(compression="lz4")
    with pa.ipc.new_file(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def _parts(entry: _Entry) -> Iterator[Part]:
    trace, labels = Trace({}, entry.record), defaultdict[int, list[str]](list)
    for event in trace.events:
        labels[id(event.call)].append(LABELS.get(event.kind, ""))
    for number, step in enumerate(trace.trajectory.steps, 1):
        yield "message", number, None, [step.text, step.reasoning, step.purpose != "main" and step.purpose]
        for nth, call in enumerate(step.calls):
            yield "call", number, nth, [*_of_call(call), *labels[id(call)]]
    yield "prompt", None, None, [trace.trajectory.prompt]
    yield "patch", None, None, [trace.patch]
    yield "outcome", None, None, [*entry.ending, *trace.trajectory.warnings, entry.record.test_output()]
    for texts in entry.findings:
        yield "finding", None, None, texts


def _of_call(call: ToolCall) -> Iterator[Any]:
    """With our own words for it, such as an error's code, which the agent's message need not hold."""
    view = view_call(call)
    yield from (view.note, *_leaves(call.arguments), view.output, view.tool, view.subject, *view.diffs)
    yield from (*view.arguments, *view.arguments.values())
    for edit in call.edits:
        yield from (edit.error, edit.matcher, edit.match, edit.found, edit.wrong_block and "wrong_block")
        yield from (edit.reindented and "reindented", edit.broke_syntax and "broke syntax")


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _leaves(part)
    else:
        yield str(value)
