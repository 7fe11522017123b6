"""Fill the templates. Every value is redacted and escaped, whoever wrote it."""

import contextlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from importlib.metadata import version
from importlib.resources import files
from math import nan
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from agentlab.core.files import write_atomically
from agentlab.core.project import cache_root
from agentlab.core.secrets import Redactor
from agentlab.core.words import counted

LONGEST_TEXT = 6_000
UNKNOWN = "unknown"
DIFF_LINES = {"+++": "file", "---": "file", "diff ": "file", "@@": "hunk", "+": "added", "-": "removed"}
# An underscore inside a word starts no emphasis, and arms' names are full of them.
MARKUP = re.compile(r"[\\`*\[\]<>|&$~#]|(?<![^\W_])_|_(?![^\W_])")


def chart_library() -> str:
    """It defines `vegaEmbed`. Bundling takes seconds, so the result is kept in the user's cache."""
    kept = cache_root() / f"vega-{version('vl-convert-python')}.js"
    with contextlib.suppress(OSError):
        return kept.read_text(encoding="utf-8")
    import vl_convert

    library: str = vl_convert.javascript_bundle()  # type: ignore[call-arg]  # its stub omits the default
    with contextlib.suppress(OSError):
        write_atomically(kept, library)
    return library


@dataclass(frozen=True, repr=False)
class Fragment:
    """Part of a page. A notebook shows it with the stylesheet, and a terminal shows its text."""

    html: str
    text: str

    def _repr_html_(self) -> str:
        return render("fragment.html", fragment=self)

    def __html__(self) -> str:
        return self.html

    def __repr__(self) -> str:
        return printable(self.text)


def render(template: str, /, **context: Any) -> str:
    return _environment(Redactor.here()).get_template(template).render(context)


def asset(name: str) -> str:
    return files("agentlab.views").joinpath("templates", name).read_text(encoding="utf-8")


def words(name: str) -> str:
    hyphenated = name.replace("local_success", "local-success").replace("whole_file", "whole-file")
    return hyphenated.replace("_", " ")


def printable(text: str) -> str:
    return Redactor.here().text(text)


def clip(text: str, limit: int = LONGEST_TEXT) -> str:
    """The start and the end, where a test run gives its reasons."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters left out …]\n{text[-half:]}"


def estimate(show: Callable[[float], str], value: float, low: float = nan, high: float = nan) -> str:
    """A table's cell, such as "5 (4 to 7)"."""
    if pd.isna(value):
        return UNKNOWN
    return show(value) if pd.isna(low) else f"{show(value)} ({show(low)} to {show(high)})"


def known_columns(table: pd.DataFrame) -> pd.DataFrame:
    """A table of display strings, without the columns that say nothing."""
    known = (table != UNKNOWN).any().tolist()
    return table if table.empty else table.loc[:, [True, *known[1:]]]


def _first_lines(text: str, most: int) -> str:
    lines = text.rstrip().splitlines()
    rest = [f"[… {len(lines) - most:,} more lines …]"] if len(lines) > most + 1 else lines[most:]
    return clip("\n".join([*lines[:most], *rest]))


def _shorten(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit].rstrip()}…"


def _visible_indentation(text: str) -> str:
    return re.sub(r"^[ \t]+", lambda lead: lead[0].replace(" ", "·").replace("\t", "→   "), text, flags=re.M)


def _diff_line_kind(line: str) -> str:
    return next((kind for start, kind in DIFF_LINES.items() if line.startswith(start)), "context")


@lru_cache(maxsize=2)
def _environment(redactor: Redactor) -> Environment:
    environment = Environment(
        loader=PackageLoader("agentlab.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if hasattr(value, "__html__") else redactor.text(str(value)),
    )
    # Text is redacted before it is cut, since half a key no longer looks like one.
    environment.filters.update(
        clip=lambda text, limit=LONGEST_TEXT: clip(redactor.text(text), limit),
        first_lines=lambda text, most: _first_lines(redactor.text(text), most),
        shorten=lambda text, limit: _shorten(redactor.text(text), limit),
        diff_line_kind=_diff_line_kind,
        hunks=lambda diff: diff if diff.startswith("@@") else diff[diff.find("\n@@") + 1 :],
        indentation=_visible_indentation,
        known_columns=known_columns,
        words=words,
        counted=counted,
        count="{:,}".format,
        percent="{:.0%}".format,
    )
    environment.tests["known"] = pd.notna
    return environment


def escape(text: str) -> str:
    return MARKUP.sub(r"\\\g<0>", " ".join(printable(text).split()))


def markdown_table(table: pd.DataFrame) -> str:
    rows = [list(map(str, table)), ["---"] * len(table.columns), *table.to_numpy().tolist()]
    return "\n".join(f"| {' | '.join(map(escape, row))} |" for row in rows)
