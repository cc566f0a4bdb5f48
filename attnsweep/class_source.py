"""Writing a class from a notebook's cell, or from the running script, as a file that another process can import.

The file has the class and only what it uses, so editing any other part of the notebook trains nothing again.
"""

import ast
import inspect
import linecache
import symtable
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from attnsweep.driver import InputError

_REMEDY = "Put the class into a file, and name it as 'file:Class'."


def name_classes(space: Mapping[str, Any]) -> tuple[Any, dict[str, str]]:
    """Return the space with `module:Class` in place of each class, and the text of the modules that this makes."""
    modules: dict[str, str] = {}

    def with_names(value: Any) -> Any:
        if isinstance(value, str) and value.startswith("__main__:"):
            value = _class_in_main(value.removeprefix("__main__:"))
        if isinstance(value, Mapping):
            return {key: with_names(inner) for key, inner in value.items()}
        if isinstance(value, list | tuple):
            return [with_names(inner) for inner in value]
        if hasattr(type(value), "forward"):
            raise InputError(f"Give the class {type(value).__name__} itself, without brackets after it.")
        if not isinstance(value, type):
            return value
        if _is_importable(value):
            return f"{value.__module__}:{value.__name__}"
        module, text = f"cell_{value.__name__}", _Module(value).text()
        if modules.setdefault(module, text) != text:
            raise InputError(f"Two different classes are named {value.__name__}. Rename one.")
        return f"{module}:{value.__name__}"

    return with_names(space), modules


def _class_in_main(name: str) -> type:
    found = getattr(sys.modules["__main__"], name, None)
    if not isinstance(found, type):
        raise InputError(f"There is no class {name} here. Run the cell that defines it first.")
    return found


def _is_importable(value: Any) -> bool:
    """Whether `from module import name` would give this class or function in another process."""
    module, name = getattr(value, "__module__", None) or "__main__", getattr(value, "__name__", "")
    return module != "__main__" and getattr(sys.modules.get(module), name, None) is value


class _Module:
    """The statements that define one class, in an order in which they can run."""

    def __init__(self, wanted: type) -> None:
        self._wanted = wanted.__name__
        self._statements: list[str] = []
        self._names: set[str] = set()
        self._define(wanted.__name__, wanted)

    def text(self) -> str:
        return "\n\n".join(self._statements) + "\n"

    def _define(self, name: str, value: Any) -> None:
        if name in self._names:
            return
        self._names.add(name)
        if inspect.ismodule(value):
            self._statements.append(f"import {value.__name__} as {name}")
        elif _is_importable(value):
            self._statements.append(f"from {value.__module__} import {value.__name__} as {name}")
        elif inspect.isclass(value) or inspect.isfunction(value):
            self._define_from_source(name, value)
        elif _is_literal(value):
            self._statements.append(f"{name} = {value!r}")
        else:
            raise InputError(
                f"{self._wanted} uses the variable '{name}', which is a {type(value).__name__}. Only imports, "
                "functions, classes and plain values can be copied to the workers. Make it inside the class."
            )

    def _define_from_source(self, name: str, value: Any) -> None:
        source, visible = ast.unparse(_find_definition(value)), _visible_names(value)
        at_definition, at_call = _global_names(symtable.symtable(source, "<cell>", "exec"))
        for used in sorted(at_definition & visible.keys()):
            self._define(used, visible[used])
        self._statements.append(source if name == value.__name__ else f"{source}\n{name} = {value.__name__}")
        for used in sorted(at_call & visible.keys()):
            self._define(used, visible[used])


def _is_literal(value: Any) -> bool:
    with suppress(ValueError, SyntaxError):
        return type(ast.literal_eval(repr(value))) is type(value)
    return False


def _functions_of(value: Any) -> list[Any]:
    """A function itself, or a class's own methods, without their decorators."""
    members = vars(value).values() if inspect.isclass(value) else [value]
    unwrapped = (inspect.unwrap(member) for member in members if callable(member) or isinstance(member, classmethod))
    return [function for function in unwrapped if inspect.isfunction(function)]


def _visible_names(value: Any) -> dict[str, Any]:
    """The variables that a class or function can see: those of its module, and of any function around it."""
    visible = dict(vars(sys.modules[value.__module__]))
    if inspect.isclass(value):
        visible |= {base.__name__: base for base in value.__bases__ if base.__name__ not in visible}
    for function in _functions_of(value):
        visible |= inspect.getclosurevars(function).nonlocals
    return visible


def _find_definition(value: Any) -> ast.stmt:
    """Find the statement that made a class or function. `inspect.getsource` cannot do that for a cell's class."""
    for text, line in _places_of(value):
        with suppress(SyntaxError):
            for node in reversed(list(ast.walk(ast.parse(text)))):
                if isinstance(node, ast.ClassDef | ast.FunctionDef) and node.name == value.__name__:
                    first_line = min(part.lineno for part in (node, *node.decorator_list))
                    if line is None or first_line <= line <= (node.end_lineno or line):
                        return node
    raise InputError(f"The source of {value.__name__} cannot be found. {_REMEDY}")


def _places_of(value: Any) -> Iterator[tuple[str, int | None]]:
    """Yield texts that may hold a definition, each with a line that is inside it, if one is known."""
    functions = _functions_of(value)
    for function in functions:
        yield "".join(linecache.getlines(function.__code__.co_filename)), function.__code__.co_firstlineno
    if not functions:  # a class without methods leaves no trace of its place, so its latest definition is taken
        module = vars(sys.modules[value.__module__])
        yield "".join(linecache.getlines(module.get("__file__", ""))), None
        yield from ((cell, None) for cell in reversed(module.get("_ih", ())))  # IPython's history


def _global_names(table: symtable.SymbolTable) -> tuple[set[str], set[str]]:
    """The global names that a statement reads when it runs, and those that its functions read when they are called."""
    at_definition = {
        symbol.get_name() for symbol in table.get_symbols() if symbol.is_global() and symbol.is_referenced()
    }
    at_call: set[str] = set()
    for inner in table.get_children():
        inner_at_definition, inner_at_call = _global_names(inner)
        at_call |= inner_at_call
        if isinstance(inner, symtable.Function) and not inner.get_name().endswith(("comp", "genexpr")):
            at_call |= inner_at_definition
        else:
            at_definition |= inner_at_definition
    return at_definition, at_call
