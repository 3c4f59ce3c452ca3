"""ResNet50 training steps through paddle.Model: stock Paddle beside this trainer's set-up.

    python benchmarks/training_speed.py [--batch 8] [--steps 2]

The share of a step that goes to loading is in every run's metrics.csv: seconds_loading.
"""

import argparse
import os
import subprocess
import sys
import time
from contextlib import nullcontext

from common import print_table

SETUPS = {
    "stock": "stock Paddle",
    "settings": "with the thread and MKL settings, as after importing SimpleNet",
    "trainer": "and through oneDNN, as in `facekp train`",
}


def measure_images_per_second(setup: str, batch_size: int, step_count: int) -> float:
    if setup != "stock":
        import paddle_facekp.backend  # noqa: F401
    import paddle

    paddle.set_device("cpu")
    nn, context = paddle.nn, nullcontext()
    network = nn.Sequential(
        paddle.vision.models.resnet50(), nn.Linear(1000, 512), nn.ReLU(), nn.Linear(512, 136)
    )
    model = paddle.Model(network)
    model.prepare(paddle.optimizer.Adam(parameters=model.parameters()), nn.SmoothL1Loss())
    if setup == "trainer":
        from paddle_facekp.training.onednn import accelerated

        context = accelerated(network, bfloat16=True)
    images, labels = paddle.rand([batch_size, 3, 224, 224]), paddle.rand([batch_size, 136])
    with context:
        model.train_batch([images], [labels])
        start = time.perf_counter()
        for _ in range(step_count):
            model.train_batch([images], [labels])
    return batch_size * step_count / (time.perf_counter() - start)


def measure_in_subprocess(setup: str) -> float:
    """The environment variables take effect only before Paddle is imported."""
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("OMP_", "MKL_"))}
    process = subprocess.run(
        [sys.executable, *sys.argv, "--only", setup], env=environment, capture_output=True, check=True
    )
    return float(process.stdout.split()[-1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--steps", type=int, default=2)
    parser.add_argument("--only", choices=SETUPS)
    options = parser.parse_args()
    if options.only:
        print(measure_images_per_second(options.only, options.batch, options.steps))
    else:
        rates = {setup: measure_in_subprocess(setup) for setup in SETUPS}
        rows = [
            (SETUPS[setup], f"{rate:.2f}", f"{rate / rates['stock']:.1f}") for setup, rate in rates.items()
        ]
        print_table([("set-up", "images per second", "x stock"), *rows])
