"""Which devices there are, in each of the ways that programs ask. A session has the answer."""

from __future__ import annotations

from typing import Any, NamedTuple

from graphjit.graph.graph import Graph
from graphjit.session.config import ConfigProto
from graphjit.session.placement import DeviceAttributes
from graphjit.session.session import Session


class Device(NamedTuple):
    name: str
    device_type: str


def _attributes(config: ConfigProto | None = None) -> list[DeviceAttributes]:
    with Session(graph=Graph(), config=config) as session:
        return session.list_devices()


def list_local_devices(session_config: ConfigProto | None = None) -> list[DeviceAttributes]:
    """With names such as `/device:CPU:0`."""
    return [
        x._replace(name=x.name[x.name.index("/device:") :]) for x in _attributes(session_config)
    ]


def experimental_list_devices() -> list[str]:
    return [device.name for device in _attributes()]


def list_logical_devices(device_type: str | None = None) -> list[Device]:
    devices = (Device(x.name, x.device_type) for x in list_local_devices())
    return [device for device in devices if device_type in (None, device.device_type)]


def list_physical_devices(device_type: str | None = None) -> list[Device]:
    return [
        Device(name.replace("/device", "/physical_device"), kind)
        for name, kind in list_logical_devices(device_type)
    ]


def set_visible_devices(devices: Any, device_type: str | None = None) -> None:
    """Accepts only what is so already."""
    kept = devices if isinstance(devices, list) else [devices]
    for kind in {device_type} if device_type else {device.device_type for device in kept}:
        if hidden := set(list_physical_devices(kind)) - set(kept):
            raise NotImplementedError(
                f"`set_visible_devices` cannot hide {min(hidden).name}. "
                "Set CUDA_VISIBLE_DEVICES, or ConfigProto's `device_count`"
            )


def gpu_device_name() -> str:
    return next((device.name for device in list_logical_devices("GPU")), "")


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: Any = None) -> bool:
    """Whether there is a GPU that graphjit can use. All of those are CUDA's."""
    about = (x.physical_device_desc for x in _attributes() if x.device_type == "GPU")
    capabilities = (tuple(map(int, text.split()[-1].split("."))) for text in about)
    return any(found >= tuple(min_cuda_compute_capability or ()) for found in capabilities)
