"""`tf.train`: optimizers, the global step, rate schedules, moving averages and checkpoints."""

from graphjit.lazy import on_first_use as _on_first_use
from graphjit.train.moving_averages import *
from graphjit.train.optimizer import *
from graphjit.train.optimizers import *
from graphjit.train.schedules import *
from graphjit.train.steps import *

__getattr__, __dir__ = _on_first_use(
    globals(),
    {
        "formats.checkpoints": "NewCheckpointReader",
        "formats.exporting": "write_graph",
        "formats.messages": "CheckpointState SaverDef",
        "summary.writer": "summary_iterator",
        "train.checkpoints": "checkpoint_exists generate_checkpoint_state_proto "
        "get_checkpoint_mtimes get_checkpoint_state latest_checkpoint list_variables "
        "load_checkpoint load_variable remove_checkpoint update_checkpoint_state",
        "train.saver": "Saver export_meta_graph import_meta_graph",
    },
)
