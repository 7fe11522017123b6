"""The folder of a published site: its files, and the executed notebooks among them."""

import io
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import nbformat

from agentlab.core.errors import UserError
from agentlab.core.files import write_atomically
from agentlab.core.secrets import Redactor
from agentlab.views.html import render

INDEX = "index.html"
LISTING = ".agentlab-files"  # what was written last time: nothing else is ever removed
ARCHIVE = "downloads/notebooks.zip"  # a browser saves this even from a page that is a file
SIGNATURE = "· agentlab</title>".encode()
STAGES = ("fetch", "run_arm", "evaluate", "analyze", "case_study")
_REMOVABLE = re.compile(r"(cases|downloads)/[^/\\]+\.(html|ipynb|zip)")
_DOWNLOADS = re.compile(r"<!-- downloads -->.*<!-- /downloads -->", re.S)


def check_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file, and a report is a folder. Name a folder with `out`.")
    if (folder / INDEX).is_file() and SIGNATURE not in (folder / INDEX).read_bytes():
        raise UserError(f"{folder / INDEX} is not a report of agentlab's. Name another folder with `out`.")


def write_site(folder: Path, files: Mapping[str, str | bytes]) -> None:
    """Write these files, and remove the pages and notebooks that an earlier report had and this one lacks."""
    with writing("report", folder):
        earlier = _listed(folder)
        _list(folder, earlier | set(files))  # first, so that an interrupted write leaves no orphan
        write_files(folder, files)
        for name in filter(_REMOVABLE.fullmatch, earlier - set(files)):
            (folder / name).unlink(missing_ok=True)
        _list(folder, set(files))


@contextmanager
def writing(what: str, folder: Path, option: str = "out") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UserError(
            f"The {what} cannot be written to {folder}: {error.strerror}. Change `{option}`."
        ) from None


def write_files(folder: Path, files: Mapping[str, str | bytes]) -> None:
    for name, content in files.items():
        write_atomically(folder / name, content)


def add_notebooks(run: str | Path) -> None:
    """Bring the notebooks in a run's report up to date. The last stage cannot include its own finished copy."""
    folder = Path(run).expanduser() / "report"
    if not (folder / INDEX).is_file():
        return
    notebooks = executed_notebooks(folder.parent)
    section = render("downloads.html", notebooks=notebooks).strip()
    index = _DOWNLOADS.sub(lambda _: section, (folder / INDEX).read_text(encoding="utf-8"))
    write_files(folder, notebooks)
    _list(folder, _listed(folder) | set(notebooks))
    write_atomically(folder / INDEX, index)


def executed_notebooks(run: Path) -> dict[str, str | bytes]:
    """Redacted, by their paths in the site, and in one archive. One that is still being executed is left out."""
    redactor, notebooks = Redactor.here(), {}
    order = {stage: place for place, stage in enumerate(STAGES)}
    paths = sorted((run / "notebooks").glob("*.ipynb"), key=lambda p: (order.get(p.stem, len(order)), p.name))
    for path in paths:
        try:
            notebook = nbformat.read(path, as_version=4)  # type: ignore[no-untyped-call]
        except (OSError, ValueError, AttributeError, nbformat.ValidationError):
            continue
        if notebook.metadata.get("papermill", {}).get("end_time", True):
            clean = nbformat.from_dict(redactor.data(notebook))  # type: ignore[no-untyped-call]
            notebooks[f"downloads/{path.name}"] = nbformat.v4.writes(clean)  # type: ignore[no-untyped-call]
    archive = io.BytesIO()
    with ZipFile(archive, "w", ZIP_DEFLATED) as packing:
        for name, content in notebooks.items():
            packing.writestr(Path(name).name, content)
    return {**notebooks, ARCHIVE: archive.getvalue()} if notebooks else {}


def case_pages(folder: Path) -> set[str]:
    """The names of the case pages that the report in this folder has now."""
    pages = (folder / name for name in _listed(folder) if name.startswith("cases/"))
    return {page.name for page in pages if page.is_file()}


def _listed(folder: Path) -> set[str]:
    path = folder / LISTING
    return set(path.read_text(encoding="utf-8", errors="replace").splitlines()) if path.is_file() else set()


def _list(folder: Path, names: set[str]) -> None:
    write_atomically(folder / LISTING, "".join(f"{name}\n" for name in sorted(names)))
