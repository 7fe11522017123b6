"""`agentlab publish`: what it keeps, what it refuses, and its site in a real browser."""

import json
import re
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from playwright.sync_api import expect

from agentlab.commands.publish import publish
from agentlab.core.errors import UserError
from agentlab.views import articles
from agentlab.views.article import Article
from tests.views.runs import MARKUP

KEY = "correct-horse-battery"
DOT = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
OWN = """
import os
import altair as alt, pandas as pd, ipywidgets
from IPython.display import HTML, Markdown, display
said = open("said.txt").read()
rows = pd.DataFrame({"who": [said, os.environ["MY_API_KEY"]], "n": [size, 2], "url": ["u", "v"]})
chart = alt.Chart(rows, title="My own").mark_bar().encode(x="n", y="who", tooltip=["who", "n"])
print(said, os.environ["MY_API_KEY"], repr([size, label, open(extra).read()]))
display(rows, Markdown(said), HTML(said), chart, chart | chart, alt.Chart("far.csv").mark_bar(), ipywidgets.IntSlider())
"""


def tagged(cell, *tags):
    cell.metadata.tags = list(tags)
    return cell


def save(path, *cells, **metadata):
    path.parent.mkdir(parents=True, exist_ok=True)
    nbformat.write(new_notebook(cells=list(cells), metadata=metadata), path)
    return path


def shown(folder, *cells):
    return Article(folder / "a.ipynb", {"b c.ipynb": "b-c.html"}).read(list(cells))


def output(**data):
    data = {kind.replace("_", "/"): value for kind, value in data.items()}
    return new_code_cell("x", outputs=[nbformat.v4.new_output("display_data", data)])


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(articles, "chart_library", lambda: "// not drawn in this test")


@pytest.fixture(scope="module")
def own(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    notebook = save(
        folder / "project" / "My study.ipynb",
        new_markdown_cell(
            "# Mine\n\nWhat I asked.\n\n## A part\n\n![dot](attachment:dot.png) [Again](My%20study.ipynb#A-part)",
            attachments={"dot.png": {"image/png": DOT}},
        ),
        tagged(new_code_cell("size = 1\nlabel = 'x'\nextra = None"), "parameters"),
        tagged(new_markdown_cell("Logs of *my* team."), "data-source"),
        new_code_cell(OWN),
        kernelspec={"name": "some-other-machine", "display_name": "Mine", "language": "python"},
    )
    (folder / "project" / "said.txt").write_text(MARKUP)
    (folder / "project" / ".env").write_text("MY_TOKEN=only-in-the-dotenv\n")
    (folder / "project" / "data" / "experiments").mkdir(parents=True)
    (folder / "project" / "data" / "experiments" / "mine.toml").touch()
    (folder / "extra.txt").write_text("only-in-the-dotenv")
    before = notebook.read_bytes()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MY_API_KEY", KEY)
        patch.chdir(folder)
        publish([notebook], folder / "site", ["size=7", "label=1.10", "extra=./extra.txt"])
    assert notebook.read_bytes() == before
    return folder / "site"


@pytest.fixture(scope="module")
def studies(root, corpus, tmp_path_factory):
    copies = {
        "runs": corpus / "trajectories/opencode-run",
        "verdicts": corpus / "results/coding-agent-evals_runs.csv",
        "index": corpus / "results/openhands-index/trials.csv",
        "experiments": 300,
    }
    site = tmp_path_factory.mktemp("studies")
    notebooks = sorted((root / "notebooks/studies").glob("*.ipynb"))
    publish(notebooks, site, [f"{name}={value}" for name, value in copies.items()])
    return site


def visit(page, path):
    """Every chart draws, every link leads somewhere, and nothing is asked of another host."""
    page.goto(path.as_uri())
    for figure in page.locator("figure.chart").all():
        expect(figure.locator("svg.marks .role-mark > *").first).to_be_attached()
    for link in page.eval_on_selector_all("a[href]", "links => links.map(link => link.href)"):
        if (place := urlsplit(link)).scheme == "file":
            target = path.with_name(url2pathname(place.path).removeprefix(f"{path.parent}/"))
            assert not place.fragment or f'id="{unquote(place.fragment)}"' in target.read_text(), link
            assert target.is_file(), link
    assert page.evaluate("[...document.images].every(picture => picture.naturalWidth)")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert page.problems == []
    assert all(url.startswith((path.parent.as_uri(), "data:")) for url in page.requested)
    return " ".join(page.inner_text("main").split())


@pytest.mark.slow
@pytest.mark.needs("chromium")
def test_a_notebook_of_ones_own_becomes_an_offline_article(own, page):
    assert "Mine What I asked. Logs of my team." in visit(page, own / "index.html")
    text = visit(page, own / "my-study.html")
    assert "[7, '1.10', '[redacted]']" in text and "pandas" in page.inner_text("footer")
    assert "loads from an address" in text and "needs a running notebook" in text
    assert page.locator("figure.chart").count() == 2
    page.locator("figure.chart .mark-rect.role-mark path").first.hover()
    expect(page.locator("#vg-tooltip-element")).to_contain_text(MARKUP)
    for place in (".printed", ".prose >> nth=-1"):
        expect(page.locator(place)).to_contain_text(MARKUP)
    assert page.evaluate("window.ran") is None

    assert "import altair" not in text
    page.locator(".cell-code summary").last.press("Enter")
    assert "import altair" in page.inner_text("main")
    assert not [path for path in own.glob("*.*") if KEY in path.read_text()]
    page.set_viewport_size({"width": 390, "height": 800})
    visit(page, own / "my-study.html")


@pytest.mark.slow
@pytest.mark.needs("chromium")
def test_each_study_runs_on_the_corpus(studies, page):
    """One test, so that one worker publishes them."""
    for name, charts, figures in [
        ("index", 0, ["Do fuzzy edits", "Does the agent matter", "How many tasks"]),
        ("fuzzy-edits", 2, ["in 26 runs, 5 were not exact", "At step 41, an edit landed in the wrong block"]),
        ("same-model", 4, ["1 of the 9 differences", "and none on repositories", "12 41", "903 552"]),
        ("verdict-cost", 2, ["A gap of 3 points takes", "181 pairs for 3", "41 earlier arms"]),
    ]:
        text = visit(page, studies / f"{name}.html")
        assert page.locator("figure.chart").count() >= charts
        assert [figure for figure in [*figures, "A local copy of data from"] if figure not in text] == []
        assert not re.search(r"\bnan\b|<NA>|Left out: a|Warnings and messages", text)


def test_studies_are_stored_without_outputs(root):
    for path in (root / "notebooks/studies").glob("*.ipynb"):
        assert not any(cell.get("outputs") for cell in json.loads(path.read_text())["cells"]), path


@pytest.mark.slow
def test_a_cell_that_fails_is_named_and_nothing_is_published(tmp_path):
    notebook = save(tmp_path / "a.ipynb", new_code_cell("print(1)"), new_code_cell("ratio = 1 / 0"))
    with pytest.raises(UserError, match="starts `ratio = 1 / 0`: ZeroDivisionError"):
        publish([notebook], tmp_path / "site")
    assert not list((tmp_path / "site").iterdir())


def test_bad_input_is_refused_before_any_cell_runs(tmp_path):
    cells = tagged(new_code_cell("size = 1"), "parameters"), new_code_cell("open('ran', 'w')")
    good, twin = (save(tmp_path / name, *cells) for name in ("a.ipynb", "other/A.ipynb"))
    in_r = save(tmp_path / "r.ipynb", kernelspec={"name": "ir", "display_name": "R", "language": "R"})
    (tmp_path / "list.ipynb").write_text("[]")
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / "index.html").write_text("mine")
    for notebooks, out, parameters, complaint in [
        ([good, tmp_path / "typo.ipynb"], "site", [], "is missing"),
        ([good, tmp_path / "list.ipynb"], "site", [], "not a Jupyter notebook"),
        ([good, in_r], "site", [], "only Python"),
        ([good, twin], "site", [], "would both be a.html"),
        ([good], "site", ["sise=2"], "Did you mean 'size'"),
        ([good], "site", ["size"], "NAME=VALUE"),
        ([good], "taken", [], "index.html was not written by"),
        ([good], "list.ipynb", [], "cannot be written"),
    ]:
        with pytest.raises(UserError, match=complaint):
            publish(notebooks, tmp_path / out, parameters)
    assert not (tmp_path / "ran").exists() and (tmp_path / "taken" / "index.html").read_text() == "mine"


def test_earlier_articles_stay_and_only_our_own_files_are_replaced(tmp_path, quick):
    def write(name, title):
        article = Article(tmp_path / f"{name}.ipynb", {}).read([new_markdown_cell(f"# {title}")])
        return articles.write_articles(tmp_path, [article]).read_text()

    write("a", "First")
    write("index", "Second")
    assert re.findall("<h2>(.*)</h2>", write("a", "Third")) == ["Third", "Second"]
    (tmp_path / "a.html").write_text("edited")
    with pytest.raises(UserError, match="was changed since"):
        write("a", "Fourth")
    assert (tmp_path / "a.html").read_text() == "edited"
    (tmp_path / "a.html").unlink()
    assert "Third" not in write("index", "Second")


def test_computed_text_embeds_no_file_and_loads_nothing(tmp_path):
    (tmp_path / "private.png").write_bytes(b"private")
    article = shown(
        tmp_path,
        output(text_markdown="![a](private.png) [b](javascript:alert(1)) [c](http://[)"),
        output(text_html='<p style="background: url(far.png)" onclick="x()">a</p><a href="http://[">b</a>'),
        new_markdown_cell("[one](b%20c.ipynb) [two](unpublished.ipynb)"),
    )
    html = "".join(part.content.html for part in article.parts if part.kind != "code")
    assert not re.search("<img|javascript|far.png|onclick|unpublished", html) and 'href="b-c.html"' in html


def test_tags_remove_cells_and_a_rehearsal_is_labelled_even_then(tmp_path):
    article = shown(
        tmp_path,
        tagged(output(text_plain="Synthetic rehearsal: a script played the model."), "remove-cell"),
        tagged(output(text_plain="kept"), "remove-input", "summary"),
        tagged(output(text_plain="gone"), "remove-output"),
    )
    assert [part.kind for part in article.parts] == ["text", "code"]
    assert (article.title, article.summary) == ("a", "kept") and "Synthetic" in article.synthetic


def test_a_link_to_a_file_that_stays_behind_is_no_link(tmp_path):
    (tmp_path / "notes.md").touch()
    article = shown(tmp_path, new_markdown_cell("[mine](notes.md#top) [up](../index.html) [here](#top)"))
    assert re.findall('href="(.*?)"', article.parts[0].content.html) == ["../index.html", "#top"]
    assert article.left_out == ["a link to a file that is not published"]
