"""What a tool is: its wording, its arguments and a function that drafts its changes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from agentlab.core.trajectory import Json
from agentlab.edits.draft import Draft
from agentlab.edits.errors import EditError
from agentlab.edits.symbols import SymbolFinder

FilePath = Annotated[str, Field(description="Path of an existing file, relative to the workspace.")]
Sha256 = Annotated[str, Field(description="If given, the file must have this SHA-256 before the edit.")]

A = TypeVar("A", bound="Arguments")


class Arguments(BaseModel):
    """The base of each tool's arguments. Its fields become the tool's schema."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, defer_build=True)


class Options(BaseModel):
    """An arm's `[tool.<name>]` table. A tool with options of its own extends it."""

    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)

    name: str | None = Field(None, pattern=r"^[A-Za-z_][A-Za-z0-9_-]{0,63}$")
    description: str | None = Field(None, min_length=1)
    syntax_check: Literal["warn", "reject"] | None = None


@dataclass(frozen=True)
class ToolSpec:
    """A tool as the model is offered it. `edits` is False for one that only reads."""

    name: str
    description: str
    schema: Json
    edits: bool = True

    def for_mcp(self) -> Json:
        hints = {"readOnlyHint": not self.edits, "openWorldHint": False}
        wording = {"name": self.name, "description": self.description}
        return {**wording, "inputSchema": self.schema, "annotations": hints}


def _file_argument(arguments: Mapping[str, Any], _: "BoundTool") -> list[str]:
    return [file] if isinstance(file := arguments.get("file"), str) else []


@dataclass(frozen=True)
class Tool(Generic[A]):
    name: str
    description: str
    arguments: type[A]
    #: Drafts the changes and returns the message for the model, or raises `EditError`.
    apply: Callable[[A, Draft, "BoundTool"], str]
    options: type[Options] = Options
    #: False for a tool that only reads: it may change nothing, and no transaction takes it.
    edits: bool = True
    #: The paths that a call addresses, from arguments that may be invalid.
    files: Callable[[Mapping[str, Any], "BoundTool"], list[str]] = _file_argument
    #: For a tool that runs its peers: fits the spec to them. Such a tool is nobody's peer.
    compose: Callable[[ToolSpec, "BoundTool"], ToolSpec] | None = None


@dataclass(frozen=True)
class BoundTool:
    """A tool with one arm's options. `peers` are the arm's other edit tools, as the model names them."""

    tool: Tool[Any]
    options: Options
    symbols: SymbolFinder | None
    peers: Mapping[str, "BoundTool"]

    @property
    def name(self) -> str:
        return self.options.name or self.tool.name

    @property
    def spec(self) -> ToolSpec:
        arguments: Any = self.tool.arguments  # mypy takes no class for hashable
        schema = _json_schema(arguments)
        spec = ToolSpec(self.name, self.tool.description, _plain(schema, schema.get("$defs", {})))
        if self.tool.compose:
            spec = self.tool.compose(spec, self)
        return ToolSpec(self.name, self.options.description or spec.description, spec.schema, self.tool.edits)

    def files(self, arguments: object) -> list[str]:
        return self.tool.files(arguments, self) if isinstance(arguments, Mapping) else []

    def apply(self, arguments: object, draft: Draft) -> str:
        draft.syntax_checks.add(self.options.syntax_check)
        if not isinstance(arguments, Mapping):
            raise self._invalid("The arguments must be a JSON object")
        # Some providers send null for an argument left out, and 2.0 for 2.
        given = {key: _whole(value) for key, value in arguments.items() if value is not None}
        try:
            parsed = self.tool.arguments.model_validate(given)
        except ValidationError as error:
            raise self._invalid(problems(error)) from error
        return self.tool.apply(parsed, draft, self)

    def _invalid(self, problem: str) -> EditError:
        takes = ", ".join(self.spec.schema["properties"])
        return EditError("INVALID_EDIT_SPEC", f"{problem}. {self.name} takes: {takes}.")


def problems(error: ValidationError) -> str:
    found = error.errors(include_input=False)[:5]
    return "; ".join(f"{'.'.join(map(str, item['loc']))[:80]}: {item['msg']}" for item in found)


def _whole(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


@cache  # each trial asks, and pydantic takes milliseconds
def _json_schema(arguments: type[BaseModel]) -> Json:
    return arguments.model_json_schema()


def _plain(schema: Json, definitions: Json) -> Json:
    """Keep the few keywords that every provider takes."""
    for variant in schema.get("anyOf", [])[:1]:
        schema = variant | schema
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]] | schema
    plain = {key: schema[key] for key in schema if key in ("type", "description", "enum", "required")}
    if "properties" in schema:
        plain["properties"] = {name: _plain(part, definitions) for name, part in schema["properties"].items()}
    if "items" in schema:
        plain["items"] = _plain(schema["items"], definitions)
    return plain
