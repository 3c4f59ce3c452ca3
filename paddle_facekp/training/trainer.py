"""From a config to a trained model, through paddle.Model."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
from tqdm import tqdm

from ..backend import choose_device, paddle, restore_threads
from ..data.sampler import BatchLoader, EpochDataset
from ..files import WriteError, write_text
from ..models.card import read_card, write_card
from ..models.factory import build_network, load_network
from ..models.losses import EstimatorLoss, LossOptions
from ..utils.environment import count_usable_cores
from ..utils.errors import FacekpError
from ..utils.logging import log_to_console
from .baseline import beats_mean_shape, explain_failure, record_verdict
from .callbacks import (
    CheckpointCallback,
    DivergenceError,
    EmaCallback,
    HistoryCallback,
    SeedCallback,
    StoppingCallback,
    ValidationCallback,
)
from .checkpoint import History, restore_checkpoint
from .config import Config, Train
from .distributed import is_main_process
from .initialization import RANDOM_WEIGHTS, initialize_weights
from .lr_scheduler import TimeLimitedLR
from .onednn import accelerated
from .optimizers import LossScaler, build_optimizer
from .prediction_cache import PredictionCache
from .run_directory import RunDirectory, find_run_directory, lock_run_directory
from .task import Task
from .task_factory import build_task

logger = logging.getLogger(__package__)

_MAX_DEFAULT_WORKERS = 8


@dataclass
class Outcome:
    """The result of `train`."""

    folder: Path  # the run directory
    scores: dict[str, float]  # of the best model
    test_report: str
    beats_mean_shape: bool | None  # None for a detector


def train(config: Config, resume: bool = False, name: str = "faces", progress: bool = True) -> Outcome | None:
    """Run or resume a training.

    Args:
        config: from `load_config`.
        resume: continue the run in `config.out`, or else the latest one called `name`.
        name: of the directory under runs/, if `config.out` is not set.
        progress: write a progress bar and the log to standard error.

    Returns:
        The outcome; of several processes only rank 0 gets it, and the others None.
    """
    device = choose_device(config.device)
    paddle.set_device(device if device == "cpu" else f"gpu:{paddle.distributed.ParallelEnv().device_id}")
    progress = progress and is_main_process()
    with ExitStack() as stack:
        if is_main_process():
            run = RunDirectory(stack.enter_context(lock_run_directory(config.out, name, resume)))
        else:  # other ranks only read, and only from a run that they resume
            run = RunDirectory(find_run_directory(config.out, name) if resume else Path())
        if progress:
            stack.enter_context(log_to_console(logger))
        try:
            with _configure_libraries():
                task = _fit_model(config, run, resume, device, progress)
            return _finish_run(task, run.path, config.train) if is_main_process() else None
        except DivergenceError as error:
            remedy = f"lower train.learning_rate ({config.train.learning_rate:g})"
            raise FacekpError(f"{error}: {remedy}{_describe_checkpoint(run)}") from None
        except WriteError as error:
            raise FacekpError(f"{error}, then add --resume{_describe_checkpoint(run)}") from None


@contextmanager
def _configure_libraries() -> Iterator[None]:
    restore_threads()  # the caller may have run Paddle Inference
    thread_count = cv2.getNumThreads()
    cv2.setNumThreads(0)  # OpenCV's pool does not survive the loader's fork, and crops are too small for it
    try:
        # The names of the optimiser's state end in counters, which must restart for every run.
        with paddle.utils.unique_name.guard(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "When training, we now always track")
            warnings.filterwarnings("ignore", "To copy construct from a tensor")  # raised inside paddle.Model
            yield
    finally:
        cv2.setNumThreads(thread_count)


def _fit_model(config: Config, run: RunDirectory, resume: bool, device: str, progress: bool) -> Task:
    settings, is_main = config.train, is_main_process()
    if resume:
        run.require_same_config(config)
    checkpoint = run.read_latest_checkpoint() if resume else None
    predictions = PredictionCache(run.path if resume else None, progress)
    task, labels_digest = build_task(config, checkpoint, predictions)
    paddle.seed(config.seed)
    network, card = build_network(task.card), task.card
    if not checkpoint:
        card.training["started_from"] = initialize_weights(
            network, task, config.init, config.pretrained, settings.mean_shape_init
        )
    if is_main:
        run.write_config(replace(config, out=str(run.path)))
        predictions.write_files(run.path)
        if checkpoint and checkpoint.labels_digest:  # the process may have died right after the checkpoint
            run.write_results(checkpoint)
    heads = f" with the heads {', '.join(card.head_names)}" if card.other_heads else ""
    origin = card.training["started_from"]
    logger.info(
        "Training %s%s from %s on the %s, in %s",
        card.architecture["name"],
        heads,
        origin,
        device.upper(),
        run.path,
    )

    model = _create_model(network, task.shapes)  # this also connects the ranks
    loader = _create_loader(task, settings, config.seed, device, progress)
    history = checkpoint.history if checkpoint else History()
    first_epoch, first_step = len(history.rows), len(history.rows) * len(loader)
    scheduler = TimeLimitedLR(
        settings.learning_rate,
        settings.schedule,
        settings.epochs * len(loader),
        settings.minutes and 60 * settings.minutes,
        first_step,
        history.rows[-1]["seconds"] if history.rows else 0,
    )
    _prepare_model(model, scheduler, list(task.shapes)[1:], settings, device)
    if checkpoint:
        restore_checkpoint(model, checkpoint)
    stopping = StoppingCallback(scheduler, history, settings.patience)
    if stopping.should_stop():
        return task
    ema = EmaCallback(network, settings.average, first_step, checkpoint.ema_weights if checkpoint else None)
    callbacks = [
        SeedCallback(loader, config.seed, first_epoch),
        paddle.callbacks.LRScheduler(),
        ema,
        recorder := HistoryCallback(history, scheduler, progress),
        ValidationCallback(
            partial(task.validate, directory=run.path if is_main else None), ema, history, scheduler
        ),
        *([CheckpointCallback(run, card, labels_digest, ema, history)] if is_main else []),
        stopping,
    ]
    with closing(recorder), accelerated(network, bfloat16=settings.mixed_precision, enabled=settings.onednn):
        model.fit(loader, epochs=settings.epochs - first_epoch, verbose=0, callbacks=callbacks)
    return task


def _create_model(network: paddle.nn.Layer, shapes: dict[str, tuple[int, ...]]) -> paddle.Model:
    specs = [paddle.static.InputSpec([None, *shape], name=name) for name, shape in shapes.items()]
    return paddle.Model(network, specs[:1], specs[1:])


def _create_loader(task: Task, settings: Train, seed: int, device: str, progress: bool) -> BatchLoader:
    world_size, worker_count = paddle.distributed.get_world_size(), settings.workers
    if worker_count is None:
        worker_count = 0 if device == "cpu" else min(_MAX_DEFAULT_WORKERS, count_usable_cores() // world_size)
    if worker_count:  # a cache that is filled before the fork is shared, and outlives each epoch's workers
        all(
            map(
                task.dataset.preload,
                tqdm(range(len(task.dataset)), "decoding", leave=False, disable=not progress),
            )
        )
    dataset = EpochDataset(
        task.dataset, task.indices, settings.batch_size, settings.min_steps, seed, world_size
    )
    return BatchLoader(dataset, task.shapes, worker_count)


def _uses_float16(settings: Train, device: str) -> bool:
    return device == "gpu" and settings.mixed_precision


def _prepare_model(
    model: paddle.Model, scheduler: TimeLimitedLR, target_names: list[str], settings: Train, device: str
) -> None:
    options = LossOptions(settings.loss, settings.smooth_l1_delta, settings.slide, settings.eyelid_weight)
    model.prepare(
        build_optimizer(model.network, settings.optimizer, scheduler, settings.weight_decay),
        EstimatorLoss(model.network, target_names, options),
        amp_configs="O1" if _uses_float16(settings, device) else None,
    )
    if _uses_float16(settings, device):
        model._scaler = LossScaler()  # `prepare` resets it, and the first step would create Paddle's own


def _finish_run(task: Task, directory: Path, settings: Train) -> Outcome:
    """Test the best model, and record in its card whether it beats the mean shape."""
    card = read_card(directory / "best")
    scores, report = task.test(load_network(directory / "best"), directory)
    card.scores.update(scores)
    record_verdict(card)
    write_card(directory / "best", card)
    if report:
        write_text(directory / "test.txt", report + "\n")
    if (verdict := beats_mean_shape(card.scores)) is False:
        is_pretrained = card.training["started_from"] != RANDOM_WEIGHTS
        has_coupled_decay = is_pretrained and settings.optimizer == "adam" and settings.weight_decay > 0
        logger.warning(explain_failure(card, settings.learning_rate, has_coupled_decay))
    return Outcome(directory, card.scores, report, verdict)


def _describe_checkpoint(run: RunDirectory) -> str:
    return "".join(f" (the last valid checkpoint is {path})" for path in run.list_checkpoints()[-1:])
