"""Every example of the README and the docs must work, and so must the notebooks."""

import re
from pathlib import Path

import nbformat
import pytest
from examples import exercise
from matplotlib import pyplot as plt
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
PAGES = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name
)


@PAGES
def test_examples_work(page, tmp_path, monkeypatch, request):
    if re.search(r"^(ngspice|clln spice verify) ", text := page.read_text(), re.MULTILINE):
        request.getfixturevalue("ngspice")
    monkeypatch.chdir(tmp_path)
    exercise(text)
    plt.close("all")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("```sh\nfalse\ntrue\n```", "assert 1 == 0"),
        ("```bash\ntrue\n```", "Nothing exercises"),
        ("```csv a.csv\nx,y\n```", "No example uses"),
        ("```toml\nsizez = [4]\n```", "No reader accepts"),
        ("```text\nsbatch job\n```", "Nothing rehearses"),
        ("```text\nclln ladder scalng --out a/b\n```", "Did you mean 'scaling'"),
        ("```text\nclln board validate a.mat --devise b.toml\n```", "No such option"),
        ("```text\nclln ladder --methods sdill\n```", "sdill"),
        ("```text\ndask worker --nworkers\n```", "requires an argument"),
        ("`clln tolerance PARAMETER --yeld`", "No such option"),
        ("`clln spice check`", "No such command"),
        ("`make check`", "No rule"),
        ("`pip install '.[bord]'`", "bord"),
        ("`python benchmarks/gone.py`", "gone.py"),
    ],
)
def test_a_rotten_example_fails(text, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(Exception, match=cause):
        exercise(text)


@PAGES
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
        assert (page.parent / link).exists(), link


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_run(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    notebook = nbformat.read(path, as_version=4)
    assert any(cell.get("outputs") for cell in notebook.cells)
    assert path.stat().st_size < 500_000
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
