"""A name-to-object table whose entries are imported on first use."""

from collections.abc import Iterator
from importlib import import_module
from typing import Generic, TypeVar

from .errors import make_unknown_name_error

T = TypeVar("T")


class Registry(Generic[T]):
    """Maps names to objects given as "module:attribute", so that listing the names imports nothing.

    Args:
        kind: the noun for an entry in error messages, such as "head".
        package: the package that the modules are relative to.
        entries: "module:attribute" by name, in iteration order.
    """

    def __init__(self, kind: str, package: str, entries: dict[str, str]) -> None:
        self._kind, self._package, self._entries = kind, package, entries

    def __getitem__(self, name: str) -> T:
        if name not in self._entries:
            raise make_unknown_name_error(self._kind, name, self._entries)
        module, attribute = self._entries[name].split(":")
        return getattr(import_module(module, self._package), attribute)

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)
