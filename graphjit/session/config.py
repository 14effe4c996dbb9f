"""A session's options."""

from __future__ import annotations

import copy
from typing import Any, ClassVar

__all__ = [
    "ConfigProto",
    "GPUOptions",
    "GraphOptions",
    "OptimizerOptions",
    "RunMetadata",
    "RunOptions",
]


class _Message:
    """Named fields with defaults, used as TensorFlow's protocol buffers are."""

    _defaults: ClassVar[dict[str, Any]]

    def __init__(self, **fields: Any) -> None:
        vars(self).update(copy.deepcopy(self._defaults))
        for name, value in fields.items():
            if name not in self._defaults:
                raise ValueError(f"{type(self).__name__} has no field {name!r}")
            if isinstance(value, dict) and isinstance(default := self._defaults[name], _Message):
                value = type(default)(**value)
            if value is not None:
                setattr(self, name, value)

    def CopyFrom(self, other: _Message) -> None:
        vars(self).update(copy.deepcopy(vars(other)))

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"{type(self).__name__} has no field {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        getattr(self, name)
        vars(self)[name] = value

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({fields})"


class _Tuning:
    """Takes any setting. These tune parts of TensorFlow that have no counterpart here."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return vars(self).setdefault(name, _Tuning())


class GPUOptions(_Message):
    _defaults: ClassVar = {
        "allow_growth": False,
        "allocator_type": "",
        "deferred_deletion_bytes": 0,
        "experimental": _Tuning(),
        "force_gpu_compatible": False,
        "per_process_gpu_memory_fraction": 0.0,
        "polling_active_delay_usecs": 0,
        "visible_device_list": "",
    }


class OptimizerOptions(_Message):
    L1, L0 = 0, -1
    DEFAULT, OFF, ON_1, ON_2 = 0, -1, 1, 2
    _defaults: ClassVar = {
        "do_common_subexpression_elimination": False,
        "do_constant_folding": False,
        "do_function_inlining": False,
        "global_jit_level": DEFAULT,
        "max_folded_constant_in_bytes": 0,
        "opt_level": L1,
    }


class GraphOptions(_Message):
    _defaults: ClassVar = {
        "build_cost_model": 0,
        "enable_recv_scheduling": False,
        "infer_shapes": False,
        "optimizer_options": OptimizerOptions(),
        "place_pruned_graph": False,
        "rewrite_options": _Tuning(),
        "timeline_step": 0,
    }


class ConfigProto(_Message):
    """docs/sessions.md lists the fields that take effect."""

    _defaults: ClassVar = {
        "allow_soft_placement": False,
        "device_count": {},
        "device_filters": [],
        "experimental": _Tuning(),
        "gpu_options": GPUOptions(),
        "graph_options": GraphOptions(),
        "inter_op_parallelism_threads": 0,
        "intra_op_parallelism_threads": 0,
        "isolate_session_state": False,
        "log_device_placement": False,
        "operation_timeout_in_ms": 0,
        "placement_period": 0,
        "use_per_session_threads": False,
    }


class RunOptions(_Message):
    NO_TRACE, SOFTWARE_TRACE, HARDWARE_TRACE, FULL_TRACE = range(4)
    _defaults: ClassVar = {
        "inter_op_thread_pool": 0,
        "output_partition_graphs": False,
        "report_tensor_allocations_upon_oom": False,
        "timeout_in_ms": 0,
        "trace_level": NO_TRACE,
    }


def timeout_of(options: RunOptions | None) -> int:
    """In milliseconds; 0 for none."""
    if not isinstance(options, RunOptions | None):
        raise TypeError(f"`options` must be a tf.RunOptions, not {options!r}")
    milliseconds: int = options.timeout_in_ms if options else 0
    return max(milliseconds, 0)


class RunMetadata(_Message):
    """Stays empty: ops are fused, so they have no times of their own. See `Session.explain`."""

    _defaults: ClassVar = {"cost_graph": None, "partition_graphs": [], "step_stats": None}
