"""TensorFlow's protocol buffer classes, built from `messages.schema`.

They live in a descriptor pool of their own, so TensorFlow and TensorBoard can share the process.
"""

from __future__ import annotations

import contextlib
import re
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pool, message_factory, text_format
from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.protobuf.message import DecodeError, EncodeError

from graphjit.formats.files import corrupt
from graphjit.text import decoded

LARGEST_MESSAGE = 2**31 - 1  # bytes: protobuf may write more, but TensorFlow cannot read it
_PACKAGE = "tensorflow"
_BLOCK = re.compile(r"^(enum|message) (\S+)\n((?: .*\n)*)", re.MULTILINE)


def _describe(schema: str) -> FileDescriptorProto:
    file = FileDescriptorProto(name="graphjit.proto", package=_PACKAGE, syntax="proto3")
    described: dict[str, Any] = {"": file}
    for kind, path, body in _BLOCK.findall(schema):
        outer, _, name = path.rpartition(".")
        parent = described[outer]
        members = [member.split() for member in re.split("[,\n]", body) if member]
        if kind == "enum":
            values = [{"name": label, "number": int(number)} for label, number in members]
            parent.enum_type.add(name=name, value=values)
            continue
        described[path] = (parent.nested_type if outer else parent.message_type).add(name=name)
        for member in members:
            _add_field(described[path], *member)
    return file


def _add_field(message: Any, type: str, name: str, number: str, group: str = "") -> None:
    if type[0] == "{":  # a map is a list of entries
        entry_name = name.title().replace("_", "") + "Entry"
        entry = message.nested_type.add(name=entry_name, options={"map_entry": True})
        _add_field(entry, "string", "key", "1")
        _add_field(entry, type.strip("{}"), "value", "2")
        type = "*" + entry_name
    label = Field.LABEL_REPEATED if type[0] == "*" else Field.LABEL_OPTIONAL
    field = message.field.add(name=name, number=int(number), label=label)
    type = type.lstrip("*")
    if type.islower():
        field.type = Field.Type.Value(f"TYPE_{type.upper()}")
    else:
        field.type_name = type
    if group:  # no message has two
        field.oneof_index = 0
        if not message.oneof_decl:
            message.oneof_decl.add(name=group[1:])


_pool = descriptor_pool.DescriptorPool()
_pool.Add(_describe(Path(__file__).with_suffix(".schema").read_text()))


def _class_of(descriptor: Any) -> Any:
    cls = message_factory.GetMessageClass(descriptor)
    for nested in descriptor.nested_types:
        setattr(cls, nested.name, _class_of(nested))
    return cls


def __getattr__(name: str) -> Any:
    try:
        descriptor = _pool.FindMessageTypeByName(f"{_PACKAGE}.{name}")
    except KeyError:
        raise AttributeError(f"The schema has no message {name!r}") from None
    return globals().setdefault(name, _class_of(descriptor))


def parse(cls: Any, data: bytes, source: str) -> Any:
    """The message in `data`, which came from the file `source`."""
    try:
        return cls.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise corrupt(source, f"it holds a {cls.__name__} that cannot be parsed") from None


def parse_text(cls: Any, data: bytes, source: str) -> Any:
    try:
        return text_format.Merge(decoded(data, "strict"), cls(), allow_unknown_field=True)
    except (text_format.ParseError, ValueError, RecursionError) as error:
        raise corrupt(source, f"it is not a {cls.__name__}: {str(error)[:200]}") from None


def serialized(message: Any, as_text: bool = False) -> bytes:
    if as_text:
        return text_format.MessageToString(message, as_utf8=False).encode()
    with contextlib.suppress(EncodeError):  # a part of it is too large
        data: bytes = message.SerializeToString(deterministic=True)
        if len(data) <= LARGEST_MESSAGE:
            return data
    kind = type(message).__name__
    advice = ". Keep large arrays out of its constants: feed them, or load them into variables"
    raise ValueError(f"A {kind} cannot be larger than 2 GB{advice if 'Graph' in kind else ''}")


def adopted(cls: Any, message: Any) -> Any:
    """`message` as an instance of `cls`. It may be of TensorFlow's own class of that name."""
    if isinstance(message, cls):
        return message
    if getattr(getattr(message, "DESCRIPTOR", None), "name", None) != cls.__name__:
        raise TypeError(f"Expected a {cls.__name__}, but got a {type(message).__name__}")
    return cls.FromString(message.SerializeToString())
