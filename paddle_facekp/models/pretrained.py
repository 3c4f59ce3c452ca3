"""ImageNet weights for backbones, from Paddle's host, timm's hub copies or a file."""

import hashlib
import pickle
import re
import urllib.request
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from ..backend import paddle
from ..files import StrPath
from ..utils.errors import FacekpError, make_unknown_name_error

# The best first; a mirror of the hub may lack it.
HUB_NAMES = {
    "mobilenetv2": ["timm/mobilenetv2_100.ra_in1k"],
    "resnet18": ["timm/resnet18.a1_in1k"],
    # a1's weights are over ten times as large as tv's, so the recipe's steps barely move them.
    "resnet50": ["timm/resnet50.tv_in1k", "timm/resnet50.a1_in1k"],
}

# The revision and the SHA-256 of model.safetensors.
HUB_PINS = {
    "timm/mobilenetv2_100.ra_in1k": (
        "5afa12513b048c79b9147a5d210e9bdc50035481",
        "55ea4fb3a96010b933710ebf44fc965b070d5cd054d3f35e44f2d1320b4a714e",
    ),
    "timm/resnet18.a1_in1k": (
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    ),
    "timm/resnet50.tv_in1k": (
        "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
        "5d061a3c593d795bfe682d9b152bafbcf550579873492def3515b46db1189888",
    ),
    "timm/resnet50.a1_in1k": (
        "767268603ca0cb0bfe326fa87277f19c419566ef",
        "773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
    ),
}

_PROBE_TIMEOUT_SECONDS = 3
_FILE_SUFFIXES = (".safetensors", ".pdparams")
_ALLOWED_GLOBALS = {
    "numpy.core.multiarray._reconstruct",
    "numpy._core.multiarray._reconstruct",
    "numpy.ndarray",
    "numpy.dtype",
    "collections.OrderedDict",
    "_codecs.encode",
}

Weights = dict[str, np.ndarray]


def load_imagenet(network: "paddle.nn.Layer", name: str, source: bool | StrPath = True) -> str:
    """Load ImageNet weights into a backbone.

    Args:
        network: a layer with timm's weight keys, which Paddle's ResNets have.
        name: a key of HUB_NAMES.
        source: True for Paddle's own weights or, where its host is unreachable, timm's; a hub name
            such as "timm/resnet18.tv_in1k"; or a .safetensors or .pdparams file.

    Returns:
        The origin of the weights.
    """
    if name not in HUB_NAMES:
        raise make_unknown_name_error("backbone", name, HUB_NAMES)
    if source is True:
        weights, origin = _download_from_paddle(name) or _download_from_hub(*HUB_NAMES[name])
    elif _is_hub_name(source):
        weights, origin = _download_from_hub(str(source))
    else:
        weights, origin = _read_weights(Path(str(source))), str(source)
    state = network.state_dict()
    for key, parameter in state.items():
        if key not in weights or weights[key].shape != tuple(parameter.shape):
            raise FacekpError(
                f"{origin} has no '{key}' of shape {list(parameter.shape)}: give {name} weights"
            )
    network.set_state_dict(_centre_logits({key: weights[key].astype(np.float32) for key in state}))
    return origin


def _centre_logits(weights: Weights) -> Weights:
    """The same class probabilities from logits whose mean is 0.

    Those of timm's resnet50.a1 lie around -9, so Adam's first steps would kill the ReLUs that read them.
    """
    return {
        key: array - array.mean(axis=-1, keepdims=True) if key.startswith("fc.") else array
        for key, array in weights.items()
    }


def _is_hub_name(source: object) -> bool:
    return (
        isinstance(source, str)
        and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source) is not None
        and not source.lower().endswith(_FILE_SUFFIXES)
        and not Path(source).exists()
    )


def _download_from_paddle(name: str) -> tuple[Weights, str] | None:
    if name not in paddle.vision.models.resnet.model_urls:
        return None
    url, checksum = paddle.vision.models.resnet.model_urls[name]
    try:
        if not Path(paddle.utils.download.WEIGHTS_HOME, Path(url).name).exists():
            # Paddle's downloader has no timeout, and would hang behind a firewall.
            urllib.request.urlopen(
                urllib.request.Request(url, method="HEAD"), timeout=_PROBE_TIMEOUT_SECONDS
            ).close()
        path = paddle.utils.download.get_weights_path_from_url(url, checksum)
    except (OSError, RuntimeError):
        return None
    return paddle.load(path, return_numpy=True), url


def _download_from_hub(repository: str, *others: str) -> tuple[Weights, str]:
    from huggingface_hub import hf_hub_download

    revision, checksum = HUB_PINS.get(repository, (None, None))
    try:
        path = Path(hf_hub_download(repository, "model.safetensors", revision=revision))
    except Exception as error:  # the exception types differ between the hub's releases
        if others:
            return _download_from_hub(*others)
        raise FacekpError(
            f"cannot download ImageNet weights from huggingface.co/{repository} ({type(error).__name__}): "
            "check the name and the connection, or set pretrained to a weights file, or to false"
        ) from error
    if checksum and hashlib.sha256(path.read_bytes()).hexdigest() != checksum:
        raise FacekpError(
            f"{path} does not have the SHA-256 pinned for {repository}: delete it and run again"
        )
    return _read_weights(path), f"huggingface.co/{repository}, revision {path.parent.name[:12]}"


def _read_weights(path: Path) -> Weights:
    if not path.is_file():
        raise FacekpError(f"{path}: no such weights file; check the path")
    try:
        if path.suffix.lower() == ".pdparams":
            with path.open("rb") as file:
                return dict(_ArrayUnpickler(file, encoding="latin1").load())
        weights = load_file(path)
    except (SafetensorError, pickle.UnpicklingError, EOFError, TypeError, ValueError) as error:
        raise FacekpError(
            f"{path}: not plain weights ({error}); give a .safetensors or .pdparams file"
        ) from error
    return _convert_timm_weights(weights) if "bn1.running_mean" in weights else weights


def _convert_timm_weights(weights: Weights) -> Weights:
    """The layers have the same names, but for batch norm's statistics; Paddle stores Linear transposed."""
    return {
        key.replace("running_mean", "_mean").replace("running_var", "_variance"): (
            array.T if array.ndim == 2 else array
        )
        for key, array in weights.items()
    }


class _ArrayUnpickler(pickle.Unpickler):
    """A .pdparams file is a pickle, which `paddle.load` would let run code."""

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED_GLOBALS:
            raise pickle.UnpicklingError(f"it would call {module}.{name}")
        return super().find_class(module, name)
