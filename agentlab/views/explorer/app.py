"""The explorer: choose trials, search their transcripts, and open one."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import ipywidgets as widgets
import pandas as pd
from anywidget import AnyWidget
from IPython.core.getipython import get_ipython
from traitlets import Dict, Unicode

from agentlab.core.errors import UserError
from agentlab.core.run_folder import MANIFEST
from agentlab.core.secrets import Redactor
from agentlab.tables.load import is_run, load
from agentlab.tables.results import Results
from agentlab.tables.schema import KEY
from agentlab.views.arms import arm_colours
from agentlab.views.case import CHART, Detectors, passing_peer, tell
from agentlab.views.explorer.matrix import trial_map
from agentlab.views.explorer.search import WIDE_CONTEXT, Catalog, Hit, Search, highlighted
from agentlab.views.figure import Figure
from agentlab.views.html import asset, chart_library, render, words
from agentlab.views.timeline import timeline_chart
from agentlab.views.trace import Trace, Trial, name_of, view_call

Datum = dict[str, Any]
BLANK = Figure(None, " ")


class ClickableChart(AnyWidget):
    """Altair's JupyterChart would do, but offline it bundles the library anew, for seconds, in every kernel."""

    spec = Dict().tag(sync=True)
    note = Unicode().tag(sync=True)
    signals = Dict().tag(sync=True)

    def __init__(self, on_click: Callable[[Datum], None]) -> None:
        self._esm = f"{chart_library()}\n{asset('widget.js')}"
        super().__init__()
        self.on_msg(lambda _widget, datum, _buffers: on_click(datum))

    def show(self, figure: Figure) -> None:
        with self.hold_sync():
            self.note = "" if figure.chart else repr(figure)
            self.spec = figure.spec()


class Viewer:
    def __init__(self) -> None:
        self.trace: Trace | None = None
        self._wanted: re.Pattern[str] | None = None
        self.heading, self.quote, self.detail, self.case = (widgets.HTML() for _ in range(4))
        self.timeline = ClickableChart(self._clicked)
        self.step = widgets.IntSlider(
            1, min=1, max=1, description="Step", continuous_update=False, layout={"width": "auto"}
        )
        self.hidden_tests = ClickableChart(lambda _: None)
        pages = [widgets.VBox([self.step, self.detail]), widgets.VBox([self.hidden_tests, self.case])]
        self.tabs = widgets.Tab(pages, titles=["Step", "Case study"])
        self.box = widgets.VBox([self.heading, self.timeline, self.quote, self.tabs])
        self.step.observe(lambda _: self._show_step(), "value")
        self.tabs.observe(lambda _: self._show_case(), "selected_index")

    def open(self, catalog: Catalog, trial: Trial, hit: Hit | None, pattern: str) -> None:
        """At the hit, or else where `pattern`, or any finding, begins."""
        results = catalog.results
        trace, found = Trace.read(results, trial), catalog.findings_in(trial)
        self.trace, self._catalog, self._found = trace, catalog, found
        findings = found.to_dict("records")
        findings.sort(key=lambda one: (one["pattern"] != pattern, one["pattern"] != "wrong_block"))
        step, self._wanted = (hit.step, hit.wanted) if hit else (None, None)
        colours = arm_colours(results)
        self.heading.value = panel("opened.html", trial=trial, findings=findings, colours=colours)
        # A page cuts long texts and leaves out some of our own words, so the match is always quoted too.
        quoted = panel("hit.html", place=hit.place, text=hit.excerpt(WIDE_CONTEXT)) if hit else ""
        self.quote.value = highlighted(quoted, self._wanted)
        self.timeline.show(timeline_chart(results, trace, findings))
        self.step.max = max(1, len(trace.trajectory.steps))
        self.step.value = step or (findings[0]["first_step"] if findings else 1)
        self.tabs.layout.display, self.case.value = None, ""
        self.tabs.selected_index = int(step is None) if hit else self.tabs.selected_index
        self._show_step(hit.nth if hit else None)
        self._show_case()
        if hit:
            self.timeline.send("show the match")

    def clear(self, reason: str) -> None:
        self.trace = None
        self.heading.value, self.quote.value, self.detail.value, self.case.value = note(reason), "", "", ""
        self.timeline.show(BLANK)
        self.tabs.layout.display = "none"

    def _clicked(self, datum: Datum) -> None:
        if isinstance(datum.get("step"), int):
            self.tabs.selected_index, self.step.value = 0, datum["step"]
            self._show_step(datum.get("nth"))

    def _show_step(self, nth: int | None = None) -> None:
        """Of a step with several calls, only the one that was clicked is open, and it stands first."""
        if not (self.trace and self.trace.trajectory.steps):
            self.detail.value = note("No step was recorded.")
            return
        step = self.trace.trajectory.steps[self.step.value - 1]
        calls = [view_call(call) for call in step.calls]
        about = {"number": self.step.value, "step": step, "calls": calls, "nth": nth}
        html = panel("step.html", **about, opened=True, wanted=self._wanted)
        self.detail.value = highlighted(html, self._wanted)

    def _show_case(self) -> None:
        """Only when its tab is open, since it holds the whole transcript and reads a second one."""
        if self.trace and self.tabs.selected_index == 1 and not self.case.value:
            catalog, trial = self._catalog, self.trace.trial
            peer = passing_peer(catalog.trials, trial)
            found = pd.concat([self._found, catalog.findings_in(peer)]) if peer else self._found
            case = tell(catalog.results, catalog.trials, trial, found)
            first = case.charts[0]  # a timeline stands above the tabs already
            self.hidden_tests.show(BLANK if first is case.timeline else first)
            self.case.value = highlighted(_wrapped(case.html.replace(CHART, ""), "chartless"), self._wanted)


def panel(template: str, **context: Any) -> str:
    return _wrapped(render(template, **context))


def note(text: str) -> str:
    return panel("no_case.html", reason=text, synthetic=None)


def _wrapped(html: str, kind: str = "") -> str:
    return f'<div class="agentlab notebook tex2jax_ignore mathjax_ignore {kind}">{html}</div>'


def explore(results: Results, *, detectors: Detectors = None) -> "Explorer":
    """Widgets to browse these results, and the run folders that stand beside them."""
    if not isinstance(results, Results):
        raise UserError(f"Expected what lab.load(path) returns, and got {type(results).__name__}.")
    return Explorer(results, detectors)


class Explorer:
    def __init__(self, results: Results, detectors: Detectors) -> None:
        self._first, self._detectors, self._busy = results, detectors, False
        self._loaded = False
        self._search: Search | None = None
        self.run = widgets.Dropdown(description="Run", options=_runs(results), value=results.path)
        self.arm, self.task, self.finding = (
            widgets.Dropdown(description=name) for name in ("Arm", "Task", "Finding")
        )
        self.text = widgets.Text(
            description="Search", placeholder="text in a transcript, then Enter", continuous_update=False
        )
        self.progress = widgets.Output()
        self.hits = widgets.Select(rows=6, layout={"width": "auto"})
        self.status, self.heat_map, self.viewer = widgets.HTML(), ClickableChart(self._clicked), Viewer()
        self.warnings = widgets.HTML()
        actions = {self.run: self._load, self.text: self._find, self.hits: self._follow}
        actions |= dict.fromkeys((self.arm, self.task, self.finding), self._narrow)
        for control, action in actions.items():
            control.observe(lambda _, action=action: self._act(action), "value")
        self._act(self._load)

    def _ipython_display_(self) -> None:
        from IPython.display import display

        choices = [self.run, self.arm, self.task, self.finding, self.text]
        parts = [
            widgets.HTML(f"<style>{asset('style.css')}</style>", layout={"display": "none"}),
            widgets.HBox(choices, layout={"flex_flow": "row wrap"}),
            self.warnings,
            *(self.status, self.progress, self.hits, self.heat_map, self.viewer.box),
        ]
        display(widgets.VBox(parts).add_class("agentlab-explorer"))  # type: ignore[no-untyped-call]

    def _act(self, action: Callable[[], None]) -> None:
        """An action sets other controls, which must not act in turn. JupyterLab would hide its error in a log."""
        if self._busy or not (self._loaded or action == self._load):
            return
        self._busy = True
        with self.progress:  # it takes the bars of long work, and the traceback of a fault
            try:
                action()
            except (UserError, OSError) as error:
                self.status.value = note(str(error))
            finally:
                self._busy = False
            if get_ipython():
                self.progress.clear_output()

    def _load(self) -> None:
        self.status.value = note("Loading the run…")
        self._unload()
        results = self._first if self.run.value == self._first.path else load(self.run.value)
        self._catalog = catalog = Catalog(results, self._detectors)
        self.warnings.value = panel("warnings.html", warnings=results.warnings) if results.warnings else ""
        self._enable(True)
        _offer(self.arm, "all", catalog.trials.sort_values("place")["arm"].unique())
        _offer(self.task, "all", sorted(catalog.trials["task"].unique()))
        _offer(self.finding, "any or none", catalog.patterns, words)
        self._narrow()

    def _unload(self) -> None:
        """First, so that no run's trials stand under the name of one that fails to load."""
        self._enable(False)
        self._search, self.warnings.value = None, ""
        for control in (self.arm, self.task, self.finding, self.hits):
            control.options = []
        self.hits.layout.display = "none"
        self.heat_map.show(BLANK)
        self.viewer.clear("")

    def _enable(self, loaded: bool) -> None:
        self._loaded = loaded
        for control in (self.arm, self.task, self.finding, self.text):
            control.disabled = not loaded

    def _narrow(self) -> None:
        if self.finding.value:
            self.status.value = note("Looking for findings…")
        self._matching = shown = self._catalog.chosen(self.arm.value, self.task.value, self.finding.value)
        self.heat_map.show(trial_map(self._catalog.results, shown))
        failed = shown[(shown["outcome"] == "failed") & shown["logged"]]
        self._open(next(iter([*failed.index, *shown.index]), None))
        self._find()

    def _clicked(self, datum: Datum) -> None:
        if datum.get("row") in self._matching.index:
            self._act(lambda: self._open_at_match(datum["row"]))

    def _open_at_match(self, row: int) -> None:
        search, self.hits.index = self._search, None
        own = Search(self._catalog, self._matching.loc[[row]], search.text).hits if search else []
        self._open(row, next(iter(own), None))

    def _open(self, row: int | None, hit: Hit | None = None) -> None:
        self.heat_map.signals = self.heat_map.signals | {"opened": None if row is None else int(row)}
        try:
            if row is None:
                self.viewer.clear("")
            else:
                trial = self._catalog.trials.loc[[row]].to_dict("records")[0]
                self.viewer.open(self._catalog, trial, hit, self.finding.value)
        except UserError as error:
            self.viewer.clear(str(error))

    def _find(self) -> None:
        trials, text = self._catalog.trials, self.text.value.strip()
        if text:
            wait = "Searching… The first search reads each transcript that is not yet indexed."
            self.status.value = note(wait)
        self._search = search = Search(self._catalog, self._matching, text) if text else None
        hits, redactor = search.hits if search else [], Redactor.here()
        holding = trials.loc[[hit.row for hit in hits], KEY].to_dict("records")
        self.hits.options = [
            (f"{redactor.text(name_of(trial))}, {hit.place}: {hit.excerpt()}", hit)
            for hit, trial in zip(hits, holding, strict=True)
        ]
        self.hits.index = None
        self.hits.layout.display = None if hits else "none"
        matches = {str(row): count for row, count in search.by_row.items()} if search else None
        self.heat_map.signals = self.heat_map.signals | {"matches": matches}
        said = f"{len(self._matching):,} of {len(trials):,} trials."
        self.status.value = note(f"{said} {search.summary}" if search else said)

    def _follow(self) -> None:
        if hit := self.hits.value:
            self._open(hit.row, hit)


def _runs(results: Results) -> list[tuple[str, Path]]:
    manifests = results.path.parent.glob(f"*/{MANIFEST}") if results.manifest else ()
    beside = filter(is_run, (path.parent for path in manifests))
    return [(path.name, path) for path in sorted({results.path, *beside})]


def _offer(dropdown: Any, everything: str, names: Iterable[str], label: Callable[[str], str] = str) -> None:
    redactor = Redactor.here()
    dropdown.options = [(everything, ""), *((redactor.text(label(name)), name) for name in names)]
    dropdown.index = 0
