"""One running language server, on pygls. It is slow to import, so this is loaded on first use."""

import asyncio
import os
import signal
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.lsp.client import LanguageClient

_IGNORED = (
    types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS,
    types.WINDOW_LOG_MESSAGE,
    types.WINDOW_SHOW_MESSAGE,
    "$/typescriptVersion",
)


class Server(LanguageClient):
    """One server in an empty folder. It exits when its input closes, so it does not outlive us.

    This adds what pygls leaves to its users: a loop, reading the server's log, and ending its processes.
    """

    def __init__(
        self, command: Sequence[str], options: Mapping[str, Any], env: Mapping[str, str], timeout_s: float
    ) -> None:
        super().__init__("agentlab", "1")
        self._command, self._options, self._env, self._timeout_s = command, options, env, timeout_s
        self._scratch = tempfile.TemporaryDirectory(prefix="agentlab-lsp-", ignore_cleanup_errors=True)
        self._log: asyncio.Task[None] | None = None
        self._numbers = count()
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="language-server", daemon=True)
        self._thread.start()

    def symbols(self, suffix: str, language_id: str, text: str) -> Sequence[types.DocumentSymbol]:
        asking = asyncio.wait_for(self._symbols(suffix, language_id, text), self._timeout_s)
        return asyncio.run_coroutine_threadsafe(asking, self._loop).result()

    def close(self) -> None:
        if self._server:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._server.pid, signal.SIGKILL)
        with suppress(Exception):
            asyncio.run_coroutine_threadsafe(self._reap(), self._loop).result(5)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._scratch.cleanup()

    async def _reap(self) -> None:
        await self.stop()  # type: ignore[no-untyped-call]
        if self._log:
            await self._log

    async def _drain_log(self) -> None:
        while self._server and self._server.stderr and await self._server.stderr.read(65536):
            pass

    async def _start(self) -> None:
        home = self._scratch.name
        for method in _IGNORED:
            self.feature(method)(lambda _: None)
        env = {"PATH": os.environ.get("PATH", os.defpath), "HOME": home, "TMPDIR": home, **self._env}
        await self.start_io(*self._command, cwd=home, env=env, start_new_session=True)
        self._log = asyncio.create_task(self._drain_log())
        nested = types.DocumentSymbolClientCapabilities(hierarchical_document_symbol_support=True)
        reads = types.TextDocumentClientCapabilities(document_symbol=nested)
        opening = types.InitializeParams(
            types.ClientCapabilities(text_document=reads), process_id=os.getpid()
        )
        opening.root_uri, opening.initialization_options = Path(home).as_uri(), dict(self._options)
        await self.initialize_async(opening)
        self.initialized(types.InitializedParams())

    async def _symbols(self, suffix: str, language_id: str, text: str) -> Sequence[types.DocumentSymbol]:
        if self._log is None:
            await self._start()
        if self.stopped:
            raise RuntimeError("it has exited")
        uri = Path(self._scratch.name, f"file{next(self._numbers)}{suffix}").as_uri()
        document, item = types.TextDocumentIdentifier(uri), types.TextDocumentItem(uri, language_id, 1, text)
        self.text_document_did_open(types.DidOpenTextDocumentParams(item))
        found = await self.text_document_document_symbol_async(types.DocumentSymbolParams(document))
        self.text_document_did_close(types.DidCloseTextDocumentParams(document))
        return [symbol for symbol in found or [] if isinstance(symbol, types.DocumentSymbol)]
