"""Replace a whole definition that a language server finds by name."""

import re
from difflib import get_close_matches
from pathlib import PurePosixPath

from pydantic import Field

from agentlab.edits.draft import Draft
from agentlab.edits.errors import EditError
from agentlab.edits.symbols import Symbol
from agentlab.edits.text import BOM, Span, Text
from agentlab.edits.tool import Arguments, BoundTool, FilePath, Sha256, Tool

_KEYWORDS = re.compile(
    r"(?P<export>export\s+(default\s+)?)?(?P<declare>declare\s+)?(?P<declarer>(const|let|var|type)\s+)?(?=[\w${\[])"
)
_KEYWORDS_BEFORE = re.compile(r"(\b(export|default|declare|const|let|var|type|async)[ \t]+)+\Z")
_SELF_DECLARING = re.compile(r"(abstract|async|class|enum|func|function|interface|namespace)\b")
_ASSIGNMENT = re.compile(r"[\w$]+\s*(:[^=(;]*)?=")
_TARGET = re.compile(r"[\w$.]+\s*[=:]\s*")
_TOKEN = re.compile(r"""//[^\n]*|/\*.*?\*/|(["'`])(?:\\.|(?!\1)[^\\])*\1|\s+|@[\w$.]*|.""", re.DOTALL)
_HASH_COMMENTS = re.compile(r"(#.*\n\s*)+")
_SLASH_COMMENTS = re.compile(r"((//[^\n]*\n|/\*.*?\*/)\s*)+", re.DOTALL)
_COMMENT = ("#", "//", "/*", "*")
_PYTHON_TOKEN = re.compile(r"""#[^\n]*|("{3}|'{3}|["'])(?:\\.|(?!\1)[^\\])*\1|\s+|.""", re.DOTALL)
_PYTHON_OPENING = r"(?:async +)?(?:def|class) +"
_OPENING = (
    r"(?:(?:export|default|declare|abstract|async|static|public|private|protected|readonly|override|get|set"
    r"|const|let|var|type|class|enum|interface|namespace|function ?\*?|func(?: \([^()]*\))?) +)"
)

# Servers list the names that these statements bind, with the whole statement as their range.
_BINDING = re.compile(r"(import|from|(async +)?(for|with)|try|except)[ :]")
_PYTHON_REBINDING = re.compile(r"\w+\s*(:|[-+*/%@&|^<>]+)=")
_GO_RECEIVER_MARKS = re.compile(r"[()*]|\[.*\]")
_LISTED = 30


class LspSymbol(Arguments):
    file: FilePath
    name: str = Field(description="The name of the function, method, class or variable.")
    new_text: str = Field(description="The whole new definition.")
    container: str | None = Field(
        None, description="The class, function or Go receiver type that directly holds it."
    )
    expected_sha256: Sha256 = ""


def apply(edit: LspSymbol, draft: Draft, bound: BoundTool) -> str:
    path = draft.resolve(edit.file)
    text = Text(draft.text(path, edit.expected_sha256))
    if not edit.name:
        raise EditError("INVALID_EDIT_SPEC", "`name` is empty.")
    if bound.symbols is None:
        raise EditError("LSP_UNAVAILABLE", "No language server is set up.")
    found = bound.symbols.symbols(path, text.raw)
    defined = [symbol for symbol in found if _is_definition(symbol, text.raw, path)]
    symbol = _choose(edit, defined, text, path)
    _check_nothing_else_is_lost(symbol, defined, edit.new_text)
    if _is_bare(symbol) and not path.endswith(".go") and re.match(r"\s*\w+\s+\w", edit.new_text):
        raise EditError(
            "SYMBOL_NOT_FOUND", f"{path} only lists {symbol.name}, at {_listing([symbol], text)}."
        )
    span, new = _fit_definition(path, text.raw, symbol, edit.new_text)
    draft.replace_text(path, text.splice([span], new), "symbol")
    return f"Edited {path} at lines {text.line_number(span.start)} to {text.line_number(span.end - 1)}."


def _is_definition(symbol: Symbol, text: str, path: str) -> bool:
    if path.endswith((".py", ".pyi")) and (_is_bare(symbol) or _PYTHON_REBINDING.match(text, symbol.start)):
        return False
    return symbol.start == symbol.name_start or not _BINDING.match(text, symbol.start)


def _is_bare(symbol: Symbol) -> bool:
    return symbol.end - symbol.start <= len(symbol.name)


def _choose(edit: LspSymbol, symbols: list[Symbol], text: Text, path: str) -> Symbol:
    wanted = f"{edit.container}.{edit.name}" if edit.container else edit.name
    if path.endswith(".go"):  # (*Stack[T]).Push is Stack.Push
        wanted = _GO_RECEIVER_MARKS.sub("", wanted)
    matches = [symbol for symbol in symbols if f".{_full_name(symbol)}".endswith(f".{wanted}")]
    if edit.container is not None:  # a full path is preferred, so "" picks the one at the top level
        matches = [symbol for symbol in matches if _full_name(symbol) == wanted] or matches
    # A bare name, as in `module.exports = { f }`, only mentions what is defined elsewhere.
    matches = [symbol for symbol in matches if not _is_bare(symbol)] or matches
    if len(matches) == 1:
        return matches[0]
    if matches:
        alike = len({symbol.containers for symbol in matches}) == 1
        advice = "No container tells them apart." if alike else 'Set `container` ("" for the top level).'
        raise EditError(
            "SYMBOL_NOT_UNIQUE", f"{wanted} is defined more than once: {_listing(matches, text)}. {advice}"
        )
    close = get_close_matches(edit.name[:200], {symbol.name for symbol in symbols})
    near = [symbol for symbol in symbols if symbol.name in close]
    hint = f"{'The nearest are' if near else 'It has'}: {_listing(near or symbols, text) or 'none'}."
    raise EditError("SYMBOL_NOT_FOUND", f"{path} defines no symbol {wanted[:200]}. {hint}")


def _check_nothing_else_is_lost(symbol: Symbol, symbols: list[Symbol], new: str) -> None:
    """In `a, b = 1, 2` both names have the whole statement as their range."""
    twins = {
        s.name
        for s in symbols
        if (s.start, s.end, s.containers) == (symbol.start, symbol.end, symbol.containers)
    }
    if lost := sorted(twins - {symbol.name} - set(re.findall(r"[\w$]+", new))):
        raise EditError(
            "SYMBOL_NOT_UNIQUE",
            f"The statement that defines {symbol.name} also defines {', '.join(lost)}. Give all of it in new_text.",
        )


def _full_name(symbol: Symbol) -> str:
    return ".".join([*symbol.containers, symbol.name])


def _listing(symbols: list[Symbol], text: Text) -> str:
    names = [f"{_full_name(s)} (line {text.line_number(s.name_start)})" for s in symbols[:_LISTED]]
    return ", ".join(names) + " and more" * (len(symbols) > _LISTED)


def _fit_definition(path: str, text: str, symbol: Symbol, new: str) -> tuple[Span, str]:
    """The span to replace, and the text to put there.

    Servers disagree on whether a range holds decorators, `export`, `const` or the closing semicolon, and a model
    cannot know. So each of these is replaced if the new text has its own, and kept if it has not.
    """
    suffix, new = PurePosixPath(path).suffix.lower(), new.replace("\r\n", "\n").strip()
    python = suffix in (".py", ".pyi")
    top, head = _top_and_head(text, symbol)
    top = _decorators_above(text, head) if python else top
    lead = _lead(new, symbol.name, text[_line_start(text, top) : top], python)
    span, fitted = _fit(text, symbol, top, head, new.removeprefix(lead), suffix)
    if not lead:
        return span, fitted
    docs = (_own_comment_above(text, top, opening, symbol.name) for opening in ("/**", f"// {symbol.name} "))
    start = min(span.start, *docs)
    return Span(start, span.end), lead + text[start : span.start] + fitted


def _lead(new: str, name: str, margin: str, python: bool) -> str:
    """Code before the definition, such as an import or a helper. It must not get the decorators or `export`."""
    opening = _PYTHON_OPENING if python else _OPENING + ("*" if margin else "+")  # a method has no keyword
    text = margin + new
    found = re.search(rf"^{re.escape(margin)}{opening}{re.escape(name)}(?![\w$.])", text, re.M)
    if margin.strip() or not found:
        return ""
    at = _line_start(text, _decorators_above(text, found.start() + len(margin)))
    for line in reversed(text[:at].split("\n")[:-1]):
        if not re.match(rf"{re.escape(margin)}(#|//|/\*| \*)", line):
            break
        at -= len(line) + 1
    comments = (_HASH_COMMENTS if python else _SLASH_COMMENTS).match(new)
    return "" if comments and comments.end() >= at else new[:at]


def _fit(text: str, symbol: Symbol, top: int, head: int, new: str, suffix: str) -> tuple[Span, str]:
    python = suffix in (".py", ".pyi")
    opening = (_HASH_COMMENTS if python else _SLASH_COMMENTS).match(new)
    comments = opening.group() if opening else ""
    code, remark = _without_remark(new.removeprefix(comments), python)
    end = symbol.start + len(text[symbol.start : symbol.end].rstrip())
    replaces_decorators = code[:1] in ("", "@")
    if python:
        end += text.startswith(";", end) and (not code or code.endswith(";"))
    else:
        if (target := _TARGET.match(code)) and text.endswith(target.group(), 0, head):
            top = head = (
                head - target.end()
            )  # the range of `A.prototype.f = function () {}` is its right side
        cut = _after_decorators(code, 0)
        code = code[:cut] + _with_keywords(text, Span(head, end), code[cut:], grouped=suffix == ".go")
        end, code = _with_closer(text, end, code)
    start = top if replaces_decorators else head
    if comments and start == top:
        start = _own_comment_above(text, start, comments, symbol.name)
    end, remark = _with_remark(text, end, remark, python)
    return Span(start, end), comments + code + remark


def _without_remark(code: str, python: bool) -> tuple[str, str]:
    """The code, and the comments that end it."""
    tokens, mark = (_PYTHON_TOKEN, "#") if python else (_TOKEN, "//")
    end = 0
    for token in tokens.finditer(code):
        is_remark = token.group().startswith(mark) and code[token.start() - 1 : token.start()].isspace()
        end = end if is_remark or token.group().isspace() else token.end()
    return code[:end], code[end:]


def _with_remark(text: str, end: int, remark: str, python: bool) -> tuple[int, str]:
    """No range holds the comments after a definition. New ones replace the same words, or the one on its line."""
    if not remark:
        return end, ""
    closer = text[end] if text.startswith((";", ","), end) else ""
    same = "".join(rf"\s*{re.escape(word)}" for word in remark.split())
    beside = rf"[ \t]*{'#' if python else '//'}[^\r\n]*" if remark.lstrip(" \t")[0] != "\n" else ""
    old = re.compile(rf"(?:{same}|{beside}|)[ \t]*(?=[\r\n]|\Z)").match(text, end + len(closer))
    # With no match the line goes on, and a comment would swallow the rest of it.
    return (old.end(), closer + remark) if old else (end + len(closer), f"{closer}{remark}\n")


def _with_keywords(text: str, old: Span, code: str, *, grouped: bool) -> str:
    """Where declarations are `grouped`, as in Go, one that stands in a group has no keyword of its own."""
    had, has = _KEYWORDS.match(text, old.start), _KEYWORDS.match(code)
    if had is None:
        return code
    bare = code[has.end() :] if has else code
    follows = text[max(old.start - 200, 0) : old.start].rstrip().endswith(",")
    listed = not grouped and _ASSIGNMENT.match(text, had.end()) and (follows or text.startswith(",", old.end))
    if listed and not _ASSIGNMENT.match(bare) and (had["declarer"] or _SELF_DECLARING.match(bare)):
        raise EditError(
            "SYMBOL_NOT_UNIQUE", "Its statement declares other names too, so give `name = value`."
        )
    if has is None:
        return code
    if (listed or grouped) and not had["declarer"] and not _SELF_DECLARING.match(text, old.start):
        return bare
    kept = {name: has[name] or had[name] or "" for name in ("export", "declare", "declarer")}
    if _SELF_DECLARING.match(bare):
        kept["declarer"] = has["declarer"] or ""
    return "".join(kept.values()) + bare


def _with_closer(text: str, end: int, code: str) -> tuple[int, str]:
    """Leave one `;` or `,` after the definition, whether or not the range holds the old one."""
    inside, outside = text[end - 1 : end], text[end : end + 1]
    if outside in (";", ",") and (not code or code.endswith(outside)):
        return end + 1, code
    if outside == ",":
        return end, code.removesuffix(";")
    if inside in (";", ",") and code and not code.endswith((";", ",", "}")):
        return end - 1, code
    return end, code


def _top_and_head(text: str, symbol: Symbol) -> tuple[int, int]:
    """Where the definition starts with its decorators, and where after them."""
    if text.startswith("@", symbol.start):
        return symbol.start, _after_decorators(text, symbol.start)
    keywords = _KEYWORDS_BEFORE.search(text, max(symbol.start - 100, 0), symbol.start)
    head = keywords.start() if keywords else symbol.start
    return head, head


def _after_decorators(text: str, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(text, start) if text.startswith("@", start) else ():
        word = token.group()
        if depth == 0 and not (word.isspace() or word.startswith(("@", "(", "//", "/*"))):
            return token.start()
        depth += (word == "(") - (word == ")")
    return start


def _decorators_above(text: str, head: int) -> int:
    """Where the Python decorators above `head` start, or `head` if it has none."""
    top, at = head, _line_start(text, head)
    depth = head - at
    if text[at:head].strip():
        return head
    while at > 1:
        end, at = at, _line_start(text, at - 1)
        line = text[at:end]
        code = line.strip()
        if code.startswith("@") and _indent(line) == depth:
            top = at + depth
        elif code and _indent(line) <= depth and not code.startswith((")", "]", "}", *_COMMENT)):
            break
    return top


def _own_comment_above(text: str, start: int, comments: str, name: str) -> int:
    """Where the comment starts that the new one replaces: the same words, or the definition's doc comment."""
    at, above = _line_start(text, start), list[str]()
    wanted = [line.strip() for line in comments.strip().split("\n")]
    docs = [opening for opening in ("/**", f"// {name} ") if comments.startswith(opening)]
    if text[at:start].strip():
        return start
    while at > 1:
        end, at = at, _line_start(text, at - 1)
        above.insert(0, text[at:end].strip())
        if not above[0].startswith(_COMMENT):
            break
        if above[0].startswith("//go:") and above[0] not in wanted:  # a compiler directive must not be lost
            break
        if above == wanted or above[0].startswith(tuple(docs)):
            return at + _indent(text[at:end])
        if above[0].startswith("/*"):
            break
    return start


def _line_start(text: str, offset: int) -> int:
    start = text.rfind("\n", 0, offset) + 1
    return 1 if start == 0 and text.startswith(BOM) else start


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" \t"))


TOOL = Tool(
    "lsp_symbol",
    "Edit a file by replacing the whole definition of `name` with `new_text`. Indent its lines as they "
    "should stand in the file. Decorators and `export` are kept unless `new_text` has its own. The name must "
    "be defined once in the file, or once in `container`. If the edit fails, nothing is changed.",
    LspSymbol,
    apply,
)
