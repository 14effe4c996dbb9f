"""`tf.linalg`: linear algebra under its newer names."""

from graphjit.lazy import lacking as _lacking
from graphjit.nn import normalization as _normalization
from graphjit.ops import array as _array
from graphjit.ops import math as _math
from graphjit.ops.linalg import decompositions as _decompositions
from graphjit.ops.linalg import derived as _derived
from graphjit.ops.linalg import functions as _functions
from graphjit.ops.linalg import matrices as _matrices
from graphjit.ops.linalg import solvers as _solvers

adjoint = _matrices.adjoint
band_part = _array.matrix_band_part
diag = _array.matrix_diag
diag_part = _array.matrix_diag_part
eye = _array.eye
matrix_transpose = transpose = _array.matrix_transpose
set_diag = _array.matrix_set_diag
tensor_diag = _array.diag
tensor_diag_part = _array.diag_part
trace = _array.trace

cross = _math.cross
einsum = _math.einsum
global_norm = _math.global_norm
l2_normalize = _normalization.l2_normalize
matmul = _math.matmul
matvec = _math.matvec
norm = _math.norm
normalize = _math.norms.normalize
tensordot = _math.tensordot

det = _solvers.matrix_determinant
inv = _solvers.matrix_inverse
slogdet = _solvers.slogdet
solve = _solvers.matrix_solve
triangular_solve = _solvers.matrix_triangular_solve

cholesky = _decompositions.cholesky
eigh = _decompositions.self_adjoint_eig
eigvalsh = _decompositions.self_adjoint_eigvals
qr = _decompositions.qr
svd = _decompositions.svd

cholesky_solve = _derived.cholesky_solve
logdet = _derived.logdet
lstsq = _derived.matrix_solve_ls
matrix_rank = _derived.matrix_rank
pinv = _derived.pinv

expm = _functions.expm
logm = _functions.logm
sqrtm = _functions.matrix_square_root


__getattr__ = _lacking(globals())
