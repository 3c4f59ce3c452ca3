"""The cost of each setting of the ResNet50 tutorial, from short runs that change one at a time.

    python benchmarks/recipe_ablation.py --data DATA [key=value ...]

The baseline is resnet50_cpu at 64 px, for one pass over 1,600 faces. Each run takes about 90 s on one core.
"""

import tempfile
from collections.abc import Iterator

from common import create_parser, print_table

from paddle_facekp.training.config import load_config
from paddle_facekp.training.trainer import train

SHORT_RUN = (
    "input.size=64 framing.photo_side=73 input.label_mean=29.8 input.label_std=12.3 "
    "data.limit=1600 data.test=null data.check_labels=false train.epochs=1 train.min_steps=1"
)
CHANGES = (
    "",
    "train.smooth_l1_delta=1",
    # The gradient scales with delta, so coupled weight decay has the tutorial's strength only at 1.
    "train.smooth_l1_delta=1 train.weight_decay=0.0005",
    "train.mean_shape_init=false",
    "train.learning_rate=0.001",
    "train.schedule=constant",
    "train.batch_size=64",
    "augment.flip=false augment.roll=0 augment.zoom=0 augment.color=0",
)


def run_ablations(settings: list[str]) -> Iterator[tuple[str, ...]]:
    yield "change", "NME on held-out people", "mean shape"
    for change in CHANGES:
        with tempfile.TemporaryDirectory() as directory:
            overrides = [*SHORT_RUN.split(), *settings, *change.split(), f"out={directory}/run"]
            scores = train(load_config("resnet50_cpu", overrides), progress=False).scores
        errors = (f"{100 * scores[name]:.1f}" for name in ("val_nme", "val_nme_of_mean_shape"))
        yield f"`{change}`" if change else "none", *errors


if __name__ == "__main__":
    parser = create_parser(__doc__)
    parser.add_argument("settings", nargs="*", help="changes to every run")
    options = parser.parse_args()
    print_table(run_ablations([f"data.root={options.data}", *options.settings]))
