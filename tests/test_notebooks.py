import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("file", NOTEBOOKS, ids=lambda file: file.stem)
def test_is_stored_without_outputs_and_runs(file, tmp_path):
    notebook = nbformat.read(file, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    # The first cell holds the epochs and the images a class.
    cells[0].source = re.sub(r"\d+", "2", cells[0].source)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in cells for output in cell.outputs]
    # `%run` shows a command's error without raising it.
    assert not any(output.output_type == "error" or "error: " in output.get("text", "") for output in outputs)
    assert any("image/png" in output.get("data", {}) for output in outputs)
