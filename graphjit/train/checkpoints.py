"""The `checkpoint` file, which lists a folder's checkpoints, and the functions that read them."""

from __future__ import annotations

import os
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from graphjit.errors import OpError
from graphjit.formats import messages
from graphjit.formats.checkpoints import NewCheckpointReader, main_files, remove_files
from graphjit.formats.files import Staging, read_bytes
from graphjit.formats.reader import CheckpointReader

STATE_FILE = "checkpoint"
_LOOK_SECS = 1.0


def generate_checkpoint_state_proto(
    save_dir: Any,
    model_checkpoint_path: str,
    all_model_checkpoint_paths: Sequence[str] | None = None,
    all_model_checkpoint_timestamps: Sequence[float] | None = None,
    last_preserved_timestamp: float | None = None,
) -> Any:
    """Relative paths become relative to `save_dir`, so that the folder can move."""
    paths = list(all_model_checkpoint_paths or ())
    paths += [model_checkpoint_path] * (paths[-1:] != [model_checkpoint_path])
    if all_model_checkpoint_timestamps and len(all_model_checkpoint_timestamps) != len(paths):
        raise ValueError(f"There must be one timestamp for each of {paths}")
    if not os.path.isabs(save_dir):
        paths = [x if os.path.isabs(x) else relative_prefix(x, save_dir) for x in paths]
    return messages.CheckpointState(
        model_checkpoint_path=paths[-1],
        all_model_checkpoint_paths=paths,
        all_model_checkpoint_timestamps=all_model_checkpoint_timestamps,
        last_preserved_timestamp=last_preserved_timestamp,
    )


def relative_prefix(prefix: str, folder: Any) -> str:
    """The last part stays as it is, since it may be empty: "runs/" stands for "runs/.index"."""
    parent, name = os.path.split(prefix)
    parent = os.path.relpath(parent or os.curdir, folder or os.curdir)
    return name if name and parent == os.curdir else os.path.join(parent, name)


def write_state(staging: Staging, save_dir: Any, state: Any, latest_filename: str | None) -> None:
    path = os.path.join(save_dir, latest_filename or STATE_FILE)
    staging.write(path, messages.serialized(state, as_text=True))


def update_checkpoint_state(
    save_dir: Any,
    model_checkpoint_path: str,
    all_model_checkpoint_paths: Sequence[str] | None = None,
    latest_filename: str | None = None,
    all_model_checkpoint_timestamps: Sequence[float] | None = None,
    last_preserved_timestamp: float | None = None,
) -> None:
    paths = model_checkpoint_path, all_model_checkpoint_paths
    times = all_model_checkpoint_timestamps, last_preserved_timestamp
    state = generate_checkpoint_state_proto(save_dir, *paths, *times)
    with Staging() as staging:
        write_state(staging, save_dir, state, latest_filename)


def get_checkpoint_state(checkpoint_dir: Any, latest_filename: str | None = None) -> Any:
    """The folder's CheckpointState, or None if it has none that can be read."""
    folder = os.fsdecode(checkpoint_dir)
    path = os.path.join(folder, latest_filename or STATE_FILE)
    if not os.path.exists(path):
        return None
    try:
        state = messages.parse_text(messages.CheckpointState, read_bytes(path), path)
    except OpError as error:
        warnings.warn(f"Ignoring the list of checkpoints. {error}", stacklevel=2)
        return None
    if not state.model_checkpoint_path:
        raise ValueError(f"'{path}' names no checkpoint")
    state.model_checkpoint_path = _located(state.model_checkpoint_path, folder)
    paths = state.all_model_checkpoint_paths
    paths[:] = [_located(each, folder) for each in paths]
    return state


def _located(listed: str, folder: str) -> str:
    """TensorFlow lists the prefix "runs/" as a dot."""
    return os.path.join(folder or os.curdir, "") if listed == "." else os.path.join(folder, listed)


def latest_checkpoint(checkpoint_dir: Any, latest_filename: str | None = None) -> str | None:
    """The prefix of the folder's newest checkpoint, or None."""
    state = get_checkpoint_state(checkpoint_dir, latest_filename)
    if state is None:
        return None
    if not checkpoint_exists(prefix := str(state.model_checkpoint_path)):
        warnings.warn(f"The latest checkpoint, '{prefix}', does not exist", stacklevel=2)
        return None
    return prefix


def checkpoints_iterator(
    checkpoint_dir: Any,
    min_interval_secs: float = 0,
    timeout: float | None = None,
    timeout_fn: Callable[[], bool] | None = None,
) -> Iterator[str]:
    """Each new latest checkpoint, until `timeout` passes with none and `timeout_fn` agrees."""
    seen, since = None, time.monotonic()
    while True:
        if (prefix := latest_checkpoint(checkpoint_dir)) and prefix != seen:
            seen, due = prefix, time.monotonic() + min_interval_secs
            yield prefix
            time.sleep(max(due - time.monotonic(), 0))
            since = time.monotonic()
        elif timeout is None or time.monotonic() + _LOOK_SECS <= since + timeout:
            time.sleep(_LOOK_SECS)
        elif timeout_fn is None or timeout_fn():
            return
        else:
            since = time.monotonic()


def checkpoint_exists(checkpoint_prefix: Any) -> bool:
    return bool(main_files(os.fsdecode(checkpoint_prefix)))


def get_checkpoint_mtimes(checkpoint_prefixes: Iterable[Any]) -> list[float]:
    """When each checkpoint was written. Those that do not exist are skipped."""
    found = (main_files(os.fsdecode(prefix)) for prefix in checkpoint_prefixes)
    return [os.path.getmtime(files[0]) for files in found if files]


def remove_checkpoint(
    checkpoint_prefix: Any, checkpoint_format_version: int = 2, meta_graph_suffix: str = "meta"
) -> None:
    single_file = checkpoint_format_version == messages.SaverDef.V1
    remove_files(os.fsdecode(checkpoint_prefix), meta_graph_suffix, single_file)


def load_checkpoint(ckpt_dir_or_file: Any) -> CheckpointReader:
    """A reader for a checkpoint, or for the latest one in a folder."""
    is_folder = os.path.isdir(ckpt_dir_or_file)
    prefix = latest_checkpoint(ckpt_dir_or_file) if is_folder else ckpt_dir_or_file
    if prefix is None:
        raise ValueError(f"There is no checkpoint in the folder '{ckpt_dir_or_file}'")
    return NewCheckpointReader(prefix)


def list_variables(ckpt_dir_or_file: Any) -> list[tuple[str, list[int]]]:
    return sorted(load_checkpoint(ckpt_dir_or_file).get_variable_to_shape_map().items())


def load_variable(ckpt_dir_or_file: Any, name: str) -> Any:
    return load_checkpoint(ckpt_dir_or_file).get_tensor(name.removesuffix(":0"))
