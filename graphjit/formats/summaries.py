"""The ops that give a serialised Summary. They run on the host."""

from __future__ import annotations

import io
import math
import struct
import wave
import zlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.errors import OpError
from graphjit.formats import messages
from graphjit.formats.histograms import histogram_of
from graphjit.formats.tensors import write_tensor
from graphjit.graph import dtypes
from graphjit.graph.dtypes import REALS
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef, TypeRule, no_gradient

_PNG_COLOR_TYPES = {1: 0, 3: 2, 4: 6}  # by the number of channels


def _summary_op(
    type: str, inputs: Mapping[str, TypeRule], values: Callable[..., Iterator[Any]], **fields: Any
) -> OpDef:
    """`values(ctx, *arrays, **attrs)` yields the Summary's values, as dicts or as messages."""

    def host(ctx: HostContext, *arrays: ir.Array, **attrs: Any) -> ir.Array:
        summary = messages.Summary(value=values(ctx, *arrays, **attrs))
        return np.array(messages.serialized(summary), object)

    return OpDef(
        type,
        inputs=inputs,
        output=dtypes.string,
        shape=lambda *inputs, **attrs: (),
        host=host,
        gradient=no_gradient,
        **fields,
    )


def _scalars(ctx: HostContext, tags: ir.Array, values: ir.Array) -> Iterator[Any]:
    if tags.shape != values.shape:
        raise ctx.error(f"expected a value of shape {list(tags.shape)}, not {list(values.shape)}")
    for tag, value in zip(tags.flat, values.flat, strict=True):
        yield {"tag": tag, "simple_value": float(value)}


def _histogram(ctx: HostContext, tag: ir.Array, values: ir.Array) -> Iterator[Any]:
    histogram = histogram_of(values)
    if not (math.isfinite(histogram["min"]) and math.isfinite(histogram["max"])):
        found = "Nan" if math.isnan(histogram["max"]) else "Infinity"
        raise ctx.error(f"{found} in summary histogram for: {tag.item().decode()}")
    yield {"tag": tag.item(), "histo": histogram}


def _tagged(tag: ir.Array, kind: str, batch: ir.Array, limit: int) -> Iterator[tuple[str, Any]]:
    for number, item in enumerate(batch[:limit]):
        yield f"{tag.item().decode()}/{kind}" + f"/{number}" * (limit > 1), item


def _images(
    ctx: HostContext, tag: ir.Array, batch: ir.Array, *, max_images: int, bad_color: ir.Array
) -> Iterator[Any]:
    if batch.ndim != 4 or batch.shape[3] not in _PNG_COLOR_TYPES or 0 in batch.shape[1:]:
        expected = "[batch, height, width, channels] with 1, 3 or 4 channels"
        raise ctx.error(f"expected {expected}, not {list(batch.shape)}")
    _, height, width, channels = batch.shape
    for name, image in _tagged(tag, "image", batch, max_images):
        pixels = image if image.dtype == np.uint8 else _as_bytes(image, bad_color[:channels])
        size = {"height": height, "width": width, "colorspace": channels}
        yield {"tag": name, "image": {**size, "encoded_image_string": _png(pixels)}}


def _as_bytes(image: ir.Array, bad_color: ir.Array) -> ir.Array:
    """Scaled so that the largest value is 255; or, if any is negative, so that zero is 128."""
    image, is_good = image.astype(np.float32), np.isfinite(image).all(-1)
    signed = (image[is_good] < 0).any()
    peak = np.abs(image[is_good]).max(initial=0)
    scale = 0 if peak < 1e-6 else np.float32(127 if signed else 255) / peak
    pixels: ir.Array = (image * scale + np.float32(128 * signed)).astype(np.uint8)
    pixels[~is_good] = bad_color
    return pixels


def _png(pixels: ir.Array) -> bytes:
    height, width, channels = pixels.shape
    rows = np.pad(pixels.reshape(height, -1), [(0, 0), (1, 0)])  # each starts with filter type 0
    header = struct.pack(">IIBB3x", width, height, 8, _PNG_COLOR_TYPES[channels])
    chunks = (b"IHDR" + header, b"IDAT" + zlib.compress(rows.tobytes()), b"IEND")
    framed = (struct.pack(f">I{len(x)}sI", len(x) - 4, x, zlib.crc32(x)) for x in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


def _sounds(
    ctx: HostContext, tag: ir.Array, batch: ir.Array, rate: ir.Array, *, max_outputs: int
) -> Iterator[Any]:
    if batch.ndim not in (2, 3) or 0 in batch.shape[2:] or rate.ndim or not 0 < rate < 2**30:
        raise ctx.error("expected [batch, frames] or [batch, frames, channels], and a sample rate")
    frames, channels = (*batch.shape[1:], 1)[:2]
    for name, sound in _tagged(tag, "audio", batch, max_outputs):
        scaled = np.trunc(sound * 32768.0 + np.copysign(0.5, sound, dtype=np.float64))
        with wave.open(encoded := io.BytesIO(), "wb") as file:
            file.setparams((channels, 2, max(round(float(rate)), 1), frames, "NONE", ""))
            file.writeframes(scaled.clip(-32768, 32767).astype(np.int16).tobytes())
        size = {"sample_rate": float(rate), "num_channels": channels, "length_frames": frames}
        content = {"encoded_audio_string": encoded.getvalue(), "content_type": "audio/wav"}
        yield {"tag": name, "audio": size | content}


def _tensor(ctx: HostContext, tag: ir.Array, array: ir.Array, metadata: ir.Array) -> Iterator[Any]:
    parsed = _parsed(ctx, messages.SummaryMetadata, metadata.item())
    value = messages.Summary.Value(tag=tag.item(), metadata=parsed)
    write_tensor(value.tensor, array, dtypes.as_dtype(array.dtype))
    yield value


def _merged(ctx: HostContext, *summaries: ir.Array) -> Iterator[Any]:
    tags = set()
    for data in (data for array in summaries for data in array.flat):
        for value in _parsed(ctx, messages.Summary, data).value:
            if value.tag and value.tag in tags:
                raise ctx.error(f"Duplicate tag {value.tag} found in summary inputs")
            tags.add(value.tag)
            yield value


def _parsed(ctx: HostContext, cls: Any, data: bytes) -> Any:
    try:
        return messages.parse(cls, data, ctx.op.name)
    except OpError:
        raise ctx.error(f"an input is not a serialised {cls.__name__}") from None


_TAG = {"tag": dtypes.string}
ScalarSummary = _summary_op(
    "ScalarSummary", {"tags": dtypes.string, "values": "T"}, _scalars, dtypes={"T": REALS}
)
HistogramSummary = _summary_op(
    "HistogramSummary", {**_TAG, "values": "T"}, _histogram, dtypes={"T": REALS}
)
ImageSummary = _summary_op(
    "ImageSummary", {**_TAG, "tensor": "T"}, _images, dtypes={"T": dtypes.FLOATS | {dtypes.uint8}}
)
AudioSummaryV2 = _summary_op(
    "AudioSummaryV2", {**_TAG, "tensor": dtypes.float32, "sample_rate": dtypes.float32}, _sounds
)
TensorSummaryV2 = _summary_op(
    "TensorSummaryV2",
    {**_TAG, "tensor": "T", "serialized_summary_metadata": dtypes.string},
    _tensor,
)
MergeSummary = _summary_op("MergeSummary", {"*inputs": dtypes.string}, _merged)
