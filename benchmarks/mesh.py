"""`mesh` beside MediaPipe's Face Landmarker, from whole images. Needs benchmarks/requirements.txt.

python benchmarks/mesh.py --data DATA
"""

import numpy as np
import peers
from accuracy import (
    CORNERS,
    create_model_parser,
    get_68_points,
    load_predictor,
    measure_usable_faces,
    read_set,
)
from common import print_table

from paddle_facekp.structures.blendshapes import BLENDSHAPE_NAMES

_COMPARED_BLENDSHAPES = "jawOpen", "eyeBlinkLeft", "eyeBlinkRight", "mouthSmileLeft", "mouthSmileRight"


def find_nearest(meshes: np.ndarray, face: np.ndarray) -> tuple[int, float]:
    """Return the index and corner NME of the mesh that fits the 68 labelled points of `face` best."""
    errors = np.linalg.norm(meshes[:, peers.MESH_CORNERS] - face[CORNERS], axis=2).mean(axis=1)
    errors = np.append(errors / np.linalg.norm(face[36] - face[45]), np.inf)
    return int(errors.argmin()), errors.min()


def main() -> None:
    options = create_model_parser(__doc__).parse_args()
    predictor = load_predictor(options, (options.model or ["mesh"])[0], 478)
    landmarker = peers.create_landmarker(options.data / "mediapipe/face_landmarker.task", max_faces=25)
    rows = [
        [
            "set",
            "faces that both find",
            "corner NME",
            "MediaPipe's",
            "distance to its mesh",
            *_COMPARED_BLENDSHAPES,
        ]
    ]
    for name in "common", "Indoor", "WFLW":
        labels, errors, blendshapes = read_set(options, name), [], []
        for index, face in enumerate(get_68_points(labels)):
            faces = predictor(image := labels.load_image(index))
            meshes, scores = landmarker(image)
            (own, own_error), (peer, peer_error) = (
                find_nearest(faces.points, face),
                find_nearest(meshes, face),
            )
            if max(own_error, peer_error) < 0.25:
                distance = np.linalg.norm(faces.points[own] - meshes[peer], axis=1).mean()
                errors.append(
                    [own_error, peer_error, distance / np.linalg.norm(meshes[peer, 33] - meshes[peer, 263])]
                )
                blendshapes.append([faces.blendshape_scores[own], scores[peer]])
        pairs = np.transpose(blendshapes, (2, 1, 0))
        correlations = [
            np.corrcoef(pairs[BLENDSHAPE_NAMES.index(key)])[0, 1] for key in _COMPARED_BLENDSHAPES
        ]
        rows.append(
            [name, len(errors), *(f"{x:.2f}" for x in (*100 * np.mean(errors, axis=0), *correlations))]
        )
    print_table(rows)
    usable = measure_usable_faces(options, lambda image: landmarker(image)[0][:, peers.MESH_CORNERS])
    print_table([["", "MediaPipe"], *usable])


if __name__ == "__main__":
    main()
