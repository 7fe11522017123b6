"""Paragraphs, tables and charts of intervals, for a notebook whose every figure is computed."""

import re
from collections.abc import Iterable
from inspect import cleandoc
from math import nan

import altair as alt
import pandas as pd
from IPython.display import Markdown

from agentlab.core.words import with_and
from agentlab.views.arms import PALETTE
from agentlab.views.figure import ROW, Figure, channel, dashed_line, plot, row_names, styled, tips, whiskers
from agentlab.views.html import Fragment, escape, estimate, render

BLUE, AMBER = PALETTE[:2]
MINUS = "\N{MINUS SIGN}"


def prose(text: str) -> Markdown:
    """Markdown from an f-string. Put names from the data through `listed`, which keeps them text."""
    return Markdown(re.sub(r"(?<=[\s(])-(?=\d)", MINUS, cleandoc(text)))  # type: ignore[no-untyped-call]


def listed(*names: str | Iterable[str]) -> str:
    """Such as "a, b and c", or "none"."""
    items = [escape(one) for name in names for one in ([name] if isinstance(name, str) else name)]
    return with_and(items) or "none"


def interval(
    value: float, low: float = nan, high: float = nan, form: str = "+.1f", scale: float = 100
) -> str:
    """Such as "+1.0 (-2.0 to +4.0)". By default a difference of rates, in points."""
    return estimate(lambda number: format(scale * number, form).replace("-", MINUS), value, low, high)


def span(values: "pd.Series[float]", form: str = ".0%") -> str:
    """Such as "10% to 20%"."""
    return " to ".join(dict.fromkeys(format(value, form) for value in (values.min(), values.max())))


def table(cells: pd.DataFrame, note: str = "") -> Fragment:
    return Fragment(render("article_table.html", cells=cells, note=note), cells.to_string(index=False))


def interval_chart(rows: pd.DataFrame, title: str, lines: list[str], axis: str, null: float = 0) -> Figure:
    """A row for each `label`: a dot at `value`, a diamond where `sure`, and a line from `low` to `high`.

    Where there are `inner_low` and `inner_high`, a bar shows that narrower interval.
    """
    if (rows := rows.dropna(subset="value")).empty:
        return Figure(None, f"No chart of “{title}”: nothing can be compared.")
    titles = {"value": "Estimate", "low": "From", "high": "To"}
    titles |= {"inner_low": "By task, from", "inner_high": "By task, to"} if "inner_low" in rows else {}
    x, y = channel(alt.X, "value", axis, ticks=7).scale(zero=False), row_names("label")
    base = plot(rows).encode(x=x, y=y, tooltip=tips(label="Row") + tips(".3~r", **titles))
    layers = [dashed_line(x=null), whiskers(base, color=BLUE, strokeWidth=1.5, opacity=1)]
    if "inner_low" in rows:
        layers.append(whiskers(base, "inner_low", "inner_high", color=BLUE, strokeWidth=7, opacity=0.4))
    colour = alt.condition("datum.sure", alt.value(AMBER), alt.value(BLUE))
    shape = alt.condition("datum.sure", alt.value("diamond"), alt.value("circle"))
    size = alt.condition("datum.sure", alt.value(200), alt.value(90))
    layers.append(base.mark_point(filled=True, opacity=1).encode(color=colour, shape=shape, size=size))
    return styled(layers, title, lines, ROW * len(rows))
