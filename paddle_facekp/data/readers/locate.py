"""Finding the image files that labels refer to."""

import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from pathlib import Path

from ...images import IMAGE_SUFFIXES
from ...utils.errors import FacekpError
from .source import LabelSource

_SAMPLE_SIZE = 24
_LABEL_DIRECTORY = re.compile("^(anno|label)|(annot(ation)?|label|landmark)s?$", re.I)
_SPLIT_NAME = re.compile(r"(?<![a-z])(?:train(?:ing)?|val(?:id(?:ation)?)?|test(?:ing)?)\d*(?![a-z\d])")
_OUTPUT_DIRECTORY = re.compile(r"out(-\d+)?")  # the default of `infer` and `sticker`: altered copies


class ImageIndex:
    """Looks up image files with one listing per directory.

    Args:
        rename: gives a second name to try for a file that is not found.
    """

    def __init__(self, rename: Callable[[str], str] | None = None) -> None:
        self._rename = rename
        self._listings: dict[tuple[Path, str], set[str]] = {}
        self._names_by_key: dict[tuple[Path, str], dict[str, str]] = {}

    def find_image(self, directory: Path, relative_path: str) -> str | None:
        """Return `relative_path` as spelled in `directory`, or None. Case and suffix may be left open."""
        head, slash, name = relative_path.rpartition("/")
        parent = (directory, head + slash)
        if parent not in self._listings:
            try:
                names = os.listdir(os.path.join(*parent))
            except (OSError, ValueError):
                names = []
            self._listings[parent] = {n for n in names if n[n.rfind(".") :].lower() in IMAGE_SUFFIXES}
        listing = self._listings[parent]
        if name in listing or not listing:
            return relative_path if listing else None
        if parent not in self._names_by_key:
            names = sorted(listing, reverse=True)
            self._names_by_key[parent] = {_get_key(key): n for n in names for key in (n[: n.rfind(".")], n)}
        match = self._names_by_key[parent].get(_get_key(name))
        if match is None and self._rename:
            match = self._names_by_key[parent].get(_get_key(self._rename(name)))
        return match and head + slash + match

    def find_sidecar_image(self, source: LabelSource, label_file: Path, names: Sequence[str]) -> Path:
        """Find the image of a per-image label file.

        Args:
            source: the set that `label_file` belongs to.
            label_file: the label file.
            names: relative image paths or stems, in order of preference.

        Returns:
            The absolute path; of a missing image, the path where it was expected.
        """
        home = Path(os.path.abspath(label_file)).parent
        if source.image_directory:
            root = source.path if source.path.is_dir() else source.path.parent
            subdirectory = os.path.relpath(home, root)
            directories = [source.image_directory / subdirectory, source.image_directory]
        else:
            directories = [home]
            for index in reversed(range(max(1, len(home.parts) - 3), len(home.parts))):
                if _LABEL_DIRECTORY.search(home.parts[index]):  # labels/train belongs to images/train
                    directories.append(Path(*home.parts[:index], "images", *home.parts[index + 1 :]))
            directories += [home / "images", home.parent / "images"]
        for name in names:
            for directory in directories:
                if match := self.find_image(directory, name):
                    return Path(os.path.abspath(directory / match))
        has_suffix = Path(names[0]).suffix.lower() in IMAGE_SUFFIXES
        return Path(os.path.abspath(directories[0] / (names[0] if has_suffix else f"{names[0]}.jpg")))


def locate_images(
    source: LabelSource, names: Sequence[str], rename: Callable[[str], str] | None = None
) -> list[Path]:
    """Resolve the image paths of a label file, all in one directory.

    Args:
        source: the label file, and the image directory if the user gave one.
        names: the paths as written. Those of another machine lose leading directories until they exist.
        rename: see `ImageIndex`.

    Returns:
        One absolute path for each name, also for a missing file.
    """
    names = [name.strip().replace("\\", "/") for name in names]
    unique_names, index = list(dict.fromkeys(names)), ImageIndex(rename)
    directory, depth = _choose_directory(
        source, unique_names[:: len(unique_names) // _SAMPLE_SIZE + 1], index
    )
    root = Path(os.path.abspath(directory))
    tails = {name: name.split("/", depth)[-1] for name in unique_names}
    if len(set(tails.values())) < len(tails):
        raise FacekpError(
            f"{source.path}: its directories are not under {root}, and without them images have "
            "the same name: give the image directory with --images"
        )
    paths = {name: root / (index.find_image(root, tail) or tail) for name, tail in tails.items()}
    return [Path(os.path.normpath(paths[name])) if ".." in name else paths[name] for name in names]


def _choose_directory(source: LabelSource, sample: list[str], index: ImageIndex) -> tuple[Path, int]:
    """Return the image directory, and how many leading directories to remove from each name."""
    home = Path(os.path.abspath(source.path)).parent
    preferred = [source.image_directory] if source.image_directory else [home, home / "images"]
    nearby = [] if source.image_directory else _list_nearby_directories(home)
    depths = range(max((name.count("/") for name in sample), default=0) + 1)
    for min_count in (len(sample) // 2 + 1, 1):
        for depth in depths:
            tails = [name.split("/", depth)[-1] for name in sample]
            matches = []
            for directory in preferred + nearby:
                if sum(index.find_image(directory, tail) is not None for tail in tails) >= min_count:
                    if directory in preferred:
                        return directory, depth
                    matches.append(directory)
            split_names = _SPLIT_NAME.findall(source.path.stem.lower())
            matches = [match for match in matches if match.name.lower() in split_names] or matches
            if len(matches) > 1:
                raise FacekpError(
                    f"{source.path}: both {matches[0]} and {matches[1]} contain its images: "
                    "choose with --images (data.images in a config)"
                )
            if matches and _OUTPUT_DIRECTORY.fullmatch(matches[0].name):
                raise FacekpError(
                    f"{source.path}: its images are only in {matches[0]}, which may contain drawn or blurred "
                    "copies: give the image directory with --images (data.images in a config)"
                )
            if matches:
                return matches[0], depth
    return preferred[0], 0


def _list_nearby_directories(home: Path) -> list[Path]:
    nearby = [*_list_subdirectories(home), *_list_subdirectories(home / "images")]
    if _LABEL_DIRECTORY.search(home.name):
        parent = home.parent
        nearby += [parent, *_list_subdirectories(parent), *_list_subdirectories(parent / "images")]
    elif _LABEL_DIRECTORY.search(home.parent.name):  # WFLW keeps its lists two levels down
        nearby += _list_subdirectories(home.parent.parent)
    return [directory for directory in dict.fromkeys(nearby) if directory not in (home, home / "images")]


def _list_subdirectories(directory: Path) -> list[Path]:
    try:
        with os.scandir(directory) as entries:
            return sorted(Path(entry) for entry in entries if entry.is_dir() and entry.name[0] != ".")
    except OSError:
        return []


def _get_key(name: str) -> str:
    """Windows and macOS ignore case and Unicode form, and copies of DrivFace lose the space in "f .jpg"."""
    return unicodedata.normalize("NFC", name).casefold().replace(" .", ".").strip()
