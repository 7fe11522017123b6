"""Progress in a terminal, under papermill and in JupyterLab."""

import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cache
from typing import Any, TypeVar

import psutil
from tqdm import tqdm

Item = TypeVar("Item")
PATIENCE_S = 5.0
LINES = 100  # at most about this many lines where there is no bar
SESSION = "JPY_SESSION_NAME"


def say(message: str) -> None:
    if _in_jupyterlab():
        print(message)
    else:  # a kernel copies the descriptor, unlike sys.stderr, both to its notebook and to papermill's terminal
        os.write(2, f"{message}\n".encode(errors="replace"))


class Progress:
    def __init__(self, what: str, total: int) -> None:
        self._total, self._done = total, 0
        self._began = time.monotonic()
        self._lock = threading.Lock()
        self._bar = _bar(what, total) if total else None

    def advance(
        self, event: str, spent: float | None = None, *, notable: bool = False, note: str = ""
    ) -> None:
        with self._lock:
            self._done += 1
            money = "" if spent is None else f"${spent:.2f} spent"
            if self._bar is not None:
                self._bar.set_postfix_str(", ".join(filter(None, [money, note])), refresh=False)
                self._bar.update()
                if notable:
                    self._bar.write(event)
            elif notable or self._done == self._total or self._done % max(self._total // LINES, 1) == 0:
                count = f"[{self._done:>{len(str(self._total))}}/{self._total}]"
                say(f"{count} {event}  ({', '.join(filter(None, [money, self._time_left(), note]))})")

    def skip(self) -> None:
        """One fewer is to be done."""
        with self._lock:
            self._total -= 1
            if self._bar is not None:
                self._bar.total = self._total

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def _time_left(self) -> str:
        each = (time.monotonic() - self._began) / self._done
        return f"{tqdm.format_interval(each * max(self._total - self._done, 0))} left"


def shown_if_long(what: str, items: Sequence[Item]) -> Iterator[Item]:
    """Progress appears only once the work has taken long, so that a notebook's quick cells stay clean."""
    began, done = time.monotonic(), 0
    while done < len(items) and time.monotonic() - began < PATIENCE_S:
        yield items[done]
        done += 1
    with closing(Progress(what, len(items) - done)) as progress:
        for item in items[done:]:
            yield item
            progress.advance(what)


def _bar(what: str, total: int) -> "tqdm[Any] | None":
    # Every trial redraws the bar, since the next one may be an hour away.
    options: dict[str, Any] = {"desc": what, "total": total, "unit": "trial", "mininterval": 0, "miniters": 1}
    if _in_jupyterlab():
        from tqdm.notebook import tqdm as widget

        return widget(**options)
    return tqdm(**options) if os.isatty(2) else None


@cache
def _in_jupyterlab() -> bool:
    """Jupyter's server names the session in its kernel's environment. What a cell starts only inherits the name."""
    if (session := os.environ.get(SESSION)) is None:
        return False
    try:
        return psutil.Process(os.getppid()).environ().get(SESSION) != session
    except psutil.Error:
        return True
