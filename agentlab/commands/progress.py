"""`lab.progress`: the hidden tests after each step of a trial."""

import math
import time
from collections.abc import Callable
from typing import Any

import pandas as pd

from agentlab.core.errors import InfraError, UserError
from agentlab.core.history import Checkpoint
from agentlab.core.parameters import as_count, as_text
from agentlab.core.progress import say
from agentlab.core.run_folder import RunFolder
from agentlab.forensics.progress import Progress, progress_of
from agentlab.forensics.table import findings
from agentlab.runner.steps import grade_steps
from agentlab.tables.results import Results
from agentlab.tables.schema import KEY, columns, typed
from agentlab.views.choice import logged_outcomes, named_trials, shortlist
from agentlab.views.trace import rows_of

CASES_S = 120  # a report must not wait for hours of other people's tests
_COLUMNS = (
    columns(text="task arm", count="attempt step first_step")
    | {"files": "object"}
    | columns(flag="non_exact", text="test status")
    | columns(flag="broke", text="fate note")
    | columns(flag="synthetic")
)


def progress(
    results: Results,
    task: str | None = None,
    arm: str | None = None,
    attempt: int | None = None,
    *,
    cases: int | None = None,
    sandbox: str | None = None,
    jobs: int | None = None,
) -> pd.DataFrame:
    """A row for each hidden test, at the start and after each step that changed files. No model is asked.

    It grades all the trials that `task`, `arm` and `attempt` leave, and keeps the results in the run folder. With
    `cases`, it takes only those from which a report of that many cases chooses, begins no test run after two minutes,
    and where the steps cannot be graded says why and goes on.
    """
    if not isinstance(results, Results):
        raise UserError(f"Expected what lab.load(path) returns, and got {type(results).__name__}.")
    trials = logged_outcomes(results)
    named = named_trials(trials, task, arm, attempt)
    most = 0 if cases in (0, "0") else as_count("cases", cases)
    if results.manifest is None and most is None:
        raise UserError(
            "Steps can be graded only in a run folder, which holds the hidden tests. Load one, alone."
        )
    if results.manifest is None or most == 0:
        return typed(_COLUMNS, [])
    chosen = shortlist(results, named, trials, findings(results), most) if most else named.to_dict("records")
    found = [(trial, one) for trial in chosen if (one := progress_of(results, trial))]
    histories = [one.history for _, one in found]
    for history in histories:
        if history.note:
            say(f"{history.folder}: {history.note}")
    deadline = time.monotonic() + CASES_S if most else math.inf
    rounds: list[Callable[[Progress], list[Checkpoint]]] = [Progress.ungraded, Progress.unconfirmed]
    try:
        for lacking in rounds:
            due = [(history, point) for history in histories for point in lacking(Progress(history))]
            grade_steps(RunFolder(results.path), due, as_text(sandbox), as_count("jobs", jobs), deadline)
    except (UserError, InfraError, OSError) as error:
        if not most:
            raise UserError(str(error)) from None
        say(f"The cases' steps are not all graded: {error}")
    return typed(
        _COLUMNS, (row for trial, one in found for row in _rows(results, trial, Progress(one.history)))
    )


def _rows(results: Results, trial: Any, graded: Progress) -> list[dict[str, Any]]:
    edits = rows_of(results.edits, trial)
    loose = edits.loc[edits["match"].isin(["non_exact"]), "step"].tolist()
    own = {name: trial[name] for name in (*KEY, "synthetic")}
    return [
        own | row | {"non_exact": any(row["first_step"] <= step <= row["step"] for step in loose)}
        for row in graded.rows()
    ]
