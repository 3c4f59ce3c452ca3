"""Compare Paddle's ResNets, filled by `load_imagenet`, with timm's own on the sample photo.

PyTorch gets an environment of its own:

    python -m venv .venv-timm
    .venv-timm/bin/pip install torch numpy pillow pyyaml safetensors huggingface_hub
    .venv-timm/bin/pip install --no-deps timm
    python benchmarks/timm_conversion.py .venv-timm/bin/python
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np

from paddle_facekp.backend import paddle
from paddle_facekp.images import read_image, sample_photo
from paddle_facekp.models.pretrained import load_imagenet

HUB_NAMES = ["timm/resnet18.a1_in1k", "timm/resnet50.tv_in1k", "timm/resnet50.a1_in1k"]
TOLERANCE = 1e-3

TIMM_SCRIPT = """
import sys
from unittest.mock import MagicMock
import numpy as np, torch

# timm imports torchvision, but its ResNets use none of it.
for part in "", ".ops", ".ops.misc", ".transforms", ".transforms.functional", ".datasets":
    sys.modules["torchvision" + part] = MagicMock(FrozenBatchNorm2d=type("Unused", (), {}))
import timm

directory, *names = sys.argv[1:]
images = torch.from_numpy(np.load(f"{directory}/images.npy"))
with torch.no_grad():
    logits = [timm.create_model(f"hf-hub:{name}", pretrained=True).eval()(images).numpy() for name in names]
np.save(f"{directory}/logits.npy", logits)
"""


def main(timm_python: str) -> None:
    image = cv2.resize(read_image(sample_photo()), (224, 224), interpolation=cv2.INTER_AREA) / 255
    images = ((image - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1)[None].astype("f4")
    with tempfile.TemporaryDirectory() as directory:
        np.save(Path(directory, "images.npy"), images)
        subprocess.run([timm_python, "-c", TIMM_SCRIPT, directory, *HUB_NAMES], check=True)
        timm_logits = np.load(Path(directory, "logits.npy"))

    print("| weights | largest logit | largest difference | class, timm | class, Paddle |")
    print("| --- | --- | --- | --- | --- |")
    for hub_name, expected in zip(HUB_NAMES, timm_logits, strict=True):
        name = Path(hub_name).stem
        network = getattr(paddle.vision.models, name)()
        load_imagenet(network, name, hub_name)
        network.eval()
        logits = network(paddle.to_tensor(images)).numpy()
        difference = np.abs(logits - (expected - expected.mean())).max()  # load_imagenet centres them
        classes = f"{expected.argmax()} | {logits.argmax()}"
        print(f"| {hub_name} | {np.abs(expected).max():.2f} | {difference:.1e} | {classes} |")
        if not difference < TOLERANCE:
            sys.exit(f"{hub_name} differs from timm by more than {TOLERANCE}")


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) == 2 else sys.exit(__doc__))
