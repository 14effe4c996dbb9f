"""Making a checkpoint the source of variables' initial values."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from typing import Any

from graphjit.formats.checkpoints import RestoreV2
from graphjit.graph.scopes import GraphKeys, get_collection
from graphjit.graph.shapes import compatible, show_sizes
from graphjit.ops import state
from graphjit.ops.variables import Variable, global_variables
from graphjit.train.checkpoints import latest_checkpoint, list_variables

__all__ = ["init_from_checkpoint", "warm_start"]


def init_from_checkpoint(ckpt_dir_or_file: Any, assignment_map: Mapping[str, Any]) -> None:
    """Maps a name in the checkpoint to a variable or its name; or a scope, "old/", to a scope."""
    shapes = dict(list_variables(ckpt_dir_or_file))
    prefix = latest_checkpoint(ckpt_dir_or_file) or os.fsdecode(ckpt_dir_or_file)
    variables = {variable.op.name: variable for variable in global_variables()}
    pairs = [x for item in sorted(assignment_map.items()) for x in _pairs(*item, variables)]
    for name, variable in pairs:
        if name not in shapes:
            raise ValueError(f"Tensor {name} is not found in the checkpoint '{prefix}'")
        if not compatible(variable.sizes, tuple(shapes[name])):
            raise ValueError(
                f"The variable '{variable.op.name}' has the shape {show_sizes(variable.sizes)}, "
                f"but '{name}' in the checkpoint has the shape {shapes[name]}"
            )
    for name, variable in pairs:
        _initialize_from(prefix, name, variable)


def _pairs(source: str, target: Any, variables: dict[str, Any]) -> Iterator[tuple[str, Variable]]:
    """The variables that one entry of the map means, each with its name in the checkpoint."""
    if isinstance(target, list) and len(target) == 1:
        (target,) = target
    if isinstance(target, Variable):
        yield source, target
    elif not isinstance(target, str):
        raise TypeError(f"Expected a variable, or the name of one or of a scope, not {target!r}")
    elif target in variables:
        yield source, variables[target]
    elif not source.endswith("/"):
        raise ValueError(
            f"There is no variable {target!r}. To map a scope, end {source!r} with '/'"
        )
    else:
        scope = target[: target.rfind("/") + 1].lstrip("/")
        for name in (name for name in variables if name.startswith(scope)):
            yield source.lstrip("/") + name.removeprefix(scope), variables[name]


def _initialize_from(prefix: str, name: str, variable: Variable) -> None:
    graph, scope = variable.graph, variable.op.name + "/"
    with graph.as_default(), graph.init_scope(), graph.name_scope(scope):
        types = [variable.dtype.base_dtype]
        (value,) = RestoreV2.many(prefix, [name], [""], dtypes=types, name="checkpoint_initializer")
        value.set_shape(variable.sizes)
        is_fixed = variable.sizes is not None
        variable.initializer = state.assign(variable, value, is_fixed, name=state.RESTORING).op
    variable.initial_value = variable._guarded_value = value


def warm_start(
    ckpt_to_initialize_from: Any,
    vars_to_warm_start: Any = ".*",
    var_name_to_vocab_info: Any = None,
    var_name_to_prev_var_name: Mapping[str, str] | None = None,
) -> None:
    """One pattern chooses among the trainable variables, and a list among the global ones."""
    if var_name_to_vocab_info:
        raise NotImplementedError("Rows are not remapped, so there is no `var_name_to_vocab_info`")
    chosen, renamed = vars_to_warm_start, var_name_to_prev_var_name or {}
    if isinstance(chosen, str):
        chosen = get_collection(GraphKeys.TRAINABLE_VARIABLES, chosen)
    elif chosen is not None and all(isinstance(pattern, str) for pattern in chosen):
        chosen = [variable for pattern in chosen for variable in global_variables(pattern)]
    elif chosen is not None and not all(isinstance(x, Variable) for x in chosen):
        raise ValueError(f"`vars_to_warm_start` must be all patterns or all variables: {chosen}")
    names = {variable.op.name: variable for variable in chosen or ()}
    if unused := renamed.keys() - names.keys():
        raise ValueError(
            f"`var_name_to_prev_var_name` names {sorted(unused)}, which are not chosen"
        )
    sources = {renamed.get(name, name): variable for name, variable in names.items()}
    if len(sources) < len(names):
        raise ValueError("`var_name_to_prev_var_name` gives two variables the same name")
    init_from_checkpoint(ckpt_to_initialize_from, sources)
