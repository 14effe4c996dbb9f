"""Decoding and encoding images, by Pillow. Any decoder reads any format, as in TensorFlow."""

from __future__ import annotations

import io
from typing import Any

import numpy as np

from graphjit import ir
from graphjit.graph import dtypes
from graphjit.graph.dtypes import DType, as_dtype
from graphjit.graph.shapes import Sizes, with_rank
from graphjit.graph.tensor import Tensor
from graphjit.ops.context import HostContext
from graphjit.ops.definition import OpDef, no_gradient
from graphjit.ops.strings.each import bytes_of, one_of, text_of

__all__ = [
    "decode_bmp", "decode_gif", "decode_image", "decode_jpeg", "decode_png", "encode_jpeg",
    "encode_png",
]  # fmt: skip

_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}  # by the number of channels
_PNG_DEPTH = 24  # where a PNG file gives the bits of a sample


def _pillow() -> Any:
    try:
        from PIL import Image
    except ImportError:
        raise ImportError('Image files need Pillow: pip install ".[image]"') from None
    return Image


def _frames(data: bytes, channels: int, ratio: int, wide: bool) -> tuple[str, list[ir.Array]]:
    """The file's format, and its pixels: in 16 bits where they are `wide` and it has so many."""
    image = _pillow().open(io.BytesIO(data), formats=["JPEG", "PNG", "GIF", "BMP"])
    if image.format == "GIF":
        from PIL.ImageSequence import Iterator

        return "GIF", [np.array(frame.convert(_MODES[channels or 3])) for frame in Iterator(image)]
    grey = image.mode in ("1", "L", "LA", "I;16")
    channels = channels or (1 if grey else 3) + image.has_transparency_data
    if image.mode == "I;16":
        pixels = np.full((image.height, image.width, channels), 0xFFFF, np.uint16)
        pixels[..., : 1 if channels < 3 else 3] = np.array(image)[..., np.newaxis]
        return "PNG", [pixels if wide else (pixels >> 8).astype(np.uint8)]
    if wide and image.format == "PNG" and data[_PNG_DEPTH] == 16:
        raise ValueError("a 16-bit PNG with colour or alpha can be read only as uint8")
    image.draft(_MODES[channels], [max(side // ratio, 1) for side in image.size])  # JPEG only
    return image.format, [np.array(image.convert(_MODES[channels]))]


def _decoder(type: str, rank: int | None, **fields: Any) -> OpDef:
    """With no `rank`, a GIF has an axis for its frames and other images have none."""

    def result_rank(expand_animations: bool = True, **attrs: Any) -> int | None:
        return rank if expand_animations else 3

    def shape(contents: Tensor, channels: int = 3, **attrs: Any) -> Sizes:
        with_rank(contents.sizes, 0)
        axes = result_rank(**attrs)
        return None if axes is None else (None,) * (axes - 1) + (channels or None,)

    def host(
        ctx: HostContext,
        contents: ir.Array,
        channels: int = 3,
        dtype: DType = dtypes.uint8,
        ratio: int = 1,
        **attrs: Any,
    ) -> ir.Array:
        if contents.ndim or channels not in (0, *_MODES):
            raise ctx.error("it takes one string, and gives from 1 to 4 channels")
        if not attrs.get("fancy_upscaling", True) or attrs.get("try_recover_truncated"):
            raise ctx.error("`fancy_upscaling` must be true, and `try_recover_truncated` false")
        try:
            kind, frames = _frames(bytes_of(contents.item()), channels, ratio, dtype.size > 1)
        except _pillow().UnidentifiedImageError:
            raise ctx.error("Unknown image file format: not JPEG, PNG, GIF or BMP") from None
        except (OSError, ValueError, SyntaxError, _pillow().DecompressionBombError) as error:
            raise ctx.error(f"cannot decode the image: {error}") from None
        pixels = _scaled(np.stack([np.atleast_3d(frame) for frame in frames]), dtype)
        if (result_rank(**attrs) or 3 + (kind == "GIF")) == 4:
            return pixels
        if rank == 3 and len(frames) > 1:
            raise ctx.error(f"the GIF has {len(frames)} frames; use decode_gif or decode_image")
        first: ir.Array = pixels[0]
        return first

    inputs = {"contents": dtypes.string}
    return OpDef(type, inputs=inputs, shape=shape, host=host, gradient=no_gradient, **fields)


def _scaled(pixels: ir.Array, dtype: DType) -> ir.Array:
    largest = np.iinfo(pixels.dtype).max
    factor = 1 / largest if dtype.is_floating else int(dtype.max) // largest
    scaled: ir.Array = pixels.astype(dtype.numpy) * factor
    return scaled


def _encoded(ctx: HostContext, pixels: ir.Array, kind: str, **options: Any) -> ir.Array:
    allowed = [1] if pixels.itemsize > 1 else [1, 3] if kind == "JPEG" else list(_MODES)
    if pixels.ndim != 3 or pixels.shape[2] not in allowed or not pixels.size:
        raise ctx.error(
            f"an image of {pixels.dtype} needs rows, columns and {allowed} channels, "
            f"not shape {list(pixels.shape)}"
        )
    image = _pillow().fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    image.save(file := io.BytesIO(), kind, **options)
    return np.array(file.getvalue(), object)


def _encode_jpeg(ctx: HostContext, pixels: ir.Array, **attrs: Any) -> ir.Array:
    wanted = {"grayscale": (1,), "rgb": (3,)}.get(text_of(attrs["format"]), pixels.shape[-1:])
    if pixels.shape[-1:] != wanted or not 0 <= attrs["quality"] <= 100:
        raise ctx.error("`format` must fit the channels, and `quality` be from 0 to 100")
    per_inch = 2.54 if text_of(attrs["density_unit"]) == "cm" else 1
    return _encoded(
        ctx,
        pixels,
        "JPEG",
        quality=attrs["quality"],
        progressive=attrs["progressive"],
        optimize=attrs["optimize_size"],
        subsampling="4:2:0" if attrs["chroma_downsampling"] and wanted == (3,) else "4:4:4",
        dpi=(attrs["x_density"] * per_inch, attrs["y_density"] * per_inch),
        xmp=bytes_of(attrs["xmp_metadata"]),
    )


def _file_shape(image: Tensor, **attrs: Any) -> Sizes:
    with_rank(image.sizes, 3)
    return ()


_DEPTHS = frozenset({dtypes.uint8, dtypes.uint16})

DecodeBmp = _decoder("DecodeBmp", 3, output=dtypes.uint8)
DecodeGif = _decoder("DecodeGif", 4, output=dtypes.uint8)
DecodeImage = _decoder(
    "DecodeImage", None, output="dtype", dtypes={"dtype": _DEPTHS | {dtypes.float32}}
)
DecodeJpeg = _decoder("DecodeJpeg", 3, output=dtypes.uint8)
DecodePng = _decoder("DecodePng", 3, output="dtype", dtypes={"dtype": _DEPTHS})
EncodeJpeg = OpDef(
    "EncodeJpeg",
    inputs={"image": dtypes.uint8},
    output=dtypes.string,
    shape=_file_shape,
    host=_encode_jpeg,
)
EncodePng = OpDef(
    "EncodePng",
    inputs={"image": "T"},
    dtypes={"T": _DEPTHS},
    output=dtypes.string,
    shape=_file_shape,
    host=lambda ctx, x, *, compression: _encoded(ctx, x, "PNG", compress_level=compression),
)


def decode_bmp(contents: Any, channels: int = 0, name: str | None = None) -> Tensor:
    return DecodeBmp(contents, channels=channels, name=name)


def decode_gif(contents: Any, name: str | None = None) -> Tensor:
    return DecodeGif(contents, name=name)


def decode_png(
    contents: Any, channels: int = 0, dtype: Any = dtypes.uint8, name: str | None = None
) -> Tensor:
    return DecodePng(contents, channels=channels or 0, dtype=as_dtype(dtype), name=name)


def decode_jpeg(
    contents: Any,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """`dct_method` is a hint, as in TensorFlow. Pillow always takes "INTEGER_ACCURATE"."""
    if ratio not in (1, 2, 4, 8):
        raise ValueError(f"`ratio` must be 1, 2, 4 or 8, not {ratio!r}")
    return DecodeJpeg(
        contents,
        channels=channels or 0,
        ratio=ratio,
        fancy_upscaling=fancy_upscaling,
        try_recover_truncated=try_recover_truncated,
        acceptable_fraction=float(acceptable_fraction),
        dct_method=dct_method,
        name=name,
    )


def decode_image(
    contents: Any,
    channels: int | None = None,
    dtype: Any = dtypes.uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Tensor:
    if channels not in (None, 0, 1, 3, 4):
        raise ValueError(f"`channels` must be None, 0, 1, 3 or 4, not {channels!r}")
    attrs = {"channels": channels or 0, "expand_animations": bool(expand_animations)}
    return DecodeImage(contents, dtype=as_dtype(dtype), name=name or "decode_image", **attrs)


def encode_png(image: Any, compression: int = -1, name: str | None = None) -> Tensor:
    if not -1 <= compression <= 9:
        raise ValueError(f"`compression` must be from -1 to 9, not {compression}")
    return EncodePng(image, compression=compression, name=name)


def encode_jpeg(
    image: Any,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str = "",
    name: str | None = None,
) -> Tensor:
    return EncodeJpeg(
        image,
        format=one_of(format, "format", "", "grayscale", "rgb"),
        quality=quality,
        progressive=progressive,
        optimize_size=optimize_size,
        chroma_downsampling=chroma_downsampling,
        density_unit=one_of(density_unit, "density_unit", "in", "cm"),
        x_density=x_density,
        y_density=y_density,
        xmp_metadata=xmp_metadata,
        name=name,
    )
