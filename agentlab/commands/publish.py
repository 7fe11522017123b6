"""`agentlab publish`: execute notebooks, and write them as articles."""

import ast
import contextlib
import json
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from agentlab.core.errors import InfraError, UserError, choices

if TYPE_CHECKING:
    from nbformat import NotebookNode

MAX_NOTEBOOK_BYTES = 200 * 2**20


def publish(
    notebooks: Annotated[list[Path], Argument(metavar="NOTEBOOK...", help="Python notebooks.")],
    out: Annotated[Path, Option(help="The site's folder.", metavar="FOLDER")] = Path("site"),
    parameter: Annotated[
        list[str] | None,
        Option("--parameter", "-p", help="For each notebook that declares it.", metavar="NAME=VALUE"),
    ] = None,
    title: Annotated[str | None, Option(help="Of the index. Default: the one it has, or Studies.")] = None,
) -> None:
    """Run notebooks and write them as articles that work offline, with an index. Earlier articles stay."""
    from agentlab.core.progress import say
    from agentlab.core.secrets import Redactor
    from agentlab.views.article import Article, unwrap_charts
    from agentlab.views.articles import planned_pages, write_articles

    read = {path.expanduser().absolute(): _read(path.expanduser()) for path in notebooks}
    prepared, folder = _with_parameters(read, parameter or []), out.expanduser().absolute()
    pages, articles = planned_pages(folder, list(prepared)), []
    for number, (path, notebook) in enumerate(prepared.items(), 1):
        say(f"{number}/{len(prepared)} {path.name}")
        _execute(path, notebook)
        unwrap_charts(notebook.cells)
        with contextlib.chdir(path.parent):  # it may belong to another project, with another .env
            cells = Redactor.here().data(notebook.cells)
        articles.append(article := Article(path, pages).read(Redactor.here().data(cells)))
        for what in dict.fromkeys(article.left_out):
            print(f"{path.name}: left out {what}.", file=sys.stderr)
    print(f"Site: {write_articles(folder, articles, title)}")


def _read(path: Path) -> "NotebookNode":
    """Without the outputs that it was saved with."""
    import nbformat

    from agentlab.core.files import read_text

    text = read_text(path, MAX_NOTEBOOK_BYTES)
    try:
        with warnings.catch_warnings(action="ignore"):  # of cells without ids, which it gives them
            notebook: NotebookNode = nbformat.v4.upgrade(nbformat.reads(text, as_version=4))  # type: ignore[no-untyped-call]
        for cell in notebook.cells:
            cell.metadata.setdefault("tags", [])
            cell.update({"outputs": []} if cell.cell_type == "code" else {})
    except (ValueError, AttributeError, TypeError, KeyError, RecursionError, nbformat.ValidationError):
        raise UserError(f"{path} is not a Jupyter notebook. Name an .ipynb file.") from None
    if (language := notebook.metadata.get("kernelspec", {}).get("language", "python")).lower() != "python":
        raise UserError(f"{path} is in {language}, and only Python notebooks can be published.")
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook.metadata.papermill = {}
    return notebook


def _with_parameters(
    notebooks: Mapping[Path, "NotebookNode"], pairs: list[str]
) -> dict[Path, "NotebookNode"]:
    from papermill.parameterize import parameterize_notebook

    if odd := [pair for pair in pairs if "=" not in pair]:
        raise UserError(f"The parameter {odd[0]!r} has no value. Write -p NAME=VALUE.")
    given = dict(pair.split("=", 1) for pair in pairs)
    declared = {path: _defaults(notebook) for path, notebook in notebooks.items()}
    known = {name for defaults in declared.values() for name in defaults}
    if unknown := sorted(given.keys() - known):
        raise UserError(
            f"No notebook declares {unknown[0]!r} in a cell tagged `parameters`. {choices(unknown[0], known)}"
        )
    prepared = dict(notebooks)
    for path, defaults in declared.items():
        if own := {name: _value(given[name], defaults[name], path) for name in given if name in defaults}:
            prepared[path] = parameterize_notebook(notebooks[path], own)
    return prepared


def _defaults(notebook: "NotebookNode") -> dict[str, str]:
    """Each declared parameter, with the code of its default."""
    from papermill.translators import PythonTranslator

    cells = [cell for cell in notebook.cells if "parameters" in cell.metadata.tags]
    return {found.name: found.default for cell in cells[:1] for found in PythonTranslator.inspect(cell)}


def _value(text: str, default: str, notebook: Path) -> Any:
    """A Python or JSON literal, unless the default is text. A notebook runs in its own folder, so paths go whole."""
    for parse in () if default.startswith(("'", '"')) else (ast.literal_eval, json.loads):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError):
            return json.loads(json.dumps(parse(text)))  # papermill takes no tuple
    with contextlib.suppress(OSError):
        if "/" in text and Path(text).exists() and not (notebook.parent / text).exists():
            return str(Path(text).absolute())
    return text


def _execute(path: Path, notebook: "NotebookNode") -> None:
    """In this very Python, so that the versions on the page are those that ran."""
    import asyncio

    from jupyter_client.kernelspec import KernelSpecManager
    from nbclient import NotebookClient
    from nbclient.exceptions import CellExecutionError, DeadKernelError

    from agentlab.commands.notebooks import QuietManager, interruptibly, private_sockets
    from agentlab.core.secrets import Redactor

    manager = QuietManager(
        kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), **private_sockets("publish")
    )
    client = NotebookClient(notebook, manager, startup_timeout=180, coalesce_streams=True)
    try:
        interruptibly(lambda: asyncio.run(client.async_execute(cwd=str(path.parent), cleanup_kc=True)))
    except DeadKernelError:
        raise InfraError(
            f"The kernel of {path.name} died, perhaps for lack of memory. Nothing was published."
        ) from None
    except CellExecutionError as error:
        failed = [cell for cell in notebook.cells if cell.get("outputs")][-1]
        ours = error.ename in (UserError.__name__, InfraError.__name__)
        place = f"{path.name} failed in the cell that starts `{failed.source.strip().splitlines()[0]}`"
        reason = f"{path.name}: {error.evalue}" if ours else f"{place}: {error.ename}: {error.evalue}"
        kind = InfraError if error.ename == InfraError.__name__ else UserError
        raise kind(Redactor.here().text(f"{reason}\nNothing was published.")) from None
