"""Write files so that a crash loses little, and read them as crashes and editors leave them."""

import gzip
import hashlib
import io
import os
import tempfile
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock

from agentlab.core.errors import UserError, explaining_full_disk

MAX_FILE_BYTES = 2**20
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_CUT_SHORT = (FileNotFoundError, EOFError, zlib.error, gzip.BadGzipFile)


def make_output_folder(path: Path) -> None:
    try:
        with explaining_full_disk():
            path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=path).close()
    except OSError as error:
        raise UserError(f"{path} cannot be written: {error.strerror}. Give `--out` another folder.") from None


def write_atomically(path: Path, content: bytes | str, *, synced: bool = True) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            if synced:
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a lock file. It is the first thing written to its folder, so it is where a read-only one shows."""
    with ExitStack() as held:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(path))
        except OSError as error:
            raise UserError(
                f"{path.parent} cannot be written to: {error.strerror}. Make it writable, or work on a copy."
            ) from None
        yield


def digest_of(path: Path) -> str | None:
    """Its sha256; None if it cannot be read."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def append_line(path: Path, line: str) -> None:
    """Each line of a .gz file is a gzip member of its own, so a cut loses only the last."""
    data = line.encode() + b"\n"
    with path.open("ab") as file:
        file.write(gzip.compress(data, compresslevel=4, mtime=0) if path.suffix == ".gz" else data)


def whole_lines(path: Path) -> Iterator[bytes]:
    """The lines that were written to their end; none if the file is missing."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            yield from (line for line in file if line.endswith(b"\n"))
    except _CUT_SHORT:
        return


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    try:
        if path.stat().st_size > limit:
            raise UserError(f"{path} is over the limit of {limit // 2**20} MiB.")
        data = path.read_bytes()
    except FileNotFoundError:
        raise UserError(f"{path} is missing.") from None
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from None
    return decode(data)


def decode(data: bytes, newline: str | None = None) -> str:
    """Text as editors save it: Unicode with or without a mark, or Windows-1252.

    As with `open`, every line comes to end in \\n, unless `newline` is "".
    """
    import chardet  # which takes long to import

    found = chardet.detect(data, max_bytes=len(data) or 1, include_encodings=_ENCODINGS)
    return io.TextIOWrapper(io.BytesIO(data), found["encoding"] or "utf-8", "replace", newline).read()
