"""From a [dataset] table to the selected instances, with all that grading them needs."""

import gzip
import hashlib
import json
import re
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from agentlab.config.settings import HUB_NAMES, REVISIONS, DatasetSettings
from agentlab.config.validation import Problems, validate
from agentlab.core.errors import InfraError, UserError, choices
from agentlab.core.files import decode, read_text
from agentlab.core.git import users_git
from agentlab.core.hashing import digest
from agentlab.core.project import Project
from agentlab.core.records import Verdict
from agentlab.sandbox.programs import built_once
from agentlab.tasks.swebench.instance import Instance, as_language
from agentlab.tasks.swebench.pro import ProInstance, Scripts
from agentlab.tasks.swebench.verified import VerifiedInstance

_ROWS, _REVISION = "rows.parquet", "revision.txt"
_MAX_BYTES = 2**30
_CLONE_TIMEOUT_S = 900
_PRO_COLUMNS = {"before_repo_set_cmd", "selected_test_files_to_run", "dockerhub_tag"}
_ID_HEADINGS = ("instance_id", "id")
# Reading a log needs none of these columns.
_UNUSED = {"base_commit": "0" * 40, "problem_statement": "-", "patch": "diff --git "}


@dataclass(frozen=True)
class Selected:
    instances: list[Instance]
    source: str
    available: int
    lacking: list[str]  # ids of the named selection that the data set does not have


def load_dataset(settings: DatasetSettings, project: Project, only: list[str] | None = None) -> Selected:
    """`only` narrows what the table selects."""
    listed = read_ids(project.path_of("selection", settings.selection)) if settings.selection else None
    path, source = _find_rows(settings, project)
    shared = settings.model_dump(include={"registry", "grading_network", "test_timeout_s"}, exclude_none=True)
    instances = read_instances(path, source=source, **shared)
    chosen = select(instances, settings, listed)
    if only:
        _require_ids(instances, only, "the data set")
        _require_ids(chosen, only, "the experiment's selection")
        chosen = [instance for instance in chosen if instance.id in only]
    known = {instance.id for instance in instances}
    lacking = [name for name in listed or () if name not in known]
    return Selected(_with_scripts(chosen, settings, project), source, len(instances), lacking)


def grade_log(row: Mapping[str, Any], test_output: str | bytes | Path) -> Verdict:
    """The official verdict on a SWE-bench row's test log: its text, or a Path to it. It needs `swebench`."""
    task = from_row(_tidy(row) | _UNUSED, "the row")
    if not isinstance(task, VerifiedInstance):
        raise UserError(f"{task.id} is of SWE-bench Pro, whose logs only its own scripts can read.")
    try:
        log = test_output.read_bytes() if isinstance(test_output, Path) else test_output
    except OSError as error:
        raise UserError(f"{error.filename} cannot be read: {error.strerror}.") from None
    return task.read_log(log if isinstance(log, str) else log.decode(errors="replace"))[0]


# Where the rows are


def _find_rows(settings: DatasetSettings, project: Project) -> tuple[Path, str]:
    """The file, and its label: name@commit, or its own name and hash."""
    if settings.file:
        return _local(project.root / Path(settings.file).expanduser())
    name = HUB_NAMES.get(str(settings.name).lower(), str(settings.name))
    if not re.fullmatch(r"\w[\w.-]*/[\w.-]+", name) or name.endswith((".parquet", ".jsonl", ".json")):
        raise UserError(
            f"[dataset] name is {name!r}. Give verified, pro, or owner/name on the hub; a path goes in 'file'."
        )
    token = project.environ().get("HF_TOKEN")
    settings = settings.model_copy(update={"revision": settings.revision or REVISIONS.get(name)})
    key = f"{name}@{settings.revision or 'main'}.{settings.split}"
    folder = _downloaded(project, key, partial(_download, name, settings, token))
    return folder / _ROWS, f"{name}@{(folder / _REVISION).read_text().strip()}"


def _local(path: Path) -> tuple[Path, str]:
    try:
        with path.open("rb") as file:
            return path, f"{path.name}@sha256:{hashlib.file_digest(file, 'sha256').hexdigest()[:16]}"
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}. Correct 'file' under [dataset].") from None


def _download(name: str, settings: DatasetSettings, token: str | None, folder: Path) -> None:
    """A branch or tag is turned into its commit first, so that the record is of what was really loaded."""
    import datasets
    from huggingface_hub import HfApi

    try:
        commit = HfApi(token=token).dataset_info(name, revision=settings.revision, timeout=30).sha
        with tempfile.TemporaryDirectory(dir=folder) as scratch:
            rows = datasets.load_dataset(
                name, split=settings.split, revision=commit, token=token, cache_dir=scratch
            )
            rows.to_parquet(folder / _ROWS)
    except Exception as error:  # the hub's client, its HTTP library and `datasets` share no base class
        raise UserError(
            f"{name} could not be loaded from the hub: {' '.join(str(error).split())[:400]}\n"
            "Check name, revision and split under [dataset], or give a local copy as 'file'."
        ) from error
    (folder / _REVISION).write_text(f"{commit}\n")


def _downloaded(project: Project, name: str, download: Callable[[Path], object]) -> Path:
    return built_once(project.root / "data" / "cache" / re.sub(r"[^\w.@-]+", "--", name), download)


# Reading them


def read_instances(path: Path, **settings: Any) -> list[Instance]:
    """`settings` are fields that every instance gets, whatever its row says."""
    found: dict[str, Instance] = {}
    data = _content(path)
    rows = _parquet(path, data) if data.startswith(b"PAR1") else _json(path, decode(data))
    for number, row in enumerate(rows, 1):
        place = f"{path}, row {number}"
        if not isinstance(row, dict):
            raise UserError(f"{place}: a row must be an object with named columns.")
        instance = from_row(row, place, **settings)
        if found.setdefault(instance.id, instance) != instance:
            raise UserError(f"{place}: {instance.id} is there twice, with different contents. Remove one.")
    if not found:
        raise UserError(f"{path} holds no rows.")
    return list(found.values())


def from_row(row: Mapping[str, Any], place: str, **settings: Any) -> Instance:
    cells = _tidy(row)
    if "docker_image" in cells and cells.keys() & {"hard", *_PRO_COLUMNS}:
        raise UserError(
            f"{place} is of SWE-bench Pro V2, which cannot be graded here: its images and tests differ from V1's. "
            'Use name = "pro" under [dataset], with no revision or file.'
        )
    kind = ProInstance if cells.keys() & _PRO_COLUMNS else VerifiedInstance
    return validate(kind, cells | settings, place)


def _tidy(row: Mapping[str, Any]) -> dict[str, Any]:
    """The two sets spell their test lists' columns in different cases, and pandas fills gaps with NaN."""
    return {
        str(name).strip().lower(): value
        for name, value in row.items()
        if value is not None and not (isinstance(value, float) and value != value)
    }


def _content(path: Path) -> bytes:
    try:
        if path.stat().st_size <= _MAX_BYTES:
            with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
                if len(data := file.read(_MAX_BYTES + 1)) <= _MAX_BYTES:
                    return data
    except FileNotFoundError:
        raise UserError(f"{path} is missing. Correct 'file' under [dataset].") from None
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{path} cannot be read: {error}.") from None
    raise UserError(f"{path} is over the limit of {_MAX_BYTES // 2**30} GiB.")


def _parquet(path: Path, data: bytes) -> list[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        # On this thread alone: one of Arrow's that still holds `data` when Python exits aborts the process.
        table = pq.ParquetFile(pa.BufferReader(data), pre_buffer=False).read(use_threads=False)
        return list(table.to_pylist())
    except (pa.ArrowException, OSError) as error:
        raise UserError(f"{path} is a damaged Parquet file: {error} Fetch it again.") from None


def _json(path: Path, text: str) -> Iterator[Any]:
    """One value after another, however they are laid out. A list stands for its items."""
    if text.startswith("version https://git-lfs"):
        raise UserError(f"{path} is only a Git LFS pointer. Run `git lfs pull` there.")
    decoder, position = json.JSONDecoder(), 0
    while position < len(text):
        if text[position].isspace() or text[position] == "\ufeff":
            position += 1
            continue
        try:
            value, position = decoder.raw_decode(text, position)
        except ValueError as error:
            raise UserError(f"{path} is neither Parquet nor valid JSON Lines: {error}.") from None
        except RecursionError:
            raise UserError(f"{path} is nested too deeply to read.") from None
        yield from value if isinstance(value, list) else [value]


# Selecting


def read_ids(path: Path) -> list[str]:
    """An id a line, or a table with a column of them. # starts a comment."""
    lines = (line.partition("#")[0] for line in read_text(path).split("\n"))
    rows = [[cell.strip(" \"'") for cell in re.split(r"[,;\t]", line)] for line in lines if line.strip()]
    for number, row in enumerate(rows):
        if headed := [at for at, cell in enumerate(row) if cell.lower().replace(" ", "_") in _ID_HEADINGS]:
            rows = [below[headed[0] : headed[0] + 1] for below in rows[number + 1 :]]
            break
    # Further cells of a line are labels, unless they have the two underscores of an id.
    cells = (cell for row in rows for at, cell in enumerate(row) if at == 0 or "__" in cell)
    ids = list(dict.fromkeys(cell for cell in cells if cell and not cell.startswith("```")))
    if not ids:
        raise UserError(f"{path} lists no ids. Write one a line.")
    return ids


def select(instances: list[Instance], settings: DatasetSettings, listed: list[str] | None) -> list[Instance]:
    """`listed` holds the ids of the named selection, which need not all be in this set."""
    _require_ids(instances, [*(settings.ids or ()), *(settings.exclude or ())], "the data set")
    repos = _known("repo", settings.repo, {each.repo for each in instances})
    named = map(as_language, settings.language or ())
    languages = _known("language", named, {each.repo_language for each in instances})
    levels = _known("difficulty", settings.difficulty, {each.difficulty for each in instances})
    conditions: dict[str, Callable[[Instance], bool]] = {
        "selection": lambda each: listed is None or each.id in listed,
        "ids": lambda each: not settings.ids or each.id in settings.ids,
        "exclude": lambda each: each.id not in (settings.exclude or ()),
        "repo": lambda each: not repos or each.repo in repos,
        "language": lambda each: not languages or each.repo_language in languages,
        "difficulty": lambda each: not levels or each.difficulty in levels,
        "min_files": lambda each: not settings.min_files or each.patch_size[0] >= settings.min_files,
        "max_files": lambda each: not settings.max_files or each.patch_size[0] <= settings.max_files,
        "min_lines": lambda each: not settings.min_lines or each.patch_size[1] >= settings.min_lines,
        "max_lines": lambda each: not settings.max_lines or each.patch_size[1] <= settings.max_lines,
    }
    for key, holds in conditions.items():
        before, instances = len(instances), list(filter(holds, instances))
        if not instances:
            raise UserError(f"[dataset] selects nothing: {key!r} rules out the last {before} instances.")
    return _sample(instances, settings)


def _require_ids(instances: list[Instance], ids: Iterable[str], where: str) -> None:
    known = {instance.id for instance in instances}
    if lacking := [name for name in ids if name not in known]:
        hint = choices(lacking[0], known)
        raise UserError(f"{where} lacks {', '.join(lacking)}. {hint if len(hint) < 400 else ''}".strip())


def _known(key: str, wanted: Iterable[str] | None, present: Iterable[str | None]) -> set[str]:
    """The values as the data set spells them."""
    spellings = {value.lower(): value for value in present if value}
    found = set()
    for value in wanted or ():
        if value.lower() not in spellings:
            raise UserError(
                f"[dataset] no instance has {key} {value!r}. {choices(value, spellings.values())}"
            )
        found.add(spellings[value.lower()])
    return found


def _sample(instances: list[Instance], settings: DatasetSettings) -> list[Instance]:
    """By a hash of seed and id, so that the rows' order is of no account and a larger sample holds a smaller."""
    if (size := settings.sample or len(instances)) > len(instances):
        raise UserError(
            f"[dataset] sample is {size}, but only {len(instances)} instances are selected. Lower it."
        )
    ordered = sorted(instances, key=lambda each: digest(settings.seed, each.id))
    if settings.spread:  # each repository's first, then each one's second, and so on
        turns: defaultdict[str, Iterator[int]] = defaultdict(count)
        ordered.sort(key=lambda each: next(turns[each.repo]))
    drawn = {each.id for each in ordered[:size]}
    return [each for each in instances if each.id in drawn]


# Pro's scripts


def _with_scripts(instances: list[Instance], settings: DatasetSettings, project: Project) -> list[Instance]:
    if not any(isinstance(instance, ProInstance) for instance in instances):
        return instances
    checkout, problems, complete = _find_checkout(settings, project), Problems(), []
    for instance in instances:
        with problems.collect():
            if isinstance(instance, ProInstance):
                instance = instance.model_copy(update={"scripts": _read_scripts(checkout, instance.id)})
            complete.append(instance)
    problems.raise_all()
    return complete


def _find_checkout(settings: DatasetSettings, project: Project) -> Path:
    if not settings.scripts:
        return _downloaded(project, f"pro-scripts@{settings.scripts_commit}", partial(_clone, settings))
    checkout = project.root / Path(settings.scripts).expanduser()
    if not (checkout / "run_scripts").is_dir():
        raise UserError(
            f"{checkout} has no run_scripts/. Set 'scripts' under [dataset] to a checkout of {settings.scripts_url}."
        )
    return checkout


def _read_scripts(checkout: Path, instance_id: str) -> Scripts:
    folder = checkout / "run_scripts" / instance_id
    dockerfiles = [
        read_text(checkout / "dockerfiles" / kind / instance_id / "Dockerfile")
        for kind in ("base_dockerfile", "instance_dockerfile")
    ]
    lines = (line.strip() for text in dockerfiles for line in text.split("\n"))
    return Scripts(
        run_script=read_text(folder / "run_script.sh"),
        parser=read_text(folder / "parser.py"),
        env_lines=[line for line in lines if line.startswith("ENV")],
    )


def _clone(settings: DatasetSettings, folder: Path) -> None:
    """Only the one commit, and of that only the two folders that grading reads."""
    git = partial(users_git, cwd=folder, timeout_s=_CLONE_TIMEOUT_S)
    try:
        git("init", "--quiet")
        git("remote", "add", "--", "origin", settings.scripts_url)
        git("sparse-checkout", "set", "run_scripts", "dockerfiles")
        git("fetch", "--quiet", "--depth=1", "--filter=blob:none", "origin", settings.scripts_commit)
        git("checkout", "--quiet", settings.scripts_commit)
    except InfraError as error:
        raise UserError(
            f"{settings.scripts_url} could not be cloned at {settings.scripts_commit[:7]}: {error}\n"
            "Clone it yourself, and set 'scripts' under [dataset] to that folder."
        ) from None
