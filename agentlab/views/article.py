"""An executed notebook as the parts of an article. No script survives, and nothing asks another host."""

import base64
import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import altair as alt
import nh3
from bs4 import BeautifulSoup
from nbconvert.filters.markdown_mistune import InvalidNotebook, IPythonRenderer, MarkdownWithMath
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from agentlab.core.errors import UserError
from agentlab.views.arms import SYNTHETIC
from agentlab.views.figure import Figure
from agentlab.views.html import Fragment

Cell = Mapping[str, Any]

SUMMARY, SOURCE = "summary", "data-source"  # tags of the cells that the index repeats
_CHART_TYPE = re.compile(r"application/vnd\.vega(lite)?\.v\d+[+.]json")
# Altair's default output: a script that loads Vega from another host, and is called with the chart.
_ALTAIR = re.compile(r"\s*<style>\s*#altair-viz-.*?\n\s*\}\)\((?=\{)", re.S)
_PICTURES = ("image/svg+xml", "image/png", "image/jpeg", "image/gif")
_NEEDS_KERNEL = re.compile(r"application/(javascript|vnd\.(jupyter\.widget|plotly|bokehjs))")
_ATTRIBUTES = nh3.ALLOWED_ATTRIBUTES | {
    "*": {"class", "id", "style", "title", "role", "tabindex"},
    "details": {"open"},
}
_NOTEBOOK_LINK = re.compile(r"([^:#]+\.ipynb)(#.*)?")
_STYLE_THAT_LOADS = re.compile(r"\\|url|image|src", re.I)


@dataclass(frozen=True, repr=False, kw_only=True)
class _Chart(Figure):
    """A chart that a kernel has already turned into JSON."""

    drawn: dict[str, Any]

    def spec(self) -> dict[str, Any]:
        return self.drawn


@dataclass(frozen=True)
class Part:
    kind: str  # prose, html, text, picture, chart, note; or, folded: code, messages
    content: Any
    label: str = ""


@dataclass
class Article:
    """`pages` gives the page of each notebook on the site, by its file's name."""

    notebook: Path
    pages: Mapping[str, str]
    title: str = ""
    summary: str = ""
    source: str = ""
    parameters: str = ""
    synthetic: str = ""
    sections: dict[str, str] = field(default_factory=dict)  # titles by their ids
    parts: list[Part] = field(default_factory=list)
    left_out: list[str] = field(default_factory=list)

    def read(self, cells: list[Cell]) -> "Article":
        """The cells have been through `unwrap_charts`, and then redacted."""
        for cell in cells:
            tags = cell["metadata"].get("tags", ())
            if SYNTHETIC.partition(":")[0] in json.dumps(cell.get("outputs", [])):
                self.synthetic = SYNTHETIC
            if "remove-cell" in tags:
                continue
            if "injected-parameters" in tags:
                self.parameters = cell["source"].partition("\n")[2].strip()
            self.parts += (parts := list(self._parts(cell, tags)))
            self.summary = _text_of(parts) if SUMMARY in tags else self.summary
            self.source = f"{self.source} {_text_of(parts)}".strip() if SOURCE in tags else self.source
        self.title = self.title or self.notebook.stem
        return self

    def _parts(self, cell: Cell, tags: list[str]) -> Iterator[Part]:
        if cell["cell_type"] == "markdown":
            yield self._prose(cell["source"], cell)
        elif cell["cell_type"] == "code" and cell["source"].strip():
            if "remove-input" not in tags:
                code = highlight(cell["source"], PythonLexer(), HtmlFormatter(nowrap=True))
                if self.parts and self.parts[-1].kind == "code":  # one fold for cells that show nothing
                    code = f"{self.parts.pop().content.html}\n{code}"
                yield Part("code", Fragment(code, ""))
            for output in [] if "remove-output" in tags else cell["outputs"]:
                yield self._output(output)

    def _output(self, output: Cell) -> Part:
        if output["output_type"] == "stream":
            return Part("messages" if output["name"] == "stderr" else "text", output["text"])
        if output["output_type"] == "error":
            return Part("text", f"{output['ename']}: {output['evalue']}")
        data = output["data"]
        text, html = data.get("text/plain", ""), data.get("text/html", "")
        if kind := next(filter(_CHART_TYPE.fullmatch, data), None):
            return self._chart(dict(data[kind]), text)
        scripted = any(map(_NEEDS_KERNEL.match, data))
        if html and not scripted:
            page = self._clean(html)
            if page.get_text(strip=True) or page.find("img") or not re.search("<(script|iframe)", html, re.I):
                return Part("html", Fragment(str(page), ""))
        if "text/markdown" in data:
            return self._prose(data["text/markdown"])
        if kind := next((kind for kind in _PICTURES if kind in data), None):
            encoded = base64.b64encode(data[kind].encode()).decode() if "svg" in kind else data[kind]
            encoded = re.sub(r"[^A-Za-z0-9+/=]", "", encoded)  # since it is not escaped
            return Part("picture", Fragment(f"data:{kind};base64,{encoded}", ""), text)
        if html or scripted:
            return self._leave_out("an output that needs a running notebook or a script of its own")
        if "application/json" in data:
            text = json.dumps(data["application/json"], indent=1)
        return Part("text", text)

    def _chart(self, spec: dict[str, Any], text: str) -> Part:
        spec.pop("usermeta", None)  # it can set what the page loads
        if "/vega-lite/" in str(spec.get("$schema")):  # the page draws every version, and warns of older ones
            del spec["$schema"]
        if _has_url(spec):
            return self._leave_out("a chart that loads from an address. Give it a DataFrame instead")
        if text.startswith(("alt.", "<VegaLite")) or not text:
            title = spec.get("title")
            text = str((title.get("text") if isinstance(title, dict) else title) or "A chart.")
        return Part("chart", _Chart(alt.LayerChart(), text, drawn=spec))

    def _prose(self, markdown: str, cell: Cell | None = None) -> Part:
        """Computed text, which has no cell, may quote an agent: its tags stay text, and it embeds no file."""
        renderer = IPythonRenderer(
            escape=cell is None,
            embed_images=cell is not None,
            path=str(self.notebook.parent),
            attachments=cell.get("attachments") if cell else None,
        )
        try:
            page = self._clean(MarkdownWithMath(renderer=renderer).render(markdown))
        except InvalidNotebook as error:
            if cell is None:
                return Part("text", markdown)
            raise UserError(f"{self.notebook.name}: {error}. Attach the picture again.") from None
        for anchor in page.select("a.anchor-link"):
            anchor.decompose()
        if not self.title and (heading := page.find("h1")):
            self.title = heading.extract().get_text()
        self.sections |= {str(heading["id"]): heading.get_text() for heading in page.select("h2[id]")}
        if not self.summary and (paragraph := page.find("p")):
            self.summary = paragraph.get_text()
        return Part("prose", Fragment(str(page), ""))

    def _clean(self, html: str) -> BeautifulSoup:
        clean = nh3.clean(
            html,
            tags=nh3.ALLOWED_TAGS - {"figure", "area", "map"} | {"section", "tfoot"},
            attributes=_ATTRIBUTES,
            generic_attribute_prefixes={"aria-", "data-"},
            url_schemes={"http", "https", "mailto", "data"},
            attribute_filter=self._attribute,
        )
        page = BeautifulSoup(clean, "html.parser")
        for picture in page.select("img:not([src])"):
            note = self._leave_out("a picture that is not in the notebook or beside it")
            picture.replace_with(note.content)
        return page

    def _attribute(self, tag: str, name: str, value: str) -> str | None:
        if name == "src":
            return value if value.startswith("data:image/") else None
        if name == "style":
            return None if _STYLE_THAT_LOADS.search(value) else value
        if name == "class" and value.startswith("agentlab notebook"):  # here the page gives it its look
            return None
        return self._link(value) if name == "href" else value

    def _link(self, address: str) -> str | None:
        """A link to a notebook leads to its page, if it has one. No other file of the author's is on the site."""
        if not (found := _NOTEBOOK_LINK.fullmatch(address)):
            target = self.notebook.parent / unquote(address.partition("#")[0])
            if os.path.isfile(target):  # noqa: PTH113 (pathlib's raises for a long address)
                self._leave_out("a link to a file that is not published")
                return None
            return None if address.lstrip().lower().startswith("data:") else address
        page = self.pages.get(Path(unquote(found[1])).name)
        return page and quote(page) + (found[2] or "")

    def _leave_out(self, what: str) -> Part:
        self.left_out.append(what)
        return Part("note", f"Left out: {what}.")


def unwrap_charts(cells: list[Cell]) -> None:
    """Turn Altair's scripts into plain charts, so that redaction sees their text and cannot break their JSON."""
    for output in (output for cell in cells for output in cell.get("outputs", ())):
        data = output.get("data", {})
        if start := _ALTAIR.match(html := data.get("text/html", "")):
            data["application/vnd.vegalite.v6+json"] = json.JSONDecoder().raw_decode(html, start.end())[0]
            del data["text/html"]


def _has_url(part: Any) -> bool:
    """Rows of data may well have a column of that name."""
    if isinstance(part, dict):
        return "url" in part or any(_has_url(part[key]) for key in part.keys() - {"values", "datasets"})
    return isinstance(part, list) and any(map(_has_url, part))


def _text_of(parts: list[Part]) -> str:
    texts = (
        part.content if part.kind == "text" else BeautifulSoup(part.content.html, "html.parser").get_text()
        for part in parts
        if part.kind in ("prose", "html", "text")
    )
    return " ".join(" ".join(texts).split())
