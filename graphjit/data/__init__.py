"""tf.data: input pipelines."""

from operator import attrgetter as _attrgetter

from graphjit.data import experimental as experimental
from graphjit.data.dataset import Dataset as Dataset
from graphjit.data.dataset import Options as Options
from graphjit.data.experimental import AUTOTUNE as AUTOTUNE
from graphjit.data.files import FixedLengthRecordDataset as FixedLengthRecordDataset
from graphjit.data.files import TextLineDataset as TextLineDataset
from graphjit.data.files import TFRecordDataset as TFRecordDataset
from graphjit.data.iterators import Iterator as Iterator
from graphjit.lazy import lacking as _lacking
from graphjit.session.batches import epoch_orders as epoch_orders

get_output_classes = _attrgetter("output_classes")
get_output_shapes = _attrgetter("output_shapes")
get_output_types = _attrgetter("output_types")
make_initializable_iterator = Dataset.make_initializable_iterator
make_one_shot_iterator = Dataset.make_one_shot_iterator

__getattr__ = _lacking(globals())
