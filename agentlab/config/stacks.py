"""An agent's config files: reading them, laying an arm's over the shared ones, and the profiles that they define."""

import json
import re
import tomllib
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

import tomli_w

from agentlab.core.files import decode
from agentlab.core.trajectory import Json

Files = Mapping[str, bytes]

INSTRUCTIONS = ("AGENTS.md", "CLAUDE.md")
OPENCODE_SETTINGS = ("opencode.json", "opencode.jsonc")
_COMMAND_LINES = ("command", "args", "notify")  # lists that make no sense joined
_INERT = re.compile(r"(?i)(readme|license|licence|changelog)(\.\w+)?|\.git\w+|.*\.py")


def acting(files: Files) -> dict[str, bytes]:
    """Without notes for people, and scripts, which do nothing unless another file names them."""
    return {name: content for name, content in files.items() if not _INERT.fullmatch(name)}


def parse(name: str, content: bytes, *, loosely: bool = True) -> Json:
    """TOML or JSON. Read `loosely`, JSON may have comments and trailing commas. Raises ValueError."""
    if not (text := decode(content)).strip():
        return {}
    loads = tomllib.loads if name.endswith(".toml") else _loose_json if loosely else json.loads
    try:
        found = loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not isinstance(found, dict):
        raise ValueError("it must hold a JSON object")
    return found


def table_in(files: Files, name: str) -> Json:
    """Empty if the file is missing or broken. Its agent is the judge of that."""
    try:
        return parse(name, files.get(name, b""))
    except ValueError:
        return {}


def section(table: Json, key: str) -> Json:
    found = table.get(key)
    return found if isinstance(found, dict) else {}


def declared_name(content: bytes) -> str | None:
    """The `name` in a Markdown file's front matter."""
    head = re.match(r"---\s*\n(.*?)\n---", decode(content), re.DOTALL)
    found = head and re.search(r"^name:[ \t]*(.+)", head[1], re.MULTILINE)
    return found[1].strip().strip("\"'") if found else None


def layered(shared: Files, own: Files) -> dict[str, bytes]:
    """Where both have a file, settings are merged, instructions are joined, and else the arm's holds."""
    result = dict(own)
    for name, content in shared.items():
        namesakes = OPENCODE_SETTINGS if name in OPENCODE_SETTINGS else ()
        place = next((other for other in (name, *namesakes) if other in own), name)
        result[place] = _joined(place, content, result[place]) if place in result else content
    return result


def merged(shared: Json, own: Json) -> Json:
    """Tables and lists are joined. Where both set one value, that of `own` holds."""
    result = dict(shared)
    for key, value in own.items():
        other = result.get(key)
        if isinstance(other, dict) and isinstance(value, dict):
            value = merged(other, value)
        elif isinstance(other, list) and isinstance(value, list) and key not in _COMMAND_LINES:
            value = [item for item in other if item not in value] + value
        result[key] = value
    return result


def of_opencode(files: Files) -> set[str]:
    tables = [table_in(files, name) for name in OPENCODE_SETTINGS]
    keyed = {name for table in tables for key in ("agent", "agents", "mode") for name in section(table, key)}
    return keyed | _matching(r"(?:agent|mode)s?/(.+)\.md", files)


def of_codex(files: Files) -> set[str]:
    return {*section(table_in(files, "config.toml"), "profiles"), *_matching(r"([^/]+)\.config\.toml", files)}


def _loose_json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        import json5

        return json5.loads(text)


def _joined(name: str, shared: bytes, own: bytes) -> bytes:
    if name in INSTRUCTIONS:
        return "\n\n".join([decode(shared, newline="").rstrip(), decode(own, newline="")]).encode()
    if "/" in name or PurePosixPath(name).suffix not in (".json", ".jsonc", ".toml"):
        return own
    try:
        table = merged(parse(name, shared), parse(name, own))
    except ValueError as error:
        raise ValueError(f"its {name} and the shared one cannot both be read: {error}") from None
    return (tomli_w.dumps(table) if name.endswith(".toml") else json.dumps(table, indent=2)).encode()


def _matching(pattern: str, files: Files) -> set[str]:
    return {found[1] for name in files if (found := re.fullmatch(pattern, name))}
