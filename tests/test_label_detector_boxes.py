import runpy
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from paddle_facekp.data.readers import read_annotations
from paddle_facekp.images import write_image
from paddle_facekp.structures.shapes import compute_upright_rois


@pytest.fixture
def run_tool(tmp_path):
    command = runpy.run_path(str(Path(__file__).parents[1] / "tools/label_detector_boxes.py"))
    arguments = [str(tmp_path), "--out", str(tmp_path / "boxes.json")]
    return lambda: CliRunner().invoke(command["label_detector_boxes"], arguments)


@pytest.mark.parametrize("quarter_turns", [0, 1])
def test_a_box_converts_to_the_roi_of_the_points(run_tool, predictor, portrait, quarter_turns, tmp_path):
    write_image(tmp_path / "face.png", image := np.rot90(portrait, quarter_turns).copy())
    assert run_tool().exit_code == 0
    labels, card = read_annotations(tmp_path / "boxes.json"), predictor.card
    x, y = np.diff(labels.points[~labels.ignored], axis=1)[:, 0].T
    rois = card.preprocessing.convert_detections_to_rois(labels.boxes[~labels.ignored], np.arctan2(y, x))
    expected = compute_upright_rois(predictor(image).points, np.array(card.mean_shape))
    np.testing.assert_allclose(rois[:, :3], expected[:, :3], atol=0.05 * expected[0, 2])
    np.testing.assert_allclose(rois[:, 3], expected[:, 3], atol=0.05)


def test_a_directory_without_faces_is_an_error(run_tool, tmp_path):
    write_image(tmp_path / "empty.png", np.zeros((64, 64, 3), np.uint8))
    result = run_tool()
    assert result.exit_code == 1
    assert "finds no face" in result.output
    assert not (tmp_path / "boxes.json").exists()
