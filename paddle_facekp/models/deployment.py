"""A network as exports and runtimes run it: one head, with its decoding."""

from ..backend import paddle
from .card import Card
from .estimator import Estimator
from .heads import Outputs


class DeployableNetwork(paddle.nn.Layer):
    """Maps images to the decoded outputs of the default head of `card`."""

    def __init__(self, network: Estimator, card: Card) -> None:
        super().__init__()
        self.network, self.head_name = network, card.head_names[0]
        self.uses_flip_test, self.has_lean = card.preprocessing.mirrored, bool(card.preprocessing.lean)
        if self.has_lean:
            self.register_buffer(
                "lean", paddle.to_tensor(card.preprocessing.get_lean_in_crop_pixels()[None]), False
            )

    def forward(self, images: paddle.Tensor) -> Outputs:
        head = self.network.heads[self.head_name]
        if self.uses_flip_test:
            images = paddle.concat([images, images.flip([3])])
        outputs = head.decode(head(*self.network.extract_features(images)))
        if self.uses_flip_test:  # the errors on an image and on its mirror image partly cancel
            halves = {name: _split_batch(output) for name, output in outputs.items()}
            flipped = head.flip({name: pair[1] for name, pair in halves.items()})
            outputs = {name: (pair[0] + flipped[name]) * 0.5 for name, pair in halves.items()}
        if self.has_lean:
            outputs["points"] = outputs["points"] + self.lean
        return outputs


def _split_batch(tensor: paddle.Tensor) -> list[paddle.Tensor]:
    """paddle2onnx cannot convert a split of the dynamic batch axis itself."""
    halves = paddle.split(tensor.reshape([2, -1]), 2)
    return [half.reshape([-1, *tensor.shape[1:]]) for half in halves]
