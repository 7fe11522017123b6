"""The trials of some results, narrowed by arm, task and finding, and searched for text."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import pandas as pd
import pyarrow.compute as pc
from bs4 import BeautifulSoup
from bs4.element import NavigableString

from agentlab.core.words import counted
from agentlab.forensics import table
from agentlab.forensics.detectors import DETECTORS
from agentlab.tables.results import Results
from agentlab.views.arms import arm_names
from agentlab.views.case import Detectors
from agentlab.views.choice import among, logged_outcomes
from agentlab.views.explorer.index import Index
from agentlab.views.trace import Trial, narrowed, rows_of

MOST_LISTED = 300
CONTEXT, WIDE_CONTEXT = 30, 150  # characters on each side of a match, in the list and over the opened trial


class Catalog:
    """Built from the tables alone. Transcripts are read only once a finding or a text is asked for."""

    def __init__(self, results: Results, detectors: Detectors = None) -> None:
        self.results = results
        self.trials = _disputed_first(logged_outcomes(results), arm_names(results))
        self._found: pd.DataFrame | None = None
        self.patterns = [detector.__name__ for detector in DETECTORS]
        if detectors is not None:  # only its findings tell what a user's detector reports
            self._found = table.findings(results, detectors)
            self.patterns = list(self._found["pattern"].unique())

    @property
    def found(self) -> pd.DataFrame:
        if self._found is None:
            self._found = table.findings(self.results)
        return self._found

    @cached_property
    def index(self) -> Index:
        return Index(self.results, self.trials[self.trials["logged"]], self.found)

    def chosen(self, arm: str, task: str, pattern: str) -> pd.DataFrame:
        """An empty name stands for any."""
        trials = self.trials
        for column, value in (("arm", arm), ("task", task)):
            trials = trials[trials[column] == value] if value else trials
        return trials[among(trials, self.found[self.found["pattern"] == pattern])] if pattern else trials

    def findings_in(self, trial: Trial) -> pd.DataFrame:
        if self._found is None:
            return table.findings(narrowed(self.results, rows_of(self.trials, trial)))
        return rows_of(self._found, trial)


def _disputed_first(trials: pd.DataFrame, arms: list[str]) -> pd.DataFrame:
    rates = trials.groupby(["task", "arm"])["passed"].mean().groupby("task")
    ranked = trials.assign(
        agreement=trials["task"].map(rates.min() - rates.max()),
        ease=trials["task"].map(rates.mean()),
        place=trials["arm"].map(arms.index),
    )
    return ranked.sort_values(["agreement", "ease", "task", "place", "attempt"])


@dataclass(frozen=True, eq=False)
class Hit:
    row: int  # the label of the trial in its table
    kind: str
    step: int | None  # None: it is shown in the case study
    nth: int | None  # which of its step's calls, from 0
    text: str
    wanted: re.Pattern[str]

    @property
    def place(self) -> str:
        return f"{self.kind} at step {self.step}" if self.step else self.kind

    def excerpt(self, context: int = CONTEXT) -> str:
        """From the one text of the part that holds the match."""
        line = next(filter(self.wanted.search, self.text.split("\n")), self.text)
        start, end = found.span() if (found := self.wanted.search(line)) else (0, 0)
        return line[max(0, start - context) : end + context]


class Search:
    """Plain text in any letter case. A call is one hit, as it is one row of the tables. All hits are counted."""

    def __init__(self, catalog: Catalog, trials: pd.DataFrame, text: str) -> None:
        self.text, self.wanted = text, re.compile(r"\s+".join(map(re.escape, text.split())), re.I)
        self.hits: list[Hit] = []  # the first MOST_LISTED
        self.by_row, self._kinds = Counter[int](), Counter[str]()
        rows = trials.index[trials["logged"]].tolist()
        self._unreadable = len(catalog.index.unreadable.intersection(rows))
        self._searched = len(rows) - self._unreadable
        for parts in catalog.index.matches(text, rows):
            for counts, column in ((self.by_row, "row"), (self._kinds, "kind")):
                for one in pc.value_counts(parts[column]).to_pylist():
                    counts[one["values"]] += one["counts"]
            listed = parts.slice(0, MOST_LISTED - len(self.hits)).to_pylist()
            self.hits += (Hit(**part, wanted=self.wanted) for part in listed)
        self.hits.sort(key=lambda hit: trials.index.get_loc(hit.row))  # type: ignore[arg-type, return-value]

    @property
    def summary(self) -> str:
        kinds = [counted(count, kind) for kind, count in self._kinds.most_common()]
        said = f"Found in {len(self.by_row):,} of the {counted(self._searched, 'trial')} searched"
        said += f": {', '.join(kinds)}." if kinds else "."
        if self._kinds.total() > len(self.hits):
            said += f" {len(self.hits)} are listed: click an outlined cell, or choose an arm or a task, for others."
        return said + (f" {self._unreadable:,} could not be read." if self._unreadable else "")


def highlighted(html: str, wanted: re.Pattern[str] | None) -> str:
    """Each match is marked, and what folds it away is opened."""
    if wanted is None:
        return html
    page, around = BeautifulSoup(html, "html.parser"), re.compile(f"({wanted.pattern})", wanted.flags)
    for text in page.find_all(string=wanted):
        if type(text) is not NavigableString:  # a comment or a style
            continue
        for fold in text.find_parents("details"):
            fold["open"] = ""
        pieces = enumerate(around.split(text))
        text.replace_with(*(page.new_tag("mark", string=piece) if at % 2 else piece for at, piece in pieces))
    return str(page)
