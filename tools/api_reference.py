"""Prints docs/api.md: the client's public names, with their signatures and docstrings."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import fencepost
from fencepost import admin

INTRODUCTION = """\
# API reference

Every public name in `fencepost` and `fencepost.admin`. The [client guide](client.md) shows them in
use. A `Duration` is seconds or a `timedelta`. `make docs` writes this page from the docstrings.
"""

Function = ast.FunctionDef | ast.AsyncFunctionDef


def page() -> Iterator[str]:
    """Its paragraphs."""
    public = [getattr(fencepost, name) for name in fencepost.__all__]
    calls = [fencepost.connect, fencepost.Client, fencepost.connect_sync, fencepost.BlockingClient]
    errors = [each for each in public if inspect.isclass(each) and issubclass(each, Exception)]
    sections: dict[str, list[Any]] = {
        "Clients": calls,
        "Values": [each for each in public if each not in calls + errors],
        "Errors": errors,
        "Administration": [
            each
            for name, each in vars(admin).items()
            if is_public(name) and getattr(each, "__module__", None) == admin.__name__
        ],
    }
    yield INTRODUCTION.strip()
    for title, members in sections.items():
        yield f"## {title}"
        for member in members:
            module = "fencepost" if member in public else admin.__name__
            yield f"### `{module}.{member.__name__}`"
            yield from describe_class(member) if inspect.isclass(member) else describe_call(member)


def describe_class(kind: type) -> Iterator[str]:
    node = definition_of(kind)
    assert isinstance(node, ast.ClassDef)
    yield docstring_of(node)
    if bases := [f"`{base.__name__}`" for base in kind.__bases__ if is_worth_naming(base)]:
        yield f"A subclass of {' and '.join(bases)}."
    if fields := list(fields_of(node)):
        yield "\n".join(fields)
    for name, member in vars(kind).items():
        if isinstance(member, property) and is_public(name):
            getter = definition_of(member.fget)
            assert isinstance(getter, Function) and getter.returns
            yield f"#### `{kind.__name__}.{name}`"
            yield f"A property, of type `{type_name(getter.returns)}`. {summary_of(member.fget)}"
        elif inspect.isroutine(member) and is_public(name):
            yield f"#### `{kind.__name__}.{name}`"
            if member.__name__ != name:
                yield f"Another name for `{kind.__name__}.{member.__name__}`."
                continue
            is_wrapped = kind is fencepost.BlockingClient and hasattr(member, "__wrapped__")
            yield from describe_call(getattr(kind, name), is_blocking=is_wrapped)
        elif name == "__init__" and kind is fencepost.Keyring:  # the rest come from calls
            yield code(signature_of(definition_of(member)))


def describe_call(function: Any, is_blocking: bool = False) -> Iterator[str]:
    signature = signature_of(definition_of(function))
    yield code(signature.removeprefix("async ") if is_blocking else signature)
    yield summary_of(function)


def summary_of(function: Any) -> str:
    """Its docstring. A blocking call that has none refers to its asyncio twin."""
    if function.__qualname__.startswith("Blocking") and not function.__doc__:
        return f"As `{function.__qualname__.removeprefix('Blocking')}`."
    return docstring_of(definition_of(function))


def fields_of(node: ast.ClassDef) -> Iterator[str]:
    """Attributes and enum members, each with the string that follows it, if any."""
    statements = list(node.body)
    for each in node.body:
        if isinstance(each, ast.FunctionDef) and each.name == "__init__":
            statements += each.body
    for statement, following in pairwise([*statements, None]):
        match statement:
            case ast.AnnAssign(target=ast.Attribute(attr=name)) if is_public(name):
                field = f"{name}: {type_name(statement.annotation)}"
            case ast.AnnAssign(target=ast.Name(name)) if is_public(name) and name != "code":
                field = ast.unparse(statement)
            case ast.Assign(targets=[ast.Name(name)]) if name.isupper():
                field = name
            case _:
                continue
        match following:
            case ast.Expr(ast.Constant(str(remark))):
                yield f"- `{field}`: {' '.join(remark.split())}"
            case _:
                yield f"- `{field}`"


def signature_of(node: ast.ClassDef | Function) -> str:
    assert isinstance(node, Function) and node.returns
    node.args.args = [each for each in node.args.args if each.arg not in ("self", "cls")]
    marks = [ast.unparse(each) for each in node.decorator_list]
    keyword = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
    line = f"{keyword} {node.name}({ast.unparse(node.args)}) -> {type_name(node.returns)}: ..."
    return "\n".join([*(f"@{mark}" for mark in marks), line])


def definition_of(thing: Any) -> ast.ClassDef | Function:
    (node,) = ast.parse(textwrap.dedent(inspect.getsource(thing))).body
    assert isinstance(node, ast.ClassDef | Function)
    return node


def docstring_of(node: ast.ClassDef | Function) -> str:
    if text := ast.get_docstring(node):
        return text
    raise SystemExit(f"{node.name} is public, and needs a docstring")


def type_name(annotation: ast.expr) -> str:
    return ast.unparse(annotation).replace("builtins.", "").replace("'", "")


def code(text: str) -> str:
    return f"```python\n{text}\n```"


def is_public(name: str) -> bool:
    return not name.startswith("_")


def is_worth_naming(base: type) -> bool:
    return is_public(base.__name__) and base.__name__ not in ("object", "Generic")


if __name__ == "__main__":
    print("\n\n".join(page()))
