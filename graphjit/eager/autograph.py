"""Rewrites a function's control flow as calls of `statements`, with the AutoGraph in `malt`."""

from __future__ import annotations
import __future__

import ast
import functools
import inspect
import types
import warnings
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

from malt import operators
from malt.core import converter
from malt.impl import api
from malt.pyct import errors, origin_info, parser, transpiler

from graphjit.eager import statements
from graphjit.eager.conversion import is_from_library
from graphjit.graph.tensor import Tensor
from graphjit.ops.checks import Assert

_OPTIONS = converter.ProgramContext(converter.ConversionOptions(True, optional_features=None))
_NAME = "converted__"
_FUTURE = __future__.annotations.compiler_flag
_IN_CALLERS_FRAME: dict[Any, Callable[..., Any]] = {
    super: operators.py_builtins.super_in_original_context,
    eval: operators.py_builtins.eval_in_original_context,
    locals: lambda f, args, scope: operators.py_builtins.locals_in_original_context(scope),
    globals: lambda f, args, scope: operators.py_builtins.globals_in_original_context(scope),
}

_codes: WeakKeyDictionary[types.CodeType, types.CodeType | None] = WeakKeyDictionary()


def converted_call(f: Any, args: Any, kwargs: Any, scope: Any = None) -> Any:
    """Every call in converted code goes through this, so the functions that it calls follow."""
    kwargs = kwargs or {}
    if isinstance(f, functools.partial):
        return converted_call(f.func, (*f.args, *args), f.keywords | kwargs, scope)
    if isinstance(f, types.BuiltinFunctionType | type) and f.__module__ == "builtins":
        if f in _IN_CALLERS_FRAME:
            return _IN_CALLERS_FRAME[f](f, args, scope)
        return statements.BUILTINS.get(f, f)(*args, **kwargs)
    if isinstance(f, types.MethodType):
        return converted_call(f.__func__, (f.__self__, *args), kwargs, scope)
    if isinstance(f, type) or is_from_library(f):
        return f(*args, **kwargs)
    if not isinstance(f, types.FunctionType):
        method = inspect.getattr_static(type(f), "__call__", None)
        if isinstance(method, types.FunctionType):
            return converted_call(method, (f, *args), kwargs, scope)
        return f(*args, **kwargs)
    return _converted(f)(*args, **kwargs)


class _Scope(operators.FunctionScope):  # type: ignore[misc]
    def ret(self, value: Any, did_return: Any) -> Any:
        """A tensor decides whether it returned, and there is no tensor that stands for None."""
        if isinstance(did_return, Tensor) and value is not None:
            Assert(did_return, ["the function returns a tensor on some paths, but not on this one"])
        return super().ret(value, did_return)


_OPERATORS = types.SimpleNamespace(
    **vars(api.PyToPy().get_extra_locals()["ag__"])
    | {name: getattr(statements, name) for name in statements.__all__}
    | {"converted_call": converted_call, "FunctionScope": _Scope}
)


def _converted(f: types.FunctionType) -> Callable[..., Any]:
    if "ag__" in f.__code__.co_freevars or inspect.isgeneratorfunction(f):
        return f
    if f.__code__ not in _codes:
        _codes[f.__code__] = _code_for(f)
    if (code := _codes[f.__code__]) is None:
        return f
    cells = dict(zip(f.__code__.co_freevars, f.__closure__ or (), strict=True))
    cells["ag__"] = types.CellType(_OPERATORS)
    closure = tuple(cells[name] for name in code.co_freevars)
    new = types.FunctionType(code, f.__globals__, f.__name__, f.__defaults__, closure)
    new.__kwdefaults__ = f.__kwdefaults__
    return new


def _code_for(f: types.FunctionType) -> types.CodeType | None:
    """The converted code, with the file and the lines of the original, for tracebacks to show."""
    try:
        tree, _ = transpiler.GenericTranspiler.transform_function(api.PyToPy(), f, _OPTIONS)
    except errors.InaccessibleSourceCodeError:
        return None  # as at an interactive prompt
    except Exception as error:
        warnings.warn(f"{f.__qualname__} is traced without AutoGraph: {error}", stacklevel=2)
        return None
    if isinstance(tree, ast.FunctionDef):
        tree.name = _NAME
    else:
        tree = ast.Expr(tree)
    source = parser.unparse(tree, include_encoding_marker=False)
    origins = origin_info.create_source_map(tree, source, "")
    lines = {place.lineno: origin.loc.lineno for place, origin in origins.items()}
    module = ast.parse(source)
    _relabel(module, lines, f.__code__.co_firstlineno)
    # An enclosing function makes the original's free variables free in the new code too.
    outer: Any = ast.parse(f"def outer({', '.join(['ag__', *f.__code__.co_freevars])}): pass")
    outer.body[0].body = module.body
    compiled = compile(outer, f.__code__.co_filename, "exec", flags=f.__code__.co_flags & _FUTURE)
    code = _inner_code(_inner_code(compiled))
    return code.replace(co_name=f.__name__, co_qualname=f.__qualname__)


def _inner_code(code: types.CodeType) -> types.CodeType:
    return [value for value in code.co_consts if isinstance(value, types.CodeType)][-1]


def _relabel(module: ast.AST, lines: dict[int, int], first: int) -> None:
    pending: list[tuple[Any, int]] = [(module, first)]
    while pending:
        node, line = pending.pop()
        if hasattr(node, "lineno"):
            node.lineno = node.end_lineno = line = lines.get(node.lineno, line)
            node.col_offset = node.end_col_offset = -1
        pending += [(child, line) for child in ast.iter_child_nodes(node)]
