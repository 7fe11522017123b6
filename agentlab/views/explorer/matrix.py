"""The explorer's heat map: every trial at once."""

import altair as alt
import pandas as pd

from agentlab.core.words import counted
from agentlab.tables.results import Results
from agentlab.views import figure as fig
from agentlab.views.arms import arm_names
from agentlab.views.figure import Figure, plot, tips

WIDTH, CELL, ARM_ROW = 720, 22, 15
WHOLE_WIDTH = 790  # with the names of the arms, so that it fits a notebook in a window of 1280 pixels
MOST_LABELLED_TASKS, MOST_COLUMNS = 24, 60
MOST_SHAPES = 2000  # more are drawn as one picture
AMBER, MATCH = "#e69f00", "#d6189c"
OUTCOMES = {"passed": "#27496d", "failed": "#f0b9a0", "not graded": "#e3e7ec", "excluded": "#a9b3bf"}


def trial_map(results: Results, trials: pd.DataFrame) -> Figure:
    """A mark's `row` is its trial's label in the index of `trials`.

    Two signals change it without drawing it anew: `opened` is a row, and `matches` counts a search's hits by row.
    """
    if trials.empty:
        return Figure(None, "No trial matches.")
    present = set(trials["arm"])
    arms = [arm for arm in arm_names(results) if arm in present]
    tasks, attempts = list(trials["task"].unique()), sorted(map(int, trials["attempt"].unique()))
    colours = {name: colour for name, colour in OUTCOMES.items() if (trials["outcome"] == name).any()}
    cells = trials[["task", "arm", "attempt", "outcome"]].assign(row=trials.index)
    lines = [
        "A cell is an attempt: click it to open the trial. Tasks on which arms disagree most come first."
    ]
    if labelled := len(tasks) <= MOST_LABELLED_TASKS and len(arms) * len(attempts) <= MOST_COLUMNS:
        width, height = min(WIDTH, len(arms) * max(140, 24 * len(attempts))), CELL * len(tasks)
        base = _task_rows(arms, tasks, attempts, width)
    else:
        width, height = WHOLE_WIDTH, len(arms) * max(ARM_ROW, min(6 * len(attempts), 60), 120 // len(arms))
        base = _arm_rows(arms, len(tasks), attempts)
        cells["at"] = pd.factorize(cells["task"])[0]
        lines.append("Pinch, or scroll with Ctrl, to zoom in, and drag to move.")
    base = base.encode(tooltip=tips(task="Task", arm="Arm", attempt="Attempt", outcome="Outcome"))
    legend = alt.Legend(orient="right" if labelled else "top", symbolOpacity=1)
    fill = alt.Fill("outcome:N", scale=fig.colour_scale(colours), title=None, legend=legend)
    dimmed = alt.ExprRef("!matches || matches[datum.row] ? 1 : 0.3")
    marks = base.mark_rect(cursor="pointer", clip=not labelled, opacity=dimmed).encode(fill=fill)
    outlines = [
        base.transform_filter(test).mark_rect(
            fillOpacity=0, stroke=colour, strokeWidth=size, cursor="pointer", clip=not labelled, aria=False
        )
        for test, colour, size in (
            ("matches && matches[datum.row]", MATCH, 2.5 if labelled else 1),
            ("datum.row === opened", AMBER, 3),
        )
    ]
    chart = alt.LayerChart(data=plot(cells).data, layer=[marks, *outlines], width=width, height=height)
    chart.params = [alt.VariableParameter(name=name, value=None) for name in ("opened", "matches")]
    if not labelled:
        zoom = alt.selection_interval("zoom", bind="scales", encodings=["x"], zoom="wheel![event.ctrlKey]")
        chart.layer[0].params = [zoom.param]
        chart.autosize = alt.AutoSizeParams(type="fit-x")
    if len(cells) > MOST_SHAPES:
        chart.usermeta = {"embedOptions": {"renderer": "canvas"}}
    return fig.titled(chart, "Outcome of each trial", [*lines[:-1], *fig.subtitle_lines(results, lines[-1])])


def _task_rows(arms: list[str], tasks: list[str], attempts: list[int], width: int) -> alt.Chart:
    axis = fig.column_axis(arms, 0.8 * width)  # the rest parts one arm from the next
    axis.grid, axis.tickBand, axis.gridColor = True, "extent", OUTCOMES["excluded"]  # few attempts leave gaps
    return alt.Chart().encode(
        x=alt.X("arm:N", scale=alt.Scale(domain=arms, paddingInner=0, paddingOuter=0), title=None, axis=axis),
        xOffset=alt.XOffset("attempt:O").scale(domain=attempts, paddingInner=0.08, paddingOuter=0.12),
        y=fig.row_names("task", tasks, paddingInner=0.15),
    )


def _arm_rows(arms: list[str], tasks: int, attempts: list[int]) -> alt.Chart:
    """A sliver for each task, on a scale of numbers, since only those zoom."""
    scale, axis = alt.Scale(domain=[0, tasks], nice=False), alt.Axis(grid=False, tickMinStep=1, format="d")
    slivers = alt.Chart().transform_calculate(end="datum.at + 1")
    return slivers.encode(
        x=alt.X("at:Q", scale=scale, axis=axis, title=counted(tasks, "task")),
        x2="end:Q",
        y=fig.row_names("arm", arms, paddingInner=0.15),
        yOffset=alt.YOffset("attempt:O", scale=alt.Scale(domain=attempts)),
    )
