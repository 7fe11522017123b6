"""The `agentlab` command. Each command imports what it needs only when it runs, so `--help` stays quick."""

import shutil
import sys
import warnings
from collections.abc import Iterable, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import agentlab as lab
from agentlab.commands.edit import edit, mcp
from agentlab.commands.publish import publish
from agentlab.config.parameters import OF_FORK, OF_MATRIX, OF_MINE, OF_RUN, Help, of_run, takes
from agentlab.core.errors import InfraError, UserError, explaining_full_disk
from agentlab.core.words import aligned

Experiment = Annotated[
    str | None, Argument(help="A name in data/experiments, or a file.", show_default=False)
]
Source = Annotated[
    Path, Argument(help="A run folder, an agent's log, a table of results, or a folder of them.")
]
Run = Annotated[Path | None, Argument(help="The run folder. Default: that of `study`.", show_default=False)]
Verdicts = Annotated[Path | None, Option(help="A table that says which of the logs' trials passed.")]
DryRun = Annotated[bool, Option("--dry-run", help="Check the input, show the plan and stop.")]


def _flag(name: str, key: Help) -> object:
    flag = name.replace("_", "-")
    spelling = f"--{flag}/--no-{flag}" if key.kind is bool else f"--{flag}"
    option = Option(spelling, help=key.text, metavar=key.metavar, show_default=False)
    return Annotated[key.kind | None, option]


@takes(OF_RUN, _flag)
def study(experiment: Experiment = None, dry_run: DryRun = False, **parameters: Any) -> None:
    """Run an experiment (default: edit-tools) through all five notebooks. Run again, it does what is missing."""
    from agentlab.commands.briefing import checked_plan, describe
    from agentlab.config.experiment import load_experiment

    plan = checked_plan(load_experiment(experiment, parameters), dry_run=dry_run)
    if dry_run:
        print(describe(plan))
        return
    from agentlab.commands.notebooks import execute_stages

    run = plan.folder.path
    fixed = {
        "experiment": experiment or plan.experiment.name,
        "model": str(plan.experiment.model),
        "out": str(run),
    }
    if plan.experiment.repository:  # every stage then has the tasks that were just mined
        fixed["tasks"] = ",".join(task.id for task in plan.tasks)
    execute_stages(plan.experiment.project, run, parameters | fixed)
    _conclude(run, f"Report: {run / 'report' / 'index.html'}")


@takes(of_run("sandbox jobs"), _flag)
def evaluate(
    run: Run = None,
    regrade: Annotated[
        bool, Option("--regrade", help="Grade all again, by the present hidden tests.")
    ] = False,
    **parameters: Any,
) -> None:
    """Grade a run's patches against the hidden tests. No agent runs."""
    _conclude(lab.evaluate(run, regrade=regrade, **parameters))


@takes(OF_FORK, _flag)
def fork(run: Run = None, dry_run: DryRun = False, **parameters: Any) -> None:
    """Restart recorded trials at a step, with one change and without. Run again, it does what is missing."""
    folder = lab.fork(run, dry_run=dry_run, **parameters)
    if not dry_run:
        from agentlab.views import write_report

        _conclude(folder, f"Report: {write_report(lab.load(folder))}")


def merge(
    runs: Annotated[list[Path], Argument(metavar="RUN...", help="Run folders of one experiment.")],
    out: Annotated[Path, Option(help="The merged run folder, new or existing.", metavar="RUN")],
) -> None:
    """Merge run folders from several machines. A trial that was scored in two of them is refused."""
    merged = lab.merge(runs, out)
    print(f"{merged} now holds {len(lab.load(merged).trials)} trials.")


@takes(of_run("tasks sandbox jobs"), _flag)
def check(
    experiment: Annotated[
        str | None, Argument(help="An experiment, or a folder of tasks.", show_default=False)
    ] = None,
    **parameters: Any,
) -> None:
    """Prove for each task that its solution passes all hidden tests, and its untouched repository does not."""
    checks = lab.check(experiment, **parameters)
    print(checks.drop(columns="problems").to_string(index=False))
    for row in checks[~checks["ok"]].to_dict("records"):
        print(f"\n{row['task']} is broken: {row['problems']}")
    print(f"\n{checks['ok'].sum()} of {len(checks)} tasks are sound.")
    raise typer.Exit(0 if checks["ok"].all() else 1)


def _conclude(run: Path, *last_lines: str) -> None:
    """Print the table and verdicts. Exit with 1 if something other than the budget left trials unscored."""
    from agentlab.views.findings import findings, study_text

    results = lab.load(run)
    verdicts = findings(results, None, None).sentences
    print("", study_text(results), "", *verdicts, *last_lines, sep="\n")
    trials = results.trials
    if (trials["status"].isin(["infra_error", "invalid"]) | (trials["grade"] == "grader_error")).any():
        raise typer.Exit(1)


@takes(OF_MINE, _flag)
def mine(
    repo: Annotated[str, Argument(help="The folder of a git repository, or its URL.", show_default=False)],
    out: Annotated[Path | None, Option(help="Default: data/tasks/NAME.", metavar="FOLDER")] = None,
    commit: Annotated[str | None, Option(help="Only this commit.", metavar="SHA")] = None,
    retry: Annotated[bool, Option("--retry", help="Look again at rejected commits.")] = False,
    **parameters: Any,
) -> None:
    """Turn commits into tasks whose tests fail before them and pass after. Run again, it looks only at new ones."""
    lab.mine(repo, out, commit=commit, retry=retry, **parameters)


def report(
    path: Source,
    baseline: Annotated[str | None, Option(help="The arm that the others are compared with.")] = None,
    metric: Annotated[
        str | None, Option(help="resolved, pass@5, score, cost_usd ... Default: the run's primary metric.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(help="The site's folder. Default: report/ in the run folder, or in agentlab-reports/<name>/."),
    ] = None,
    verdicts: Verdicts = None,
    task: Annotated[str | None, Option(help="Take the case studies from this task.")] = None,
    arm: Annotated[str | None, Option(help="Take the case studies from this arm.")] = None,
    attempt: Annotated[int | None, Option(help="Take the case studies from this attempt.")] = None,
    cases: Annotated[int, Option(min=0, help="The most case studies to write.")] = 6,
) -> None:
    """Print the table by arm and the verdicts, and write the report."""
    from agentlab.views import write_report
    from agentlab.views.findings import findings, study_text
    from agentlab.views.summary import output_folder

    results = lab.load(path, verdicts=verdicts)
    _warn(results.warnings)
    found, table = findings(results, baseline, metric), study_text(results)
    cautions = [note for note in found.cautions if note not in results.warnings and note not in table]
    _show([table, "", *found.sentences])
    if cautions:
        _show(["", "Bear in mind:", *(f"- {note}" for note in cautions)])
    try:
        folder = out or output_folder(results) / "report"
    except UserError:  # the current folder is the one that was read
        print("\nNothing was written among these files. For a site with charts, add --out FOLDER.")
        return
    lab.progress(results, task, arm, attempt, cases=cases)
    index = write_report(
        results, folder, baseline=baseline, metric=metric, task=task, arm=arm, attempt=attempt, cases=cases
    )
    _show(["", f"Report: {index}"])


def export(
    path: Source,
    out: Annotated[Path, Option(help="A folder, or one file such as trials.csv.")],
    format: Annotated[
        str | None, Option(help="atif, csv, parquet, swebench or pro. Default: by the suffix of --out.")
    ] = None,
    verdicts: Verdicts = None,
) -> None:
    """Write trajectories, tables or predictions for other tools."""
    results = lab.load(path, verdicts=verdicts)
    _warn(results.warnings)
    with warnings.catch_warnings(record=True, action="always", category=UserWarning) as caught:
        written = lab.export(results, out, format)
    _warn(str(warning.message) for warning in caught)
    print(f"Exported to {written}")


def _warn(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"Warning: {_inert(note)}", file=sys.stderr)


def _show(lines: Iterable[str]) -> None:
    print(_inert("\n".join(lines)))


def _inert(text: str) -> str:
    """Names come from other people's files, and a terminal would obey their control codes."""
    return "".join(c if c.isprintable() or c in "\n\u00a0" else ascii(c)[1:-1] for c in text)


PARTS = ("notebooks", "arms", "tasks", "data/experiments", "data/selections")
IGNORED = ".env\ndata/runs/\ndata/tasks/\ndata/cache/\nagentlab-reports/\n.ipynb_checkpoints/\n__pycache__/\n"


def init(folder: Annotated[Path, Argument(metavar="DIR", help="A new or existing folder.")]) -> None:
    """Copy the shipped notebooks, arms, tasks and experiments into a folder, to edit. Nothing is overwritten."""
    from agentlab.core.project import starter
    from agentlab.sandbox.workspace import copy_files

    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file. Name a folder.")
    shipped = [
        starter() / ".env.example",
        *(entry for part in PARTS for entry in starter().glob(f"{part}/[!._]*")),
    ]
    places = {source: folder / source.relative_to(starter()) for source in shipped}
    new = {source: place for source, place in places.items() if not place.exists()}
    for source, place in new.items():
        place.parent.mkdir(parents=True, exist_ok=True)
        (copy_files if source.is_dir() else shutil.copyfile)(source, place)
    for name, content in ((".gitignore", IGNORED), (".gitattributes", "tasks/** -text\n")):
        if not (folder / name).exists():
            (folder / name).write_text(content)
    kept = f", and kept {len(places) - len(new)} that were there" if len(new) < len(places) else ""
    print(f"Copied {len(new)} notebooks, arms, tasks and files into {folder}{kept}.")
    print(f"Next: cd {folder} && agentlab study")


def listing(
    topic: Annotated[
        str | None, Argument(help="arms, tasks, agents or experiments. Default: all.", show_default=False)
    ] = None,
) -> None:
    """Show the arms, tasks, agents and experiments that can be named here, the shipped ones included."""
    from agentlab.commands import catalog
    from agentlab.core.project import Project

    project, blocks = Project.find(), []
    for name in [topic.removesuffix("s") + "s"] if topic else catalog.TOPICS:
        rows, broken = catalog.listing(name, project)
        lines = _table(rows) + [one_line(f"{entry} is broken: {why}") for entry, why in broken.items()]
        blocks.append("\n".join(lines))
    print(*blocks, sep="\n\n")


def _table(rows: Sequence[Sequence[str]]) -> list[str]:
    return aligned([[one_line(cell) for cell in row] for row in rows])


def one_line(text: str) -> str:
    return _inert(" ".join(text.split()))


def doctor(experiment: Experiment = None) -> None:
    """Check agents, sandboxes, programs, keys and disk. Exits with 1 only for what stops the study."""
    from agentlab.commands.doctor import LOGINS, examine, obstacles
    from agentlab.config.experiment import load_experiment
    from agentlab.core.project import Project

    topics = examine(Project.find())
    lines = iter(_table(checks := list(chain(*topics.values()))))  # as one table, so that all topics line up
    for topic, own in topics.items():
        print(topic, *islice(lines, len(own)), sep="\n  ")
    print(f"\n{LOGINS}\n")
    study = one_line(f"agentlab study {experiment or ''}")
    if found := obstacles(experiment, topics):
        print(f"`{study}` cannot run:", *map(one_line, "\n".join(found).splitlines()), sep="\n  ")
        raise typer.Exit(1)
    if load_experiment(experiment).settings.dataset:
        print(f"The data set was not fetched, so `{study}` may still need a language server, or more disk.")
    else:
        unneeded = " It needs nothing that failed above." * any(check.state == "fail" for check in checks)
        print(f"Nothing here stops `{study}`.{unneeded}")


@takes(OF_MATRIX, lambda name, key: _flag(name, replace(key, kind=str)))
def matrix(
    experiment: Experiment = None,
    parallelism: Annotated[
        str | None, Option(help="Machines at once. Default: one an arm.", metavar="N")
    ] = None,
    **parameters: Any,
) -> None:
    """Print as JSON a plan with a job for each wave and arm. An empty value is one left out, as forms send it."""
    from agentlab.commands.matrix import make_matrix

    with redirect_stdout(sys.stderr):  # an arm's own tool may print
        plan = make_matrix(experiment, parameters, parallelism)
    print(plan.model_dump_json())


def matrix_job(
    job: Annotated[str, Argument(help="The id of a job in the plan.")],
    out: Annotated[Path, Option(help="This job's run folder.", metavar="RUN_FOLDER")],
) -> None:
    """Run and grade one job of the plan on standard input. Exits with 1 if a trial has no verdict."""
    from agentlab.commands.matrix import read_matrix, run_job, shortfalls

    plan = read_matrix(sys.stdin.buffer.read())
    run_job(plan, job, out)
    lab.evaluate(out)
    raise typer.Exit(any(short.id == job for short, _ in shortfalls(plan, out)))


def matrix_summary(run: Annotated[Path, Argument(help="The jobs' run folders, merged.")]) -> None:
    """Write summary.md and the report, and say there what the plan on standard input still lacks."""
    from agentlab.commands.matrix import read_matrix, shortfalls
    from agentlab.views import write_report, write_summary

    plan, results = read_matrix(sys.stdin.buffer.read()), lab.load(run)
    notes = [
        f"Incomplete: {count} of {len(plan.tasks)} trials of {job.arm} in wave {job.wave} have no verdict."
        for job, count in shortfalls(plan, run)
    ]
    results = replace(results, warnings=[*notes, *results.warnings])
    print(*notes, write_summary(results), write_report(results), sep="\n")
    raise typer.Exit(bool(notes))


app = typer.Typer(
    help="Controlled experiments on coding agents.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they print local variables, and one may hold a key
)
for command in (study, mine, evaluate, fork, report, publish, export, merge, check, doctor, init, edit, mcp):
    app.command()(command)
app.command("list")(listing)
for step in (matrix, matrix_job, matrix_summary):
    app.command()(step)


def main() -> None:
    try:
        with explaining_full_disk():
            app()
    except (UserError, InfraError) as error:
        print(f"agentlab: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UserError) else 1)
