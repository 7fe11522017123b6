"""Give OpenCode a config folder that works whole and at once, and tell what it made of it."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from agentlab.agents.launch import Launch, shell
from agentlab.agents.loaded import INSPECTED, Loaded, note_instructions, note_model, seen_in
from agentlab.agents.protocol import Session
from agentlab.config.stacks import OPENCODE_SETTINGS, Files, of_opencode, parse, section, table_in
from agentlab.core.trajectory import Json
from agentlab.gateway.wires import Conversation

Key = tuple[str, ...]

_DEPTH, _MOST = 4, 200  # keys beyond these go unchecked, the deepest first
_FOLDER = ".agentlab/keys"
# OpenCode 1 takes these names of version 2 under others, and logs the ones that it cannot.
_RENAMED = {"agents", "commands", "providers", "permissions", "plugins", "snapshots", "media", "servers"}
_RENAMED |= {"disabled", "system", "keep", "buffer"}

_REPORT = ".agentlab/loaded.json"
_WITNESS = "plugins/agentlab-witness.js"
_OWN_PLUGIN = re.compile(r"plugins/agentlab(-witness)?(\.js|/index\.js)?")
_PLUGIN_FILE = re.compile(r"plugins?/[^/]+\.[jt]s")
_PLUGIN_FAILURE = re.compile(
    r'"failed to load plugin" (?:path|target)=(\S+).*? '
    r'(?:error|cause)="(?:Cause\(\[\w+\()?(.+?)(?:\)\]\))?"(?: |$)',
    re.MULTILINE,
)
_NEEDS_NETWORK = "It comes from npm: check its name, and that arm.toml has `network = true`"


def witness(home: str) -> dict[str, bytes]:
    places = f"const [REPORT, INSPECTED] = {json.dumps([f'{home}/{_REPORT}', f'{home}/{INSPECTED}'])}\n"
    return {_WITNESS: places.encode() + Path(__file__).with_name("witness.js").read_bytes()}


def variables(files: Files, folder: str, *, network: bool) -> dict[str, str]:
    """Without a network, OpenCode would wait over a minute in every trial for npm to give up."""
    installs = "package.json" in files or any(map(_is_package, _declared_plugins(files)))
    offline = {"npm_config_offline": "true"} if installs and not network else {}
    return {"OPENCODE_CONFIG_DIR": folder, **offline}


def skill_paths(files: Files) -> list[object]:
    """The further folders of skills that the config names."""
    tables = (section(table_in(files, name), "skills") for name in OPENCODE_SETTINGS)
    return [path for table in tables for path in _list(table, "paths")]


def inspect(session: Session, request: Conversation, files: Files, program: Launch) -> Loaded:
    loaded = seen_in(request, files, OPENCODE_SETTINGS)
    if not (written := session.sandbox.read_home(_REPORT)):
        loaded.note("the", "rest", "could not be checked: this OpenCode gave no account of what it loaded")
        return loaded
    report = json.loads(written)
    log = shell(session, "cat ~/.local/share/opencode/log/* | grep -E 'level=(WARN|ERROR)'; :")
    tables = _settings(loaded, files)
    for table in tables.values():
        _note_instructions(loaded, table, files, request)
    agents = [section(table, key) for table in tables.values() for key in ("agent", "agents")]
    for name in sorted(of_opencode(files)):
        if not any(_is_off(section(declared, name)) for declared in agents):
            loaded.note("agent", name, None if name in report["agents"] else "was not loaded")
    absent = _uninstalled(session, report["plugins"]) if "config" in report else {}
    _note_plugins(loaded, report["plugins"] | absent, files, log)
    _note_servers(loaded, report["servers"], list(tables.values()))
    for name, table in tables.items():
        note_model(loaded, name, table)
        if "config" in report:
            _note_keys(loaded, name, table, _unused_by_first(table, report["config"], log, name))
        else:
            _note_keys(loaded, name, table, _unused_by_second(table, session, program))
    return loaded


def _settings(loaded: Loaded, files: Files) -> dict[str, Json]:
    tables = {}
    for name in filter(files.__contains__, OPENCODE_SETTINGS):
        try:
            tables[name] = parse(name, files[name])
        except ValueError as error:
            loaded.note("file", name, f"is not valid JSON, so OpenCode may skip all of it: {error}")
    return tables


def _note_instructions(loaded: Loaded, table: Json, files: Files, request: Conversation) -> None:
    for entry in map(str, _list(table, "instructions")):
        inside = re.sub(r"^(\{env:OPENCODE_CONFIG_DIR\}|(~|\{env:HOME\})/\.config/opencode|\.)/", "", entry)
        if not (matching := [name for name in files if fnmatch(name, inside)]):
            loaded.note("instruction", entry, "names no file in the arm's folder")
        for name in matching:
            note_instructions(loaded, name, files[name], request)


def _uninstalled(session: Session, specs: Iterable[str]) -> dict[str, str]:
    """OpenCode 1 lists a plugin from npm even if it could not be installed, and logs nothing."""
    names = {spec: re.sub(r"(?<=.)@.*", "", spec) for spec in specs if _is_package(spec)}
    search = 'find ~/.cache/opencode -path "*/node_modules/$0/package.json" 2>/dev/null; :'
    return {spec: "It was not installed" for spec, name in names.items() if not shell(session, search, name)}


def _note_plugins(loaded: Loaded, states: dict[str, str | None], files: Files, log: str) -> None:
    faults = {_short(spec): fault for spec, fault in states.items()}
    for spec, cause in _PLUGIN_FAILURE.findall(log):
        faults[_short(spec)] = cause.partition(" (cause:")[0]
    for name in [*filter(_PLUGIN_FILE.fullmatch, files), *map(_short, _declared_plugins(files))]:
        if not any(each.startswith(name) for each in faults):
            faults[name] = "OpenCode did not take it up"
    for name, fault in sorted(faults.items()):
        if not _OWN_PLUGIN.fullmatch(name):
            hint = f"{_NEEDS_NETWORK}. " if name in filter(_is_package, _declared_plugins(files)) else ""
            loaded.note("plugin", name, fault and f"was not loaded. {hint}{fault}")


def _note_servers(loaded: Loaded, states: dict[str, Json], tables: list[Json]) -> None:
    declared: Json = {}
    for mcp in (section(table, "mcp") for table in tables):
        declared |= {name: mcp[name] for name in mcp.keys() - {"servers", "timeout"}}
        declared |= section(mcp, "servers")
    wanted = {name for name, entry in declared.items() if isinstance(entry, dict) and not _is_off(entry)}
    for name in sorted(wanted | states.keys()):
        state = states.get(name, {"status": "OpenCode rejects its entry"})
        if state["status"] != "disabled":
            why = state.get("error") or state["status"]
            loaded.note("MCP server", name, None if why == "connected" else f"did not connect: {why}")


def _note_keys(loaded: Loaded, file: str, table: Json, unused: set[Key] | None) -> None:
    if unused is None:
        loaded.note("file", file, "is rejected whole by OpenCode. Check its syntax and its values")
        return
    for key in _keys(table):
        if key in unused and not any(key[:size] in unused for size in range(1, len(key))):
            loaded.note("key", f"{'.'.join(key)} in {file}", "has no effect on this OpenCode")
        elif len(key) == 1 and key != ("model",):
            loaded.note("key", key[0])


def _unused_by_first(table: Json, resolved: Json, log: str, file: str) -> set[Key]:
    logged = re.findall(rf'/{re.escape(file)} path=("\[.*?\]") kind=unsupported', log)
    absent = {key for key in _keys(table) if _RENAMED.isdisjoint(key) and _lacks(resolved, key)}
    unused = absent | {tuple(map(str, json.loads(json.loads(path)))) for path in logged}
    return {key for key in unused if key[-1] != "codemode"}  # version 1 always offers tools directly


def _unused_by_second(table: Json, session: Session, program: Launch) -> set[Key] | None:
    """Version 2 renames many keys as it reads. A key is unused if the file reads the same without it.

    One call reads every variant, since OpenCode takes a config from each folder above the working directory.
    """
    keys, home = _keys(table), session.sandbox.home
    variants = [json.dumps(each) for each in (table, *(_without(table, key) for key in keys))]
    places = [f"{_FOLDER}{'/k' * depth}/opencode.json" for depth in range(len(variants))]
    anchored = (re.sub(r"\{file:(?![/~])", "{file:~/.config/opencode/", text).encode() for text in variants)
    session.sandbox.write_home(dict(zip(places, anchored, strict=True)))
    deepest = f"{home}/{places[-1]}".removesuffix("/opencode.json")
    api = [*program.argv, "api", "--standalone", "GET", "/api/config"]
    ask = ["sh", "-c", 'cd "$0" && exec "$@"', deepest, *api]
    env = {name: value for name, value in program.env.items() if name != "OPENCODE_DISABLE_PROJECT_CONFIG"}
    documents = json.loads(replace(program, argv=ask, env=env).output(session))
    read = {document.get("path"): document.get("info") for document in documents}
    whole, *others = (read.get(f"{home}/{place}") for place in places)
    return None if whole is None else {key for key, other in zip(keys, others, strict=True) if other == whole}


def _keys(table: Json) -> list[Key]:
    return sorted(_walk(table, ()), key=len)[:_MOST]


def _walk(table: Json, above: Key) -> Iterator[Key]:
    """Comments and empty values are not meant to do anything."""
    for name, value in table.items():
        if not name.startswith(("//", "$")) and value not in ({}, []):
            yield (*above, name)
            if isinstance(value, dict) and len(above) + 1 < _DEPTH:
                yield from _walk(value, (*above, name))


def _lacks(table: object, key: Key) -> bool:
    if not key or not isinstance(table, dict):
        return False
    return key[0] not in table or _lacks(table[key[0]], key[1:])


def _without(table: Json, key: Key) -> Json:
    if len(key) == 1:
        return {name: value for name, value in table.items() if name != key[0]}
    return table | {key[0]: _without(table[key[0]], key[1:])}


def _declared_plugins(files: Files) -> list[str]:
    lists = (_list(table_in(files, name), key) for name in OPENCODE_SETTINGS for key in ("plugin", "plugins"))
    entries = [entry for listed in lists for entry in listed if entry]
    specs = [e.get("package") if isinstance(e, dict) else e[0] if isinstance(e, list) else e for e in entries]
    return [spec for spec in specs if isinstance(spec, str) and not spec.startswith("-")]


def _list(table: Json, key: str) -> list[object]:
    return found if isinstance(found := table.get(key), list) else []


def _is_off(entry: Json) -> bool:
    return bool(entry.get("disabled") or entry.get("disable") or entry.get("enabled") is False)


def _is_package(spec: str) -> bool:
    return not spec.startswith((".", "/", "~", "file:", "{"))


def _short(spec: str) -> str:
    return re.sub(r"^(.*/\.config/opencode|\{env:OPENCODE_CONFIG_DIR\}|\.)/", "", spec)
