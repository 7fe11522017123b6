"""What the agent saw, over what was true: the hidden tests after each step, and the diff of a clicked step."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import altair as alt
import pandas as pd

from agentlab.core.secrets import Redactor
from agentlab.core.words import counted
from agentlab.forensics.progress import FLAKY, Progress
from agentlab.forensics.timeline import Event
from agentlab.tables.results import Results
from agentlab.views import timeline
from agentlab.views.figure import INK, MUTED, Figure, plot, row_names, subtitle_lines, tips, titled
from agentlab.views.timeline import AMBER, GREEN, GREY, RED, ROW, WIDTH, row_axis
from agentlab.views.trace import ACCEPTED, CHECKS, LOOSE, Trace, is_accepted

MOST_TESTS, MOST_LINES, LINE, LONGEST_NAME = 8, 16, 15, 30
MONO = "Menlo, Consolas, Liberation Mono, monospace"
ROWS = {
    **dict.fromkeys([*sorted(ACCEPTED), "edit_error"], "edits"),
    **dict.fromkeys(sorted(CHECKS), "the agent's checks"),
    **dict.fromkeys(["todo", "claim"], "to-dos and claim"),
}
LOOKS = {"passed": GREEN, FLAKY: AMBER, "not graded": GREY}  # any other status is red


@dataclass(frozen=True)
class Change:
    """A step that changed files, and what that did to the hidden tests."""

    first: int
    step: int
    diffs: dict[str, str]
    events: list[Event]  # the edits that can have made it, the most suspect first
    passing: int | None
    broke: list[str]  # for good
    whole_patch: bool  # its own diff is not known

    @property
    def steps(self) -> str:
        return f"Step {self.step}" if self.first == self.step else f"Steps {self.first} to {self.step}"

    @property
    def loose(self) -> list[Event]:
        return [event for event in self.events if event.kind in LOOSE]

    @property
    def ordered(self) -> dict[str, str]:
        """The diffs, with the files of the most suspect edits first."""
        paths = [event.path for event in self.events if event.path in self.diffs and any(_doubts(event))]
        return {path: self.diffs[path] for path in (*filter(None, paths), *self.diffs)}


def _doubts(event: Event) -> list[bool]:
    signs = (getattr(event.edit, name, None) for name in ("broke_syntax", "wrong_block", "reindented"))
    return [*map(bool, signs), event.kind in LOOSE]


def changes_of(graded: Progress, trace: Trace) -> list[Change]:
    broke = {one.step: one.tests for one in graded.breaks if one.first == one.after.first}
    accepted = sorted(filter(is_accepted, trace.events), key=_doubts, reverse=True)
    return [
        Change(
            point.first,
            point.step,
            graded.history.changes(point),
            [event for event in accepted if point.first <= event.step <= point.step],
            _passing(graded, at),
            broke.get(point.step, []),
            point.files is None,
        )
        for at, point in enumerate(graded.points)
        if at
    ]


def headline(graded: Progress | None) -> str:
    """Empty unless the steps are graded."""
    if graded is None or not graded.is_shown:
        return ""
    said = [
        f"{counted(len(one.tests), 'hidden test')} broke for good {one.when}" for one in graded.breaks[:3]
    ]
    if later := sum(len(one.tests) for one in graded.breaks[3:]):
        said.append(f"{later} more broke later")
    for fate in dict.fromkeys(fate for fate in graded.fates.values() if not fate.startswith("broke")):
        number = list(graded.fates.values()).count(fate)
        words = "gave two results on the same files" if fate == FLAKY else fate
        said.append(f"{number if said else counted(number, 'hidden test')} {words}")
    return f"{'; '.join(said)}." if said else "Every hidden test passes in the end."


def progress_note(graded: Progress | None) -> str:
    """What a reader must know of the chart, or why there is none."""
    if graded is None:
        return "Steps can be graded only in a run folder, which holds the hidden tests."
    if not graded.points:
        return f"Its steps cannot be graded. {graded.history.note}"
    if not graded.points[1:]:
        return "No step changed a file."
    notes = [graded.history.note]
    if lacking := len(graded.ungraded()):
        notes.append(
            f"{lacking} of its {len(graded.points)} states are not graded. "
            "Where a sandbox works, lab.progress with this task, arm and attempt grades them."
        )
    elif not graded.is_shown:
        notes.append("The grader gives no result for single tests.")
    elif graded.unconfirmed():
        notes.append("The break was seen once, so a flaky test is not ruled out.")
    return " ".join(filter(None, notes))


def progress_chart(results: Results, trace: Trace, graded: Progress, changes: list[Change]) -> Figure:
    end = len(trace.trajectory.steps) + 0.5
    x = timeline.step_axis(-0.5, end)
    worst = max(changes, key=lambda one: (len(one.broke), bool(one.loose), one.step))
    # Any mark that has a `state` picks it, so the chart needs no script, in a notebook or on a page.
    has_state = "event.item && event.item.datum && event.item.datum.state"
    click: Any = {"source": "view", "type": "click", "filter": has_state}
    picked = alt.selection_point(
        "picked", fields=["state"], value=[{"state": worst.step}], on=click, toggle=False, clear=False
    )
    columns = [{"state": one.step, "at": one.first - 0.5, "end": one.step + 0.5} for one in changes]
    bands = plot(pd.DataFrame(columns)).mark_rect(color=MUTED, cursor="pointer", aria=False)
    bands = bands.encode(x2="end:Q", opacity=alt.condition(picked, alt.value(0.2), alt.value(0.001)))

    def panel(title: str, layers: list[alt.Chart], height: int, x: alt.X) -> alt.LayerChart:
        heading = alt.Title(title, fontSize=12, offset=6, frame="group") if title else alt.Undefined
        return alt.LayerChart(layer=[bands.encode(x=x), *layers], width=WIDTH, height=height, title=heading)

    table = timeline.events_table(trace, lambda event: ROWS.get(event.kind))
    states = {step: one.step for one in changes for step in range(one.first, one.step + 1)}
    table = table.assign(state=table["step"].map(states)).rename(columns={"step": "number"})
    rows = [row for row in dict.fromkeys(ROWS.values()) if (table["row"] == row).any()]
    bare, spans = x.axis(None), _spans(graded, end)
    seen = [timeline.event_marks(table, rows, bare, "number")] if rows else []
    middle = bare if graded.fates else x  # the lowest panel has the axis
    panels = [
        panel("What the agent saw", seen, ROW * len(rows) + 1, bare),
        panel("What was true", _count(graded, spans, middle), 70, middle),
    ]
    if shown := list(graded.fates)[:MOST_TESTS]:
        panels.append(panel("", _tests(graded, shown, spans, x), ROW * len(shown), x))
    panels.append(_diffs(changes, len(graded.tests), picked))
    rowless = len(graded.fates) - len(shown)
    more = f" {rowless} more tests have no row." if rowless else ""
    lines = subtitle_lines(results, f"Click a step that changed files to see its diff.{more}")
    chart = alt.VConcatChart(vconcat=panels, spacing=12)
    chart.vconcat[0].layer[0].params = [picked.param]  # Altair would move it to the top, and lose its view
    return titled(chart, "The hidden tests, step by step", [headline(graded), *lines])


def _passing(graded: Progress, at: int) -> int | None:
    return list(graded.statuses[at].values()).count("passed") if at in graded.statuses else None


def _spans(graded: Progress, end: float) -> list[dict[str, Any]]:
    """Each state holds until the next. Within steps that share one, what held is not known."""
    steps = [point.step for point in graded.points]
    starts = [step - 0.5 for step in steps]
    ends = [max(start, point.first - 0.5) for start, point in zip(starts, graded.points[1:], strict=False)]
    return [
        {"state": step, "at": start, "end": stop, "after": f"step {step}" if step else "the start"}
        for step, start, stop in zip(steps, starts, [*ends, end], strict=True)
    ]


def _count(graded: Progress, spans: list[dict[str, Any]], x: alt.X) -> list[alt.Chart]:
    total = len(graded.tests)
    table = pd.DataFrame(
        spans[at] | {"passing": _passing(graded, at), "zero": 0, "all": total} for at in graded.graded
    )
    labels = f"datum.value ? 'all {total} pass' : 'none pass'"
    axis = row_axis(values=[0, total], format="d", grid=False, labelExpr=labels)
    y = alt.Y("passing:Q", scale=alt.Scale(domain=[0, total], nice=False), title=None, axis=axis)
    tooltip = tips(after="After", passing="Hidden tests passing")
    base = plot(table).encode(x=x, x2="end:Q", y=y, tooltip=tooltip)
    layers = [
        base.mark_rect(color=GREEN, opacity=0.4, cursor="pointer").encode(y2="zero:Q"),
        base.mark_rect(color=RED, opacity=0.16, cursor="pointer").encode(y2="all:Q"),
        base.mark_rule(color=GREEN, strokeWidth=2.5, aria=False),
    ]
    moved = table[table["passing"].diff() != 0]
    if len(moved) <= 12 and spans[-1]["end"] <= 40:
        numbers = plot(moved).mark_text(align="left", dx=3, dy=-8, color=INK, fontSize=11, aria=False)
        layers.append(numbers.encode(x=x, y=alt.value(70), text="passing:Q"))
    return layers


def _tests(graded: Progress, shown: list[str], spans: list[dict[str, Any]], x: alt.X) -> list[alt.Chart]:
    redactor, labels = Redactor.here(), dict[str, str]()
    for name in shown:
        short = redactor.text(name).rpartition("::")[2]
        label = short if len(short) <= LONGEST_NAME else f"{short[: LONGEST_NAME - 1]}…"
        labels[name] = f"{len(labels) + 1}: {label}" if label in labels.values() else label
    cells = pd.DataFrame(
        span | {"row": labels[name], "test": name, "status": status, "colour": LOOKS.get(status, RED)}
        for at, span in enumerate(spans)
        for name in shown
        for status in [graded.statuses.get(at, {}).get(name, "not graded")]
    )
    y = row_names("row", labels.values(), paddingInner=0.15).axis(row_axis())
    tooltip = tips(test="Test", after="After", status="Status")
    shade = alt.condition("datum.status == 'passed'", alt.value(0.6), alt.value(0.18))  # not by hue alone
    bars = plot(cells).mark_bar(cursor="pointer").encode(opacity=shade)
    layers = [bars.encode(x=x, x2="end:Q", y=y, color=alt.Color("colour:N", scale=None), tooltip=tooltip)]
    broke = {name: one.step - 0.5 for one in graded.breaks for name in one.tests}
    if ticks := [{"row": labels[name], "at": at} for name, at in broke.items() if name in labels]:
        marks = plot(pd.DataFrame(ticks)).encode(x=x, y=y)
        layers.append(marks.mark_tick(color=RED, thickness=3, size=ROW - 3, opacity=1, aria=False))
    fates = [{"row": labels[name], "fate": graded.fates[name], "at": spans[-1]["end"]} for name in shown]
    texts = plot(pd.DataFrame(fates)).encode(x=x, y=y, text="fate:N")
    return [*layers, texts.mark_text(align="right", dx=-6, color=INK, fontSize=11)]


def _diffs(changes: list[Change], total: int, picked: alt.Parameter) -> alt.LayerChart:
    table = pd.DataFrame(
        {"state": one.step, "top": LINE * nth, "text": text, "colour": colour, "head": not nth}
        for one in changes
        for nth, (text, colour) in enumerate(_lines(one, total))
    )
    table["bottom"] = table["top"] + LINE
    base = (
        plot(table).encode(y=alt.Y("top:Q", scale=None, axis=None), x=alt.value(0)).transform_filter(picked)
    )
    shading = base.transform_filter("datum.colour").mark_rect(opacity=0.18, aria=False)
    look: dict[str, Any] = {"align": "left", "baseline": "top", "color": INK, "limit": alt.ExprRef("width")}
    heading = base.transform_filter("datum.head").mark_text(**look, dy=-2, fontWeight="bold", fontSize=12)
    text = base.transform_filter("!datum.head").mark_text(**look, dy=2, font=MONO, fontSize=11)
    layers = [
        shading.encode(x2=alt.value("width"), y2="bottom:Q", color=alt.Color("colour:N", scale=None)),
        *(layer.encode(text="text:N") for layer in (heading, text)),
    ]
    return alt.LayerChart(layer=layers, width=WIDTH, height=int(table["bottom"].max()))


def _lines(change: Change, total: int) -> Iterator[tuple[str, str | None]]:
    redactor = Redactor.here()  # before any text is cut, which could leave half a key
    share = f"{len(change.loose)} of {len(change.events)} edits non-exact"
    edits = share if change.events[1:] else "a non-exact edit"
    said = [edits] * bool(change.loose) + ["only the whole patch is known"] * change.whole_patch
    said += [f"{counted(len(change.broke), 'test')} broke for good"] * bool(change.broke)
    said += ["not graded" if change.passing is None else f"{change.passing} of {total} pass"]
    yield f"{change.steps}: {', '.join(said)}", None
    lines: list[str] = []
    for path, diff in change.ordered.items():
        own = redactor.text(diff).splitlines()
        body = own[next((at for at, line in enumerate(own) if line.startswith("@@")), len(own) - 1) :]
        near = []
        for at, line in enumerate(body[1:], 1):
            if line.startswith("@@"):
                near.append("⋯")
            elif any(one.startswith(("+", "-")) for one in body[at - 1 : at + 2]):
                near.append(line)
        lines += [f"\u200b{redactor.text(path)}", *(near or body)]
    if len(lines) > MOST_LINES:
        lines[MOST_LINES - 1 :] = [f"… {len(lines) - MOST_LINES + 1:,} more lines, in the list below"]
    for line in lines:  # a chart would drop or join plain spaces
        yield "\u200b" + line.expandtabs(4)[:120].replace(" ", "\u00a0"), {"+": GREEN, "-": RED}.get(line[:1])
