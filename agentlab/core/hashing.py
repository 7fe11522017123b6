"""Content hashes, by which a run notices that an arm or a task has changed."""

import hashlib
import json
from pathlib import Path

# Left behind by editors and interpreters; never part of a task, an arm or a patch.
LITTER = frozenset({".git", "__pycache__", ".pytest_cache", ".ipynb_checkpoints", ".DS_Store"})


def files_under(folder: Path) -> list[str]:
    """The relative paths of all files and links, sorted."""
    found: list[str] = []
    for entry in folder.iterdir() if folder.is_dir() else ():
        if entry.name in LITTER:
            continue
        if entry.is_dir() and not entry.is_symlink():
            found += (f"{entry.name}/{inner}" for inner in files_under(entry))
        else:
            found.append(entry.name)
    return sorted(found)


def folder_digests(folder: Path) -> dict[str, str]:
    return {name: _file_digest(folder / name) for name in files_under(folder)}


def _file_digest(path: Path) -> str:
    if path.is_symlink():
        return f"link to {path.readlink()}"
    return hashlib.sha256(path.read_bytes()).hexdigest()


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def blob_id(content: bytes) -> str:
    """The id that git gives a file of these bytes."""
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()
