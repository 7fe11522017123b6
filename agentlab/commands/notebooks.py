"""Execute the stages' notebooks with papermill, keeping the executed copies in the run folder."""

import contextlib
import json
import logging
import signal
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Any

import papermill
import psutil
from jupyter_client.manager import AsyncKernelManager
from papermill.exceptions import PapermillExecutionError
from traitlets.config import Config

from agentlab.config.parameters import OF_FETCH, OF_RUN, notebook_cell
from agentlab.core.errors import InfraError, UserError
from agentlab.core.files import write_atomically
from agentlab.core.progress import say
from agentlab.core.project import Project, starter
from agentlab.core.secrets import Redactor
from agentlab.sandbox import janitor
from agentlab.views.site import STAGES, add_notebooks

STOP_GRACE_S = 8
DERIVED = {"fetch": OF_FETCH, "run_arm": OF_RUN}
DERIVED_BELOW = "# None leaves the experiment's own value. `make format` writes the lines below."


class QuietManager(AsyncKernelManager):
    async def _async_interrupt_kernel(self) -> None:
        """Jupyter interrupts a kernel before it shuts it down, which the kernel reports as if a person had."""


def private_sockets(name: str) -> dict[str, str]:
    """For a kernel, so that no other user of the machine can listen to it."""
    return {"transport": "ipc", "ip": str(janitor.scratch_root() / name)}


def execute_stages(project: Project, run: Path, parameters: Mapping[str, Any]) -> None:
    logging.getLogger("papermill").setLevel(logging.ERROR)
    (run / "notebooks").mkdir(parents=True, exist_ok=True)
    for number, stage in enumerate(STAGES, 1):
        say(f"\n== {number}/{len(STAGES)} {stage}.ipynb")
        # To the stages that analyse, `path` means other people's logs.
        given = parameters if stage in ("fetch", "run_arm") else {**parameters, "path": None}
        _execute(project.path_of("notebook", stage), run / "notebooks" / f"{stage}.ipynb", given)
    add_notebooks(run)  # the last stage wrote the site before its own executed copy was complete


def _execute(source: Path, executed: Path, parameters: Mapping[str, Any]) -> None:
    """Each notebook gets the parameters that it declares."""
    declared = papermill.inspect_notebook(source)
    given = {name: value for name, value in parameters.items() if name in declared and value is not None}
    config = Config({"KernelManager": private_sockets(source.stem)})
    options = {"progress_bar": False, "start_timeout": 180, "config": config}
    options["kernel_manager_class"] = QuietManager
    draft = janitor.scratch_root() / executed.name
    try:
        interruptibly(partial(papermill.execute_notebook, source, draft, given, **options))
    except PapermillExecutionError as error:
        if error.ename == UserError.__name__:
            raise UserError(error.evalue) from None
        if error.ename == InfraError.__name__:
            raise InfraError(error.evalue) from None
        raise InfraError(f"{source.name} failed: {error.ename}: {error.evalue}\nSee {executed}.") from None
    finally:
        _keep_redacted(draft, executed)


def _keep_redacted(draft: Path, executed: Path) -> None:
    """People share these, the failed ones above all."""
    with contextlib.suppress(FileNotFoundError, ValueError):  # the kernel was killed before it was whole
        clean = Redactor.here().data(json.loads(draft.read_bytes()))
        write_atomically(executed, json.dumps(clean, indent=1, ensure_ascii=False))


def interruptibly(execute: Callable[[], object]) -> None:
    """Ctrl-C interrupts the kernel, which records its running trials.

    On the main thread, papermill would take the signal and shut the kernel down in mid-cell.
    """
    with ThreadPoolExecutor(1) as pool:
        execution = pool.submit(execute)
        try:
            execution.result()
        except KeyboardInterrupt:
            say("Stopping. Run the same command again to go on.")
            for blow in (signal.SIGINT, signal.SIGKILL):
                _signal_kernel(blow)
                if wait([execution], STOP_GRACE_S).done:
                    break
            raise


def _signal_kernel(blow: signal.Signals) -> None:
    for child in psutil.Process().children():
        with contextlib.suppress(psutil.Error):
            if "ipykernel_launcher" in child.cmdline():
                child.send_signal(blow)


def with_derived_parameters(notebook: Path) -> str:
    """The text of a shipped notebook whose parameters cell lists the run's parameters as they are declared."""
    content = json.loads(notebook.read_bytes())
    for cell in content["cells"]:
        own, mark, _ = "".join(cell["source"]).partition(DERIVED_BELOW)
        if mark:
            lines = [own + mark, *notebook_cell(DERIVED[notebook.stem])]
            cell["source"] = "\n".join(lines).splitlines(keepends=True)
    return json.dumps(content, indent=1, ensure_ascii=False) + "\n"


if __name__ == "__main__":
    for shipped in (starter() / "notebooks" / f"{stage}.ipynb" for stage in DERIVED):
        write_atomically(shipped, with_derived_parameters(shipped))
