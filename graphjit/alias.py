"""Lets programs that import `tensorflow` run on graphjit."""

from __future__ import annotations

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from graphjit.lazy import Absence
from graphjit.old_numpy import restore_dropped_names

__all__ = ["alias_tensorflow"]

TENSORFLOW_VERSION = "1.15.5"  # the last of TensorFlow 1: scripts test it to choose their API
_HOROVOD = ("horovod", "horovod.tensorflow")


def alias_tensorflow() -> None:
    """Makes `tensorflow` mean graphjit, and `tensorflow.X` mean `graphjit.X`, in this process.

    `horovod.tensorflow` then means `graphjit.horovod`, and NumPy has its old names again.
    """
    package = sys.modules["graphjit"]
    if sys.modules.get("tensorflow") not in (None, package):
        raise RuntimeError(
            "TensorFlow is imported already. Call graphjit.alias_tensorflow() before the first "
            "`import tensorflow`; in a notebook, restart the kernel first"
        )
    version = ModuleType("graphjit.version")
    about = {"VERSION": TENSORFLOW_VERSION, "GIT_VERSION": "graphjit"}
    vars(version).update(about)
    vars(package).update(about, __version__=TENSORFLOW_VERSION, version=version)
    sys.modules["tensorflow"] = package
    import_attributes_of("tensorflow")
    restore_dropped_names()


def import_attributes_of(package: str) -> None:
    """Lets `import package.X` find the module that is its attribute X, wherever that lives."""
    if not package.startswith(_aliases.prefixes):
        _aliases.prefixes += (f"{package}.",)
    if _aliases not in sys.meta_path:
        sys.meta_path.insert(0, _aliases)


class _Aliases:
    """Finds and loads modules under a second name. Both give one module, so none runs twice."""

    prefixes: tuple[str, ...] = ()

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        loader: Any = self
        if name in _HOROVOD and "tensorflow." in self.prefixes:
            return ModuleSpec(
                name, loader, loader_state=importlib.import_module("graphjit.horovod")
            )
        if not name.startswith(self.prefixes):
            return None
        module = _counterpart(name)
        return None if module is None else ModuleSpec(name, loader, loader_state=module)

    def create_module(self, spec: ModuleSpec) -> None:
        """Python makes a blank one. Given ours, it would overwrite its `__spec__`."""

    def exec_module(self, blank: ModuleType) -> None:
        assert blank.__spec__
        module = sys.modules[blank.__name__] = blank.__spec__.loader_state
        vars(module).setdefault("__path__", [])  # so that its own namespaces can be imported


_aliases = _Aliases()


def _counterpart(name: str) -> ModuleType | None:
    parent, _, last = name.rpartition(".")
    home = importlib.import_module(parent)
    attribute = getattr(home, last, None)
    if isinstance(attribute, ModuleType):  # perhaps one that lives elsewhere, as `tf.dtypes` does
        return attribute
    if not name.startswith("tensorflow."):
        return None
    ours = f"{home.__name__}.{last}"
    try:
        return importlib.import_module(ours)
    except ModuleNotFoundError as error:
        if error.name != ours:
            raise
    raise ModuleNotFoundError(Absence(parent, last), name=name)
