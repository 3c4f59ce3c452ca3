"""MATLAB files, one face per file, as in 300W-LP and AFLW2000-3D."""

from pathlib import Path

import numpy as np

from ...utils.errors import FacekpError
from ..annotations import Annotations
from ..readers.sidecar import build_sidecar_annotations
from ..readers.source import LabelSource
from . import LabelFormat

# In order of preference: AFLW2000-3D has 21 points in pt2d and 68 in pt3d_68.
_VARIABLES = ("pt3d_68", "pts_2d", "pt2d", "landmarks", "keypoints", "points", "pts")
_OTHER_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".xml")


def is_mat(source: LabelSource) -> bool:
    """In a directory, a .mat file without points must not hide the label file beside it."""
    try:
        _read_points(source.files[0])
    except FacekpError:
        return not any(file.suffix.lower() in _OTHER_SUFFIXES for file in source.path.parent.iterdir())
    return True


def read_mat(source: LabelSource) -> Annotations:
    files = source.files
    if source.path.is_file():  # one face is no data set: the file stands for its directory
        siblings = sorted(source.path.parent.iterdir())
        files = [file for file in siblings if file.suffix.lower() == ".mat" and not file.name.startswith(".")]
    return build_sidecar_annotations(source, {file: _read_points(file) for file in files})


def _read_points(file: Path) -> np.ndarray:
    from scipy.io import loadmat

    try:
        variables = {name.lower(): value for name, value in loadmat(file).items() if name[0] != "_"}
    except Exception as error:  # SciPy raises many types for damaged files
        raise FacekpError(f"{file} is not a MAT 5 file ({error}): save it with `save -v7`") from error
    arrays = {
        name: value
        for name, value in variables.items()
        if isinstance(value, np.ndarray) and value.dtype.kind in "iuf" and value.ndim == 2
        if min(value.shape) == 2 or (min(value.shape) == 3 and name in _VARIABLES)
    }
    names = [name for name in _VARIABLES if name in arrays][:1] or list(arrays)
    if len(names) != 1:
        raise FacekpError(
            f"{file} has the variables {', '.join(variables) or '(none)'}: expected one face per file, "
            "as a 2xK or Kx2 array named pt2d or landmarks"
        )
    array = arrays[names[0]].astype(float)
    return (array.T if array.shape[0] < array.shape[1] and array.shape[1] > 2 else array)[:, :2]


FORMAT = LabelFormat((".mat",), is_mat, read_mat, is_multi_file=True)
