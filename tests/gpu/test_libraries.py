"""The calls of cuBLAS and cuDNN, at tiny sizes. On the simulator, NumPy stands in for both."""

import ctypes
from dataclasses import replace

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import graphjit as tf
from graphjit.gpu import libraries
from graphjit.gpu.discovery import is_simulated, open_gpu

rng = np.random.default_rng(0)


def array_at(address, shape, steps=None):
    first = np.frombuffer(ctypes.c_float.from_address(address), np.float32)
    return as_strided(first, shape, 4 * np.array(steps) if steps else np.empty(shape, "f").strides)


def gemm(_, a, b, c, m, n, k, batch, *layouts):
    def matrices(address, rows, columns, is_turned, pitch, step):
        assert pitch >= (rows if is_turned else columns)
        steps = (step, 1, pitch) if is_turned else (step, pitch, 1)
        return array_at(address, (batch, rows, columns), steps)

    product = matrices(a, m, k, *layouts[:3]) @ matrices(b, k, n, *layouts[3:6])
    matrices(c, m, n, False, *layouts[7:])[...] = product


def convolve(function, image, second, result, *sizes):
    batch, depth, height, width, channels, tall, wide, rows, columns, down, across = sizes
    images = array_at(image, (batch, height, width, depth))
    windows = sliding_window_view(images, (tall, wide), (1, 2))[:, ::down, ::across]
    shapes = {"krsc": (channels, tall, wide, depth), "npqk": (batch, rows, columns, channels)}
    given, made = shapes if function == "cudnn_convolution" else reversed(shapes)
    values = np.einsum(f"npqcrs,{given}->{made}", windows, array_at(second, shapes[given]))
    array_at(result, shapes[made])[...] = values


def bound_to_numpy(call, device, words):
    meaning = gemm if call.function == "cublas_gemm" else convolve
    return lambda stream: meaning(call.function, *words[2:])


@pytest.fixture(autouse=True)
def libraries_for_any_size(monkeypatch):
    monkeypatch.setattr(libraries, "_suits_cudnn", lambda *_: True)
    for limit in ("LARGE_PRODUCT", "NARROWEST"):
        monkeypatch.setattr(libraries, limit, 2)
    if is_simulated():
        device = open_gpu(0)
        monkeypatch.setattr(device, "gpu", replace(device.gpu, has_libraries=True))
        monkeypatch.setattr(libraries, "WORKSPACE_BYTES", 256)
        monkeypatch.setattr(libraries.LibraryCall, "bound", bound_to_numpy)


@pytest.mark.parametrize(
    ("function", "shapes", "called"),
    [
        (lambda a, b: tf.nn.relu(a[:, 1:] @ b[1:, :3]), [(3, 5), (5, 5)], "cublas_gemm"),
        (lambda a, b: tf.einsum("mzk,nzk->mzn", a, b), [(3, 2, 4), (2, 2, 4)], "cublas_gemm"),
        (
            lambda a, b: tf.nn.conv2d(a, b, [1, 2, 1, 1], "SAME"),
            [(2, 3, 2, 2), (3, 2, 2, 4)],
            "cudnn_convolution cudnn_filter_gradient",
        ),
    ],
)
def test_a_contraction_and_its_gradients(function, shapes, called):
    arrays, results = [rng.integers(-3, 4, shape) for shape in shapes], {}
    for device in ("/cpu:0", "/gpu:0"):
        with tf.device(device):
            operands = [tf.placeholder(tf.float32, shape) for shape in shapes]
            y = function(*operands)
            fetches = [y, *tf.gradients(y * y, operands)]
        feed_dict = dict(zip(operands, arrays, strict=True))
        results[device] = tf.Session().run(fetches, feed_dict)
    assert all(name in tf.Session().explain(fetches, feed_dict).source for name in called.split())
    for got, wanted in zip(results["/gpu:0"], results["/cpu:0"], strict=True):
        np.testing.assert_allclose(got, wanted, 1e-5, 1e-2)


def test_a_failed_check_keeps_a_product_out_of_its_variable():
    with tf.device("/gpu:0"):
        v, x = tf.Variable(tf.zeros([4, 4])), tf.placeholder(tf.float32, [4, 4])
        fetches = [v.assign(x @ x).op, tf.check_numerics(x, "x")]
    session = tf.Session()
    session.run(v.initializer)
    session.run(fetches, {x: np.ones((4, 4))})
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.run(fetches, {x: np.full((4, 4), np.inf)})
    assert (session.run(v) == 4).all()
