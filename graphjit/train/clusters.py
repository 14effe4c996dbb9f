"""The names of TensorFlow's parameter servers, each of which says what to use instead."""

from __future__ import annotations

from typing import Any, NoReturn

__all__ = ["ClusterSpec", "Server", "replica_device_setter"]


def _refuse(name: str) -> NoReturn:
    raise NotImplementedError(
        f"graphjit has no parameter servers, and so no tf.train.{name}. To train across processes "
        "and machines, use graphjit.horovod: see docs/distributed.md"
    )


class Server:
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        _refuse("Server")

    @staticmethod
    def create_local_server(config: Any = None, start: bool = True) -> NoReturn:
        _refuse("Server")


class ClusterSpec:
    def __init__(self, cluster: Any) -> None:
        _refuse("ClusterSpec")


def replica_device_setter(*args: Any, **kwargs: Any) -> NoReturn:
    _refuse("replica_device_setter")
