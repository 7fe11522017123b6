"""Find a user's own function, and make a tool of it."""

import hashlib
import inspect
import sys
import traceback
from collections.abc import Callable
from functools import cache, partial
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, get_type_hints

from pydantic import Field, create_model

from agentlab.edits.draft import Draft, Files
from agentlab.edits.errors import EditError
from agentlab.edits.tool import Arguments, BoundTool, Options, Tool

_ENTRY_POINTS = "agentlab.tools"


class _Unfit(Exception):
    """The reference or the function breaks one of our rules."""


def registered() -> list[str]:
    """The names under which installed packages offer tools."""
    return sorted(entry_points(group=_ENTRY_POINTS).names)


def load_tool(reference: str, folder: Path | None) -> Tool[Any]:
    """`reference` is `file.py:function` within `folder`, `package.module:function` or an entry point's name."""
    try:
        return _as_tool(reference.rpartition(":")[2], _function(reference, folder))
    except (Exception, SystemExit) as error:  # importing runs the user's code
        reason = str(error) if isinstance(error, _Unfit) else _described(error)
        raise ValueError(f"The tool {reference!r} could not be loaded: {reason}") from error


def _function(reference: str, folder: Path | None) -> Any:
    place, colon, name = reference.rpartition(":")
    if not colon:
        point, *rivals = entry_points(group=_ENTRY_POINTS, name=name)
        if others := {rival.value for rival in rivals} - {point.value}:
            raise _Unfit(f"it is registered as both {point.value} and {min(others)}. Name one of these.")
        return point.load()
    module = _file_module(place, folder) if place.endswith(".py") else import_module(place)
    if not callable(function := getattr(module, name, None)):
        raise _Unfit(f"{place} has no function {name!r}.")
    return function


def _file_module(name: str, folder: Path | None) -> ModuleType:
    if folder is None:
        raise _Unfit("only an arm can name a tool's file.")
    path = (folder / name).resolve()
    if not path.is_relative_to(folder.resolve()):
        raise _Unfit(f"{name} is outside {folder}, so a run would not notice a change to it. Move it in.")
    if not path.is_file():
        raise _Unfit(f"there is no file {path}.")
    return _executed(path, path.read_bytes())


@cache
def _executed(path: Path, source: bytes) -> ModuleType:
    """Run once for each content: a notebook sees an edited tool, and two arms may each have a `tool.py`."""
    module = ModuleType(f"agentlab_tool_{hashlib.sha256(bytes(path) + source).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses and pydantic look a class's module up
    exec(compile(source, path, "exec", dont_inherit=True), module.__dict__)
    return module


def _as_tool(name: str, function: Callable[..., Any]) -> Tool[Any]:
    Options(name=name)  # providers take only some names
    if not inspect.isfunction(function) or inspect.iscoroutinefunction(function):
        raise _Unfit("it must be a plain function, written with `def`.")
    if not (description := inspect.getdoc(function)):
        raise _Unfit("it needs a docstring, which is what the model is told of it.")
    return Tool(name, description, _arguments(name, function), partial(_apply, function))


def _arguments(name: str, function: Callable[..., Any]) -> type[Arguments]:
    hints = get_type_hints(function, include_extras=True)
    parameters = list(inspect.signature(function).parameters.values())
    if not parameters or hints.get(parameters[0].name, Files) is not Files:
        raise _Unfit("its first parameter must be `files: Files`.")
    fields: dict[str, Any] = {}
    for parameter in parameters[1:]:
        by_name = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        if not by_name or parameter.name not in hints:
            raise _Unfit(f"`{parameter}` must be a named parameter with a type, such as `file: str`.")
        hint = hints[parameter.name]
        notes = [note for note in getattr(hint, "__metadata__", ()) if isinstance(note, str)]
        wording: dict[str, Any] = {"description": " ".join(notes)} if notes else {}
        # Under an alias, a parameter may have a name that pydantic keeps for itself, such as `json`.
        field = Annotated[hint, Field(validation_alias=parameter.name, **wording)]  # type: ignore[valid-type]
        default = ... if parameter.default is parameter.empty else parameter.default
        fields[f"of_{parameter.name}"] = field, default
    model: type[Arguments] = create_model(name, __base__=Arguments, **fields)
    model.model_json_schema()  # a type that JSON cannot carry fails here, before any run
    return model


def _apply(function: Callable[..., Any], arguments: Arguments, draft: Draft, _: BoundTool) -> str:
    try:
        message = function(Files(draft), **{key.removeprefix("of_"): value for key, value in arguments})
        if not isinstance(message, str | None):
            raise TypeError(f"a tool returns its message as str, not {type(message).__name__}")
    except EditError:
        raise
    except (Exception, SystemExit) as error:
        raise EditError(
            "TOOL_ERROR", f"The tool failed, and nothing was changed. {_described(error)}"
        ) from error
    return message or f"Edited {', '.join(change.path for change in draft.changes())}."


def _described(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if Path(frame.filename).parent != Path(__file__).parent]
    theirs = [frame for frame in theirs if "importlib" not in frame.filename]
    place = f" ({Path(theirs[0].filename).name}, line {theirs[0].lineno})" if theirs else ""
    return f"{type(error).__name__}: {str(error)[:500]}{place}"
