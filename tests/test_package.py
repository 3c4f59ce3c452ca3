import subprocess
import sys
from pathlib import Path

import pytest

import paddle_facekp
from paddle_facekp.cli import COMMANDS

PACKAGE = Path(paddle_facekp.__file__).parent


def run_python(script, *arguments):
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True)


def test_the_public_names():
    names = """FacekpError Faces Scheme Predictor Anonymizer EventDetector add_stickers load_sticker
        blur_faces draw_faces FacialKeypointsDataset Resize RandomCrop CenterCrop GrayNormalize
        ToCHW SimpleNet NME"""
    assert paddle_facekp.__all__ == names.split()
    assert [getattr(paddle_facekp, name).__name__ for name in paddle_facekp.__all__] == names.split()


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_shows_examples_and_loads_nothing_heavy(command):
    script = (
        "import sys; sys.modules.update(numpy=None, cv2=None); from paddle_facekp.cli import main; main()"
    )
    done = run_python(script, *command.split(), "--help")
    assert done.returncode == 0, done.stderr
    assert "Examples:" in done.stdout


def test_training_without_paddle_says_what_to_install():
    done = run_python(
        "import sys; sys.modules['paddle'] = None; from paddle_facekp.cli import main; main()",
        "train",
        "a.csv",
    )
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert "pip install paddlepaddle" in line
    assert "paddlepaddle-gpu" in line


def test_the_users_own_thread_setting_stands(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    script = "import os; from paddle_facekp import SimpleNet; print(os.environ['OMP_NUM_THREADS'])"
    assert run_python(script).stdout.split() == ["7"]


def test_the_bundled_models_are_small():
    assert 0 < sum(path.stat().st_size for path in PACKAGE.glob("weights/*/*")) < 25e6
