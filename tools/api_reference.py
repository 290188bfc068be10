"""Prints docs/api.md: what a user calls, with its signatures and docstrings."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from dataclasses import is_dataclass
from enum import Enum
from functools import partial
from itertools import pairwise
from typing import Any

import fencepost
from fencepost import admin

INTRODUCTION = """\
# API reference

Every public name in `fencepost` and `fencepost.admin`. The [client guide](client.md) shows them in
use. A `Duration` is seconds or a `timedelta`. `make docs` writes this page from the docstrings."""

BLOCKING = """\
Each has the members of its asyncio twin, without `await`. Only the differences are listed."""

COLUMNS = 100

Function = ast.FunctionDef | ast.AsyncFunctionDef


def page() -> Iterator[str]:
    """Yields its paragraphs."""
    public = [getattr(fencepost, name) for name in fencepost.__all__]
    client = [fencepost.connect, fencepost.Client]
    twins = [each for each in public if is_twin(each)]
    steps = [each for each in public if each.__module__ == fencepost.Step.__module__]
    errors = [each for each in public if inspect.isclass(each) and issubclass(each, Exception)]
    blocking = [fencepost.connect_sync, *twins]
    sections: dict[str, list[Any]] = {
        "The client": client,
        "The blocking client": blocking,
        "Steps": steps,
        "Other values": [each for each in public if each not in client + blocking + steps + errors],
        "Errors": errors,
        "`fencepost.admin`": [
            admin.connect,
            admin.found,
            admin.salvage,
            admin.Admin,
            admin.Verification,
        ],
    }
    yield INTRODUCTION
    for title, members in sections.items():
        yield f"## {title}"
        if members is blocking:
            yield BLOCKING
        yield "\n".join(item for member in members for item in describe(member))


def describe(thing: Any) -> Iterator[str]:
    """Yields a list's item for a function or a class, and one below it for each member."""
    node = definition_of(thing)
    if not isinstance(node, ast.ClassDef):
        yield item(signature_of(node), docstring_of(node))
        return
    fields = dict(fields_of(node))
    bases = [base.__name__ for base in thing.__bases__ if base.__name__ in fencepost.__all__]
    heading, text = node.name, docstring_of(node)
    if issubclass(thing, Enum):
        text += f" One of {', '.join(f'`{name}`' for name in thing.__members__)}."
    elif is_dataclass(thing):
        heading += f"({', '.join(fields)})"
        fields = {field.split(":")[0]: remark for field, remark in fields.items() if remark}
    elif thing is fencepost.Keyring:  # the other classes come from calls
        heading += f"({parameters_of(definition_of(thing.__init__))})"
    yield item(heading, f"{text} Extends `{bases[0]}`." if bases else text)
    for field, remark in fields.items():
        yield item(field, remark, depth=1)
    for name, member in vars(thing).items():
        if is_public(name) and (isinstance(member, property) or inspect.isroutine(member)):
            yield from describe_member(thing, name, member)


def describe_member(kind: type, name: str, member: Any) -> Iterator[str]:
    function = member.fget if isinstance(member, property) else getattr(kind, name)
    if is_twin(kind) and (hasattr(function, "__wrapped__") or not function.__doc__):
        return
    node = definition_of(function)
    assert isinstance(node, Function)
    if isinstance(member, property):
        yield item(f"{name}: {source_of(node.returns)}", docstring_of(node), depth=1)
    elif node.name != name:
        yield item(name, f"Another name for `{node.name}`.", depth=1)
    else:
        yield item(signature_of(node), docstring_of(node), depth=1)


def fields_of(node: ast.ClassDef) -> Iterator[tuple[str, str]]:
    """Yields each attribute, with the string that follows it, if any."""
    statements = list(node.body)
    for each in node.body:
        if isinstance(each, ast.FunctionDef) and each.name == "__init__":
            statements += each.body
    for statement, following in pairwise([*statements, None]):
        match statement:
            case ast.AnnAssign(target=ast.Attribute(attr=name)) if is_public(name):
                field = f"{name}: {source_of(statement.annotation)}"
            case ast.AnnAssign(target=ast.Name(name)) if is_public(name) and name != "code":
                field = ast.unparse(statement).replace("field(default=None, compare=False)", "None")
            case _:
                continue
        match following:
            case ast.Expr(ast.Constant(str(remark))):
                yield field, remark
            case _:
                yield field, ""


def signature_of(node: Function) -> str:
    marks = [f"@{ast.unparse(each)} " for each in node.decorator_list]
    keyword = "async " if isinstance(node, ast.AsyncFunctionDef) else ""
    call = f"{node.name}({parameters_of(node)}) -> {source_of(node.returns)}"
    return "".join([*marks, keyword, call])


def parameters_of(node: ast.ClassDef | Function) -> str:
    assert isinstance(node, Function)
    node.args.args = [each for each in node.args.args if each.arg not in ("self", "cls")]
    return ast.unparse(node.args).replace("=", " = ")


def definition_of(thing: Any) -> ast.ClassDef | Function:
    (node,) = ast.parse(textwrap.dedent(inspect.getsource(thing))).body
    assert isinstance(node, ast.ClassDef | Function)
    return node


def docstring_of(node: ast.ClassDef | Function) -> str:
    if text := ast.get_docstring(node):
        return text
    raise SystemExit(f"{node.name} is public, and needs a docstring")


def source_of(annotation: ast.expr | None) -> str:
    assert annotation
    return ast.unparse(annotation).replace("builtins.", "").replace("'", "")


def item(code: str, text: str, depth: int = 0) -> str:
    """Makes one line if that fits. Otherwise the text starts on a line below the code."""
    indent, text = "  " * depth, " ".join(text.split())
    line = f"{indent}- `{code}`: {text}".removesuffix(": ")
    if len(line) <= COLUMNS:
        return line
    wrap = partial(
        textwrap.wrap, width=COLUMNS, subsequent_indent=f"{indent}  ", break_on_hyphens=False
    )
    heading = wrap(f"`{code}`:", initial_indent=f"{indent}- ")
    return "\n".join(heading + wrap(text, initial_indent=f"{indent}  "))


def is_public(name: str) -> bool:
    return not name.startswith("_")


def is_twin(thing: Any) -> bool:
    return bool(thing.__name__.startswith("Blocking"))


if __name__ == "__main__":
    print("\n\n".join(page()))
