"""Read what a source file defines and mentions, in Python, JavaScript, TypeScript, Go or any other language."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Literal

from agentlab.core.files import decode
from agentlab.edits.syntax import parse_python
from agentlab.tasks.paths import SCRIPT_SUFFIX

if TYPE_CHECKING:
    from tree_sitter import Node

_MAX_FILE_BYTES = 2**19  # what is larger is data, or was generated
LINE_LENGTH = 300
WORD = re.compile(r"(?<![\w$])[A-Za-z_$][\w$]*")
EXPORT = "(export)"  # the owner of a name that a file only hands on
_UNPARSED_CODE = re.compile(
    r"\.(py|rs|rb|java|kt|scala|cs|fs|[ch](pp|xx)?|cc|php|swift|exs?|erl|hs|lua|pl|r|jl|dart|zig|sh|vue|svelte)$"
)
# The types of tree-sitter's nodes.
_FUNCTIONS = {"arrow_function", "function_expression", "generator_function"}
_TYPES = {
    *("class", "class_declaration", "abstract_class_declaration", "interface_declaration"),
    *("enum_declaration", "type_alias_declaration", "type_spec", "type_alias"),
}
_CALLABLES = {
    *("function_declaration", "generator_function_declaration", "method_definition", "method_declaration"),
    *("function_signature", "method_signature", "abstract_method_signature", "method_elem"),
}
_VALUES = {
    *("variable_declarator", "public_field_definition", "property_signature", "enum_assignment"),
    *("field_declaration", "const_spec", "var_spec"),
}
_STRINGS = {"string", "template_string", "interpreted_string_literal", "raw_string_literal", "regex_pattern"}
# What comes before a test's own title or complaint.
_LABEL = re.compile(r"(^(describe|it|test)|\b[tb]\.(test|Run|(Error|Fatal|Log|Skip)f?))\($")
_PLAIN_TOKEN = re.compile(
    rf"""/\*(?s:.*?)\*/|(?<!\S)(?://|\# ).*|"((?:[^"\\\n]|\\.)*)"|(?<![\w&<])'((?:[^'\\\n]|\\.)*)'|({WORD.pattern})"""
)

# member: after a dot. key: of an object, or a keyword argument. own: a name that the file binds itself.
Usage = Literal["name", "member", "key", "own", "text", "module"]
Kind = Literal["function", "constructor", "type", "value"]


@dataclass(frozen=True)
class Definition:
    kind: Kind
    owner: str  # its class or type, if it has one
    name: str
    signature: str
    takes: tuple[str, ...] = ()  # the parameters' names; in Go, all that a caller depends on
    doc: str = ""


@dataclass
class Source:
    """What a file defines and mentions. Lines count from 0."""

    path: str
    text: str
    definitions: list[Definition] = field(default_factory=list)
    mentions: list[tuple[Usage, str, int]] = field(default_factory=list)
    calls: list[tuple[str, int, int]] = field(default_factory=list)  # name, arguments, line
    quoted: set[int] = field(default_factory=set)  # the lines that begin inside a string
    parsed: bool = True

    def said(self, *usages: Usage) -> set[str]:
        return {text for usage, text, _ in self.mentions if usage in usages}

    @property
    def is_code(self) -> bool:
        """Otherwise it is data, such as a file of cases."""
        return self.parsed or bool(_UNPARSED_CODE.search(self.path))

    @cached_property
    def words(self) -> set[str]:
        """Without those of comments, and of texts longer than a word."""
        return {text.strip() for _, text, _ in self.mentions}


@lru_cache(maxsize=64)  # a prompt reads the same few files many times
def text_of(data: bytes | None) -> str:
    """Empty for a file that is missing, huge or not text."""
    if not data or len(data) > _MAX_FILE_BYTES or b"\0" in data:
        return ""
    return decode(data)


def read(path: str, data: bytes | None) -> Source:
    text, suffix = text_of(data), PurePosixPath(path).suffix
    with suppress(SyntaxError, ValueError, RecursionError):
        if suffix in (".py", ".pyi"):
            return _read_python(Source(path, text))
        if suffix == ".go" or re.fullmatch(SCRIPT_SUFFIX, suffix):
            return _read_tree(Source(path, text))
    return _read_plain(Source(path, text, parsed=False))


def one_line(text: str) -> str:
    text = re.sub(r",? (?=[)\]](?!\w))|(?<=[(\[]) ", "", " ".join(text.split()))
    return text if len(text) <= LINE_LENGTH else f"{text[:LINE_LENGTH]} ..."


# Python


def _read_python(source: Source) -> Source:
    tree = parse_python(source.text)
    source.definitions += _python_definitions(tree.body, "")
    remarks = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        line = getattr(node, "lineno", 1) - 1
        if isinstance(node, ast.Constant | ast.JoinedStr):
            source.quoted.update(range(line + 1, node.end_lineno or 0))
            if node in remarks:
                continue
        if isinstance(node, ast.Call):
            name = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
            source.calls.append((name, len(node.args), line))
        source.mentions += [(usage, text, line) for usage, text in _python_mentions(node)]
    return source


def _python_mentions(node: ast.AST) -> list[tuple[Usage, str]]:
    match node:
        case ast.Name(id=name, ctx=ast.Store()) | ast.arg(arg=name):
            return [("own", name)]
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            return [("own", name)]
        case ast.Name(id=name):
            return [("name", name)]
        case ast.Attribute(attr=name):
            return [("member", name)]
        case ast.keyword(arg=str(name)):
            return [("key", name)]
        case ast.alias(name=name):
            return [("name", name), ("module", name)]
        case ast.ImportFrom(module=str(name)):
            return [("module", name)]
        case ast.Constant(value=str(text)):
            return [("text", text)]
    return []


def _python_definitions(body: list[ast.stmt], owner: str) -> Iterator[Definition]:
    for node in body:
        match node:
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                yield from _python_function(node, owner)
            case ast.ClassDef(name=name):
                bases = f"({', '.join(map(ast.unparse, node.bases))})" if node.bases else ""
                head = f"{_decorators(node)}class {name}{bases}"
                yield Definition("type", owner, name, head, doc=ast.get_docstring(node) or "")
                yield from _python_definitions(node.body, name)
            case ast.AnnAssign(target=ast.Name(id=name)):
                yield Definition("value", owner, name, f"{name}: {ast.unparse(node.annotation)}")
            case ast.Assign(targets=targets):
                parts = [part for target in targets for part in getattr(target, "elts", [target])]
                yield from (Definition("value", owner, p.id, p.id) for p in parts if isinstance(p, ast.Name))
            case ast.ImportFrom(names=aliases) if not owner:
                names = [alias.asname or alias.name for alias in aliases]
                yield from (Definition("value", EXPORT, name, name) for name in names)
            case ast.If() | ast.Try():
                yield from _python_definitions(node.body + node.orelse, owner)


def _python_function(node: ast.FunctionDef | ast.AsyncFunctionDef, owner: str) -> Iterator[Definition]:
    keyword = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
    returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
    signature = f"{_decorators(node)}{keyword} {node.name}({ast.unparse(node.args)}){returns}"
    takes = [arg.arg for arg in (*node.args.posonlyargs, *node.args.args) if arg.arg not in ("self", "cls")]
    takes += [f"{arg.arg}=" for arg in node.args.kwonlyargs] + ["*"] * bool(node.args.vararg)
    kind: Kind = "constructor" if node.name in ("__init__", "__new__") else "function"
    decorators = map(ast.unparse, node.decorator_list)
    if not any(re.match(r"(\w+\.)?(overload|setter|deleter)\b", each) for each in decorators):
        yield Definition(kind, owner, node.name, signature, tuple(takes), ast.get_docstring(node) or "")
    for inner in ast.walk(node):
        match inner:
            case ast.Attribute(value=ast.Name(id="self"), attr=name, ctx=ast.Store()):
                yield Definition("value", owner, name, name)


def _decorators(node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) -> str:
    """Those that change how it is called."""
    names = re.findall(r"\w+", " ".join(map(ast.unparse, node.decorator_list)))
    telling = r"\w*(property|contextmanager)|(class|static)method|dataclass"
    return "".join(f"@{name} " for name in names if re.fullmatch(telling, name))


# JavaScript, TypeScript and Go


def _read_tree(source: Source) -> Source:
    import tree_sitter_go
    import tree_sitter_typescript as typescript
    from tree_sitter import Language, Parser

    grammar = typescript.language_typescript if source.path.endswith("ts") else typescript.language_tsx
    language = Language((tree_sitter_go.language if source.path.endswith(".go") else grammar)())
    root = Parser(language).parse(source.text.encode()).root_node
    source.definitions += _tree_definitions(root, "")
    pending = [root]
    while pending:
        node = pending.pop()
        pending += reversed(node.named_children)
        line = node.start_point[0]
        if node.type in _STRINGS:
            source.quoted.update(range(line + 1, node.end_point[0] + 1))
            text = _text(node) if node.type == "regex_pattern" else _text(node)[1:-1]
            text = re.sub(r"""\\(["'`\\])""", r"\1", text).replace("\\n", "\n")
            if re.search(r"(from|import|require\(|import\(|mock\()$", _lead(node)):
                source.mentions.append(("module", text, line))
            elif not _LABEL.search(_lead(node)):
                source.mentions.append(("text", text, line))
        elif node.type.endswith(("identifier", "identifier_pattern")):
            source.mentions += [(usage, _text(node), line) for usage in _usages(node)]
        elif arguments := node.child_by_field_name("arguments"):
            called = WORD.findall(_text(node.named_children[0])[-100:])
            source.calls += [(name, arguments.named_child_count, line) for name in called[-1:]]
    return source


def _text(node: "Node | None") -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def _lead(node: "Node") -> str:
    parent = node.parent
    if parent and parent.type == "import_spec":
        return "import"
    call = _text(parent.prev_sibling)[-20:] if parent and parent.type.startswith("argument") else ""
    return call + _text(node.prev_sibling)[-20:]


def _usages(node: "Node") -> list[Usage]:
    parent = node.parent
    assert parent
    if node.type == "shorthand_property_identifier_pattern":
        return ["member", "name"]
    if node.type == "shorthand_property_identifier":
        return ["key", "name"]
    if parent.type in ("pair", "literal_element") and _text(node.next_sibling or parent.next_sibling) == ":":
        return ["key"]
    if parent.type in _TYPES | _CALLABLES | _VALUES and node in parent.children_by_field_name("name"):
        return ["name" if "require(" in _text(parent.child_by_field_name("value"))[:20] else "own"]
    if parent.type.endswith(("_parameter", "parameter_declaration")) and node.type == "identifier":
        return ["own"]
    if parent.type == "expression_list" and _text(parent.next_sibling) == ":=":
        return ["own"]
    dotted = node.type in ("property_identifier", "field_identifier") or parent.type == "qualified_type"
    return ["member" if dotted else "name"]


def _tree_definitions(parent: "Node", owner: str) -> Iterator[Definition]:
    for node in parent.named_children:
        names = [_text(name) for name in node.children_by_field_name("name") if name.is_named]
        value = node.child_by_field_name("value") or node.child_by_field_name("right")
        if node.type in _TYPES and names:
            head = "type " * (node.type == "type_spec") + re.split(r"[{=]", _text(node))[0]
            yield Definition("type", owner, names[0], head, doc=_doc(node))
            yield from _tree_definitions(node, names[0])
        elif node.type in _CALLABLES and names:
            receiver = WORD.findall(_text(node.child_by_field_name("receiver")).split("[")[0])
            yield _tree_function(node, "".join(receiver[-1:]) or owner, names[0], "")
            fields = re.findall(r"\bthis\.([\w$]+) = ", _text(node)) if owner else []
            yield from (Definition("value", owner, name, name) for name in fields)
        elif node.type in _VALUES:
            for name in filter(WORD.fullmatch, names):
                yield from _tree_value(node, value, owner, name)
        elif node.type == "assignment_expression":
            left = _text(node.child_by_field_name("left"))
            path = re.fullmatch(r"(?:(?:module\.)?exports|([\w$]+)(?:\.prototype)?)\.([\w$]+)", left)
            if path and left != "module.exports":
                yield from _tree_value(node, value, path[1] or "", path[2], left)
            else:
                yield from _tree_definitions(node, EXPORT)
        elif node.type == "pair" and owner:
            yield from _tree_value(node, value, owner, _text(node.child_by_field_name("key")).strip("'\""))
        elif node.type in ("export_specifier", "shorthand_property_identifier") or parent.type == "enum_body":
            name = _text(node.child_by_field_name("alias")) or _text(node)
            yield Definition("value", owner or EXPORT, name, name)
        elif node.type not in {"block", "statement_block", "arguments", *_FUNCTIONS}:
            yield from _tree_definitions(node, owner)


def _tree_value(
    node: "Node", value: "Node | None", owner: str, name: str, shown: str = ""
) -> Iterator[Definition]:
    if value and value.type in _FUNCTIONS:
        yield _tree_function(value, owner, name, f"{shown or name} = ")
    elif value and value.type == "object":
        yield Definition("value", owner, name, shown or name, doc=_doc(node))
        yield from _tree_definitions(value, name)
    else:
        kind = _text(node.child_by_field_name("type"))
        optional = "?" * any(child.type == "?" for child in node.children)
        signature = f"{shown or name}{optional}{kind if kind.startswith(':') else ' ' + kind}"
        imported = _text(value).startswith("require(")
        yield Definition("value", EXPORT if imported else owner, name, signature, doc=_doc(node))


def _tree_function(node: "Node", owner: str, name: str, prefix: str) -> Definition:
    body = node.child_by_field_name("body")
    head = (node.text or b"")[: body.start_byte - node.start_byte if body else None].decode(errors="replace")
    head = re.sub(r"/\*(?s:.*?)\*/|(?<=\s)//.*", "", head)
    listed = node.child_by_field_name("parameters")
    parameters = [child for child in listed.named_children if child.type != "comment"] if listed else []
    if node.type in ("method_declaration", "method_elem") or head.startswith("func "):
        takes = [
            _text(p.child_by_field_name("type"))
            for p in parameters
            for _ in p.children_by_field_name("name") or [p]
        ]
        takes.append(_text(node.child_by_field_name("result")))
    else:
        takes = [_text(parameter.child_by_field_name("pattern")) for parameter in parameters]
    kind: Kind = "constructor" if name == "constructor" else "function"
    default = "export default " * (_text(node.prev_sibling) == "default")
    return Definition(kind, owner, name, default + prefix + head, tuple(takes), _doc(node))


def _doc(node: "Node") -> str:
    while node.parent and node.parent.parent and node.parent.start_point[0] == node.start_point[0]:
        node = node.parent
    lines: list[str] = []
    while (above := node.prev_named_sibling) and above.type == "comment":
        if above.end_point[0] + 1 != node.start_point[0]:
            break
        lines.insert(0, _text(node := above))
    return re.sub(r"(?m)^[ \t]*(/\*+|\*/|\*|//) ?|\*/$", "", "\n".join(lines)).strip()


# Other languages


def _read_plain(source: Source) -> Source:
    line = end = 0
    for token in _PLAIN_TOKEN.finditer(source.text):
        line, end = line + source.text.count("\n", end, token.start()), token.start()
        if token.lastindex:
            source.mentions.append(("name" if token[3] else "text", token[token.lastindex], line))
    return source
