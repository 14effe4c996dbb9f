"""tf.contrib.tensorboard.plugins.projector: tells TensorBoard which variables are embeddings."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from typing import Any

from graphjit.compat.forwarding import add_modules
from graphjit.formats.files import write_bytes


@dataclass(slots=True)
class SpriteMetadata:
    image_path: str = ""
    single_image_dim: list[int] = field(default_factory=list)


@dataclass(slots=True)
class EmbeddingInfo:
    tensor_name: str = ""
    metadata_path: str = ""
    bookmarks_path: str = ""
    tensor_shape: list[int] = field(default_factory=list)
    sprite: SpriteMetadata = field(default_factory=SpriteMetadata)
    tensor_path: str = ""


class _Embeddings(list[EmbeddingInfo]):
    def add(self, **fields: Any) -> EmbeddingInfo:
        self.append(EmbeddingInfo(**fields))
        return self[-1]


@dataclass(slots=True)
class ProjectorConfig:
    model_checkpoint_path: str = ""
    embeddings: _Embeddings = field(default_factory=_Embeddings)
    model_checkpoint_dir: str = ""


def _as_text(message: Any) -> str:
    """In the text format of protocol buffers."""
    lines = []
    for name in message.__slots__:
        value = getattr(message, name)
        for item in filter(None, value if isinstance(value, list) else [value]):
            if not isinstance(item, EmbeddingInfo | SpriteMetadata):
                plain = os.fsdecode(item) if isinstance(item, str | os.PathLike) else int(item)
                lines.append(f"{name}: {json.dumps(plain, ensure_ascii=False)}\n")
            elif inner := _as_text(item):
                lines.append(f"{name} {{\n{inner}}}\n")
    return "".join(lines)


def visualize_embeddings(summary_writer: Any, config: ProjectorConfig) -> None:
    path = os.path.join(summary_writer.get_logdir(), "projector_config.pbtxt")
    write_bytes(path, _as_text(config).encode())


add_modules(__name__, {"plugins.projector": "tf.contrib.tensorboard"})
