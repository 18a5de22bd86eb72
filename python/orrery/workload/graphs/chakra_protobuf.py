# SPDX-License-Identifier: BSD-3-Clause
"""Decodes one rank's Chakra file: a header and then the nodes, each after its length.

The numbers of the fields are those of Chakra's schema (github.com/mlcommons/chakra). Only the
fields that the import needs are described, and protobuf skips the others.
"""

import io
from collections.abc import Iterator
from typing import Any, NamedTuple

from orrery.errors import InputError

try:
    from google.protobuf import descriptor_pb2, message_factory, proto, unknown_fields
    from google.protobuf.message import DecodeError
except ModuleNotFoundError:
    raise ModuleNotFoundError(name="protobuf") from None

#: An attribute has one value, in the field for its type. The next field holds a list of that type.
_VALUE_TYPES = (
    "double float int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64 bool "
    "string"
)
_VALUES = {3 + 2 * place: kind for place, kind in enumerate(_VALUE_TYPES.split())}
#: Each message has the number, name and type of its fields. A star marks a repeated one.
_MESSAGES = {
    "Flags": [(1, "flags", "bool*")],
    "Attribute": [
        (1, "name", "string"),
        *((number, f"as_{kind}", kind) for number, kind in _VALUES.items()),
        (28, "as_flags", "Flags"),
    ],
    "Header": [(1, "version", "string"), (2, "attributes", "Attribute*")],
    "Arguments": [(1, "text", "bytes")],
    "Node": [
        (1, "id", "uint64"),
        (2, "name", "string"),
        (3, "kind", "int32"),
        (4, "control", "uint64*"),
        (5, "data", "uint64*"),
        (6, "start_us", "uint64"),
        (7, "duration_us", "uint64"),
        (8, "inputs", "Arguments"),
        (9, "outputs", "Arguments"),
        (10, "attributes", "Attribute*"),
    ],
}


class Node(NamedTuple):
    id: int
    name: str
    kind: int
    #: These are the ids of the nodes that it depends on.
    control: list[int]
    data: list[int]
    start_us: int
    duration_us: int
    #: These are the values of its arguments and its results, as Python prints a list.
    inputs: bytes
    outputs: bytes
    attributes: dict[str, Any]


def _message_classes() -> dict[str, Any]:
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="orrery_chakra", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, field_name, kind in fields:
            label = field.LABEL_REPEATED if kind.endswith("*") else field.LABEL_OPTIONAL
            added = message.field.add(name=field_name, number=number, label=label)
            if (kind := kind.rstrip("*")) in _MESSAGES:
                added.type, added.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                added.type = field.Type.Value(f"TYPE_{kind.upper()}")
            if field_name.startswith("as_"):
                added.oneof_index = 0
        if name == "Attribute":
            message.oneof_decl.add(name="value")
    classes: dict[str, Any] = message_factory.GetMessages([file])
    return classes


_CLASSES = _message_classes()


def read_nodes(name: str, content: bytes, wanted: frozenset[str]) -> Iterator[Node]:
    """The nodes of a file, each with those of its attributes that are ``wanted``."""
    if content[:100].lstrip().startswith((b'{"', b"{\n", b"{\r", b"{ ")):
        raise InputError(f"{name} is JSON; make a .et file of it with Chakra's chakra_converter")
    stream = io.BytesIO(content)
    header = _next_message("Header", stream, name)
    if header is None or len(unknown_fields.UnknownFieldSet(header)):
        raise InputError(f"{name} is no Chakra trace: it does not start with Chakra's metadata")
    while (node := _next_message("Node", stream, name)) is not None:
        attributes = {}
        for attribute in node.attributes:
            if attribute.name in wanted and (held := attribute.WhichOneof("value")):
                value = getattr(attribute, held)
                attributes[attribute.name] = list(value.flags) if held == "as_flags" else value
        yield Node(
            node.id,
            node.name,
            node.kind,
            list(node.control),
            list(node.data),
            node.start_us,
            node.duration_us,
            node.inputs.text,
            node.outputs.text,
            attributes,
        )


def _next_message(kind: str, stream: io.BytesIO, name: str) -> Any:
    offset = stream.tell()
    try:
        return proto.parse_length_prefixed(_CLASSES[kind], stream)
    except (DecodeError, OverflowError, ValueError):
        raise InputError(
            f"{name}, byte {offset}: the file is cut short or damaged here, or is no Chakra trace"
        ) from None
