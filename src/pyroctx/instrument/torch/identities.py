"""Facts about the program's objects, which keep none of them alive."""

import weakref
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

_T = TypeVar("_T")


class ById(Generic[_T]):
    """A weak dictionary that goes by identity, since a module need not be hashable."""

    def __init__(self) -> None:
        self.values: dict[int, _T] = {}
        self._references: dict[int, weakref.ref[Any]] = {}

    def __setitem__(self, item: object, value: _T) -> None:
        key = id(item)
        if key not in self._references:
            self._references[key] = weakref.ref(item, lambda _: self.forget(key))
        self.values[key] = value

    def __contains__(self, item: object) -> bool:
        return id(item) in self.values

    def __iter__(self) -> Iterator[Any]:
        alive = [reference() for reference in self._references.copy().values()]
        return (item for item in alive if item is not None)

    def get(self, item: object) -> _T | None:
        return self.values.get(id(item))

    def find(self, key: int) -> Any:
        """The object with this id, or None."""
        reference = self._references.get(key)
        return reference() if reference else None

    def forget(self, key: int) -> None:
        self.values.pop(key, None)
        self._references.pop(key, None)
