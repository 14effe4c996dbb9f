"""`tf.gfile`: the functions of `tf.io.gfile` under their older names."""

from collections.abc import Iterator as _Iterator
from typing import Any as _Any

from graphjit.gfile import local as _local
from graphjit.lazy import lacking as _lacking
from graphjit.ops.composite import renamed as _renamed

FastGFile = GFile = Open = _local.GFile

Exists = _renamed(filename="path")(_local.exists)
Glob = _renamed(filename="pattern")(_local.glob)
Remove = _renamed(filename="path")(_local.remove)
Stat = _renamed(filename="path")(_local.stat)

DeleteRecursively = _renamed(dirname="path")(_local.rmtree)
IsDirectory = _renamed(dirname="path")(_local.isdir)
ListDirectory = _renamed(dirname="path")(_local.listdir)
MakeDirs = _renamed(dirname="path")(_local.makedirs)
MkDir = _renamed(dirname="path")(_local.mkdir)

Copy = _renamed(oldpath="src", newpath="dst")(_local.copy)
Rename = _renamed(oldname="src", newname="dst")(_local.rename)


def Walk(top: _Any, in_order: bool = True) -> _Iterator[tuple[str, list[str], list[str]]]:
    return _local.walk(top, in_order)


__getattr__ = _lacking(globals())
