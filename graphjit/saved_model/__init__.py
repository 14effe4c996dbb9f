"""`tf.saved_model`, for TensorFlow 1's graphs."""

from graphjit.lazy import lacking as _lacking
from graphjit.saved_model import builder as builder
from graphjit.saved_model import constants as constants
from graphjit.saved_model import loader as loader
from graphjit.saved_model import main_op as main_op
from graphjit.saved_model import signature_constants as signature_constants
from graphjit.saved_model import signature_def_utils as signature_def_utils
from graphjit.saved_model import tag_constants as tag_constants
from graphjit.saved_model import utils as utils
from graphjit.saved_model.builder import simple_save as simple_save
from graphjit.saved_model.constants import *
from graphjit.saved_model.loader import *
from graphjit.saved_model.main_op import main_op_with_restore as main_op_with_restore
from graphjit.saved_model.signature_constants import *
from graphjit.saved_model.signature_def_utils import *
from graphjit.saved_model.tag_constants import *
from graphjit.saved_model.utils import *

Builder = builder.SavedModelBuilder
contains_saved_model = loader.maybe_saved_model_directory

__getattr__ = _lacking(globals())
