"""Tables between the words of a vocabulary and their places in it."""

from __future__ import annotations

from typing import Any

from graphjit.graph import dtypes
from graphjit.graph.scopes import init_scope
from graphjit.graph.tensor import Tensor
from graphjit.lookup.tables import (
    KeyValueTensorInitializer,
    StaticHashTable,
    StaticVocabularyTable,
    TextFileIndex,
    TextFileInitializer,
)
from graphjit.ops import array, math
from graphjit.ops.composite import renamed
from graphjit.ops.definition import convert_to_tensor

__all__ = [
    "index_table_from_file",
    "index_table_from_tensor",
    "index_to_string_table_from_file",
    "index_to_string_table_from_tensor",
]


def _index_table(source: Any, buckets: int, default: int, name: str | None) -> StaticHashTable:
    if buckets:
        return StaticVocabularyTable(source, buckets, name=name or "string_to_index")
    return StaticHashTable(source, default, name or "string_to_index")


def _numbered(words: Any, dtype: Any) -> tuple[Tensor, Tensor]:
    with init_scope():
        words = convert_to_tensor(words, dtype)
        return words, math.to_int64(math.range(array.size(words)))


@renamed(mapping="vocabulary_list")
def index_table_from_tensor(
    vocabulary_list: Any,
    num_oov_buckets: int = 0,
    default_value: int = -1,
    *,
    dtype: Any = dtypes.string,
    name: str | None = None,
) -> StaticHashTable:
    source = KeyValueTensorInitializer(*_numbered(vocabulary_list, dtype))
    return _index_table(source, num_oov_buckets, default_value, name)


@renamed(mapping="vocabulary_list")
def index_to_string_table_from_tensor(
    vocabulary_list: Any, default_value: Any = "UNK", name: str | None = None
) -> StaticHashTable:
    words, numbers = _numbered(vocabulary_list, dtypes.string)
    source = KeyValueTensorInitializer(numbers, words)
    return StaticHashTable(source, default_value, name or "index_to_string")


def index_table_from_file(
    vocabulary_file: Any,
    num_oov_buckets: int = 0,
    vocab_size: int | None = None,
    default_value: int = -1,
    *,
    key_dtype: Any = dtypes.string,
    name: str | None = None,
    key_column_index: int = TextFileIndex.WHOLE_LINE,
    value_column_index: int = TextFileIndex.LINE_NUMBER,
    delimiter: str = "\t",
) -> StaticHashTable:
    columns = key_dtype, key_column_index, dtypes.int64, value_column_index
    source = TextFileInitializer(vocabulary_file, *columns, vocab_size, delimiter)
    return _index_table(source, num_oov_buckets, default_value, name)


def index_to_string_table_from_file(
    vocabulary_file: Any,
    vocab_size: int | None = None,
    default_value: Any = "UNK",
    name: str | None = None,
    key_column_index: int = TextFileIndex.LINE_NUMBER,
    value_column_index: int = TextFileIndex.WHOLE_LINE,
    delimiter: str = "\t",
) -> StaticHashTable:
    columns = dtypes.int64, key_column_index, dtypes.string, value_column_index
    source = TextFileInitializer(vocabulary_file, *columns, vocab_size, delimiter)
    return StaticHashTable(source, default_value, name or "index_to_string")
