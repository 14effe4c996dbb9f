"""`lib.io.file_io`: a third set of names for the functions of `tf.gfile`."""

from __future__ import annotations

from typing import Any

from graphjit import gfile

FileIO = gfile.GFile
copy, rename, stat, walk = gfile.Copy, gfile.Rename, gfile.Stat, gfile.Walk
create_dir, recursive_create_dir = gfile.MkDir, gfile.MakeDirs
delete_file, delete_recursively = gfile.Remove, gfile.DeleteRecursively
file_exists, is_directory = gfile.Exists, gfile.IsDirectory
get_matching_files, list_directory = gfile.Glob, gfile.ListDirectory


def read_file_to_string(filename: Any, binary_mode: bool = False) -> Any:
    with FileIO(filename, "rb" if binary_mode else "r") as file:
        return file.read()


def write_string_to_file(filename: Any, file_content: Any) -> None:
    with FileIO(filename, "w") as file:
        file.write(file_content)
