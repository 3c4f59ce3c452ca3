"""A model's predictions as labels, for manual correction."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from ..structures.faces import Faces
from ..utils.errors import FacekpError
from ..utils.parallel import map_in_order
from .annotations import Annotations
from .readers.assemble import assemble_annotations


def prelabel_images(
    images: Sequence[Path], predict: Callable[[Path], Faces]
) -> tuple[Annotations, list[str]]:
    """Label images with a model.

    Args:
        images: the image files.
        predict: a Predictor.

    Returns:
        The faces, and an error message for each unreadable image.
    """

    def try_predict(image: Path) -> Faces | str:
        try:
            return predict(image)
        except FacekpError as error:
            return str(error)

    points_by_image, errors, scheme = {}, [], None
    results = tqdm(
        map_in_order(try_predict, images), total=len(images), unit="image", leave=False, disable=None
    )
    for image, result in zip(images, results, strict=True):
        if isinstance(result, str):
            errors.append(result)
        else:
            points_by_image[Path(os.path.abspath(image))] = result.points.astype(float).round(2)
            scheme = result.scheme
    if not points_by_image:
        raise FacekpError(errors[0] if errors else "there are no images to label")
    face_images = [image for image, points in points_by_image.items() for _ in points]
    points = np.concatenate(list(points_by_image.values()))
    return assemble_annotations(Path(), face_images, points, scheme, all_images=list(points_by_image)), errors
