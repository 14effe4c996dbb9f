"""`tf.train`: optimizers, the global step, rate schedules, moving averages and checkpoints."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from graphjit.lazy import on_first_use as _on_first_use
from graphjit.train.moving_averages import *
from graphjit.train.optimizer import *
from graphjit.train.optimizers import *
from graphjit.train.schedules import *
from graphjit.train.steps import *

if _TYPE_CHECKING:
    from graphjit.formats.checkpoints import NewCheckpointReader as NewCheckpointReader
    from graphjit.formats.exporting import write_graph as write_graph
    from graphjit.formats.file_ops import match_filenames_once as match_filenames_once
    from graphjit.formats.messages import BytesList as BytesList
    from graphjit.formats.messages import CheckpointState as CheckpointState
    from graphjit.formats.messages import Example as Example
    from graphjit.formats.messages import Feature as Feature
    from graphjit.formats.messages import FeatureList as FeatureList
    from graphjit.formats.messages import FeatureLists as FeatureLists
    from graphjit.formats.messages import Features as Features
    from graphjit.formats.messages import FloatList as FloatList
    from graphjit.formats.messages import Int64List as Int64List
    from graphjit.formats.messages import SaverDef as SaverDef
    from graphjit.formats.messages import SequenceExample as SequenceExample
    from graphjit.summary.writer import summary_iterator as summary_iterator
    from graphjit.train import queue_runner as queue_runner
    from graphjit.train.batching import *
    from graphjit.train.checkpoints import checkpoint_exists as checkpoint_exists
    from graphjit.train.checkpoints import checkpoints_iterator as checkpoints_iterator
    from graphjit.train.checkpoints import (
        generate_checkpoint_state_proto as generate_checkpoint_state_proto,
    )
    from graphjit.train.checkpoints import get_checkpoint_mtimes as get_checkpoint_mtimes
    from graphjit.train.checkpoints import get_checkpoint_state as get_checkpoint_state
    from graphjit.train.checkpoints import latest_checkpoint as latest_checkpoint
    from graphjit.train.checkpoints import list_variables as list_variables
    from graphjit.train.checkpoints import load_checkpoint as load_checkpoint
    from graphjit.train.checkpoints import load_variable as load_variable
    from graphjit.train.checkpoints import remove_checkpoint as remove_checkpoint
    from graphjit.train.checkpoints import update_checkpoint_state as update_checkpoint_state
    from graphjit.train.clusters import *
    from graphjit.train.coordinator import *
    from graphjit.train.hooks import *
    from graphjit.train.monitored import *
    from graphjit.train.producers import *
    from graphjit.train.queue_runner import *
    from graphjit.train.saver import Saver as Saver
    from graphjit.train.saver import export_meta_graph as export_meta_graph
    from graphjit.train.saver import import_meta_graph as import_meta_graph
    from graphjit.train.saving_hooks import *
    from graphjit.train.scaffold import *
    from graphjit.train.supervisor import *
    from graphjit.train.warm_starts import *

__getattr__, __dir__ = _on_first_use(
    globals(),
    {
        "formats.checkpoints": "NewCheckpointReader",
        "formats.exporting": "write_graph",
        "formats.file_ops": "match_filenames_once",
        "formats.messages": "BytesList CheckpointState Example Feature FeatureList FeatureLists "
        "Features FloatList Int64List SaverDef SequenceExample",
        "summary.writer": "summary_iterator",
        "train.checkpoints": "checkpoint_exists generate_checkpoint_state_proto "
        "checkpoints_iterator get_checkpoint_mtimes get_checkpoint_state latest_checkpoint "
        "list_variables load_checkpoint load_variable remove_checkpoint update_checkpoint_state",
        "train.saver": "Saver export_meta_graph import_meta_graph",
        "train.batching": "batch batch_join maybe_batch maybe_batch_join maybe_shuffle_batch "
        "maybe_shuffle_batch_join shuffle_batch shuffle_batch_join",
        "train.clusters": "ClusterSpec Server replica_device_setter",
        "train.coordinator": "Coordinator LooperThread",
        "train.hooks": "FeedFnHook FinalOpsHook GlobalStepWaiterHook LoggingTensorHook "
        "NanLossDuringTrainingError NanTensorHook SecondOrStepTimer SessionRunArgs "
        "SessionRunContext SessionRunHook SessionRunValues StopAtStepHook",
        "train.monitored": "MonitoredSession MonitoredTrainingSession SingularMonitoredSession",
        "train.producers": "input_producer limit_epochs range_input_producer "
        "slice_input_producer string_input_producer",
        "train.queue_runner": "=queue_runner QueueRunner add_queue_runner start_queue_runners",
        "train.saving_hooks": "CheckpointSaverHook CheckpointSaverListener StepCounterHook "
        "SummarySaverHook",
        "train.scaffold": "ChiefSessionCreator Scaffold SessionCreator SessionManager",
        "train.supervisor": "Supervisor basic_train_loop",
        "train.warm_starts": "init_from_checkpoint warm_start",
    },
)
