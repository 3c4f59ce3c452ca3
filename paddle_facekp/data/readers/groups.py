"""Inferring which images show one person or video, where the label file does not say."""

import os
import re
from collections import Counter
from collections.abc import Sequence

_NUMBERED_NAME = re.compile(r"(.+?)[ _-]+\d+\.\w+")


def infer_groups(images: Sequence[str]) -> list[str]:
    """Return each image's directory (alice/1.jpg), else its name's prefix (alice_1.jpg), else its path."""
    parts = {image: image.rpartition(os.sep) for image in images}
    directories = [directory for directory, _, _ in parts.values()]
    if _is_discriminative(directories):
        root = os.path.commonpath([directory + os.sep for directory in set(directories)])
        return [parts[image][0][len(root.rstrip(os.sep)) + 1 :] for image in images]
    prefixes = {
        image: match[1] if (match := _NUMBERED_NAME.fullmatch(name)) else image
        for image, (_, _, name) in parts.items()
    }
    return (
        [prefixes[image] for image in images] if _is_discriminative(list(prefixes.values())) else list(images)
    )


def _is_discriminative(groups: list[str]) -> bool:
    """A prefix that most images share, as in IMG_0001, identifies no person."""
    sizes = Counter(groups).values()
    return len(sizes) >= 3 and 2 * max(sizes) <= len(groups)
