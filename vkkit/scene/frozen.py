"""Frozen dataclasses whose arrays can still be changed in place."""

from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)


def changeable_in_place(cls: Class) -> Class:
    """`scene.means += 1` changes the array and then assigns it to its own field. This lets that assignment pass."""
    refuse = cls.__setattr__

    def assign(self: Any, name: str, value: Any) -> None:
        if name not in vars(self) or value is not vars(self)[name]:
            refuse(self, name, value)  # type: ignore[call-arg]

    cls.__setattr__ = assign  # type: ignore[method-assign, assignment]
    return cls
