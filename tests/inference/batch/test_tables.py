import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pyarrow.parquet
import pytest
from click.testing import CliRunner

from paddle_facekp.cli import facekp
from paddle_facekp.images import write_image
from paddle_facekp.inference.batch import TablePredictor

RAY_SCRIPT = """
import pathlib, ray
from paddle_facekp.inference.batch import TablePredictor

ray.init(address="local", num_cpus=2, include_dashboard=False, object_store_memory=10**8)
paths = ray.data.from_items([{"path": str(path)} for path in pathlib.Path("photos").resolve().iterdir()])
table = paths.map_batches(TablePredictor, batch_size=2, compute=ray.data.ActorPoolStrategy(size=1))
table.write_parquet(str(pathlib.Path("table").resolve()))
"""


@pytest.fixture
def expected(tmp_path, monkeypatch, portrait):
    monkeypatch.chdir(tmp_path)
    write_image("photos/face.jpg", portrait)
    write_image("photos/wall.png", np.full((40, 40, 3), 128, np.uint8))
    Path("photos/broken.jpg").write_text("broken")
    CliRunner().invoke(facekp, ["infer", str(Path("photos").resolve()), "--parquet", "faces.parquet"])
    table = pyarrow.parquet.read_table("faces.parquet")
    assert table["face_count"].to_pylist() == [None, 1, 0]
    return table


def test_paths_and_bytes_give_the_commands_table(expected):
    predictor, paths = TablePredictor(), np.array(expected["source"])
    assert predictor({"path": paths}).equals(expected)
    table = predictor({"path": paths, "bytes": [Path(path).read_bytes() for path in paths]})
    assert (
        table.drop_columns("error").equals(expected.drop_columns("error")) and table["error"].null_count == 2
    )


@pytest.mark.skipif(not find_spec("ray"), reason="needs the ray extra")
def test_a_local_ray_cluster_gives_the_commands_table(expected, tmp_path):
    # Without this file Ray queries the cloud metadata addresses, even with usage statistics disabled.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    environment = os.environ | {
        "HOME": str(tmp_path),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # keeps every service on the loopback interface
    }
    subprocess.run([sys.executable, "-c", RAY_SCRIPT], env=environment, check=True, timeout=300)
    assert pyarrow.parquet.read_table("table").sort_by("source").equals(expected)
