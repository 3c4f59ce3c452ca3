"""Fine-tuning on 100 DrivFace frames, against training from random weights on all. Driver 4 is held out.

python benchmarks/fine_tuning.py --data DATA [fast] [accurate] [mesh] [random] [--minutes 2]
"""

import argparse
import tempfile
from collections.abc import Iterator

from common import create_parser, print_table

from paddle_facekp.models.card import read_card
from paddle_facekp.training.config import load_config
from paddle_facekp.training.trainer import train


def measure_runs(options: argparse.Namespace) -> Iterator[tuple[object, ...]]:
    # Crop by the file's box, as the drivface recipe does: the tight box of five points reveals them.
    common = [f"data.train={options.data / 'drivface'}", "data.test_groups=['4']", "data.val_fraction=0"]
    common += ["input.box=file", "input.margin=1.1", "train.epochs=1000"]
    tuned = ["data.limit=100", f"train.minutes={options.minutes}"]
    scratch = ["model.name=compact", "input.size=96", "train.learning_rate=0.004"]
    runs = {
        "fast": ["init=fast", *tuned],
        "accurate": ["init=accurate", "train.batch_size=16", *tuned],
        "mesh": ["init=mesh", *tuned],
        "random": [*scratch, f"train.minutes={options.scratch_minutes}"],
    }
    yield "starting weights", "frames", "minutes", "NME on driver 4"
    for name in options.names or runs:
        settings = runs[name]
        with tempfile.TemporaryDirectory() as directory:
            card = read_card(
                train(load_config(None, [*common, *settings, f"out={directory}"]), progress=False).folder
                / "best"
            )
        yield name, card.training["faces"], card.training["minutes"], f"{100 * card.scores['test_nme']:.2f}"


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("names", nargs="*", help="by default all")
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--scratch-minutes", type=float, default=4)
    print_table(measure_runs(parser.parse_args()))
