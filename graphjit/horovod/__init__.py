"""Horovod's interface, on MPI: `import graphjit.horovod as hvd`. See docs/distributed.md."""

from typing import TYPE_CHECKING as _TYPE_CHECKING

from graphjit.horovod.broadcasting import *
from graphjit.horovod.compression import *
from graphjit.horovod.job import *
from graphjit.horovod.reducing import *
from graphjit.horovod.training import *
from graphjit.lazy import on_first_use as _on_first_use

if _TYPE_CHECKING:
    from graphjit.horovod.hooks import BroadcastGlobalVariablesHook as BroadcastGlobalVariablesHook


def mpi_built() -> bool:
    return True


def nccl_built() -> bool:
    return False


mpi_enabled = mpi_built
ccl_built = cuda_built = ddl_built = gloo_built = gloo_enabled = rocm_built = nccl_built

__getattr__, __dir__ = _on_first_use(globals(), {"horovod.hooks": "BroadcastGlobalVariablesHook"})
