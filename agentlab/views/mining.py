"""A folder of mined tasks in a notebook: the funnel from commits to tasks, and a widget to read and drop them."""

import json
from html import escape
from pathlib import Path
from urllib.parse import unquote

import altair as alt
import ipywidgets as widgets
import pandas as pd

from agentlab.core.mined import DESCRIBED, MinedCommit, MinedFolder, funnel
from agentlab.core.words import counted
from agentlab.views.figure import INK, ROW, WIDTH, Figure, colour_scale, plot, row_names, styled, tips

SHOWN_TESTS = 30
BLOCK = '<h4>{}</h4><pre class="tex2jax_ignore mathjax_ignore" style="white-space:pre-wrap;line-height:1.4">{}</pre>'
COLOURS = {"remain": "#27496d", "fall away": "#c9895b"}


def funnel_chart(folder: str | Path | None) -> Figure:
    """How many commits were looked at, and why those that gave no task fell away."""
    records = _records(folder)
    if not records:
        return Figure(None, "These tasks were not mined. Set `repo` to mine some from a repository.")
    candidates = [record for record in records if record.candidate]
    (_, kept), *rejected = funnel(candidates)
    others = funnel(record for record in records if not record.candidate)[1:]
    rows, left = [], len(records)
    for stage, reasons in (("Commits", others), ("Candidates", rejected), ("Tasks", [])):
        rows.append((stage, left, 0, left, "remain"))
        for reason, count in reasons:
            rows.append((reason, count, left - count, left, "fall away"))
            left -= count
    table = pd.DataFrame(rows, columns=["stage", "commits", "start", "end", "fate"])
    y, tooltip = row_names("stage", paddingInner=0.3), tips(stage="Stage", commits="Commits")
    base, x = plot(table).encode(y=y, tooltip=tooltip), alt.X("start:Q", title="Commits")
    colour = alt.Color("fate:N", scale=colour_scale(COLOURS)).legend(title=None, orient="bottom")
    bars = base.mark_bar().encode(x=x.axis(tickCount=6, tickMinStep=1), x2="end:Q", color=colour)
    counts = base.mark_text(align="right", color=INK, fontSize=12)
    layers = [bars, counts.encode(x=alt.value(WIDTH + 40), text="commits:Q")]
    repos = ", ".join(dict.fromkeys(record.repo for record in records))
    title = f"{counted(len(records), 'commit')} of {repos} gave {counted(kept, 'task')}"
    return styled(layers, title, ["A candidate changes both source and tests."], ROW * len(rows))


def review_tasks(folder: str | Path | None) -> "Review | None":
    """Read each mined task as the agent will get it. One that is dropped is left out of every later run."""
    path, records = Path(folder or "").expanduser(), [record for record in _records(folder) if record.task]
    present = [record for record in records if (path / str(record.task)).is_dir()]
    return Review(MinedFolder(path), present) if present else None


class Review(widgets.VBox):  # type: ignore[misc]
    def __init__(self, folder: MinedFolder, records: list[MinedCommit]) -> None:
        self._folder = folder
        self._records = {str(record.task): record for record in records}
        self.task = widgets.Select(rows=min(len(records), 10), layout={"width": "auto"})
        self.drop = widgets.Button()
        self.text = widgets.HTML()
        super().__init__([self.task, self.drop, self.text])
        self.task.observe(lambda _: self._show(), "value")
        self.drop.on_click(lambda _: self._toggle())
        self._list(next(iter(self._records)))

    def __repr__(self) -> str:
        return f"Open this notebook in JupyterLab to read and drop the tasks in {self._folder.path.name}/."

    def _list(self, chosen: str) -> None:
        dropped = self._folder.dropped()
        self.task.options = [
            (f"{'[dropped] ' * (name in dropped)}{record.date}  {name}  {record.subject}", name)
            for name, record in self._records.items()
        ]
        self.task.value = chosen
        self._show()

    def _toggle(self) -> None:
        self._folder.set_dropped(self._folder.dropped() ^ {self.task.value})
        self._list(self.task.value)

    def _show(self) -> None:
        if (name := self.task.value) is None:
            return
        record, folder = self._records[name], self._folder.path / name
        self.drop.description = "Keep this task" if name in self._folder.dropped() else "Drop this task"
        tests = json.loads((folder / "task.json").read_bytes())["fail_to_pass"]
        more = [f"and {len(tests) - SHOWN_TESTS} more"] if len(tests) > SHOWN_TESTS else []
        solution = folder / "solution"
        files = sorted(str(path.relative_to(solution)) for path in solution.rglob("*") if not path.is_dir())
        prompts = {f"The prompt ({record.statement})": folder / "prompt.md"}
        for file in sorted((folder / DESCRIBED).glob("*.md")):
            prompts[f"The prompt by {unquote(file.stem)}"] = file
        parts = {head: file.read_text("utf-8", "replace") for head, file in prompts.items()}
        goal = f"Must go from failing to passing, while {record.pass_to_pass} others stay passing"
        parts[goal] = "\n".join(tests[:SHOWN_TESTS] + more)
        parts[f"The solution changes {counted(record.lines or 0, 'line')}"] = "\n".join(files)
        self.text.value = "".join(BLOCK.format(escape(head), escape(body)) for head, body in parts.items())


def _records(folder: str | Path | None) -> list[MinedCommit]:
    found = MinedFolder(Path(folder).expanduser()).commits().values() if folder else []
    return sorted(found, key=lambda record: record.date, reverse=True)
