import multiprocessing
import re
import shutil
import subprocess
import sys
from collections import Counter
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from paddle_facekp import (
    NME,
    FacekpError,
    FacialKeypointsDataset,
    GrayNormalize,
    Predictor,
    RandomCrop,
    Resize,
)
from paddle_facekp.backend import choose_device, paddle
from paddle_facekp.cli import facekp
from paddle_facekp.data.practice import make_practice_set
from paddle_facekp.data.readers import read_annotations
from paddle_facekp.images import sample_photo
from paddle_facekp.models.card import read_card
from paddle_facekp.training import trainer
from paddle_facekp.training.callbacks import EmaCallback
from paddle_facekp.training.checkpoint import read_checkpoint
from paddle_facekp.training.lr_scheduler import TimeLimitedLR

from .trainer_helpers import (
    CALIBRATED,
    SHORT,
    TINY,
    TINY_SPATIAL,
    have_same_weights,
    read_metrics,
    run_training,
)


@pytest.fixture(scope="module")
def labels(tmp_path_factory):
    return make_practice_set(tmp_path_factory.mktemp("practice"), 24)


@pytest.fixture(scope="module")
def reference_run(labels, tmp_path_factory):
    return run_training(labels, tmp_path_factory.mktemp("reference")).folder


def test_a_run_writes_its_directory(reference_run):
    expected = {
        "config.yaml",
        "metrics.csv",
        "curves.png",
        "validation.jpg",
        "best",
        "last",
        "checkpoint-000003",
    }
    assert {path.name for path in reference_run.glob("[!.]*")} == expected
    errors = [float(row["val_nme"]) for row in read_metrics(reference_run)]
    assert read_card(reference_run / "best").scores["val_nme"] == pytest.approx(min(errors))
    assert Predictor(reference_run)(sample_photo()).points.shape == (1, 68, 2)


def test_the_seed_determines_a_run_with_any_worker_count(labels, reference_run, tmp_path):
    workers = f"train.workers={2 if sys.platform == 'linux' else 0}"
    assert have_same_weights(run_training(labels, tmp_path / "same", workers).folder, reference_run)
    assert not multiprocessing.active_children()
    assert not have_same_weights(run_training(labels, tmp_path / "other", "seed=1").folder, reference_run)


def test_stalling_and_the_time_limit_end_a_run(labels, tmp_path):
    frozen = "train.patience=1", "train.learning_rate=1e-30", "train.average=0"
    assert len(read_metrics(run_training(labels, tmp_path / "a", "train.epochs=50", *frozen).folder)) == 2
    (row,) = read_metrics(run_training(labels, tmp_path / "b", "train.minutes=1e-6").folder)
    assert row["steps"] == "1"


def test_the_schedule_follows_the_steps_or_the_clock():
    scheduler, rates = TimeLimitedLR(2.0, "cosine", 100), []
    while not scheduler.is_finished:
        rates.append(scheduler())
        scheduler.step()
    assert len(rates) == 100
    assert [rates[0], max(rates), rates[50], rates[-1]] == pytest.approx([1 / 3, 2, 1, 0], abs=0.02)
    assert TimeLimitedLR(2.0, "cosine", 100, completed_steps=70)() == rates[70]
    assert TimeLimitedLR(2.0, "cosine", 100, 1e6, elapsed_seconds=5e5)() == pytest.approx(1, abs=0.01)


def test_ema_averages_the_weights_and_restores_the_trained_ones():
    network = paddle.nn.Linear(1, 1, paddle.nn.initializer.Constant(1))
    ema = EmaCallback(network, 0.9, completed_steps=1000)
    network.weight.set_value(paddle.zeros([1, 1]))
    for step in range(16):
        ema.on_train_batch_end(step)
    with ema.apply_average():
        assert network.weight.item() == pytest.approx(0.9**16)
    assert network.weight.item() == 0


@pytest.mark.parametrize("optimizer", ["adamw", "muon"])
def test_training_lowers_the_error_and_resumes_exactly(optimizer, labels, tmp_path):
    base = [*TINY_SPATIAL, "train.epochs=2", "train.min_steps=12", "train.schedule=constant"]
    base += ["train.learning_rate=0.003", "augment.roll=10", f"train.optimizer={optimizer}"]
    whole = run_training(labels, tmp_path / "whole", base=base).folder
    first, second = (float(row["val_nme"]) for row in read_metrics(whole))
    assert second < 0.8 * first
    run_training(labels, tmp_path / "parts", "train.epochs=1", base=base)
    assert have_same_weights(run_training(labels, tmp_path / "parts", base=base, resume=True).folder, whole)


@pytest.mark.parametrize("val_fraction", [0.2, 0])
def test_a_model_that_does_not_beat_the_mean_shape_is_reported_and_marked(val_fraction, labels, tmp_path):
    settings = [str(labels), f"out={tmp_path}", *TINY, "train.epochs=1", f"data.val_fraction={val_fraction}"]
    result = CliRunner().invoke(facekp, ["train", *settings])
    assert result.exit_code == 0, result.output
    assert re.search(r"does not beat the mean shape.*\n- it was trained for only 3 steps", result.output)
    assert "(best)" not in result.output
    assert "The best model" not in result.output
    assert read_card(tmp_path / "best").training["beats_mean_shape"] is False


@pytest.mark.parametrize("recipe", ["resnet50", "conv4"])
def test_a_classic_recipe_uses_the_public_dataset_transforms_and_metric(
    recipe, labels, tmp_path, monkeypatch
):
    calls = Counter()

    def count_calls(owner, name):
        method = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *arguments: calls.update([owner]) or method(*arguments))

    methods = {FacialKeypointsDataset: "__getitem__", NME: "update"}
    methods |= dict.fromkeys([Resize, RandomCrop, GrayNormalize], "__call__")
    for owner, name in methods.items():
        count_calls(owner, name)
    small = ["input.size=68", "framing.photo_side=76", "pretrained=false", "train.epochs=1", "data.limit=2"]
    small += ["data.test=null", "data.test_groups=[practice000]"]
    outcome = run_training(labels, tmp_path, *small, base=SHORT + CALIBRATED, recipe=recipe)
    assert set(calls) == set(methods)
    assert "mean shape" in outcome.test_report
    assert 0 < outcome.scores["test_nme_of_mean_shape"] < 1
    assert 80 < read_card(tmp_path / "best").preprocessing.label_mean < 140


def test_mean_shape_init_starts_at_the_mean_shape(labels, tmp_path):
    exact = [f"augment.{key}=0" for key in ("flip", "roll", "zoom", "shift", "stretch")]
    settings = (
        "framing.kind=stretch",
        "train.epochs=1",
        "train.learning_rate=1e-30",
        "train.mean_shape_init=true",
    )
    scores = run_training(labels, tmp_path / "a", *settings, *exact).scores
    assert scores["val_nme"] == pytest.approx(scores["val_nme_of_mean_shape"], rel=1e-3)
    with pytest.raises(FacekpError, match="applies only to"):
        run_training(labels, tmp_path / "b", *settings, base=TINY_SPATIAL)


@pytest.mark.filterwarnings("ignore:.*amp_guard")
def test_float16_overflows_lower_the_loss_scale_and_a_resumed_run_keeps_it(labels, tmp_path, monkeypatch):
    """Enables Paddle's scaler on the CPU. The first scale overflows float32, as a usual one does float16."""
    gpu = SimpleNamespace(_expected_place=SimpleNamespace(is_gpu_place=lambda: True))
    monkeypatch.setattr("paddle.amp.grad_scaler._dygraph_tracer", lambda: gpu)
    monkeypatch.setattr(trainer, "_uses_float16", lambda *_: True)
    scaler_class = trainer.LossScaler
    settings = "input.label_std=0.01", "input.label_mean=0", "train.schedule=constant"
    with monkeypatch.context() as patch:
        patch.setattr(
            trainer,
            "LossScaler",
            lambda: scaler_class(init_loss_scaling=2.0**127, decr_ratio=2.0**-60, decr_every_n_nan_or_inf=1),
        )
        run_training(labels, tmp_path, *settings, "train.epochs=1")
    first = read_checkpoint(tmp_path / "checkpoint-000001").scaler_state
    assert (first["scale"], first["incr_count"]) == ([2.0**67], 2)
    run_training(labels, tmp_path, *settings, "train.epochs=2", resume=True)
    second = read_checkpoint(tmp_path / "checkpoint-000002").scaler_state
    assert (second["scale"], second["incr_count"]) == ([2.0**67], 5)


@pytest.mark.skipif(
    sys.platform != "linux", reason="Paddle's CPU processes communicate through gloo, on Linux"
)
def test_two_processes_share_training_and_validation(labels, tmp_path):
    if choose_device() == "gpu":
        pytest.skip("Paddle's launcher would assign the GPUs")
    (tmp_path / "instrumented.py").write_text("""if True:
        from paddle_facekp.cli import main
        from paddle_facekp.training import callbacks, keypoint_task

        def print_weights(self, logs):
            print("weights", [float(values.sum()) for values in self.get_weights().values()])

        def print_shard(function, count, map_shards=keypoint_task.map_shards):
            return map_shards(lambda shard: print("shard", shard) or function(shard), count)

        callbacks.EmaCallback.on_train_end, keypoint_task.map_shards = print_weights, print_shard
        main()""")
    launch = [sys.executable, "-m", "paddle.distributed.launch", "--nproc_per_node=2", "--host=127.0.0.1"]
    settings = [
        labels,
        *TINY_SPATIAL,
        "train.epochs=1",
        "train.batch_size=4",
        f"data.val={labels}",
        f"data.test={labels}",
        "train.minutes=30",
    ]
    process = subprocess.run(
        [*launch, "instrumented.py", "train", *settings],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == 0, process.stdout + process.stderr
    (run,) = (tmp_path / "runs").iterdir()
    assert [row["steps"] for row in read_metrics(run)] == ["3"]  # 24 faces in two batches of 4 per step
    scores = read_card(run / "best").scores
    assert scores["val_nme"] == pytest.approx(scores["test_nme"], rel=1e-5)
    logs = [path.read_text() for path in sorted(tmp_path.glob("log/workerlog.*"))]
    assert [re.findall(r"shard (range.*)", log) for log in logs] == [["range(0, 12)"], ["range(12, 24)"]]
    first, second = (re.findall(r"weights \[.*", log) for log in logs)
    assert first == second != []


def test_the_gpu_trains_or_is_reported_missing(labels, tmp_path):
    if choose_device() == "gpu":
        assert run_training(labels, tmp_path, "device=gpu", base=SHORT).scores["val_nme"] < 0.2
    else:
        with pytest.raises(FacekpError, match="GPU"):
            run_training(labels, tmp_path, "device=gpu")


def test_an_undecodable_image_ends_the_run_with_its_name(labels, tmp_path):
    table = shutil.copytree(labels.parent, tmp_path / "faces") / labels.name
    image = read_annotations(table).images[5]
    image.write_bytes(image.read_bytes()[:200])
    with pytest.raises(FacekpError, match=image.name):
        run_training(table, tmp_path / "run", "data.val_fraction=0")
