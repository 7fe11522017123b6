"""The look and the marks that all charts share, and how a notebook shows one."""

import base64
import json
import struct
import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import altair as alt
import pandas as pd

from agentlab.core.secrets import Redactor
from agentlab.tables.results import Results
from agentlab.views.arms import GREY, arm_colours, has_many_arms, synthetic_label
from agentlab.views.html import printable

Channel = TypeVar("Channel", alt.X, alt.Y)
WIDTH, HEIGHT = 640, 280
ROW, TIGHT_ROW, CELL = 34, 20, 28
LETTER, LINE, MOST_LABEL_LINES = 7, 14, 4  # a label's pixels, across and down
INK, MUTED, RULE, UNGRADED = "#1c2430", "#5b6675", "#e3e7ec", "#f1f3f5"
PERCENT = ".0%"
BIG_DOT: dict[str, Any] = {"size": 150, "stroke": "white"}
THIN: dict[str, Any] = {"strokeWidth": 2, "opacity": 0.5}
BOLD: dict[str, Any] = {"strokeWidth": 3, "strokeCap": "round", "opacity": 1}
FONT = "Helvetica, Arial, Liberation Sans, sans-serif"
INTERVAL = {"low": "Interval from", "high": "Interval to"}
PICTURE_SCALE = 2
STYLE = {
    "font": FONT,
    "background": "white",
    "padding": 12,
    "view": {"stroke": None},
    "title": {
        **{"anchor": "start", "color": INK, "fontSize": 15, "offset": 14},
        **{"subtitleColor": MUTED, "subtitleFontSize": 12, "subtitlePadding": 6},
    },
    "axis": {
        **{"domain": False, "ticks": False, "gridColor": RULE},
        **{"labelColor": INK, "labelFontSize": 12, "labelLimit": 300, "labelPadding": 8},
        **{"titleColor": MUTED, "titleFontSize": 12, "titleFontWeight": "normal", "titlePadding": 10},
    },
    "legend": {"labelColor": INK, "labelFontSize": 11, "titleColor": MUTED, "titleFontWeight": "normal"},
}


@dataclass(frozen=True, repr=False)
class Figure:
    """An Altair chart, or the reason why there is none.

    A notebook gets the chart, which JupyterLab draws offline, and a picture of it, which GitHub shows.
    """

    chart: alt.LayerChart | alt.VConcatChart | None
    text: str

    def spec(self) -> dict[str, Any]:
        """The chart as redacted Vega-Lite. It is not validated: drawing it is the check."""
        spec: dict[str, Any] = Redactor.here().data(self.chart.to_dict(validate=False) if self.chart else {})
        return spec

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        import vl_convert

        if self.chart is None:
            return {"text/plain": repr(self)}, {}
        spec = self.spec()
        picture = vl_convert.vegalite_to_png(spec, scale=PICTURE_SCALE)
        width, height = (size // PICTURE_SCALE for size in struct.unpack(">II", picture[16:24]))
        bundle = {
            # JupyterLab bundles Vega-Lite 5, so our charts use nothing newer.
            "application/vnd.vegalite.v5+json": spec
            | {"$schema": "https://vega.github.io/schema/vega-lite/v5.json"},
            "image/png": base64.b64encode(picture).decode(),
            "text/plain": repr(self),
        }
        return bundle, {"image/png": {"width": width, "height": height}}

    def __repr__(self) -> str:
        return printable(self.text)


def plot(table: pd.DataFrame) -> alt.Chart:
    """Inline values, to which Altair's limit of 5,000 rows does not apply."""
    return alt.Chart({"values": json.loads(table.to_json(orient="records", double_precision=15))})


def tips(form: str | None = None, /, **titles: str) -> list[alt.Tooltip]:
    """A tooltip's lines, by column. They are numbers if `form` says how to write them."""
    if form is None:
        return [alt.Tooltip(f"{name}:N", title=title) for name, title in titles.items()]
    return [alt.Tooltip(f"{name}:Q", title=title, format=form) for name, title in titles.items()]


def colour_scale(colours: Mapping[str, str]) -> alt.Scale:
    return alt.Scale(domain=list(colours), range=list(colours.values()))


def dashed_line(**at: Any) -> alt.Chart:
    """Across the whole chart, at this `x` or `y`."""
    place = {axis: alt.datum(value) for axis, value in at.items()}
    line: alt.Chart = alt.Chart({"values": [{}]}).mark_rule(color=MUTED, strokeDash=[4, 3]).encode(**place)
    return line


def channel(kind: type[Channel], field: str, title: str, form: str | None = None, ticks: int = 6) -> Channel:
    """A quantity along `alt.X` or `alt.Y`. With the form `PERCENT` it runs from 0 to 1."""
    scale = alt.Scale(domain=[0, 1]) if form == PERCENT else alt.Undefined
    axis = alt.Axis(format=form or alt.Undefined, tickCount=ticks)
    return kind(f"{field}:Q", title=title, scale=scale, axis=axis)


def row_names(field: str, order: Iterable[str] | None = None, **scale: Any) -> alt.Y:
    """A row for each value, by default in the order of the table."""
    domain = alt.Undefined if order is None else list(order)
    return alt.Y(f"{field}:N", sort=None, title=None, scale=alt.Scale(domain=domain, **scale))


def moved(place: Channel, field: str) -> Channel:
    """Another column on the same axis."""
    copy = place.copy()
    copy.shorthand = f"{field}:Q"
    return copy


def whiskers(
    base: alt.Chart, low: str = "low", high: str = "high", along: str = "x", **look: Any
) -> alt.Chart:
    """Each row's interval, through the place that `base` gives its estimate."""
    lines: alt.Chart = base.mark_rule(**THIN | look)
    return lines.encode(**{along: moved(base.encoding[along], low), f"{along}2": f"{high}:Q"})


def dots(base: alt.Chart, size: int = 80, opacity: float = 1, **look: Any) -> alt.Chart:
    marks: alt.Chart = base.mark_circle(size=size, opacity=opacity, **look)
    return marks


def shade() -> alt.Color:
    """Of a heat map's `rate`."""
    scale = alt.Scale(domain=[0, 1], range=["#f6e3d7", "#2f5d92"], interpolate="lab")
    legend = alt.Legend(format=PERCENT, gradientLength=100, values=[0, 0.5, 1])
    return alt.Color("rate:Q", title="Passed", scale=scale, legend=legend)


def heat_cells(base: alt.Chart, colour: alt.Color, text: str | alt.Text) -> list[alt.Chart]:
    """Labelled cells, grey where they have no `rate`."""
    ink = alt.ExprRef(f"!isValid(datum.rate) ? '{MUTED}' : datum.rate > 0.55 ? 'white' : '{INK}'")
    rated = base.transform_filter("isValid(datum.rate)")
    return [
        base.mark_rect(fill=UNGRADED, stroke="white", strokeWidth=2),
        rated.mark_rect(stroke="white", strokeWidth=2).encode(color=colour),
        base.mark_text(fontSize=12, color=ink).encode(text=text),
    ]


def labels_beside(rows: alt.Chart, text: str | alt.Text = "label:N") -> alt.Chart:
    labels: alt.Chart = rows.mark_text(align="left", color=INK, fontSize=12)
    return labels.encode(x=alt.value(WIDTH + 14), text=text)


def arm_colour(results: Results, legend_of: Iterable[str] | None = None) -> alt.Color:
    colours = arm_colours(results)
    legend = None
    if legend_of is not None:
        named = [arm for arm in dict.fromkeys(legend_of) if colours.get(str(arm)) != GREY]
        title = "Other arms are grey" if GREY in colours.values() else None
        legend = alt.Legend(title=title, values=named, labelLimit=300, symbolOpacity=1)
    return alt.Color("arm:N", scale=colour_scale(colours), legend=legend)


def column_axis(names: list[str], width: float) -> alt.Axis:
    """Names over their columns: wrapped, or upright if there is no room. Slanted, one would stand over the next."""
    room = int(width / len(names) / LETTER)
    shown = [printable(name) for name in names]  # before it is cut, which could leave half a key
    lines = [textwrap.wrap(name, max(room, 1)) for name in shown]
    tallest = max(map(len, lines))
    if tallest > MOST_LABEL_LINES or (tallest > 1 and room < 8):
        return alt.Axis(orient="top", labelAngle=-90, labelAlign="left", labelBaseline="middle")
    if tallest <= 1:
        return alt.Axis(orient="top", labelAngle=0)
    padded = [[""] * (tallest - len(own)) + own for own in lines]
    return alt.Axis(
        orient="top",
        labelAngle=0,
        labelExpr=f"{json.dumps(padded)}[indexof({json.dumps(shown)}, datum.value)]",
        labelLineHeight=LINE,
        labelPadding=8 + LINE * (tallest - 1),  # later lines hang below the first
    )


def finish(results: Results, layers: list[alt.Chart], title: str, subtitle: str, height: int) -> Figure:
    return styled(layers, title, subtitle_lines(results, subtitle), height)


def subtitle_lines(results: Results, subtitle: str) -> list[str]:
    return [subtitle, *filter(None, [synthetic_label(results)])]


def row_height(results: Results) -> int:
    return TIGHT_ROW if has_many_arms(results) else ROW


def styled(layers: list[alt.Chart], title: str, lines: list[str], height: int) -> Figure:
    return titled(alt.LayerChart(layer=layers, width=WIDTH, height=height), title, lines)


def titled(chart: alt.LayerChart | alt.VConcatChart, title: str, lines: list[str]) -> Figure:
    chart.title = alt.Title(title, subtitle=lines)
    chart.config = STYLE
    return Figure(chart, " ".join([f"{title}.", *lines]))
