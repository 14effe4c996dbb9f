"""The datasets that read files. `buffer_size` changes nothing."""

from __future__ import annotations

from typing import Any

from graphjit.data import ops
from graphjit.data.dataset import Dataset, as_paths
from graphjit.eager.signatures import TensorSpec
from graphjit.graph import dtypes
from graphjit.ops.array import reshape
from graphjit.ops.definition import OpDef


class _FileDataset(Dataset):
    """`filenames` may be a dataset. With several `reads`, the files take turns to give a record."""

    def __init__(
        self, op: OpDef, filenames: Any, compression: Any, *sizes: Any, **how: Any
    ) -> None:
        spec = TensorSpec((), dtypes.string)

        def records(paths: Any) -> Dataset:
            inputs = as_paths(paths), "" if compression is None else compression, *sizes
            return Dataset(op(*inputs, name=how["name"]), spec)

        if (reads := how["reads"]) is not None and not isinstance(filenames, Dataset):
            filenames = Dataset.from_tensor_slices(reshape(as_paths(filenames), [-1]))
        if not isinstance(filenames, Dataset):
            dataset = records(filenames)
        elif reads is None:
            dataset = filenames.flat_map(records)
        else:
            dataset = filenames.interleave(records, reads)
        super().__init__(dataset._variant, spec)


class TextLineDataset(_FileDataset):
    """The lines of one file or of several, without their line ends."""

    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        how = {"reads": num_parallel_reads, "name": name}
        super().__init__(ops.TextLines, filenames, compression_type, **how)


class TFRecordDataset(_FileDataset):
    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        how = {"reads": num_parallel_reads, "name": name}
        super().__init__(ops.TFRecords, filenames, compression_type, **how)


class FixedLengthRecordDataset(_FileDataset):
    def __init__(
        self,
        filenames: Any,
        record_bytes: Any,
        header_bytes: Any = None,
        footer_bytes: Any = None,
        buffer_size: Any = None,
        compression_type: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        sizes = (0 if size is None else size for size in (record_bytes, header_bytes, footer_bytes))
        how = {"reads": num_parallel_reads, "name": name}
        super().__init__(ops.FixedLengthRecords, filenames, compression_type, *sizes, **how)
