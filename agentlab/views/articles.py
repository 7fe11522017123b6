"""A folder of published articles, with their index. It never replaces a file that it did not write."""

import hashlib
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from agentlab.core.errors import UserError
from agentlab.core.files import digest_of, make_output_folder
from agentlab.views.article import Article
from agentlab.views.html import asset, chart_library, printable, render
from agentlab.views.site import INDEX, write_files, writing
from agentlab.views.summary import versions

RECORD = ".agentlab-articles.json"
ASSETS = ("site.js", "style.css", "page.css", "article.css")
LIBRARY = "assets/vega.js"


class _Card(BaseModel):
    notebook: str
    title: str
    summary: str
    source: str
    synthetic: str


class _Record(BaseModel):
    title: str = "Studies"
    cards: dict[str, _Card] = {}  # by page
    digests: dict[str, list[str]] = {}  # by file: what we wrote there. One that differs is somebody else's.


def page_of(notebook: Path) -> str:
    stem = re.sub(r"[^\w-]+", "-", printable(notebook.stem).lower()).strip("-_")[:60] or "notebook"
    return "index-notebook.html" if stem == "index" else f"{stem}.html"


def planned_pages(folder: Path, notebooks: Sequence[Path]) -> dict[str, str]:
    """The page of each notebook that the site will have, by its name. It refuses now what it could not write later."""
    pages: dict[str, Path] = {}
    for notebook in notebooks:
        if (first := pages.setdefault(page_of(notebook), notebook)) != notebook:
            raise UserError(f"{first} and {notebook} would both be {page_of(notebook)}. Rename one.")
    record = _read(folder)
    _refuse_others(folder, record, [*pages, INDEX, LIBRARY, *(f"assets/{name}" for name in ASSETS)])
    make_output_folder(folder)
    earlier = {card.notebook: page for page, card in record.cards.items()}
    return earlier | {notebook.name: page for page, notebook in pages.items()}


def write_articles(folder: Path, articles: Sequence[Article], title: str | None = None) -> Path:
    """Add these to the articles that the folder has, and return the path of its index."""
    record, frame = _read(folder), {"root": "", "versions": versions()}
    record.title = printable(title or record.title)
    files = {LIBRARY: chart_library()} | {f"assets/{name}": asset(name) for name in ASSETS}
    for article in articles:
        page = page_of(article.notebook)
        record.cards[page] = _Card(**vars(article) | {"notebook": printable(article.notebook.name)})
        about = {"title": article.title, "synthetic": article.synthetic, "site": record.title}
        files[page] = render("article.html", article=article, **about, **frame)
    files[INDEX] = render("articles.html", title=record.title, cards=record.cards, synthetic="", **frame)
    _refuse_others(folder, record, files)
    written = {name: [hashlib.sha256(content.encode()).hexdigest()] for name, content in files.items()}
    with writing("site", folder, "--out"):
        # Both old and new count as ours until all is written, so an interrupted run can be repeated.
        record.digests |= {name: record.digests.get(name, []) + new for name, new in written.items()}
        write_files(folder, {RECORD: record.model_dump_json()} | files)
        record.digests |= written
        write_files(folder, {RECORD: record.model_dump_json()})
    return folder / INDEX


def _read(folder: Path) -> _Record:
    """An article whose page was deleted leaves the index."""
    if not (path := folder / RECORD).is_file():
        return _Record()
    try:
        record = _Record.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        raise UserError(
            f"{path} cannot be read, so it is unknown what may be replaced. Change `--out`."
        ) from None
    record.cards = {page: card for page, card in record.cards.items() if (folder / page).is_file()}
    return record


def _refuse_others(folder: Path, record: _Record, names: Iterable[str]) -> None:
    for name in names:
        if os.path.lexists(path := folder / name) and digest_of(path) not in record.digests.get(name, ()):
            raise UserError(
                f"{path} was not written by `agentlab publish`, or was changed since. Move it, or change `--out`."
            )
