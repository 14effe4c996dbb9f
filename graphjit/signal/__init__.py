"""`tf.signal`, and `tf.spectral`, which is its older name."""

from graphjit.lazy import lacking as _lacking
from graphjit.ops.fourier import *
from graphjit.signal.spectra import *

__getattr__ = _lacking(globals())
