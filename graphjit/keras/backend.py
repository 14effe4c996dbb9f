"""`tf.keras.backend`, of which graphjit has the default float type."""

from graphjit.lazy import lacking as _lacking

_FLOATS = ("float16", "float32", "float64")
_floatx = "float32"


def floatx() -> str:
    return _floatx


def set_floatx(value: str) -> None:
    global _floatx
    if value not in _FLOATS:
        raise ValueError(f"floatx must be one of {_FLOATS}, not {value!r}")
    _floatx = str(value)


__getattr__ = _lacking(globals())
