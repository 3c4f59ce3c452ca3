"""Point schemes: names, regions, mirror pairs and the two points that normalise errors."""

import re
import unicodedata
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from ..files import StrPath
from ..utils.errors import FacekpError, make_unknown_name_error

_BUILTIN_DIRECTORY = Path(__file__).parent / "builtin_schemes"
# Every YAML file in the directory is a built-in scheme, named by its stem.
BUILTIN_SCHEMES = tuple(
    sorted((path.stem for path in _BUILTIN_DIRECTORY.glob("*.yaml")), key=lambda name: (len(name), name))
)
MAX_POINTS = 10_000
_YAML_KEYS = ("name", "names", "count", "mirror", "normalizer", "regions", "contours", "subsets")


@dataclass(frozen=True)
class Scheme:
    """The meaning of a face's points. Left and right are the subject's own.

    Args:
        name: the scheme's name.
        names: one unique name for each point.
        mirror: for each point, the index of its counterpart in a flipped image. None disables flips.
        normalizer: the two points whose distance divides NME, the one on the image's left first.
        regions: point indices by region name.
        contours: the polylines to draw; a closed one repeats its first index.
        subsets: by the name of a built-in scheme, the indices of that scheme's points in this one.
    """

    name: str
    names: tuple[str, ...]
    mirror: tuple[int, ...] | None = None
    normalizer: tuple[int, int] | None = None
    regions: dict[str, tuple[int, ...]] = field(default_factory=dict, hash=False)
    contours: tuple[tuple[int, ...], ...] = ()
    subsets: dict[str, tuple[int, ...]] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        if len(set(self.names)) != len(self):
            duplicate = next(name for name in self.names if self.names.count(name) > 1)
            raise FacekpError(f"two points are named '{duplicate}': point names must be unique")
        index_lists = (*self.regions.values(), *self.contours, *self.subsets.values())
        for indices in (self.mirror or (), self.normalizer or (), *index_lists):
            for index in indices:
                if index not in range(len(self)):
                    raise FacekpError(f"point index {index} is out of the range 0 to {len(self) - 1}")
        if self.mirror is not None and (
            len(self.mirror) != len(self) or [self.mirror[i] for i in self.mirror] != list(range(len(self)))
        ):
            raise FacekpError("a point is in more than one mirror pair")
        if self.normalizer is not None and (len(self.normalizer) != 2 or len(set(self.normalizer)) != 2):
            raise FacekpError(f"normalizer must be two different points, got {list(self.normalizer)}")

    def __len__(self) -> int:
        return len(self.names)

    @property
    def is_numbered(self) -> bool:
        """Whether the points have only their indices as names."""
        return all(name == str(index) for index, name in enumerate(self.names))

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON values."""
        fields = {
            "name": self.name,
            "names": list(self.names),
            "mirror": None if self.mirror is None else list(self.mirror),
            "normalizer": None if self.normalizer is None else list(self.normalizer),
            "regions": {region: list(indices) for region, indices in self.regions.items()},
            "contours": [list(contour) for contour in self.contours],
        }
        if self.subsets:
            fields["subsets"] = {name: list(indices) for name, indices in self.subsets.items()}
        return fields

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> "Scheme":
        """Invert `to_dict`."""
        mirror, normalizer = fields.get("mirror"), fields.get("normalizer")
        return cls(
            fields["name"],
            tuple(fields["names"]),
            None if mirror is None else tuple(mirror),
            None if normalizer is None else tuple(normalizer),
            {region: tuple(indices) for region, indices in fields.get("regions", {}).items()},
            tuple(tuple(contour) for contour in fields.get("contours", ())),
            {name: tuple(indices) for name, indices in fields.get("subsets", {}).items()},
        )


def make_numbered_scheme(point_count: int) -> Scheme:
    """Return a scheme of `point_count` points of unknown meaning."""
    return Scheme(f"numbered-{point_count}", tuple(map(str, range(point_count))))


def get_scheme(spec: Scheme | StrPath | int) -> Scheme:
    """Resolve a scheme.

    Args:
        spec: a Scheme, the name of a built-in one (68 or "68"), or the path of a YAML file.

    Returns:
        The scheme.
    """
    if isinstance(spec, Scheme):
        return spec
    if str(spec) in BUILTIN_SCHEMES:
        return _read_builtin_scheme(str(spec))
    path = Path(str(spec))
    if not path.is_file():
        raise FacekpError(f"no point scheme '{spec}': give {', '.join(BUILTIN_SCHEMES)} or a YAML file")
    return _read_scheme(path)


def find_builtin_scheme(scheme: Scheme) -> Scheme | None:
    """Return the built-in scheme with the name and the point names of `scheme`, or None.

    An equal point count is not sufficient: a custom scheme may order its points differently.
    """
    if scheme.name in BUILTIN_SCHEMES and (builtin := get_scheme(scheme.name)).names == scheme.names:
        return builtin
    return None


def normalize_point_name(name: str) -> str:
    """Return the key under which `noseTip`, `Nose tip` and `nose_tip` are the same point."""
    words = re.sub(r"[\s_.-]+", "_", unicodedata.normalize("NFKC", name).casefold())
    return re.sub(r"(?<!\d)_|_(?!\d)", "", words)  # 1_11 is not 11_1


@cache
def _read_builtin_scheme(name: str) -> Scheme:
    return _read_scheme(_BUILTIN_DIRECTORY / f"{name}.yaml")


def _read_scheme(path: Path) -> Scheme:
    import yaml  # Lazy: a model's JSON contains its scheme, so inference needs no YAML.

    try:
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
        return _parse_scheme(yaml.load(path.read_bytes(), loader), path.stem)
    except (yaml.YAMLError, FacekpError) as error:
        raise FacekpError(f"{path}: {' '.join(str(error).split())}") from error


def _require_list(value: object, key: str) -> list[Any]:
    if not isinstance(value, list):
        raise FacekpError(f"'{key}' must be a list in [brackets], got {value!r}")
    return value


def _parse_scheme(fields: object, default_name: str) -> Scheme:
    if not isinstance(fields, dict) or not ("names" in fields or isinstance(fields.get("count"), int)):
        raise FacekpError("a scheme needs 'names', a list of its points, or 'count', their number")
    if fields.get("count", 1) not in range(1, MAX_POINTS + 1):
        raise FacekpError(f"'count' must be an integer from 1 to {MAX_POINTS:,}, got {fields['count']!r}")
    for key in fields:
        if key not in _YAML_KEYS:
            raise make_unknown_name_error("key", key, _YAML_KEYS)
    values = _require_list(fields["names"], "names") if "names" in fields else range(fields["count"])
    names = tuple(map(str, values))
    if fields.get("count", len(names)) != len(names):
        raise FacekpError(f"'count' is {fields['count']} but there are {len(names)} names")
    index_by_name = {name: index for index, name in enumerate(names)}

    def parse_index(point: object) -> int:
        if str(point) in index_by_name:
            return index_by_name[str(point)]
        if type(point) is int and 0 <= point < len(names):
            return point
        raise make_unknown_name_error("point", point, names)

    def parse_indices(points: object, key: str) -> list[int]:
        return [parse_index(point) for point in _require_list(points, key)]

    def parse_mapping(key: str) -> dict[str, list[int]]:
        mapping = fields.get(key) or {}
        if not isinstance(mapping, dict):
            raise FacekpError(f"'{key}' must map each name to a list of points, got {mapping!r}")
        return {str(name): parse_indices(points, name) for name, points in mapping.items()}

    mirror = None
    if fields.get("mirror") is not None:
        mirror = list(range(len(names)))
        for pair in _require_list(fields["mirror"], "mirror"):
            indices = parse_indices(pair, "mirror")
            if len(indices) != 2 or any(mirror[index] not in indices for index in indices):
                raise FacekpError(f"mirror pair {pair} must be two points that are in no other pair")
            mirror[indices[0]], mirror[indices[1]] = indices[1], indices[0]
    subsets = parse_mapping("subsets")
    for name, indices in subsets.items():
        if name not in BUILTIN_SCHEMES:
            raise make_unknown_name_error("scheme in 'subsets'", name, BUILTIN_SCHEMES)
        if len(indices) != len(get_scheme(name)):
            raise FacekpError(f"subset '{name}' must list {len(get_scheme(name))} points, got {len(indices)}")
    normalizer, contours = fields.get("normalizer"), _require_list(fields.get("contours", []), "contours")
    return Scheme.from_dict(
        {
            "name": str(fields.get("name", default_name)),
            "names": names,
            "mirror": mirror,
            "normalizer": None if normalizer is None else parse_indices(normalizer, "normalizer"),
            "regions": parse_mapping("regions"),
            "contours": [parse_indices(contour, "contours") for contour in contours],
            "subsets": subsets,
        }
    )
