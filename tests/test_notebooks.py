import re
from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOKS = Path(__file__).parents[1] / "notebooks"


def read_notebook(name):
    return nbformat.read(NOTEBOOKS / name, as_version=4)


def test_chinese_edition_has_the_same_code_cells():
    english, chinese = read_notebook("facial_keypoints.ipynb"), read_notebook("facial_keypoints.zh.ipynb")
    for original, translation in zip(english.cells, chinese.cells, strict=True):
        if original.cell_type == "code":
            assert translation == original
        else:
            assert re.search(r"[\u4e00-\u9fff]", translation.source)


def test_notebook_runs_offline_with_a_short_training(tmp_path):
    notebook, directory = read_notebook("facial_keypoints.ipynb"), tmp_path / "notebooks"
    (parameters,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    parameters.source += "\nepochs, batch_size, pretrained, practice_count = 1, 6, False, 16"
    directory.mkdir()
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": directory}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 6
    assert (directory / "runs" / "notebook" / "export" / "inference.pdiparams").is_file()
