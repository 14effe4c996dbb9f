"""`tf.image`. An image is `[height, width, channels]`, and most functions take a batch too."""

from graphjit.image.colours import *
from graphjit.image.drawing import *
from graphjit.image.geometry import *
from graphjit.image.measures import *
from graphjit.image.resizing import *
from graphjit.lazy import lacking as _lacking
from graphjit.ops.images.codecs import *
from graphjit.ops.images.resizing import *
from graphjit.ops.images.sampling import *
from graphjit.ops.images.suppression import *
from graphjit.ops.nn.patches import extract_image_patches as extract_image_patches
from graphjit.ops.random import random_crop as random_crop

extract_patches = extract_image_patches

__getattr__ = _lacking(globals())
