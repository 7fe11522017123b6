"""Write summary.md for people and summary.json for programs."""

import json
import platform
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd

from agentlab.core.errors import UserError
from agentlab.core.secrets import Redactor
from agentlab.tables.results import Results
from agentlab.views.agents import agent_section
from agentlab.views.arms import synthetic_label
from agentlab.views.findings import Findings, findings, study_table
from agentlab.views.html import escape, markdown_table
from agentlab.views.site import write_files, writing
from agentlab.views.spending import attribution_by_arm, variance_by_metric

PACKAGES = ("agentlab", "pandas", "numpy", "scipy", "statsmodels", "altair")


def versions() -> dict[str, str]:
    """The versions of Python and of the packages that the numbers depend on."""
    return {"python": platform.python_version()} | {name: version(name) for name in PACKAGES}


def write_summary(
    results: Results, out: str | Path | None = None, *, baseline: str | None = None, metric: str | None = None
) -> Path:
    """Write both files into `out`, by default `output_folder`, and return the path of summary.md."""
    folder = Path(out).expanduser() if out else output_folder(results)
    found = findings(results, baseline, metric)
    record = json.dumps(Redactor.here().data(_record(results, found)), indent=2) + "\n"
    files = {"summary.json": record, "summary.md": _markdown(results, found)}
    with writing("summary", folder):
        write_files(folder, files)
    return folder / "summary.md"


def output_folder(results: Results) -> Path:
    """A run folder takes its own analysis. Other people's files are only read."""
    if results.manifest:
        return results.path
    folder = Path.cwd().resolve() / "agentlab-reports" / results.path.name
    if folder.is_relative_to(results.path):
        raise UserError(
            f"The analysis would be written among the files in {results.path}. Name a folder with `out`."
        )
    return folder


def _record(results: Results, found: Findings) -> dict[str, Any]:
    return {
        "run": results.name,
        "synthetic": synthetic_label(results) is not None,
        "baseline": found.baseline,
        "metric": found.metric,
        "arms": _rows(found.summary),
        "comparisons": _rows(found.comparison),
        "variance": _rows(variance_by_metric(results)),
        "attribution": _rows(attribution_by_arm(results)),
        "warnings": found.cautions,
        "versions": versions(),
    }


def _rows(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return [
        {name: None if pd.isna(value) else value for name, value in row.items()}
        for row in table.to_dict("records")
    ]


def _markdown(results: Results, found: Findings) -> str:
    table = study_table(results)
    notes = [note for note in table.attrs["notes"] if note not in found.cautions]
    blocks = [f"# {escape(results.name)}", markdown_table(table), *map(escape, notes)]
    blocks += [f"## Verdicts\n\n{_bullets(found.sentences)}", *agent_section(results).markdown]
    if found.cautions:
        blocks.append(f"## Bear in mind\n\n{_bullets(found.cautions)}")
    return "\n\n".join(blocks) + "\n"


def _bullets(lines: Iterable[str]) -> str:
    return "\n".join(f"- {escape(line)}" for line in lines)
