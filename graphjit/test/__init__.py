"""`tf.test`: a base class for tests, checks of gradients, and questions about GPUs."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from graphjit.config import devices as _devices
from graphjit.lazy import on_first_use as _on_first_use

if _TYPE_CHECKING:
    from graphjit.test.cases import *
    from graphjit.test.gradients import *

gpu_device_name = _devices.gpu_device_name
is_gpu_available = _devices.is_gpu_available


def is_built_with_cuda() -> bool:
    """Programs ask this in order to choose a device, so it is about the machine."""
    return is_gpu_available()


is_built_with_gpu_support = is_built_with_cuda


def is_built_with_rocm() -> bool:
    return False


__getattr__, __dir__ = _on_first_use(
    globals(),
    {
        "test.cases": "TestCase get_temp_dir main mock",
        "test.gradients": "compute_gradient compute_gradient_error",
    },
)
