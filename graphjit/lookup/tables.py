"""Tables from keys to values, and the sources that fill them."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from graphjit.formats import table_ops
from graphjit.graph import dtypes
from graphjit.graph.scopes import GraphKeys, add_to_collection, init_scope, name_scope
from graphjit.graph.tensor import Operation, Tensor
from graphjit.ops import array, math, strings
from graphjit.ops.definition import convert_to_tensor
from graphjit.ops.sparse import SparseTensor

__all__ = [
    "HashTable",
    "KeyValueTensorInitializer",
    "StaticHashTable",
    "StaticVocabularyTable",
    "TextFileIndex",
    "TextFileInitializer",
]


class KeyValueTensorInitializer:
    def __init__(
        self,
        keys: Any,
        values: Any,
        key_dtype: Any = None,
        value_dtype: Any = None,
        name: str | None = None,
    ) -> None:
        with init_scope():
            self._keys = convert_to_tensor(keys, key_dtype, "keys")
            self._values = convert_to_tensor(values, value_dtype, "values")
        self.key_dtype, self.value_dtype = self._keys.dtype, self._values.dtype

    def fill(self, handle: Tensor) -> Operation:
        return table_ops.LookupTableImport.operation(handle, self._keys, self._values)


class TextFileIndex:
    WHOLE_LINE, LINE_NUMBER = table_ops.WHOLE_LINE, table_ops.LINE_NUMBER


@dataclass
class TextFileInitializer:
    """An entry from each line. An index is the number of a column, or a `TextFileIndex`."""

    filename: Any
    key_dtype: Any
    key_index: int
    value_dtype: Any
    value_index: int
    vocab_size: int | None = None
    delimiter: str = "\t"
    name: str | None = None

    def __post_init__(self) -> None:
        self.key_dtype, self.value_dtype = map(dtypes.as_dtype, (self.key_dtype, self.value_dtype))
        for index, dtype in (self.key_index, self.key_dtype), (self.value_index, self.value_dtype):
            if index < TextFileIndex.WHOLE_LINE:
                raise ValueError(f"{index} is neither a column nor a TextFileIndex")
            if index == TextFileIndex.LINE_NUMBER and dtype is not dtypes.int64:
                raise ValueError(f"Line numbers are int64, not {dtype.name}")
        if self.vocab_size is not None and self.vocab_size < 1:
            raise ValueError(f"`vocab_size` must be positive, not {self.vocab_size}")

    def fill(self, handle: Tensor) -> Operation:
        path = self.filename
        return table_ops.InitializeTableFromTextFile.operation(
            handle,
            os.fspath(path) if isinstance(path, os.PathLike) else path,
            key_index=self.key_index,
            value_index=self.value_index,
            vocab_size=self.vocab_size or -1,
            delimiter=self.delimiter,
        )


def _on_values(keys: Any, function: Callable[[Any], Tensor]) -> Any:
    if isinstance(keys, SparseTensor):
        return SparseTensor(keys.indices, function(keys.values), keys.dense_shape)
    return function(keys)


class StaticHashTable:
    """`tf.tables_initializer()` fills it. In eager mode it is filled at once."""

    def __init__(self, initializer: Any, default_value: Any, name: str | None = None) -> None:
        self.key_dtype, self.value_dtype = initializer.key_dtype, initializer.value_dtype
        with init_scope(), name_scope(name, "hash_table") as scope:
            self.default_value = convert_to_tensor(default_value, self.value_dtype)
            self.default_value.set_shape([])
            self.resource_handle = table_ops.HashTable(
                key_dtype=self.key_dtype, value_dtype=self.value_dtype, name=scope
            )
            self.initializer = self.init = initializer.fill(self.resource_handle)
            if self.initializer is not None:
                add_to_collection(GraphKeys.TABLE_INITIALIZERS, self.initializer)
        self.name = scope.rstrip("/")

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        def find(keys: Any) -> Tensor:
            keys = convert_to_tensor(keys, preferred_dtype=self.key_dtype)
            if keys.dtype.base_dtype is not self.key_dtype:
                raise TypeError(f"The keys must be {self.key_dtype.name}, not {keys.dtype.name}")
            handle = self.resource_handle
            return table_ops.LookupTableFind(handle, keys, self.default_value, name=name)

        return _on_values(keys, find)

    def size(self, name: str | None = None) -> Tensor:
        return table_ops.LookupTableSize(self.resource_handle, name=name)


HashTable = StaticHashTable


class StaticVocabularyTable(StaticHashTable):
    """Gives each unknown key one of `num_oov_buckets` more numbers, by its hash."""

    def __init__(
        self,
        initializer: Any,
        num_oov_buckets: int,
        lookup_key_dtype: Any = None,
        name: str | None = None,
    ) -> None:
        if num_oov_buckets < 1:
            raise ValueError(f"`num_oov_buckets` must be positive, not {num_oov_buckets}")
        if initializer.value_dtype is not dtypes.int64:
            raise TypeError(f"The values must be int64, not {initializer.value_dtype.name}")
        super().__init__(initializer, -1, name)
        self._buckets = num_oov_buckets

    def lookup(self, keys: Any, name: str | None = None) -> Any:
        return _on_values(keys, lambda keys: self._numbers(keys, name))

    def _numbers(self, keys: Any, name: str | None) -> Tensor:
        keys = convert_to_tensor(keys)
        keys = math.cast(keys, self.key_dtype) if keys.dtype.is_integer else keys
        known, text = (
            super().lookup(keys),
            strings.as_string(keys) if keys.dtype.is_integer else keys,
        )
        hashed = strings.string_to_hash_bucket_fast(text, self._buckets) + super().size()
        return array.where(math.equal(known, -1), hashed, known, name)

    def size(self, name: str | None = None) -> Tensor:
        return math.add(super().size(), self._buckets, name)
