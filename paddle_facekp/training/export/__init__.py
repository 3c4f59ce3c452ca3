"""Export one head of a model for Paddle Inference or ONNX, and verify the export's outputs."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from ...files import StrPath, atomic_path
from ...images import read_image, sample_photo
from ...inference.runtimes import Runtime, load_runtime
from ...inference.runtimes.paddle_runtimes import LayerRuntime, load_deployable, use_cpu
from ...models.card import ONNX_FILE, Card, find_model, read_card, write_card
from ...models.static_graph import save_graph
from ...structures.affine import get_affine_matrix, warp_image
from ...utils.errors import FacekpError, make_unknown_name_error
from .onnx_export import write_onnx

FORMATS = ("paddle", "onnx")
# The largest difference allowed, relative to an output's range: 0.02 px and 1 px on a 100 px crop.
TOLERANCE, FLOAT16_TOLERANCE = 2e-4, 1e-2

_SAMPLE_ROI = (263, 228, 230)  # centre and side of a crop around the sample photo's face
_STDOUT, _STDERR = 1, 2


def export_model(
    model: StrPath, format: str, out: StrPath, half: bool = False, scheme: str | int | None = None
) -> Path:
    """Write an export that `Predictor` can open. It is kept only if its outputs match the model's.

    Args:
        model: a bundled model's name, a model directory or a run directory.
        format: "paddle" or "onnx".
        out: a new or empty directory.
        half: store an ONNX file's weights as float16, which halves its size.
        scheme: the name of the head to export, or None for the default head.

    Returns:
        `out`.
    """
    if format not in FORMATS:
        raise make_unknown_name_error("format", format, FORMATS)
    if half and format != "onnx":
        raise FacekpError("half-precision weights are for the format onnx only")
    out = Path(out)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise FacekpError(f"{out} already exists: name a new directory for the export, or remove this one")
    source = find_model(model)
    card = replace(read_card(source, scheme), other_heads=[])
    network = load_deployable(source, card)
    batches = _create_test_batches(card)
    expected = [LayerRuntime(network)(images) for images in batches]
    if not all(np.isfinite(output).all() for outputs in expected for output in outputs.values()):
        raise FacekpError(f"{source}: the model outputs NaN or Inf, so nothing was exported; train it again")

    with atomic_path(out.resolve()) as directory, tempfile.TemporaryDirectory() as graph_directory:
        directory.mkdir()
        with use_cpu(), open(os.devnull, "w") as null_device, _redirect_stream(_STDERR, null_device.fileno()):
            graph = save_graph(network, card, directory if format == "paddle" else Path(graph_directory))
        if format == "onnx":
            with _redirect_stream(_STDOUT, _STDERR):
                write_onnx(graph, directory / ONNX_FILE, half)
        write_card(directory, replace(card, outputs=graph.output_names))
        _verify_outputs(
            load_runtime(directory, "cpu"), batches, expected, FLOAT16_TOLERANCE if half else TOLERANCE
        )
        if out.exists():
            out.rmdir()  # Windows does not rename onto an empty directory
    return out


def _create_test_batches(card: Card) -> list[np.ndarray]:
    """A real face, at two batch sizes and, for a detector, at two image sizes."""
    image, size = read_image(sample_photo()), card.preprocessing.size
    shapes = ((128, 96), (96, 160)) if card.task == "detector" else ((size, size), (size, size))
    batches = []
    for shape, rolls in zip(shapes, ([0.0], [-0.2, 0.1, 0.3]), strict=True):
        crops = [
            warp_image(image, get_affine_matrix(*_SAMPLE_ROI, min(shape), roll), shape) for roll in rolls
        ]
        batches.append(card.preprocessing.normalize(np.stack(crops)))
    return batches


def _verify_outputs(
    runtime: Runtime, batches: list[np.ndarray], expected: list[dict[str, np.ndarray]], tolerance: float
) -> None:
    for images, expected_outputs in zip(batches, expected, strict=True):
        for name, actual in runtime(images).items():
            reference = expected_outputs[name]
            difference = np.abs(actual - reference).max() if actual.shape == reference.shape else np.inf
            if not difference <= tolerance * max(1, np.abs(reference).max()):
                raise FacekpError(
                    f"the export's '{name}' differs from the model by {difference:.3g}, so it was not kept: "
                    "try the other format, without half precision"
                )


@contextmanager
def _redirect_stream(descriptor: int, target_descriptor: int) -> Iterator[None]:
    """By file descriptor, because the converters' C++ code logs past `sys.stdout`."""
    sys.stdout.flush()
    original = os.dup(descriptor)
    os.dup2(target_descriptor, descriptor)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(original, descriptor)
        os.close(original)
