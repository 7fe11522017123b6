"""`lab.load`: tables from whatever is at a path."""

from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from agentlab.core.errors import UserError
from agentlab.core.progress import shown_if_long
from agentlab.core.run_folder import MANIFEST, RunFolder
from agentlab.core.words import some
from agentlab.logs import harbor, inspect_log, source
from agentlab.logs.sessions import Sessions
from agentlab.tables.imported import Importer
from agentlab.tables.results import Part, Results, combine, damage_notes, load_run
from agentlab.tables.schema import Tables
from agentlab.tables.sheets.joining import join
from agentlab.tables.sheets.reading import read, recognises

_MAX_FILES = 1_000_000
_SKIPPED = frozenset({".git", ".venv", "node_modules", "__pycache__", ".ipynb_checkpoints", "__MACOSX"})

_LOG_SUFFIXES = (".jsonl", ".ndjson", ".traj", ".traj.json", ".jsonl.gz", ".eval")
_TABLE_SUFFIXES = {".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet"}


@dataclass
class _Contents:
    runs: list[Path] = field(default_factory=list)
    harbor_trials: list[Path] = field(default_factory=list)
    files: list[Path] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def load(path: str | Path, verdicts: str | Path | pd.DataFrame | None = None) -> Results:
    """The tables of a run folder, an agent's log, a table of results, or a folder of any of these.

    `verdicts` is a table of results to join to the trials. What was skipped or left out is in `.warnings`.
    """
    root = Path(path).expanduser().resolve()
    if not root.exists():
        raise UserError(
            f"{root} does not exist, so it is not a run folder or a log. Run an experiment first."
        )
    table = Path(verdicts).expanduser().resolve() if isinstance(verdicts, str | Path) else verdicts
    results = _load(root, table)
    # Warnings are printed in reports, where the author's folders mean nothing.
    folders = {path.parent for path in (root, table) if isinstance(path, Path) and path.parent.name}
    for folder in sorted(folders, reverse=True):
        results.warnings[:] = [note.replace(f"{folder}/", "") for note in results.warnings]
    return results


def is_run(folder: Path) -> bool:
    path = folder / MANIFEST
    named = path.is_file() and b'"agentlab_version"' in source.head(path)
    return named or RunFolder(folder).holds_trials()


def _load(root: Path, table: Path | pd.DataFrame | None) -> Results:
    if is_run(root):
        run = load_run(RunFolder(root))
        if table is None:
            return run
        return replace(_joined(Part.of_run(run), table).results(root), manifest=run.manifest)
    for run_path in filter(is_run, root.parents[:3] if root.is_dir() else ()):
        if root.relative_to(run_path).parts[0] in RunFolder(run_path).manifest().arms:
            raise UserError(f"{root} is a part of a run, and lacks its verdicts and labels. Load {run_path}.")
    part = _folder(root, table if isinstance(table, Path) else None) if root.is_dir() else _file(root)
    part = part if table is None else _joined(part, table)
    if incomplete := int(part.tables["trials"]["usage_complete"].eq(False).sum()):
        part.warnings.append(f"{incomplete} trials lack some of their usage: their totals are lower bounds.")
    return part.results(root)


def _file(path: Path) -> Part:
    logs, sessions = _logs(path.parent, _Contents(files=[path] if path.is_file() else []))
    if logs.records:
        return replace(logs, warnings=[f"Left out: {error}" for error in sessions.errors] + logs.warnings)
    if recognises(path) or _TABLE_SUFFIXES.intersection(path.suffixes):
        return _sheets([path])
    if sessions.errors:
        raise sessions.errors[0]
    raise UserError(
        f"{path} is neither an agent's log nor a table of results. docs/reference/imports.md lists the formats."
    )


def _folder(root: Path, verdicts: Path | None) -> Part:
    contents = _discover(root)
    logs, sessions = _logs(root, contents)
    parts = _runs(root, contents) | ({root.name: logs} if logs.records else {})
    tables = dict.fromkeys(filter(recognises, sessions.others))
    warnings = contents.warnings + [f"Left out a file: {error}" for error in sessions.errors]
    warnings += [] if logs.records else logs.warnings
    if odd := [path for path in sessions.others if path.name.endswith(_LOG_SUFFIXES) and path not in tables]:
        warnings.append(f"Left out files that are empty or in no known format: {_names(odd, root)}.")
    unknown = [path for path in sessions.others if path.suffix in _TABLE_SUFFIXES and path not in tables]
    if unknown and not parts and tables:
        warnings.append(
            f"Left out tables that give no trials, as they lack tasks or verdicts: {_names(unknown, root)}."
        )
    if not parts and not tables:
        if (root / MANIFEST).is_file():
            RunFolder(root).manifest()  # says what is wrong with it
        found = f"{root} is not a run folder, and holds no logs or results that agentlab reads"
        raise UserError(" ".join([found, "(see docs/reference/imports.md).", *warnings[:3]]))
    if parts and (unread := [path for path in tables if verdicts not in (path, *path.parents)]):
        warnings.append(
            f"Tables beside the logs are not read unless given as `verdicts`: {_names(unread, root)}."
        )
    part = combine(parts) if parts else _sheets(list(tables))
    return replace(part, warnings=warnings + part.warnings)


def _discover(root: Path) -> _Contents:
    """Links are followed only out of the tree, and to each place once: so nothing counts twice, and loops end."""
    contents, waiting, seen = _Contents(), [root], set()
    while waiting:
        path = waiting.pop()
        try:
            real = path.resolve() if path.is_symlink() or path.is_dir() else path
            within = path.is_symlink() and (real.is_relative_to(root) or root.is_relative_to(real))
            if real in seen or within:
                continue
            seen.add(real)
            waiting += reversed(_visit(path, contents))
        except (OSError, RuntimeError) as error:
            contents.warnings.append(f"Left out {path}, which cannot be read: {error}")
        if len(seen) + len(waiting) > _MAX_FILES:
            raise UserError(
                f"{root} holds more than {_MAX_FILES:,} files, the limit. Name a folder within it."
            )
    return contents


def _visit(path: Path, contents: _Contents) -> list[Path]:
    if path.is_file():
        contents.files.append(path)
    elif not path.is_dir():
        pass  # a pipe, a device or a link to nothing
    elif is_run(path):
        contents.runs.append(path)
    elif harbor.is_trial(path):
        contents.harbor_trials.append(path)
    else:
        return sorted(entry for entry in path.iterdir() if entry.name not in _SKIPPED)
    return []


def _logs(root: Path, contents: _Contents) -> tuple[Part, Sessions]:
    evals = dict.fromkeys(filter(inspect_log.is_log, contents.files))
    importer, sessions = Importer(root), Sessions([path for path in contents.files if path not in evals])
    for log, trajectory in sessions:
        importer.add(log, trajectory)
    for folder in shown_if_long("Reading Harbor trials", contents.harbor_trials):
        importer.add_harbor_trial(folder)
    samples = inspect_log.Logs(list(evals))
    for sample, trajectory in samples:
        importer.add(sample, trajectory)
    sessions.errors += samples.errors
    part = importer.part()
    return replace(part, warnings=samples.warnings + part.warnings), sessions


def _runs(root: Path, contents: _Contents) -> dict[str, Part]:
    parts = {}
    for folder in contents.runs:
        name = folder.relative_to(root).as_posix()
        try:
            run = Part.of_run(load_run(RunFolder(folder)))
        except UserError as error:
            contents.warnings.append(f"Left out the run {name}: {error}")
            continue
        trials = run.tables["trials"]
        trials["source"] = f"{name}/" + trials["source"]
        warnings = [*RunFolder(folder).dropped_notes(), *damage_notes(trials)]
        parts[f"./{name}" if name == root.name else name] = replace(run, warnings=warnings)
    return parts


def _sheets(paths: list[Path]) -> Part:
    trials, warnings = read(paths)
    return Part(Tables().frames() | {"trials": trials}, [None] * len(trials), warnings)


def _joined(part: Part, verdicts: Path | pd.DataFrame) -> Part:
    trials, warnings = join(part.tables["trials"], verdicts)
    return replace(part.with_trials(trials), warnings=part.warnings + warnings)


def _names(paths: list[Path], root: Path) -> str:
    return some(path.relative_to(root).as_posix() for path in paths)
