"""What the functions of `tf.image` check of their arguments."""

from __future__ import annotations

from typing import Any

from graphjit.graph import dtypes
from graphjit.graph.tensor import Tensor
from graphjit.ops import array, math
from graphjit.ops.basic import with_dependencies
from graphjit.ops.checks import Assert
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.static import static_value


def as_images(value: Any, ranks: tuple[int, ...] = (3, 4)) -> Tensor:
    """An image or a batch. One of unknown rank counts as an image, as in TensorFlow."""
    images = convert_to_tensor(value, name="image")
    if images.rank is None:
        images = array.reshape(images, array.unstack(array.shape(images), ranks[0]))
    if images.rank not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise ValueError(f"The images must have rank {wanted}, but have shape {images.shape}")
    return images


def size_of(images: Tensor) -> Tensor:
    """The height and the width."""
    return array.shape(images)[-3:-1]


def pair(first: Any, second: Any) -> Tensor:
    return array.stack([math.cast(each, dtypes.int32) for each in (first, second)])


def provided(condition: Any, problem: str, value: Tensor) -> Tensor:
    """`value`, if all of `condition` holds. That is checked now if it can be, or else in a run."""
    holds = math.reduce_all(condition)
    known = holds.numpy() if hasattr(holds, "numpy") else static_value(holds)
    if known is None:
        checked: Tensor = with_dependencies([Assert(holds, [problem])], value)
        return checked
    if not known:
        raise ValueError(problem)
    return value
