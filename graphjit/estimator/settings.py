"""RunConfig and WarmStartSettings."""

from __future__ import annotations

import dataclasses
import json
import os
from typing import Any, ClassVar, NamedTuple

from graphjit.session.config import ConfigProto
from graphjit.train.monitored import UNSET, intervals

__all__ = ["RunConfig", "WarmStartSettings"]

_LOCAL = "An estimator trains in one process, which graphjit.horovod can join to others"
_COUNTS = (
    "keep_checkpoint_max",
    "save_checkpoints_secs",
    "save_checkpoints_steps",
    "save_summary_steps",
)


@dataclasses.dataclass(frozen=True)
class RunConfig:
    """By default a checkpoint is saved every 600 seconds."""

    model_dir: Any = None
    tf_random_seed: int | None = None
    save_summary_steps: int | None = 100
    save_checkpoints_steps: Any = UNSET
    save_checkpoints_secs: Any = UNSET
    session_config: ConfigProto | None = None
    keep_checkpoint_max: int | None = 5
    keep_checkpoint_every_n_hours: float = 10000
    log_step_count_steps: int | None = 100
    train_distribute: Any = None
    device_fn: Any = None
    protocol: str | None = None
    eval_distribute: Any = None
    experimental_distribute: Any = None
    experimental_max_worker_delay_secs: float | None = None
    session_creation_timeout_secs: float = 7200

    # The place of the only process.
    is_chief: ClassVar = True
    master: ClassVar = ""
    evaluation_master: ClassVar = ""
    task_type: ClassVar = "worker"
    task_id: ClassVar = 0
    global_id_in_cluster: ClassVar = 0
    num_ps_replicas: ClassVar = 0
    num_worker_replicas: ClassVar = 1
    cluster_spec: ClassVar = None
    service: ClassVar = None

    def __post_init__(self) -> None:
        steps, secs = intervals(
            self.save_checkpoints_steps, self.save_checkpoints_secs, (None, 600)
        )
        if steps is not None and secs is not None:
            raise ValueError("Give `save_checkpoints_steps` or `save_checkpoints_secs`, not both")
        folder = None if self.model_dir is None else os.fsdecode(self.model_dir)
        vars(self).update(
            save_checkpoints_steps=steps, save_checkpoints_secs=secs, model_dir=folder
        )
        if folder == "":
            raise ValueError("`model_dir` must not be empty")
        for name in (name for name in _COUNTS if (getattr(self, name) or 0) < 0):
            raise ValueError(f"`{name}` must not be negative")
        if not isinstance(self.session_config, ConfigProto | None):
            raise ValueError(f"`session_config` must be a ConfigProto, not {self.session_config!r}")
        for name in (name for name, x in vars(self).items() if name.endswith("_distribute") and x):
            raise NotImplementedError(f"{_LOCAL}, so there is no `{name}`")
        if json.loads(os.environ.get("TF_CONFIG") or "{}").get("cluster"):
            raise NotImplementedError(f"{_LOCAL}, so TF_CONFIG cannot name a cluster")

    def replace(self, **kwargs: Any) -> RunConfig:
        if unknown := kwargs.keys() - vars(self).keys():
            raise ValueError(f"A RunConfig has no {sorted(unknown)} to replace")
        if kwargs.keys() & (both := {"save_checkpoints_steps", "save_checkpoints_secs"}):
            kwargs = dict.fromkeys(both) | kwargs
        return dataclasses.replace(self, **kwargs)


class WarmStartSettings(NamedTuple):
    """The arguments of `tf.train.warm_start`."""

    ckpt_to_initialize_from: Any
    vars_to_warm_start: Any = ".*"
    var_name_to_vocab_info: Any = None
    var_name_to_prev_var_name: Any = None
