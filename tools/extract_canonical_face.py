"""Write structures/templates/canonical_face.npz from MediaPipe's Face Landmarker. Needs mediapipe 0.10.21.

python tools/extract_canonical_face.py face_landmarker.task
"""

import argparse
import zipfile
from pathlib import Path

import numpy as np
from mediapipe.tasks.cc.vision.face_geometry.proto.geometry_pipeline_metadata_pb2 import (
    GeometryPipelineMetadata,
)

OUTPUT_PATH = Path(__file__).parents[1] / "paddle_facekp/structures/templates/canonical_face.npz"
EYE_CORNER_INDICES = [33, 133], [362, 263]
PUPIL_OFFSETS_MM = (-1.0, -1.8, -3.0), (1.0, -1.8, -3.0)  # from the midpoint of the corners
IRIS_OFFSETS_MM = 5.85 * np.array([[0, 0, 0], [1, 0, 0], [0, -1, 0], [-1, 0, 0], [0, 1, 0]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", type=Path)
    with zipfile.ZipFile(parser.parse_args().task) as task:
        contents = task.read("geometry_pipeline_metadata_landmarks.binarypb")
    metadata = GeometryPipelineMetadata.FromString(contents)

    # From centimetres with y up and z towards the camera, to millimetres with y down and z away from it.
    vertices = np.reshape(metadata.canonical_mesh.vertex_buffer, (-1, 5))[:, :3] * (10, -10, -10)
    # The canonical mesh has no irises: centre a disc of the mean adult size in each eye.
    irises = [
        vertices[indices].mean(axis=0) + offset + IRIS_OFFSETS_MM
        for indices, offset in zip(EYE_CORNER_INDICES, PUPIL_OFFSETS_MM, strict=True)
    ]
    vertices = np.concatenate([vertices, *irises])
    weights = np.zeros(len(vertices))
    for entry in metadata.procrustes_landmark_basis:
        weights[entry.landmark_id] = entry.weight
    np.savez_compressed(
        OUTPUT_PATH,
        vertices=vertices.astype(np.float32),
        triangles=np.reshape(metadata.canonical_mesh.index_buffer, (-1, 3)).astype(np.int16),
        weights=weights.astype(np.float32),
    )


if __name__ == "__main__":
    main()
