"""A quicker way to make the frozen dataclasses that come by the thousand."""

from collections.abc import Callable
from dataclasses import fields, make_dataclass
from typing import Any, ParamSpec, TypeVar

Fields = ParamSpec("Fields")
Frozen = TypeVar("Frozen")


def maker_of(kind: Callable[Fields, Frozen]) -> Callable[Fields, Frozen]:
    """Takes every field of a frozen dataclass with slots, and gives an ordinary instance of it.

    Its own `__init__` pays a call for each field, which was a fifth of a watcher's time. So a twin
    that is not frozen is filled in, and then takes its class.
    """
    frozen: Any = kind

    def freeze(twin: Any) -> None:
        twin.__class__ = frozen

    names = [field.name for field in fields(frozen)]
    return make_dataclass("Twin", names, slots=True, namespace={"__post_init__": freeze})
