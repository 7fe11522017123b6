"""A trial's steps by file, above the tokens that it had spent by each."""

from collections.abc import Callable, Iterator
from itertools import accumulate, groupby
from typing import Any

import altair as alt
import pandas as pd

from agentlab.core.secrets import Redactor
from agentlab.forensics.timeline import Event
from agentlab.tables.results import Results
from agentlab.views.figure import MUTED, RULE, Figure, plot, row_names, subtitle_lines, tips, titled
from agentlab.views.trace import CHECKS, LABELS, Findings, Trace, chain_of

WIDTH, ROW = 600, 22  # so that it fits a notebook in a window of 1280 pixels
MOST_FILES, LONGEST_LABEL = 12, 32
RED, AMBER, GREEN, BLUE, GREY = "#c8402f", "#e69f00", "#1f8a5b", "#3a6ea5", "#a9b3bf"
CROSS = "M-1,-.6L-.6,-1L0,-.4L.6,-1L1,-.6L.4,0L1,.6L.6,1L0,.4L-.6,1L-1,.6L-.4,0Z"
STAR = "M0,-1.1L.3,-.35L1.1,-.3L.47,.2L.68,1L0,.55L-.68,1L-.47,.2L-1.1,-.3L-.3,-.35Z"
# Colour, shape and size. Later kinds are drawn over earlier ones, and no two differ by colour alone.
# Each shows on a dark page too.
MARKS = {
    "search": ("#c3cbd5", "circle", 34),
    "todo": (GREY, "square", 40),
    "read": (GREY, "circle", 55),
    "write": ("#56b4e9", "triangle-right", 110),
    "shell_edit": ("#8a5fb0", "triangle-left", 110),
    "edit_unknown": ("#7d9cc0", "cross", 85),
    "edit_exact": (BLUE, "square", 70),
    "error": (MUTED, CROSS, 50),
    "edit_error": (RED, CROSS, 90),
    "edit_non_exact": (AMBER, "diamond", 170),
    "check_unknown": (MUTED, "diamond", 70),
    "check_passed": (GREEN, "triangle-up", 120),
    "check_failed": (RED, "triangle-down", 120),
    "claim": ("#6f7b8a", STAR, 190),
    "edit_wrong_block": (RED, "circle", 260),
}
OTHER_FILES, OTHER_CALLS, CHECK_ROW, CLAIM_ROW = "other files", "other calls", "checks", "to-dos and claim"


def timeline_chart(results: Results, trace: Trace, findings: Findings, beside: Trace | None = None) -> Figure:
    """`beside` is a trial whose chart gets the same scales."""
    if not trace.events:
        return Figure(None, "No timeline: the log holds no tool call.")
    traces = [trace, *filter(None, [beside])]
    steps = max(len(one.trajectory.steps) for one in traces)
    spent, chain, x = _spent(trace), chain_of(trace, findings), step_axis(0.5, steps + 0.5)
    panels = [_events(trace, chain, x.axis(None) if spent else x)]
    if spent:
        panels.append(_tokens(spent, max(max(_spent(one), default=0) for one in traces), x))
    trial, shaded = trace.trial, [trace.events[at].step for at in chain]
    notes = [f"Shaded: the local-success chain, steps {shaded[0]} to {shaded[-1]}."] if chain else []
    notes += [] if spent else ["The log does not count tokens at every step."]
    title = f"Steps of {trial['arm']}, attempt {trial['attempt']} ({trial['outcome']})"
    first, *label = subtitle_lines(results, "A mark is a call, in the row of the file that it touched.")
    return titled(alt.VConcatChart(vconcat=panels, spacing=10), title, [first, *notes, *label])


def step_axis(start: float, end: float) -> alt.X:
    x = alt.X("at:Q", title="Step").scale(domain=[start, end], nice=False, zero=False)
    return x.axis(tickMinStep=1, tickCount=min(int(end), 12), grid=False, labelExpr="datum.value || 'start'")


def row_axis(**more: Any) -> alt.Axis:
    return alt.Axis(labelFontSize=11, **more)


def event_marks(table: pd.DataFrame, rows: list[str], x: alt.X, step: str = "step") -> alt.Chart:
    """`step` names that column. A page opens the transcript at a click on any mark that has a `step`."""
    looks = {LABELS[kind]: look for kind, look in MARKS.items() if (table["kind"] == LABELS[kind]).any()}
    colours, shapes, _ = zip(*looks.values(), strict=True)
    legend = alt.Legend(title=None, orient="top", columns=5, symbolSize=110, symbolOpacity=1, offset=22)
    look: dict[str, Any] = {"filled": True, "opacity": 1, "stroke": "white", "strokeWidth": 0.6}
    marks: alt.Chart = plot(table).mark_point(**look, cursor="pointer")
    return marks.encode(
        x=x,
        y=row_names("row", rows).axis(row_axis(grid=True)),
        fill=alt.Fill("kind:N", scale=alt.Scale(domain=list(looks), range=colours), legend=legend),
        shape=alt.Shape("kind:N", scale=alt.Scale(domain=list(looks), range=shapes), title=None),
        size=alt.Size("size:Q", scale=None),
        tooltip=tips(**{step: "Step"}, kind="Kind", call="Call"),
    )


def events_table(trace: Trace, row_of: Callable[[Event], str | None]) -> pd.DataFrame:
    """The events that have a row, in the order in which they are drawn."""
    redactor = Redactor.here()  # before any text is cut, which could leave half a key
    crowding = min(1.0, max(0.4, 55 / len(trace.trajectory.steps)))
    kinds, order = [event.kind if event.kind in MARKS else "search" for event in trace.events], list(MARKS)
    marks = zip(trace.events, kinds, _places(trace), strict=True)
    records = []
    for event, kind, at in sorted(marks, key=lambda mark: order.index(mark[1])):
        if row := row_of(event):
            call = " ".join(filter(None, [event.call.tool if event.call else "", event.path, event.detail]))
            size, shown = MARKS[kind][2] * crowding, redactor.text(call[:2000])[:160]
            records.append((event.step, at, trace.nth(event), row, LABELS[kind], size, shown))
    return pd.DataFrame(records, columns=["step", "at", "nth", "row", "kind", "size", "call"], dtype=object)


def _events(trace: Trace, chain: list[int], x: alt.X) -> alt.LayerChart:
    hot = sorted(trace.files, key=lambda use: (not use.loose, not use.edits + use.refused))[:MOST_FILES]
    labels = _labels({use.path: Redactor.here().text(use.path) for use in hot})
    by_first_use = dict.fromkeys(_row(event, labels) for event in trace.events)
    last = [row for row in (OTHER_FILES, OTHER_CALLS, CHECK_ROW, CLAIM_ROW) if row in by_first_use]
    rows = [row for row in by_first_use if row not in last] + last
    marks = event_marks(events_table(trace, lambda event: _row(event, labels)), rows, x)
    layers = [*_highlights(trace, chain, x), marks]
    return alt.LayerChart(layer=layers, width=WIDTH, height=ROW * len(rows))


def _highlights(trace: Trace, chain: list[int], x: alt.X) -> Iterator[alt.Chart]:
    places = _places(trace)
    if chain:
        first, step = chain[0], trace.events[chain[0]].step
        shares_step = first > 0 and trace.events[first - 1].step == step  # perhaps with a refused edit
        start = (places[first - 1] + places[first]) / 2 if shares_step else step - 0.5
        band = plot(pd.DataFrame({"at": [start], "end": [trace.events[chain[-1]].step + 0.5]}))
        yield band.mark_rect(color="#f2c94c", opacity=0.16, aria=False).encode(x=x, x2="end:Q")
    if wrong := [places[at] for at, event in enumerate(trace.events) if event.kind == "edit_wrong_block"]:
        rules = plot(pd.DataFrame({"at": wrong})).encode(x=x)
        yield rules.mark_rule(color=RED, strokeDash=[3, 2])
        label = rules.encode(y=alt.value(0), text=alt.value("wrong block"))
        yield label.transform_filter(f"datum.at == {wrong[0]}").mark_text(color=RED, fontWeight="bold", dy=-9)


def _tokens(spent: list[int], most: int, x: alt.X) -> alt.LayerChart:
    axis = alt.Axis(format="~s", tickCount=2, labelFontSize=11, titleAngle=0, titleAlign="right", titleX=-52)
    steps = range(1, len(spent) + 1)
    base = plot(pd.DataFrame({"step": steps, "at": steps, "tokens": spent})).encode(
        x=x,
        y=alt.Y("tokens:Q", title="tokens so far", scale=alt.Scale(domain=[0, most]), axis=axis),
        tooltip=tips(",", step="Step", tokens="Tokens"),
    )
    area = base.mark_area(color=RULE, opacity=0.8, line={"color": MUTED, "strokeWidth": 1.5})
    dots = base.mark_circle(color=MUTED, size=14, opacity=1, cursor="pointer")
    return alt.LayerChart(layer=[area, dots], width=WIDTH, height=64)


def _spent(trace: Trace) -> list[int]:
    """Up to the last step that has a count. A gap before that would make every later sum too low."""
    counts = [step.usage.total_tokens for step in trace.trajectory.steps]
    while counts and counts[-1] is None:
        counts.pop()
    return [] if None in counts else list(accumulate(count or 0 for count in counts))


def _places(trace: Trace) -> list[float]:
    """The calls of one step are spread over its width, in order, so that none hides another."""
    sizes = [(step, len(list(events))) for step, events in groupby(event.step for event in trace.events)]
    return [round(step + 0.8 * ((nth + 0.5) / size - 0.5), 3) for step, size in sizes for nth in range(size)]


def _labels(paths: dict[str, str]) -> dict[str, str]:
    """A long path keeps its end. Files whose ends are the same are numbered."""
    labels: dict[str, str] = {}
    for path, shown in paths.items():
        label = shown if len(shown) <= LONGEST_LABEL else f"…{shown[1 - LONGEST_LABEL :]}"
        labels[path] = f"{label} ({len(labels) + 1})" if label in labels.values() else label
    return labels


def _row(event: Event, labels: dict[str, str]) -> str:
    if event.kind in CHECKS:
        return CHECK_ROW
    if event.kind in ("claim", "todo"):
        return CLAIM_ROW
    if event.edit or event.kind in ("read", "shell_edit"):
        return labels.get(event.path or "", OTHER_FILES)
    return OTHER_CALLS
