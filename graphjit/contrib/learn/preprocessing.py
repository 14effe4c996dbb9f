"""Turns documents into rows of word numbers."""

from __future__ import annotations

import collections
import copyreg
import io
import pickle
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from graphjit.lazy import lacking

__all__ = ["CategoricalVocabulary", "VocabularyProcessor", "tokenizer"]

__getattr__ = lacking(globals())

# An acronym, a capitalised word before another, or a run of letters, digits, quotes and hyphens.
_TOKEN = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z][a-z]+(?=[A-Z])|['\w-]+")


def tokenizer(iterator: Iterable[str]) -> Iterator[list[str]]:
    return map(_TOKEN.findall, iterator)


class CategoricalVocabulary:
    """Numbers categories as it meets them, from 1. Once it is frozen, a new one is 0.

    Saved files hold the attributes by name, and scripts read them.
    """

    def __init__(self, unknown_token: Any = "<UNK>", support_reverse: bool = True) -> None:
        self._unknown_token, self._support_reverse = unknown_token, support_reverse
        self._freq: dict[Any, int] = {}
        self._freeze = False
        self._renumber([])

    def _renumber(self, categories: Iterable[Any]) -> None:
        self._reverse_mapping = [self._unknown_token, *categories]
        self._mapping = {each: number for number, each in enumerate(self._reverse_mapping)}

    def __len__(self) -> int:
        return len(self._mapping)

    def freeze(self, freeze: bool = True) -> None:
        self._freeze = freeze

    def get(self, category: Any) -> int:
        if category not in self._mapping and not self._freeze:
            self._mapping[category] = len(self._mapping)
            self._reverse_mapping.append(category)
        return self._mapping.get(category, 0)

    def add(self, category: Any, count: int = 1) -> None:
        if self.get(category):
            self._freq[category] = self._freq.get(category, 0) + count

    def trim(self, min_frequency: int, max_frequency: int = -1) -> None:
        """Keeps the categories whose counts lie strictly between the limits, commonest first."""
        limit = max_frequency if max_frequency > 0 else np.inf
        kept = [each for each, count in self._freq.items() if min_frequency < count < limit]
        kept.sort(key=lambda each: (-self._freq[each], isinstance(each, str), each))
        self._freq = {each: self._freq[each] for each in kept}
        self._renumber(kept)

    def reverse(self, class_id: int) -> Any:
        if not self._support_reverse:
            raise ValueError("This vocabulary was made with support_reverse=False")
        return self._reverse_mapping[class_id]


class VocabularyProcessor:
    """Rows are cut or padded with zeros to `max_document_length`."""

    def __init__(
        self,
        max_document_length: int,
        min_frequency: int = 0,
        vocabulary: Any = None,
        tokenizer_fn: Callable[[Any], Iterable[Any]] | None = None,
    ) -> None:
        self.max_document_length, self.min_frequency = max_document_length, min_frequency
        self.vocabulary_ = vocabulary or CategoricalVocabulary()
        self._tokenizer: Any = tokenizer_fn or tokenizer

    def fit(self, raw_documents: Any, unused_y: Any = None) -> Self:
        for tokens in self._tokenizer(raw_documents):
            for token in tokens:
                self.vocabulary_.add(token)
        if self.min_frequency > 0:
            self.vocabulary_.trim(self.min_frequency)
        self.vocabulary_.freeze()
        return self

    def fit_transform(self, raw_documents: Any, unused_y: Any = None) -> Iterator[Any]:
        return self.fit(raw_documents).transform(raw_documents)

    def transform(self, raw_documents: Any) -> Iterator[Any]:
        for tokens in self._tokenizer(raw_documents):
            row = np.zeros(self.max_document_length, np.int64)
            for place, token in zip(range(len(row)), tokens, strict=False):
                row[place] = self.vocabulary_.get(token)
            yield row

    def reverse(self, documents: Iterable[Iterable[int]]) -> Iterator[str]:
        return (" ".join(map(self.vocabulary_.reverse, row)) for row in documents)

    def save(self, filename: Any) -> None:
        saved = pickle.dumps(self)
        with open(filename, "wb") as file:
            file.write(saved)

    @classmethod
    def restore(cls, filename: Any) -> VocabularyProcessor:
        """Reads TensorFlow's files too. They are pickles, but none of their code is run."""
        with open(filename, "rb") as file:
            data = file.read()
        try:
            processor = _Unpickler(io.BytesIO(data), encoding="utf-8").load()
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise ValueError(f"{filename} holds no plain vocabulary: {error}") from error
        if not isinstance(processor, VocabularyProcessor) or not processor._is_whole():
            raise ValueError(f"{filename} holds no VocabularyProcessor")
        if isinstance(processor._tokenizer, _Name):
            processor._tokenizer = processor._tokenizer.found()
        return processor

    def _is_whole(self) -> bool:
        return vars(self).keys() >= {"max_document_length", "vocabulary_", "_tokenizer"}


@dataclass
class _Name:
    """Stands for a function that a file names, such as a tokenizer. It cannot be called."""

    module: str
    name: str

    def found(self) -> Any:
        if not hasattr(sys.modules.get(self.module), self.name):
            raise ValueError(f"Import the tokenizer {self.module}.{self.name} before restoring")
        return getattr(sys.modules[self.module], self.name)


class _ScalarType:
    """Stands for a NumPy dtype, which trusts the state that a pickle gives it and may crash."""

    def __init__(self, code: str, *options: Any) -> None:
        self.dtype = np.dtype(code)

    def __setstate__(self, state: Any) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])

    def scalar(self, data: bytes | str) -> Any:
        data = data.encode() if isinstance(data, str) else data  # from Python 2
        return np.frombuffer(data, self.dtype)[0] if self.dtype.itemsize else self.dtype.type()


_HARMLESS: dict[tuple[str, str], Any] = {
    **{(home, name): globals()[name] for home in ("graphjit", "tensorflow") for name in __all__},
    ("builtins", "int"): int,
    ("collections", "defaultdict"): collections.defaultdict,
    ("numpy", "dtype"): _ScalarType,
    ("numpy", "scalar"): _ScalarType.scalar,
    # As Python 2 wrote them.
    ("__builtin__", "int"): int,
    ("__builtin__", "long"): int,
    ("__builtin__", "object"): object,
    ("copy_reg", "_reconstructor"): vars(copyreg)["_reconstructor"],
}


class _Unpickler(pickle._Unpickler):
    """The one written in Python: C's allocates whatever a damaged index or length asks for."""

    dispatch = pickle._Unpickler.dispatch.copy()
    del dispatch[pickle.BYTEARRAY8[0]]  # which does so in Python too

    def find_class(self, module: str, name: str) -> Any:
        return _HARMLESS.get((module.partition(".")[0], name), _Name(module, name))
