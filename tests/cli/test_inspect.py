from importlib.util import find_spec
from pathlib import Path

import pytest
from click.testing import CliRunner

from paddle_facekp.cli import facekp
from paddle_facekp.images import read_image, sample_photo

needs_paddle = pytest.mark.skipif(not find_spec("paddle"), reason="needs Paddle")


@pytest.fixture
def run_inspect(tmp_path):
    def run_inspect(*arguments):
        return CliRunner().invoke(
            facekp, ["inspect", *arguments, "--out", str(tmp_path)], catch_exceptions=False
        )

    return run_inspect


@needs_paddle
def test_total_flops_are_the_sum_of_the_rows(run_inspect):
    *rows, total = (line.split() for line in run_inspect().stdout.splitlines())
    flops = [float(row[-1]) for row in rows if row[1] in ("Conv2D", "Linear")]
    assert len(flops) > 5 and float(total[-1]) == pytest.approx(sum(flops), abs=0.2)


@needs_paddle
def test_a_photo_gives_the_first_layers_maps_and_filters(run_inspect):
    paths = run_inspect(str(sample_photo())).stdout.splitlines()
    assert [Path(path).stem.split("-")[-1] for path in paths] == ["maps", "filters"]
    assert all(read_image(path).std() > 20 for path in paths)


def test_a_second_scheme_map_keeps_the_first(run_inspect):
    assert [Path(run_inspect("--scheme", "5").stdout.strip()).name for _ in range(2)] == [
        "scheme-5.png",
        "scheme-5-2.png",
    ]
