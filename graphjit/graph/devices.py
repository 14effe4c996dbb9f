"""Device names such as `/job:worker/device:GPU:0`, of which any part may be left out."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import Any

__all__ = ["DeviceSpec"]


@dataclass(frozen=True)
class DeviceSpec:
    job: str | None = None
    replica: int | None = None
    task: int | None = None
    device_type: str | None = None
    device_index: int | None = None

    @staticmethod
    @lru_cache(maxsize=256)
    def from_string(spec: str) -> DeviceSpec:
        fields: dict[str, Any] = {}
        for part in filter(None, spec.split("/")):
            match part.split(":"):
                case ["job", job]:
                    fields["job"] = job
                case ["replica" | "task" as field, number]:
                    fields[field] = int(number)
                case ["device", kind, *index] | ["cpu" | "gpu" | "CPU" | "GPU" as kind, *index]:
                    fields["device_type"] = kind.upper()
                    fields["device_index"] = None if index in ([], ["*"]) else int(index[0])
                case _:
                    raise ValueError(f"Unknown attribute {part!r} in the device name {spec!r}")
        return DeviceSpec(**fields)

    def make_merged_spec(self, dev: DeviceSpec) -> DeviceSpec:
        """This device, with the parts that `dev` sets replaced."""
        return replace(self, **{k: v for k, v in asdict(dev).items() if v is not None})

    def to_string(self) -> str:
        parts = {"job": self.job, "replica": self.replica, "task": self.task}
        name = "".join(f"/{part}:{value}" for part, value in parts.items() if value is not None)
        index = "*" if self.device_index is None else self.device_index
        return name + (f"/device:{self.device_type.upper()}:{index}" if self.device_type else "")


@lru_cache(maxsize=256)
def merge_devices(outer: str, inner: str) -> str:
    return DeviceSpec.from_string(outer).make_merged_spec(DeviceSpec.from_string(inner)).to_string()
