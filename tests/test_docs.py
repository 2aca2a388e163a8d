"""The Python examples of the README and the docs must run, and so must the notebooks."""

import re
from pathlib import Path

import nbformat
import pytest
from matplotlib import pyplot as plt
from nbclient import NotebookClient

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+)(?: (\S+))?\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, tmp_path, monkeypatch):
    """A block with a name after its language is a file that later examples read."""
    monkeypatch.chdir(tmp_path)
    names = {}
    for language, file, code in BLOCK.findall(text := page.read_text()):
        if file:
            Path(file).write_text(code)
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
    plt.close("all")
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_run(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")
    notebook = nbformat.read(path, as_version=4)
    assert any(cell.get("outputs") for cell in notebook.cells)
    assert path.stat().st_size < 500_000
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
