"""No run is lost, mixed up with another, or resumed from untrusted code."""

import errno
import pickle
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from paddle_facekp import FacekpError
from paddle_facekp.cli import facekp
from paddle_facekp.data.practice import make_practice_set
from paddle_facekp.files import translate_write_errors
from paddle_facekp.models.card import read_card
from paddle_facekp.models.factory import read_weights, write_weights
from paddle_facekp.training import checkpoint, run_directory, trainer
from paddle_facekp.training.config import load_config
from paddle_facekp.training.run_directory import find_run_directory, lock_run_directory

from .trainer_helpers import TINY, have_same_weights, read_metrics, run_training

# Two runs of release 76e120c, and their labels. In `compact`, each array repeats its first 61 values.
RELEASED_RUNS = Path(__file__).parent / "fixtures" / "runs_76e120c.tar.xz"


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    return make_practice_set(tmp_path_factory.mktemp("practice"), 16)


@pytest.fixture(scope="module")
def reference_run(labels, tmp_path_factory):
    return run_training(labels, tmp_path_factory.mktemp("reference"), "train.epochs=2").folder


@pytest.fixture
def copied_run(reference_run, tmp_path):
    return shutil.copytree(reference_run, tmp_path / "run")


@pytest.fixture
def released_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tarfile.open(RELEASED_RUNS) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            Path(member.name).parent.mkdir(parents=True, exist_ok=True)
            Path(member.name).write_bytes(archive.extractfile(member).read())


def resume_run(directory, *overrides):
    return trainer.train(
        load_config(Path(directory, "config.yaml"), [f"out={directory}", *overrides]), True, progress=False
    )


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("[!.]*") if path.is_file()}


def test_concurrent_runs_get_separate_directories(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with (
        lock_run_directory(None, "faces", False) as first,
        lock_run_directory(None, "faces", False) as second,
    ):
        assert (first.name, second.name) == ("faces", "faces-2")
        with (
            pytest.raises(FacekpError, match="in use by a running training"),
            lock_run_directory(str(first), "faces", False),
        ):
            pass
    assert not list(Path("runs").iterdir())


def test_the_latest_run_is_the_one_to_resume(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "faces", "faces-9", "faces-10", "faces-11-copy", "other-20":
        Path("runs", name).mkdir(parents=True)
        Path("runs", name, "config.yaml").touch()
    assert find_run_directory(None, "faces").name == "faces-10"


def test_an_existing_run_is_never_changed(labels, copied_run):
    expected = read_files(copied_run)
    with pytest.raises(FacekpError, match="in use"):
        run_training(labels, copied_run)
    with pytest.raises(FacekpError, match=r"was started with train\.batch_size=8"):
        resume_run(copied_run, "train.batch_size=4")
    with lock_run_directory(str(copied_run), "", True), pytest.raises(FacekpError, match="running training"):
        resume_run(copied_run, "train.epochs=5")
    assert read_files(copied_run) == expected


def test_resume_without_a_checkpoint_keeps_the_model(copied_run):
    shutil.rmtree(copied_run / "checkpoint-000002")
    expected = read_files(copied_run)
    with pytest.raises(FacekpError, match="no checkpoint"):
        resume_run(copied_run)
    assert read_files(copied_run) == expected


@pytest.mark.parametrize("change", ["one coordinate", "fewer rows", "fewer points"])
def test_resume_refuses_changed_labels(change, labels, tmp_path):
    table = shutil.copytree(labels.parent, tmp_path / "faces") / labels.name
    run_training(table, tmp_path / "run", "train.epochs=1")
    rows, expected = (
        [line.split(",") for line in table.read_text().splitlines()],
        read_files(tmp_path / "run"),
    )
    if change == "one coordinate":
        rows[3][5] = str(float(rows[3][5]) + 0.5)
    rows = {"fewer rows": rows[:-1], "fewer points": [row[:11] for row in rows]}.get(change, rows)
    table.write_text("\n".join(map(",".join, rows)))
    with pytest.raises(FacekpError, match="labels have changed"):
        resume_run(tmp_path / "run", "train.epochs=2")
    assert read_files(tmp_path / "run") == expected


def test_a_run_killed_while_saving_resumes_to_the_same_weights(labels, reference_run, tmp_path):
    script = """if True:
        import os
        from paddle_facekp.cli import main
        from paddle_facekp.training import checkpoint

        def write_once(path, weights, write=checkpoint.write_weights):
            write(path, weights)
            if list(path.parents[1].glob("checkpoint-*")):
                os._exit(9)

        checkpoint.write_weights = write_once
        main()"""
    command = [sys.executable, "-c", script, "train", labels, f"out={tmp_path}", *TINY, "train.epochs=2"]
    process = subprocess.run(command, capture_output=True)
    assert process.returncode == 9, process.stderr
    assert list(tmp_path.glob(".partial-*"))
    result = CliRunner().invoke(facekp, ["train", f"out={tmp_path}", "--resume"])
    assert result.exit_code == 0, result.output
    assert have_same_weights(tmp_path, reference_run)
    assert [row["loss"] for row in read_metrics(tmp_path)] == [
        row["loss"] for row in read_metrics(reference_run)
    ]
    assert not list(tmp_path.glob(".partial-*"))


@pytest.mark.parametrize("module", [checkpoint, run_directory], ids=["in the checkpoint", "after it"])
def test_a_run_resumes_after_a_full_disk(module, labels, reference_run, tmp_path, monkeypatch):
    def fail_write(path, *_):
        with translate_write_errors(path):
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(FacekpError, match=r"No space left.*--resume"):
        patch.setattr(module, "write_text" if module is checkpoint else "save_model", fail_write)
        run_training(labels, tmp_path, "train.epochs=2")
    assert have_same_weights(resume_run(tmp_path).folder, reference_run)


def test_a_nan_loss_stops_the_run_and_keeps_its_models(copied_run, reference_run):
    path = copied_run / "checkpoint-000002" / "model.safetensors"
    write_weights(path, {name: values * np.nan for name, values in read_weights(path).items()})
    with pytest.raises(FacekpError, match=r"loss became nan in step 1 of epoch 3.*checkpoint-000002"):
        resume_run(copied_run, "train.epochs=3")
    assert have_same_weights(copied_run, reference_run)


@pytest.mark.parametrize("name", ["history.json", "model.safetensors", "model.json"])
def test_a_truncated_checkpoint_is_reported(name, copied_run):
    path = copied_run / "checkpoint-000002" / name
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(FacekpError, match="checkpoint-000002"):
        resume_run(copied_run)


def test_a_resumed_run_does_not_need_its_initial_model(labels, reference_run, tmp_path):
    initial = shutil.copytree(reference_run / "best", tmp_path / "initial")
    run_training(labels, tmp_path / "run", f"init={initial}", "train.epochs=1")
    shutil.rmtree(initial)
    assert len(read_metrics(resume_run(tmp_path / "run", "train.epochs=2").folder)) == 2


@pytest.mark.parametrize("name", ["plain", "compact"])
def test_a_released_run_resumes_with_its_weights_and_optimizer_state(name, released_runs, monkeypatch):
    old_weights, old_state = (
        pickle.loads(Path(name, "checkpoint-000002", f"model.{suffix}").read_bytes())
        for suffix in ("pdparams", "pdopt")
    )
    old_rows = read_metrics(Path(name))
    # With a learning rate of 0 the parameters stay as stored, and only the optimiser's state advances.
    monkeypatch.setattr(trainer.TimeLimitedLR, "__call__", lambda self: 0.0)
    resume_run(name, "train.epochs=3")
    rows = read_metrics(Path(name))
    assert [row["loss"] for row in rows[:2]] == [row["loss"] for row in old_rows]
    resumed = checkpoint.read_checkpoint(Path(name, "checkpoint-000003"))
    matrices = [
        sorted(values.tobytes() for values in weights.values() if np.ndim(values) > 1)
        for weights in (old_weights, resumed.weights)
    ]
    assert matrices[0] == matrices[1]
    old_power, new_power = (
        min(values.item() for key, values in state.items() if "beta1_pow" in key)
        for state in (old_state, resumed.optimizer_state)
    )
    assert new_power == pytest.approx(old_power * 0.9 ** int(rows[2]["steps"]))
    assert read_card(Path(name, "last")).preprocessing.lean is None


def test_a_released_run_refuses_changed_labels(released_runs):
    table = Path("faces/labels.csv")
    table.write_text("\n".join(table.read_text().splitlines()[:-3]))
    with pytest.raises(FacekpError, match="labels have changed"):
        resume_run("plain", "train.epochs=3")


class _CreatesFile:
    def __reduce__(self):
        return open, ("created", "w")


@pytest.mark.parametrize("payload", [_CreatesFile(), np.array([None])], ids=["call", "object array"])
@pytest.mark.parametrize("suffix", ["pdparams", "pdopt", "pdscaler"])
def test_a_released_checkpoint_loads_only_arrays(suffix, payload, released_runs):
    Path("plain/checkpoint-000002", f"model.{suffix}").write_bytes(pickle.dumps({"weight": payload}))
    with pytest.raises(FacekpError, match=r"only (numeric )?arrays are loaded"):
        resume_run("plain", "train.epochs=3")
    assert not Path("created").exists()
