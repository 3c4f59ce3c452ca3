"""From a card to a network, and between networks and model directories."""

import inspect
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from ..backend import paddle
from ..files import StrPath, atomic_path
from ..utils.errors import FacekpError
from ..utils.registry import Registry
from .card import CARD_FILE, WEIGHTS_FILE, Card, read_card, write_card
from .deployment import DeployableNetwork
from .estimator import Estimator
from .heads import HEADS
from .migration import migrate_weights
from .pretrained import load_imagenet

Weights = Mapping[str, np.ndarray]

# The values of `model.name`.
ARCHITECTURES: Registry[Callable[..., Estimator]] = Registry(
    "network",
    __package__,
    {
        "compact": ".architectures:create_compact",
        "mobile_pyramid": ".architectures:create_mobile_pyramid",
        "resnet50": ".architectures:create_resnet50",
        "plain": ".architectures:create_plain",
        "detector": ".architectures:create_detector",
    },
)


def build_network(card: Card) -> Estimator:
    """Create a network with random weights.

    Args:
        card: in its `architecture`, `name` selects the network and `head` the type of its heads. An
            argument that the network does not take goes to the heads.

    Returns:
        The network, with one head for each of `card.head_names`.
    """
    arguments = dict(card.architecture)
    name, head_type = str(arguments.pop("name", None)), arguments.pop("head", None)
    create_network = ARCHITECTURES[name]
    signature = inspect.getfullargspec(create_network)
    head_arguments = {
        key: arguments.pop(key)
        for key in list(arguments)
        if key not in signature.args and not signature.varkw
    }
    try:
        network = create_network(card, **arguments)
        head_class = HEADS[head_type or network.feature_spec.kind]
        if head_class.feature_kind != network.feature_spec.kind:
            raise FacekpError(f"the head '{head_type}' does not fit the network '{name}'")
        if card.other_heads and not card.has_spatial_head:
            raise FacekpError(
                f"the network '{name}' has one head: use compact or mobile_pyramid for several schemes"
            )
        network.heads = paddle.nn.LayerDict()
        for head_name in card.head_names:
            network.heads[head_name] = head_class(
                card.select_head(head_name), network.feature_spec, **head_arguments
            )
    except (TypeError, ValueError) as error:
        raise FacekpError(f"the arguments of the network '{name}' do not fit it: {error}") from error
    return network


def load_pretrained_backbone(network: Estimator, source: bool | StrPath = True) -> str | None:
    """Load ImageNet weights into a network's backbone.

    Args:
        network: from `build_network`.
        source: as for `load_imagenet`; False loads nothing.

    Returns:
        The origin of the weights, or None if none were loaded.
    """
    imagenet_layers = None if source is False else network.get_imagenet_layers()
    return load_imagenet(imagenet_layers[1], imagenet_layers[0], source) if imagenet_layers else None


def make_deployable(network: Estimator, card: Card) -> DeployableNetwork:
    """Wrap a network as exports and runtimes run it, and put it in evaluation mode.

    Args:
        network: from `build_network` or `load_network`.
        card: its card, with the head to run selected.

    Returns:
        A layer from images to that head's decoded outputs by name.
    """
    deployable = DeployableNetwork(network, card)
    deployable.eval()
    return deployable


def weights_of(network: paddle.nn.Layer) -> dict[str, np.ndarray]:
    """Copy a network's state.

    Args:
        network: any layer.

    Returns:
        Its parameters and running statistics by key, for `save_model`.
    """
    return {key: tensor.numpy() for key, tensor in network.state_dict().items()}


def set_weights(network: paddle.nn.Layer, weights: Weights) -> None:
    """Copy `weights`, which may be float16 and a subset of the keys, into `network`."""
    state = network.state_dict()
    for key, values in weights.items():
        state[key].set_value(values.astype(np.float32))


def read_weights(path: StrPath) -> dict[str, np.ndarray]:
    """Read the safetensors file at `path`, with its keys as stored."""
    try:
        return load(Path(path).read_bytes())
    except FileNotFoundError:
        raise FacekpError(f"{path} is missing: give a trained model's directory, not an export's") from None
    except (SafetensorError, KeyError) as error:  # the KeyError is a dtype that NumPy lacks
        raise FacekpError(f"{path}: damaged weights ({error}); copy the directory again") from error


def write_weights(path: StrPath, weights: Weights) -> None:
    """Write `weights` atomically to the safetensors file at `path`."""
    with atomic_path(path) as temporary:
        temporary.write_bytes(save({key: np.ascontiguousarray(values) for key, values in weights.items()}))


def load_network(directory: StrPath) -> Estimator:
    """Open a model directory of any format version.

    Args:
        directory: holds model.json and weights.safetensors.

    Returns:
        The network with all its heads, in evaluation mode.
    """
    card, path = read_card(directory), Path(directory, WEIGHTS_FILE)
    weights = migrate_weights(read_weights(path), card)
    try:
        network = build_network(card)
    except FacekpError as error:
        raise FacekpError(f"{Path(directory, CARD_FILE)}: {error}") from error
    expected_shapes = {key: tuple(tensor.shape) for key, tensor in network.state_dict().items()}
    if {key: values.shape for key, values in weights.items()} != expected_shapes:
        raise FacekpError(f"{path}: these weights do not fit the architecture in {CARD_FILE}")
    set_weights(network, weights)
    network.eval()
    return network


def save_model(directory: StrPath, weights: Weights, card: Card) -> None:
    """Write a model directory that `Predictor` can open.

    Args:
        directory: the model directory, which is created if missing.
        weights: from `weights_of`.
        card: the description of the network and its input.
    """
    write_weights(Path(directory, WEIGHTS_FILE), weights)
    write_card(directory, card)
