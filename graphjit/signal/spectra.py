"""Frames and windows of a signal, and the spectra of its frames."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from graphjit.graph import dtypes
from graphjit.graph.tensor import Tensor
from graphjit.ops import array, math
from graphjit.ops.composite import composite
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.fourier import irfft, rfft
from graphjit.ops.resizing import Resize

__all__ = [
    "fftshift", "frame", "hamming_window", "hann_window", "ifftshift", "inverse_stft",
    "overlap_and_add", "stft",
]  # fmt: skip


def _shifted(x: Any, axes: Any, direction: int, name: str | None) -> Tensor:
    rank = array.rank(x)
    axes = math.range(rank) if axes is None else array.reshape(axes, [-1]) % rank
    return array.roll(x, direction * (array.gather(array.shape(x), axes) // 2), axes, name)


@composite("fftshift")
def fftshift(x: Any, axes: Any = None, name: str | None = None) -> Tensor:
    """Moves the frequency 0 to the middle."""
    return _shifted(x, axes, 1, name)


@composite("ifftshift")
def ifftshift(x: Any, axes: Any = None, name: str | None = None) -> Tensor:
    return _shifted(x, axes, -1, name)


def _raised_cosine(default_name: str, middle: float) -> Callable[..., Tensor]:
    @composite(default_name)
    def window(
        window_length: Any,
        periodic: Any = True,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        length = convert_to_tensor(window_length, dtypes.int32)
        period = length - 1 + math.to_int32(periodic) * (1 - length % 2)
        turns = math.cast(math.range(length), dtype) / math.cast(math.maximum(period, 1), dtype)
        values = middle - (1 - middle) * math.cos(2 * np.pi * turns)
        return array.where_v2(length > 1, values, 1, name)

    return window


hann_window = _raised_cosine("hann_window", 0.5)
hamming_window = _raised_cosine("hamming_window", 0.54)


def _places(count: Any, length: Any, step: Any) -> Any:
    """A row for each frame, of the samples in it."""
    return math.range(count)[:, None] * step + math.range(length)


@composite("frame")
def frame(
    signal: Any,
    frame_length: Any,
    frame_step: Any,
    pad_end: bool = False,
    pad_value: Any = 0,
    axis: Any = -1,
    name: str | None = None,
) -> Tensor:
    """`signal` with two axes in place of `axis`: the frames, and the samples of each."""
    signal = convert_to_tensor(signal, name="signal")
    samples = array.shape(signal)[axis]
    room = samples - (1 if pad_end else frame_length)
    places = _places(math.maximum(room // frame_step + 1, 0), frame_length, frame_step)
    if pad_end:  # all places past the end read one sample of padding
        margins = array.one_hot(axis % array.rank(signal), array.rank(signal), dtype=dtypes.int32)
        signal = array.pad(signal, margins[:, None] * [0, 1], constant_values=pad_value)
        places = math.minimum(places, samples)
    return array.gather(signal, places, axis=axis, name=name)


@composite("overlap_and_add")
def overlap_and_add(signal: Any, frame_step: Any, name: str | None = None) -> Tensor:
    """Sums the frames in the last two axes, each `frame_step` samples after the one before."""
    signal = convert_to_tensor(signal, name="signal")
    shape = array.shape(signal)
    count, length = shape[-2], shape[-1]
    total = (count - 1) * frame_step + length
    columns = array.transpose(array.reshape(signal, [-1, count, length]), [1, 2, 0])
    sums = math.unsorted_segment_sum(columns, _places(count, length, frame_step), total)
    return array.reshape(array.transpose(sums), array.concat([shape[:-2], [total]], 0), name)


def _transform_length(fft_length: Any, frame_length: Any) -> list[Any]:
    """By default, the least power of two that holds a frame."""
    if fft_length is None:
        powers = convert_to_tensor([2**n for n in range(31)])
        fft_length = math.reduce_min(array.where_v2(powers >= frame_length, powers, powers[-1]))
    return [array.reshape(fft_length, [])]


def _windowed(frames: Tensor, length: Any, window_fn: Any) -> Tensor:
    return frames if window_fn is None else frames * window_fn(length, dtype=frames.dtype)


@composite("stft")
def stft(
    signals: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Any = hann_window,
    pad_end: bool = False,
    name: str | None = None,
) -> Tensor:
    """The short-time Fourier transform, with axes for the frames and the frequencies."""
    frames = _windowed(frame(signals, frame_length, frame_step, pad_end), frame_length, window_fn)
    return rfft(frames, _transform_length(fft_length, frame_length))


@composite("inverse_stft")
def inverse_stft(
    stfts: Any,
    frame_length: Any,
    frame_step: Any,
    fft_length: Any = None,
    window_fn: Any = hann_window,
    name: str | None = None,
) -> Tensor:
    frames = irfft(stfts, _transform_length(fft_length, frame_length))
    frames = Resize(frames, array.concat([array.shape(frames)[:-1], [frame_length]], 0))
    return overlap_and_add(_windowed(frames, frame_length, window_fn), frame_step)
