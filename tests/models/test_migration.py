import json
from pathlib import Path

import pytest

from paddle_facekp.models.card import read_card
from paddle_facekp.models.factory import build_network
from paddle_facekp.models.migration import migrate_optimizer_state, migrate_weights

RELEASED = Path(__file__).parent / "released"


@pytest.mark.parametrize("name", ["compact", "detector", "plain"])
def test_migration_is_complete_and_idempotent(name):
    card = read_card(RELEASED / f"format2-{name}")
    shapes = migrate_weights(json.loads((RELEASED / f"format2-{name}" / "shapes.json").read_bytes()), card)
    assert shapes == {key: list(tensor.shape) for key, tensor in build_network(card).state_dict().items()}
    assert migrate_weights(shapes, card) == shapes


def test_optimizer_state_follows_its_parameters():
    old_names = {"head.mix.weight": "linear_1.w_0", "head.answer.weight": "linear_10.w_0"}
    new_names = {"heads.5.mix.weight": "linear_10.w_0", "heads.5.output.weight": "linear_1.w_0"}
    state = {"linear_1.w_0_moment1_0": "mix", "linear_10.w_0_moment1_0": "output", "LR_Scheduler": {}}
    migrated = migrate_optimizer_state(state, old_names, new_names, read_card(RELEASED / "format2-compact"))
    assert migrated == {
        "linear_10.w_0_moment1_0": "mix",
        "linear_1.w_0_moment1_0": "output",
        "LR_Scheduler": {},
    }
