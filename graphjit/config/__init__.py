"""`tf.config`: the devices, and hints that are remembered but change no result."""

from typing import Any as _Any

from graphjit.compat.forwarding import namespace as _namespace
from graphjit.config import devices as _devices
from graphjit.eager.functions import Function as _Function
from graphjit.lazy import lacking as _lacking

experimental_list_devices = _devices.experimental_list_devices
get_visible_devices = list_physical_devices = _devices.list_physical_devices
list_logical_devices = _devices.list_logical_devices
set_visible_devices = _devices.set_visible_devices

_hints: dict[_Any, bool] = {}


def run_functions_eagerly(run_eagerly: bool) -> None:
    _Function.run_eagerly = bool(run_eagerly)


def functions_run_eagerly() -> bool:
    return _Function.run_eagerly


experimental_run_functions_eagerly = run_functions_eagerly

experimental = _namespace(
    f"{__name__}.experimental",
    get_memory_growth=lambda device: _hints.get(device),
    set_memory_growth=lambda device, enable: _hints.update({device: enable}),
    get_visible_devices=get_visible_devices,
    list_logical_devices=list_logical_devices,
    list_physical_devices=list_physical_devices,
    set_visible_devices=set_visible_devices,
)
optimizer = _namespace(
    f"{__name__}.optimizer",
    get_jit=lambda: _hints.get("jit", False),
    set_jit=lambda enabled: _hints.update(jit=enabled),
)

__getattr__ = _lacking(globals())
