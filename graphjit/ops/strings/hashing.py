"""Hash buckets. Trained embeddings depend on them, so each is TensorFlow's bit for bit.

The plain one is MurmurHash64A, and the fast one FarmHash's Fingerprint64.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphjit.graph import dtypes
from graphjit.graph.tensor import Tensor
from graphjit.ops.composite import renamed
from graphjit.ops.definition import OpDef
from graphjit.ops.strings.each import per_string

_WORD = (1 << 64) - 1
_MURMUR, _MURMUR_SEED = 0xC6A4A7935BD1E995, 0xDECAFCAFFE
_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F

# Sums and products are left to grow, and cut to 64 bits only where their high bits would matter.


def _fold(x: int) -> int:
    return (x & _WORD) ^ (x & _WORD) >> 47


def _turn(x: int, bits: int) -> int:
    return (x & _WORD) >> bits | x << 64 - bits


def _words(string: bytes, size: int = 8) -> list[int]:
    return [int.from_bytes(string[n : n + size], "little") for n in range(0, len(string), size)]


def _murmur(string: bytes) -> int:
    state = _MURMUR_SEED ^ len(string) * _MURMUR
    for n, word in enumerate(_words(string)):
        is_whole = n < len(string) // 8
        state = (state ^ (_fold(word * _MURMUR) * _MURMUR if is_whole else word)) * _MURMUR & _WORD
    return _fold(_fold(state) * _MURMUR)


def _pair(u: int, v: int, factor: int) -> int:
    return _fold((v ^ _fold((u ^ v) * factor)) * factor) * factor & _WORD


def _short_fingerprint(string: bytes) -> int:
    """For up to 64 bytes."""
    length, factor = len(string), _K2 + 2 * len(string)
    if length == 0:
        return _K2
    if length < 4:
        y, z = string[0] + (string[length // 2] << 8), length + (string[-1] << 2)
        return _fold(y * _K2 ^ z * _K0) * _K2 & _WORD
    if length < 8:
        first, last = _words(string[:4] + string[-4:], 4)
        return _pair(length + (first << 3), last, factor)
    if length <= 16:
        a, b = _words(string[:8] + string[-8:])
        a += _K2
        return _pair(_turn(b, 37) * factor + a, (_turn(a, 25) + b) * factor, factor)
    a, b, d, c = _words(string[:16] + string[-16:])
    a, c, d = a * (_K1 if length <= 32 else _K2), c * factor, d * _K2
    y = _turn(a + b, 43) + _turn(c, 30) + d
    z = _pair(y, a + _turn(b + _K2, 18) + c, factor)
    if length <= 32:
        return z
    e, f, g, h = _words(string[16:32] + string[-32:-16])
    e, g, h = e * factor, (y + g) * factor, (z + h) * factor
    return _pair(_turn(e + f, 43) + _turn(g, 30) + h, e + _turn(f + a, 18) + g, factor)


def _weak_hash(words: list[int], a: int, b: int) -> tuple[int, int]:
    a += words[0]
    total = a + words[1] + words[2]
    b = _turn(b + a + words[3], 21) + _turn(total, 44)
    return total + words[3] & _WORD, b + a & _WORD


def _fingerprint(string: bytes) -> int:
    if len(string) <= 64:
        return _short_fingerprint(string)
    x, y = 81 * _K2 + _words(string[:8])[0], 81 * _K1 + 113
    z, v, w = _fold(y * _K2 + 113) * _K2, (0, 0), (0, 0)
    factor, weight = _K1, 1
    for start in range(0, len(string), 64):
        if start + 64 >= len(string):  # the last block overlaps the one before it
            start, factor, weight = len(string) - 64, _K1 + ((z & 0xFF) << 1), 9
            v = (v[0] + w[0] + (len(string) - 1) % 64, v[1])
            w = (w[0] + (len(string) - 1) % 64 + v[0], w[1])
        block = _words(string[start : start + 64])
        x = _turn(x + y + v[0] + block[1], 37) * factor ^ w[1] * weight
        y = _turn(y + v[1] + block[6], 42) * factor + v[0] * weight + block[5] & _WORD
        z = _turn(z + w[0], 33) * factor
        v = _weak_hash(block[:4], v[1] * factor, x + w[0])
        w = _weak_hash(block[4:], z + w[1], y + block[2])
        x, z = z & _WORD, x & _WORD
    low = _pair(v[0], w[0], factor) + _fold(y) * _K0 + z
    return _pair(low, _pair(v[1], w[1], factor) + x, factor)


def _bucket_op(type: str, function: Callable[[bytes], int]) -> OpDef:
    return per_string(type, lambda x, num_buckets: function(x) % num_buckets, dtypes.int64)


StringToHashBucket = _bucket_op("StringToHashBucket", _murmur)
StringToHashBucketFast = _bucket_op("StringToHashBucketFast", _fingerprint)


def _bucket_count(num_buckets: Any) -> int:
    if num_buckets is None or num_buckets < 1:
        raise ValueError(f"`num_buckets` must be at least 1, not {num_buckets}")
    return int(num_buckets)


@renamed(input="string_tensor")
def string_to_hash_bucket(
    string_tensor: Any = None, num_buckets: int | None = None, name: str | None = None
) -> Tensor:
    return StringToHashBucket(string_tensor, num_buckets=_bucket_count(num_buckets), name=name)


def string_to_hash_bucket_fast(input: Any, num_buckets: int, name: str | None = None) -> Tensor:
    return StringToHashBucketFast(input, num_buckets=_bucket_count(num_buckets), name=name)
