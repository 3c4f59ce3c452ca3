"""Draw the images in docs/images with the bundled models. Needs Paddle and scikit-image."""

import tempfile
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from skimage import data

from paddle_facekp import Predictor
from paddle_facekp.images import read_image, sample_photo
from paddle_facekp.models.card import find_model
from paddle_facekp.models.factory import load_network
from paddle_facekp.models.inspection import feature_maps, filters, has_filters
from paddle_facekp.structures.affine import get_affine_matrix, get_resize_matrix, warp_image
from paddle_facekp.structures.schemes import get_scheme
from paddle_facekp.viz import add_stickers, draw_faces, draw_gaze, draw_pose, grid
from paddle_facekp.viz.features import draw_feature_maps, draw_filters
from paddle_facekp.viz.scheme_map import plot_scheme
from paddle_facekp.viz.stickers import list_sticker_names

OUTPUT_DIRECTORY = Path(__file__).parents[1] / "docs" / "images"


def save_image(name: str, pixels: np.ndarray) -> None:
    image = Image.fromarray(pixels)
    if name.endswith(".png"):
        image.quantize(48).save(OUTPUT_DIRECTORY / name, optimize=True)
    else:
        image.save(OUTPUT_DIRECTORY / name, quality=85, optimize=True)


def draw_scheme_maps() -> np.ndarray:
    with tempfile.TemporaryDirectory() as directory:
        paths = [Path(directory, f"{name}.png") for name in (5, 15, 68, 98)]
        for path in paths:
            plot_scheme(get_scheme(path.stem), path)
        return grid(paths)


def draw_first_layer(predictor: Predictor, crop: np.ndarray) -> np.ndarray:
    network = load_network(find_model("fast"))
    layer = next(
        name
        for name, sublayer in network.named_sublayers()
        if not sublayer.sublayers() and has_filters(network, name)
    )
    network_input = predictor.card.preprocessing.normalize(crop[None])[0]
    maps = draw_feature_maps(feature_maps(network, layer, network_input), crop)
    kernels = draw_filters(filters(network, layer))
    scale = len(maps) / len(kernels)
    return np.hstack([cv2.resize(kernels, (round(scale * kernels.shape[1]), len(maps))), maps])


def draw_overview(predictor: Predictor, mesh_predictor: Predictor) -> np.ndarray:
    """Draw two public-domain portraits, one of them rolled: with 68 points and the mesh, then stickers."""
    first = warp_image(data.astronaut(), get_affine_matrix(228, 128, 230, 300), 300)
    second = warp_image(read_image(sample_photo()), get_affine_matrix(262, 215, 340, 300, 0.25), 300)
    first_faces, second_faces = predictor(first)[0], mesh_predictor(second)[0]
    return np.hstack(
        [
            draw_faces(first, first_faces),
            draw_faces(second, second_faces),
            add_stickers(first, first_faces, "sunglasses"),
            add_stickers(second, second_faces, "spring_festival"),
        ]
    )


def main() -> None:
    predictor, mesh_predictor = Predictor(), Predictor("mesh")
    save_image("schemes.png", draw_scheme_maps())
    save_image("overview.jpg", draw_overview(predictor, mesh_predictor))
    portrait = warp_image(data.astronaut(), get_resize_matrix(1.3, 1.3, 110, 0), (300, 320))
    faces, mesh, names = predictor(portrait), mesh_predictor(portrait), list_sticker_names()
    save_image("stickers.jpg", grid([add_stickers(portrait, faces, name) for name in names], 4, names))
    views = [draw_faces(portrait, faces, boxes=True), draw_faces(portrait, mesh)]
    save_image("drawing.jpg", grid([*views, draw_pose(portrait, faces), draw_gaze(portrait, mesh)], 4))
    crop = faces.aligned(predictor.card.preprocessing.size, 0.125)[0]
    save_image("inspect.jpg", draw_first_layer(predictor, crop))


if __name__ == "__main__":
    main()
