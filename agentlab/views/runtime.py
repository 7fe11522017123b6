"""The table and the charts of `lab.runtime`."""

from itertools import cycle

import altair as alt
import pandas as pd

from agentlab.core.errors import UserError, choices
from agentlab.views.arms import PALETTE
from agentlab.views.figure import INK, ROW, Figure, channel, colour_scale, labels_beside, plot, styled

MEASURES = {  # title, unit, format
    "startup_s": ("Time to the first model request", "Seconds", ",.2f"),
    "peak_memory_mb": ("Peak memory of the process tree", "Resident MB", ",.0f"),
    "install_mb": ("Install size", "MB", ",.0f"),
}
COLUMNS = {
    "startup_s": ("Start-up (s)", ",.2f"),
    "peak_memory_mb": ("Peak memory (MB)", ",.0f"),
    "processes": ("Processes", "g"),
    "install_mb": ("Install (MB)", ",.0f"),
}
BUSY_LOAD = 1.0  # runnable processes a core


def runtime_table(measured: pd.DataFrame) -> pd.DataFrame:
    """A row per arm: medians, with the range of the repeats. `attrs["notes"]` belongs under it."""
    table = pd.DataFrame(
        {"Arm": arm, "Agent": f"{rows['agent'].iloc[0]} {rows['agent_version'].iloc[0]}"}
        | {title: _spread(rows[name], form) for name, (title, form) in COLUMNS.items()}
        for arm, rows in measured.groupby("arm", sort=False)
    )
    table.attrs["notes"] = _busy(measured)
    return table


def runtime_chart(measured: pd.DataFrame, measure: str = "startup_s") -> Figure:
    """Each arm's median as a bar, and its repeats as dots."""
    if measure not in MEASURES:
        raise UserError(f"Unknown measure {measure!r}. {choices(str(measure), MEASURES)}")
    title, unit, form = MEASURES[measure]
    points = measured[["arm", "repeat"]].assign(value=measured[measure]).dropna()
    if points.empty:
        return Figure(None, f"{title}: unknown for every arm.")
    arms = list(measured["arm"].unique())
    colour = alt.Color("arm:N", scale=colour_scale(dict(zip(arms, cycle(PALETTE)))), legend=None)
    x, y = channel(alt.X, "value", unit, ticks=7), alt.Y("arm:N", sort=arms, title=None)
    value = alt.Tooltip("value:Q", title=unit, format=form)
    medians = plot(points.groupby("arm", sort=False)[["value"]].median().reset_index()).encode(y=y)
    bars = medians.mark_bar(height=18).encode(x=x, color=colour, tooltip=["arm:N", value])
    layers = [bars, labels_beside(medians, alt.Text("value:Q", format=form))]
    if measure == "install_mb":
        lines = ["All that the sandbox mounts for the agent. A wrapper's includes its CLI and Node."]
    else:
        dots = plot(points).mark_circle(size=36, color=INK, opacity=0.7)
        layers.append(dots.encode(x=x, y=y, tooltip=["arm:N", "repeat:O", value]))
        lines = ["A bar is the median, and a dot one repeat. A stand-in answers for the model."]
        lines += _busy(measured)
    return styled(layers, title, lines, ROW * len(arms))


def _spread(values: "pd.Series[float]", form: str) -> str:
    if values.isna().all():
        return "unknown"
    median, low, high = (format(value, form) for value in (values.median(), values.min(), values.max()))
    return median if low == high else f"{median} ({low} to {high})"


def _busy(measured: pd.DataFrame) -> list[str]:
    if (load := measured["load"].max()) <= BUSY_LOAD:
        return []
    busy = f"The machine was busy (load {load:.1f} a core)"
    return [f"{busy}, so times are too long. Measure again when it is idle."]
