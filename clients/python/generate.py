"""Writes src/copyback/reports.py from the JSON Schemas in doc/. `just generate` runs it."""

import json
import textwrap
from pathlib import Path

HERE = Path(__file__).resolve().parent
TARGET = HERE / "src/copyback/reports.py"
SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
HEADER = '''\
# `just generate` makes this file from doc/report.schema.json and doc/event.schema.json.
# fmt: off
"""Reports and events. A later release may add names, so each set of names ends in `str`."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from ._record import Record
'''
EVENT = {
    "description": "Something that happened during a call. One that this release does not know has no subclass.",
    "properties": {"event": {"type": "string"}, "run": {"type": ["string", "null"]}},
    "required": ["event"],
}


def annotation(schema):
    if "$ref" in schema:
        return schema["$ref"].rpartition("/")[2]
    if "anyOf" in schema:
        return " | ".join(map(annotation, schema["anyOf"]))
    if "const" in schema:
        return f"Literal[{json.dumps(schema['const'])}]"
    kind = schema["type"]
    if isinstance(kind, list):
        return " | ".join(annotation({**schema, "type": one}) for one in kind)
    if kind == "array":
        return f"list[{annotation(schema['items'])}]"
    if kind == "object":
        return f"dict[str, {annotation(schema['additionalProperties'])}]"
    return SCALARS[kind]


def docstring(schema, indent="    "):
    """The first paragraph of a description, without the brackets of Rust's links."""
    text = schema.get("description", "").split("\n\n")[0].replace("[`", "`").replace("`]", "`")
    text = text.replace("\\", "\\\\").replace('"', "'")
    return textwrap.wrap(f'"""{text}"""', 120, initial_indent=indent, subsequent_indent=indent) if text else []


def declaration(schema):
    """The type and default of a field that may be absent."""
    kind = annotation(schema)
    default = schema.get("default")
    if kind.startswith(("list[", "dict[")) and not kind.endswith("None"):
        return f"{kind} = field(default_factory={kind[:4]})"
    if isinstance(default, dict):
        return kind
    if default is None and not kind.endswith("None"):
        kind += " | None"
    return f"{kind} = {default!r}"


def record(name, schema, base="Record"):
    lines = ["@dataclass(frozen=True, kw_only=True)", f"class {name}({base}):", *docstring(schema)]
    for key, value in schema["properties"].items():
        lines.append(f"    {key}: {annotation(value) if key in schema.get('required', []) else declaration(value)}")
        lines += docstring(value)
    return lines


def names(name, schema):
    known = [f"    {json.dumps(choice['const'])}," for choice in schema["anyOf"] if "const" in choice]
    return [f"{name}: TypeAlias = Literal[", *known, "] | str", *docstring(schema, "")]


def events(variants, definitions):
    """A class for each event, and then the table of them."""
    table = []
    for variant in variants:
        tag = variant["properties"]["event"].get("const")
        if tag is None:
            continue
        inner = definitions[annotation(variant)] if "$ref" in variant else {"properties": {}, "required": []}
        properties = variant["properties"] | inner["properties"]
        required = variant["required"] + inner["required"]
        name = tag.title().replace("_", "") + "Event"
        table.append(f'    "{tag}": {name},')
        yield record(name, {**variant, "properties": properties, "required": required}, "Event")
    yield ["_EVENTS: dict[str, type[Event]] = {", *table, "}"]


def source():
    report, event = (json.loads((HERE / f"../../doc/{name}.schema.json").read_text()) for name in ("report", "event"))
    definitions = dict(sorted((report["$defs"] | event["$defs"]).items()))
    blocks = [names(name, schema) for name, schema in definitions.items() if "anyOf" in schema]
    blocks += [record(name, schema) for name, schema in definitions.items() if "anyOf" not in schema]
    blocks += [record("Report", report), record("Event", EVENT), *events(event["anyOf"], definitions)]
    return HEADER + "\n" + "\n\n\n".join("\n".join(block) for block in blocks) + "\n"


if __name__ == "__main__":
    TARGET.write_text(source())
