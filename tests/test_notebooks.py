import nbformat
import pytest
from nbclient import NotebookClient

from tests.helpers import ROOT


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    return tmp_path_factory.mktemp("notebooks")


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem)
def test_notebooks_run_and_show_images(path, workspace):
    notebook = nbformat.read(path, 4)
    [settings] = [cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ())]
    settings.source = "SETTINGS = {'size': 16, 'steps': 2}"
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": workspace}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", {}) for output in outputs) >= 2
    assert "image/png" in outputs[-1]["data"]
