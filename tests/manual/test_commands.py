"""Every block of code in the manual and the tutorial, run in this process, a page at a time.

Experiments are shrunk to one task on the built-in agent, and paid models are a server on loopback. `agentlab study`
runs and grades without its notebooks, which tests/commands/test_study.py executes.
"""

import json
import re
import shlex
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import nbformat
import pytest
import typer
from typer.testing import CliRunner

import agentlab as lab
from agentlab.commands.cli import app
from agentlab.config import arm, experiment, validation
from agentlab.tasks.command import CommandSettings
from tests.logs import samples
from tests.mining.histories import SHELL_TESTS, shell_project
from tests.support import BIN, working_sandbox
from tests.tasks.folder.builders import write_files
from tests.tasks.swebench.pro_instance import make_instance
from tests.tasks.swebench.test_pro import experiment as pro_experiment
from tests.tasks.test_harbor import make_task

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::agentlab.stats.cautions.DesignWarning")]

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(sh|python|toml|csv|json)\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    if BLOCK.search(page.read_text())
]
# The first needs Rust. The second needs the network, and tests/views/test_publish.py runs it on local copies.
ONLY_PARSED = re.compile(r"cargo|notebooks/studies")
NEEDS = {"benchmarks.md": "look_alikes", "cluster.md": "dask_address"}
LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]


@pytest.fixture
def reader(project, endpoint, monkeypatch):
    """A project that has all that the pages take for granted. Returns the placeholders' values."""

    def small_experiment(path):
        table = validation.read_table(path) | {"agent": "builtin", "attempts": 1, "pilot": True}
        if "dataset" in table:
            return table
        if "legacy" in table.get("arms", ()):  # OpenCode's own tool
            table |= {"arms": ["fuzzy", "exact"], "baseline": None}
        table |= {"tasks": ["py-wordfreq-cli"], "sandbox": working_sandbox("bubblewrap").name}
        return table | {"repository": table.get("repository", {}) | {"test": SHELL_TESTS}}

    def without_notebooks(_project, _run, parameters):
        given = {name: value for name, value in parameters.items() if value is not None}
        lab.evaluate(lab.run(**given))

    monkeypatch.setattr(experiment, "read_table", small_experiment)
    monkeypatch.setattr(
        arm, "read_table", lambda path: {"tools": ["replace_exact"]} | validation.read_table(path)
    )
    monkeypatch.setattr("agentlab.commands.notebooks.execute_stages", without_notebooks)
    monkeypatch.setenv("TRACKER_TOKEN", "a-dummy-token")
    write_files(project, {"arms/stack/arm.toml": "", "arms/stock/arm.toml": "write = false\n"})
    for name in ("before", "after"):
        samples.write(project / "logs" / name / "fix-add.jsonl", samples.opencode_run(session=name))
    cell = nbformat.v4.new_code_cell("threshold = 1", metadata={"tags": ["parameters"]})
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), project / "my-study.ipynb")
    history = shell_project(project.parent / "myproject")
    history.commit("Instruct agents", {"AGENTS.md": "Keep scripts short.\n"})
    history.fix("new")
    write_files(history.folder, {"AGENTS.md": "Keep scripts short, and test them.\n"})
    return {"~/code/myproject": str(history.folder), "~/.claude/projects": "logs/before"}


@pytest.fixture
def look_alikes(project, tmp_path):
    """Our own small instance in place of SWE-bench Pro, and a set of one Harbor task."""
    make_task(project / "path/to/harbor-set/done")
    pro = pro_experiment(project, [make_instance(tmp_path)])
    return {"edit-tools-pro": pro, "path/to/harbor-set": "path/to/harbor-set --sandbox docker"}


@pytest.fixture
def dask_address():
    pytest.importorskip("distributed", reason="needs the dask extra")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    return {"dask scheduler": f"dask scheduler --port {port}", "SCHEDULER:8786": f"127.0.0.1:{port}"}


def agentlab(line):
    """With the shell's globs, and a pipe from `echo` or a redirection."""
    words, text, out = shlex.split(line), "", None
    if words[0] == "echo":
        text, words = words[1], words[3:]
    if words[-2] == "<":
        text, words = Path(words[-1]).read_text(), words[:-2]
    if words[-2] == ">":
        out, words = Path(words[-1]), words[:-2]
    words = [
        str(each) for word in words[1:] for each in ("*" in word and sorted(Path().glob(word))) or [word]
    ]
    if ONLY_PARSED.search(line):
        typer.main.get_command(app).commands[words[0]].make_context(words[0], words[1:])
        return
    if words[0] == "mcp":  # it serves real pipes, until its client closes them
        subprocess.run([BIN / "agentlab", *words], input=b"", check=True)
        return
    done = CliRunner().invoke(app, words, input=text, catch_exceptions=False)
    assert done.exit_code == 0, f"{line}\n{done.output}"
    if out:
        out.write_text(done.stdout)


def shell(line, servers):
    program, *words = shlex.split(line, comments=True)
    if re.search(r"(^|\| )agentlab ", line):
        agentlab(line)
    elif program == "make":
        subprocess.run(["make", "--dry-run", *words], cwd=ROOT, check=True, capture_output=True)
    elif program == "dask":
        alone = ["--no-nanny"] if words[0] == "worker" else []
        server = servers.enter_context(subprocess.Popen([BIN / "dask", *words, *LOOPBACK, *alone]))
        servers.callback(server.kill)
    elif program == "source":
        assert words == [".venv/bin/activate"]
    else:
        assert program in ("mkdir", "cp", "echo"), f"no test runs `{line}`"
        subprocess.run(line, shell=True, check=True)


def follow(text, placeholders, variables):
    for placeholder, value in placeholders.items():
        text = text.replace(placeholder, value)
    for language, code in BLOCK.findall(text):
        if named := re.match(r"# ((arms|data)/\S+)\n", code):
            write_files(Path(), {named[1]: code})
            if language == "toml":
                arm.load_arm(Path(named[1])) if named[2] == "arms" else experiment.load_experiment(named[1])
        elif language == "python":
            exec(code, variables)
        elif language == "csv":
            Path("verdicts.csv").write_text(code)
        elif language == "json":
            CommandSettings.model_validate(json.loads(code))
        else:
            assert language == "sh", f"this block names no file:\n{code}"
            with ExitStack() as servers:
                for line in code.splitlines():
                    shell(line, servers)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_reader_can_follow_the_page(page, reader, request):
    more = request.getfixturevalue(NEEDS[page.name]) if page.name in NEEDS else {}
    follow(page.read_text(), reader | more, {})


def test_the_tutorial_ends_in_a_published_case(reader, project, monkeypatch):
    (project / "notebooks").mkdir()
    monkeypatch.chdir(project / "notebooks")
    variables = {}
    for cell in nbformat.read(ROOT / "notebooks/tutorial.ipynb", 4).cells:
        follow(
            f"```python\n{cell.source}\n```" if cell.cell_type == "code" else cell.source, reader, variables
        )
        if "parameters" in cell.metadata.get("tags", ()):
            variables["repo"] = reader["~/code/myproject"]

    assert dict(variables["results"].trials[["arm", "resolved"]].values) == {"fuzzy": False, "strict": True}
    assert variables["own"].trials["statement"].notna().all()
    case = variables["index"].parent / "cases/py-wordfreq-cli--fuzzy--1.html"
    assert "broke at step" in case.read_text()
