"""Parses config files and `key=value` overrides into nested dicts.

Scalars stay text here, and the schema converts them: YAML itself would read `0106` as the number 70.
"""

import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import yaml

from ..files import StrPath
from ..utils.errors import FacekpError, make_unknown_name_error

RECIPE_DIRECTORY = Path(__file__).parents[1] / "configs"
BASE_KEY = "_base_"
_MAX_VALUE_COUNT = 100_000  # after expanding YAML aliases
_NON_KEY_INTERPOLATION = re.compile(r"\$\{(?![\w.]+\})")


def find_recipe(name_or_file: StrPath, directory: Path = Path()) -> Path:
    """Return the YAML file relative to `directory`, or else the bundled recipe of that name."""
    path, recipes = Path(name_or_file), {file.stem: file for file in sorted(RECIPE_DIRECTORY.glob("*.yaml"))}
    if (directory / path).is_file():
        return directory / path
    if path.stem in recipes and str(path.parent) in (".", "configs"):
        return recipes[path.stem]
    raise make_unknown_name_error("config", name_or_file, recipes)


def read_config_layers(path: Path, children: tuple[Path, ...] = ()) -> list[tuple[str, dict[str, Any]]]:
    """Return (file name, settings) for each `_base_` of `path`, recursively, and then for `path`."""
    if path.resolve() in children:
        raise FacekpError(f"{path}: {BASE_KEY} refers back to this file; remove the cycle")
    try:
        settings = _parse_yaml(path.read_text(encoding="utf-8-sig"), (), str(path))
    except (UnicodeDecodeError, OSError) as error:
        raise FacekpError(f"{path}: not a YAML config: {error}") from error
    if not settings:
        raise FacekpError(f"{path} is empty: write settings into it, or omit -c")
    if not isinstance(settings, dict):
        raise FacekpError(f"{path}: a config consists of 'key: value' lines")
    bases = settings.pop(BASE_KEY, None) or []
    layers = []
    for base in bases if isinstance(bases, list) else [bases]:
        layers += read_config_layers(find_recipe(str(base), path.parent), (*children, path.resolve()))
    return [*layers, (str(path), settings)]


def parse_override(override: str, list_keys: Collection[str], text_keys: Collection[str]) -> dict[str, Any]:
    """Parse `key=value`. An unquoted value of `text_keys` is literal, except a list for `list_keys`."""
    key, _, text = override.partition("=")
    parts, yaml_prefixes = tuple(key.split(".")), "'\"[{" if key in list_keys else "'\""
    value: Any
    if key in text_keys and text not in ("", "null") and text[0] not in yaml_prefixes:
        value = _check_interpolations(text, parts, "the command line")
    else:
        value = _parse_yaml(text, parts, override)
    for part in reversed(parts):
        value = {part: value}
    return dict(value)


def _parse_yaml(text: str, key: tuple[str, ...], source: str) -> Any:
    value_count = 0

    def convert_node(node: yaml.Node, key: tuple[str, ...]) -> Any:
        nonlocal value_count
        if (value_count := value_count + 1) > _MAX_VALUE_COUNT:
            raise FacekpError(f"{source}: more than {_MAX_VALUE_COUNT} values; shorten it")
        if isinstance(node, yaml.SequenceNode):
            return [convert_node(item, key) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            names = [str(name.value) for name, _ in node.value]
            if len(set(names)) < len(names):
                raise FacekpError(f"{source}: the key '{max(names, key=names.count)}' is repeated; keep one")
            loader.flatten_mapping(node)
            return {str(name.value): convert_node(item, (*key, name.value)) for name, item in node.value}
        assert isinstance(node, yaml.ScalarNode)
        if node.tag.endswith(":null"):
            return None
        # The schema has no types for the arguments of a network, nor for `pretrained`.
        if (
            key[:1] == ("model",)
            and not node.style
            and re.fullmatch(r"[-+]?[\d.]*\d[eE][-+]?\d+", node.value)
        ):
            return float(node.value)
        if not node.tag.endswith(":str") and (
            key[:1] == ("model",) or (key == ("pretrained",) and node.tag.endswith(":bool"))
        ):
            return loader.construct_object(node)
        return _check_interpolations(node.value, key, source)

    try:
        loader = yaml.SafeLoader(text)
        root = loader.get_single_node()
        return None if root is None else convert_node(root, key)
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise FacekpError(f"{source}: not valid YAML: {' '.join(str(error).split())}") from error


def _check_interpolations(text: str, key: tuple[str, ...], source: str) -> str:
    # OmegaConf's resolvers, such as oc.env, would copy the user's environment into model.json.
    if _NON_KEY_INTERPOLATION.search(text):
        raise FacekpError(
            f"{source}: {'.'.join(key)}: only config keys interpolate, as in ${{data.root}}; "
            f"replace {text} with its value"
        )
    return text
