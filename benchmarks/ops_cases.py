"""Single operations for `ops.py`: their inputs, and each in TF1's API, JAX and PyTorch.

Every function takes its library first. Images are NHWC; PyTorch gets channels-last views.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

Function = Callable[..., Any]


@dataclass(frozen=True)
class Case:
    inputs: Callable[[int], list[Any]]  # from a scale: 1 is small and 16 is large
    tf: Function
    jax: Function
    torch: Function
    differentiate: bool = False  # time the gradients of the sum of squares instead
    random: bool = False  # only the mean square of the result can agree


def normal(*shape: int, dtype: Any = np.float32) -> Any:
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(dtype)


def indices(count: int, limit: int) -> Any:
    return np.random.default_rng(count).integers(limit, size=count)


def shaped(*shapes: tuple[int, ...], dtype: Any = np.float32) -> Callable[[int], list[Any]]:
    """A negative extent grows with the scale."""
    return lambda scale: [
        normal(*(n if n > 0 else -n * scale for n in shape), dtype=dtype) for shape in shapes
    ]


def channels_second(function: Function) -> Function:
    return lambda torch, x, *rest: function(torch.nn.functional, x.movedim(-1, 1), *rest).movedim(
        1, -1
    )


def out_in(kernel: Any) -> Any:
    return kernel.permute(-1, -2, *range(kernel.ndim - 2))


def jax_conv(stride: int = 1, rate: int = 1, groups: int = 1) -> Function:
    def convolve(jax: Any, x: Any, k: Any) -> Any:
        axes = "DHW"[5 - x.ndim :]
        k = k.reshape(*k.shape[:-2], -1, k.shape[-1] * groups)
        return jax.lax.conv_general_dilated(
            x, k, [stride] * len(axes), "VALID", None, [rate] * len(axes),
            (f"N{axes}C", f"{axes}IO", f"N{axes}C"), groups,
        )  # fmt: skip

    return convolve


def convolution(x: tuple[int, ...], k: tuple[int, ...], stride: int = 1, rate: int = 1) -> Case:
    rank = len(x) - 2
    return Case(
        shaped(x, k),
        lambda tf, x, k: tf.nn.convolution(x, k, "VALID", [stride] * rank, [rate] * rank),
        jax_conv(stride, rate),
        channels_second(
            lambda f, x, k: getattr(f, f"conv{rank}d")(x, out_in(k), None, stride, 0, rate)
        ),
    )


def torch_depthwise(f: Any, x: Any, k: Any) -> Any:
    return f.conv2d(x, k.permute(2, 3, 0, 1), groups=x.shape[1])


def jax_pool(jax: Any, x: Any, start: float, fold: Function, size: int) -> Any:
    return jax.lax.reduce_window(x, start, fold, (1, size, size, 1), (1, 2, 2, 1), "VALID")


def pooling(name: str, size: int) -> Case:
    return Case(
        shaped((-2, 32, 32, 64)),
        lambda tf, x: getattr(tf.nn, f"{name}_pool")(x, [1, size, size, 1], [1, 2, 2, 1], "VALID"),
        {
            "max": lambda jax, x: jax_pool(jax, x, -np.inf, jax.lax.max, size),
            "avg": lambda jax, x: jax_pool(jax, x, 0.0, jax.lax.add, size) / size**2,
        }[name],
        channels_second(lambda f, x: getattr(f, f"{name}_pool2d")(x, size, 2)),
    )


def jax_batch_norm(jax: Any, x: Any, gain: Any, bias: Any) -> Any:
    return (x - x.mean((0, 1, 2))) * jax.lax.rsqrt(x.var((0, 1, 2)) + 1e-3) * gain + bias


def reduction(name: str, axis: int) -> Case:
    return Case(
        shaped((-16, 100, 150)),
        lambda tf, x: getattr(tf, f"reduce_{name}")(x, axis),
        lambda jax, x: getattr(x, name)(axis),
        lambda torch, x: {"sum": x.sum, "max": x.amax}[name](axis),
    )


def transposition(shape: tuple[int, ...], *order: int) -> Case:
    return Case(
        shaped(shape),
        lambda tf, x: tf.transpose(x, order),
        lambda jax, x: x.transpose(order),
        lambda torch, x: x.permute(order).contiguous(),
    )


def product(inputs: Callable[[int], list[Any]]) -> Case:
    return Case(inputs, *[lambda _, a, b: a @ b] * 3)


def draw(tf_name: str, jax_name: str, torch_name: str) -> Case:
    return Case(
        shaped((-100, 1000)),
        lambda tf, x: getattr(tf, tf_name)(tf.shape(x)),
        lambda jax, x: getattr(jax.random, jax_name)(jax_key(jax, x), x.shape),
        lambda torch, x: getattr(torch, torch_name)(x),
        random=True,
    )


def jax_key(jax: Any, x: Any) -> Any:
    """Made from the input, so that XLA cannot fold the draw into a constant."""
    return jax.random.key(x.ravel()[0].astype("uint32"))


DIFFERENTIATED = {
    "conv1d": convolution((-2, 500, 32), (5, 32, 64)),
    "conv2d": convolution((-2, 30, 30, 32), (3, 3, 32, 64)),
    "conv2d_first_layer": convolution((-2, 64, 64, 3), (3, 3, 3, 32)),
    "conv2d_1x1": convolution((-2, 14, 14, 256), (1, 1, 256, 128)),
    "conv2d_deep": convolution((-1, 9, 9, 256), (3, 3, 256, 256)),
    "conv2d_strided": convolution((-2, 33, 33, 32), (3, 3, 32, 64), stride=2),
    "conv2d_dilated": convolution((-2, 32, 32, 32), (3, 3, 32, 32), rate=2),
    "conv3d": convolution((-1, 12, 12, 12, 16), (3, 3, 3, 16, 32)),
    "conv2d_transpose": Case(
        shaped((-2, 14, 14, 64), (4, 4, 32, 64)),
        lambda tf, x, k: tf.nn.conv2d_transpose(
            x, k, [tf.shape(x)[0], 30, 30, 32], [1, 2, 2, 1], "VALID"
        ),
        lambda jax, x, k: jax.lax.conv_transpose(x, k, (2, 2), "VALID", transpose_kernel=True),
        channels_second(lambda f, x, k: f.conv_transpose2d(x, out_in(k), stride=2)),
    ),
    "depthwise_conv2d": Case(
        shaped((-2, 30, 30, 64), (3, 3, 64, 1)),
        lambda tf, x, k: tf.nn.depthwise_conv2d(x, k, [1, 1, 1, 1], "VALID"),
        jax_conv(groups=64),
        channels_second(torch_depthwise),
    ),
    "separable_conv2d": Case(
        shaped((-2, 30, 30, 64), (3, 3, 64, 1), (1, 1, 64, 96)),
        lambda tf, x, d, p: tf.nn.separable_conv2d(x, d, p, [1, 1, 1, 1], "VALID"),
        lambda jax, x, d, p: jax_conv(groups=64)(jax, x, d) @ p[0, 0],
        channels_second(lambda f, x, d, p: f.conv2d(torch_depthwise(f, x, d), out_in(p))),
    ),
    "max_pool": pooling("max", 2),
    "max_pool_overlapping": pooling("max", 3),
    "avg_pool": pooling("avg", 2),
    "batch_norm": Case(
        shaped((-2, 32, 32, 64), (64,), (64,)),
        lambda tf, x, gain, bias: tf.nn.fused_batch_norm(x, gain, bias)[0],
        jax_batch_norm,
        channels_second(
            lambda f, x, gain, bias: f.batch_norm(x, None, None, gain, bias, True, eps=1e-3)
        ),
    ),
}

CASES = {
    **DIFFERENTIATED,
    **{
        f"{name}_gradient": replace(case, differentiate=True)
        for name, case in DIFFERENTIATED.items()
    },
    **{
        f"{name}_axis_{axis}": reduction(name, axis) for name in ("sum", "max") for axis in range(3)
    },
    "argmax": Case(
        shaped((-200, 1000)), lambda tf, x: tf.argmax(x, 1), *[lambda _, x: x.argmax(1)] * 2
    ),
    "cumsum": Case(
        shaped((-100, 1000)), lambda tf, x: tf.cumsum(x, 1), *[lambda _, x: x.cumsum(1)] * 2
    ),
    "softmax": Case(
        shaped((-100, 1000)),
        lambda tf, x: tf.nn.softmax(x),
        lambda jax, x: jax.nn.softmax(x),
        lambda torch, x: x.softmax(-1),
    ),
    "transpose": transposition((-128, 1500), 1, 0),
    "transpose_to_nchw": transposition((-2, 32, 32, 64), 0, 3, 1, 2),
    "transpose_three_channels": transposition((-8, 3, 64, 64), 0, 2, 3, 1),
    "gather_rows": Case(
        lambda scale: [normal(50_000, 64), indices(1000 * scale, 50_000)],
        lambda tf, x, i: tf.gather(x, i),
        lambda jax, x, i: x[i],
        lambda torch, x, i: x.index_select(0, i),
    ),
    "gather_elements": Case(
        lambda scale: [normal(100_000), indices(30_000 * scale, 100_000)],
        lambda tf, x, i: tf.gather(x, i),
        lambda jax, x, i: x[i],
        lambda torch, x, i: x.index_select(0, i),
    ),
    "scatter_add": Case(
        lambda scale: [normal(2000 * scale, 64), indices(2000 * scale, 1000)],
        lambda tf, x, i: tf.unsorted_segment_sum(x, i, 1000),
        lambda jax, x, i: jax.ops.segment_sum(x, i, 1000),
        lambda torch, x, i: torch.zeros(1000, 64).index_add_(0, i, x),
    ),
    "concat": Case(
        shaped((-200, 300), (-200, 200), (-200, 77)),
        lambda tf, *xs: tf.concat(xs, 1),
        lambda jax, *xs: jax.numpy.concatenate(xs, 1),
        lambda torch, *xs: torch.cat(xs, 1),
    ),
    "top_k": Case(
        shaped((-32, 1000)),
        lambda tf, x: tf.nn.top_k(x, 5)[0],
        lambda jax, x: jax.lax.top_k(x, 5)[0],
        lambda torch, x: x.topk(5)[0],
    ),
    "random_uniform": draw("random_uniform", "uniform", "rand_like"),
    "random_normal": draw("random_normal", "normal", "randn_like"),
    "dropout": Case(
        shaped((-100, 1000)),
        lambda tf, x: tf.nn.dropout(x, 0.5),
        lambda jax, x: jax.random.bernoulli(jax_key(jax, x), 0.5, x.shape) * x * 2,
        lambda torch, x: torch.nn.functional.dropout(x, 0.5),
        random=True,
    ),
    "matmul_float64": product(shaped((-64, 500), (500, 500), dtype=np.float64)),
    "matmul_int32": product(
        lambda scale: [(x * 9).astype(np.int32) for x in shaped((-32, 300), (300, 300))(scale)]
    ),
    "matmul_batched": product(shaped((-8, 50, 60), (-8, 60, 70))),
    "matmul_one_row": product(shaped((1, -200), (-200, 2000))),
    "matmul_one_column": product(shaped((-200, 2000), (2000, 1))),
    "tanh_float64": Case(
        shaped((-100, 1000), dtype=np.float64),
        lambda tf, x: tf.tanh(x),
        lambda jax, x: jax.numpy.tanh(x),
        lambda torch, x: x.tanh(),
    ),
    "fetch_large_result": Case(shaped((-1000, 1), (1000,)), *[lambda _, a, b: a + b] * 3),
}

# These are fed as they stand, and each engine converts them to float32.
CONVERTED = {
    "feed_float64": shaped((-32, 784), dtype=np.float64),
    "feed_list": lambda scale: [normal(4 * scale, 100).tolist()],
}
CASES |= {
    name: Case(inputs, lambda tf, x: tf.reduce_sum(x, 1), *[lambda _, x: x.sum(1)] * 2)
    for name, inputs in CONVERTED.items()
}
