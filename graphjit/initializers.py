"""`tf.initializers`: the initializers under their short names."""

from graphjit.lazy import lacking as _lacking
from graphjit.ops import initializers as _classes
from graphjit.ops import sundries as _sundries
from graphjit.ops import variables as _variables

constant = _classes.Constant
glorot_normal = _classes.GlorotNormal
glorot_uniform = _classes.GlorotUniform
he_normal = _classes.HeNormal
he_uniform = _classes.HeUniform
identity = _classes.Identity
lecun_normal = _classes.LecunNormal
lecun_uniform = _classes.LecunUniform
ones = _classes.Ones
orthogonal = _classes.Orthogonal
random_normal = _classes.RandomNormal
random_uniform = _classes.RandomUniform
truncated_normal = _classes.TruncatedNormal
uniform_unit_scaling = _classes.UniformUnitScaling
variance_scaling = _classes.VarianceScaling
zeros = _classes.Zeros

global_variables = _variables.global_variables_initializer
local_variables = _variables.local_variables_initializer
tables_initializer = _sundries.tables_initializer
variables = _variables.variables_initializer


__getattr__ = _lacking(globals())
