"""tf.data: input pipelines."""

from operator import attrgetter
from types import SimpleNamespace

from graphjit.data.dataset import Dataset as Dataset
from graphjit.data.dataset import TextLineDataset as TextLineDataset
from graphjit.data.iterators import Iterator as Iterator
from graphjit.session.batches import epoch_orders as epoch_orders

AUTOTUNE = -1
experimental = SimpleNamespace(AUTOTUNE=AUTOTUNE)

get_output_classes = attrgetter("output_classes")
get_output_shapes = attrgetter("output_shapes")
get_output_types = attrgetter("output_types")
make_initializable_iterator = Dataset.make_initializable_iterator
make_one_shot_iterator = Dataset.make_one_shot_iterator
