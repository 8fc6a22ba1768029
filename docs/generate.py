"""Write the reference of commands and of configuration keys from the code. `make docs` runs this."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import click
import msgspec
from msgspec import inspect as types

from cztrend.cli.main import main
from cztrend.config.schema import Config
from cztrend.config.sections import Duration
from cztrend.times import format_duration

NOTICE = "<!-- Made from the code by `make docs`. -->"
# An option that this many commands share is described once.
SHARED_BY = 4


def commands(group: click.Group, parent: click.Context) -> Iterator[click.Context]:
    """Give a context for each command under `group`."""
    for name in group.list_commands(parent):
        command = group.get_command(parent, name)
        context = click.Context(command, parent, info_name=name)
        yield from commands(command, context) if isinstance(command, click.Group) else [context]


def options(context: click.Context) -> list[str]:
    """Return a list item for each option, without click's names of types and ranges."""
    items = []
    for option in context.command.params:
        if isinstance(option, click.Option) and (record := option.get_help_record(context)):
            name = re.sub(r" (TEXT|FLOAT|INTEGER)( RANGE)?$", "", record[0])
            words = re.sub(r"; [^ ]*x[<>][^ \];]*| *\[[^ ]*x[<>][^ ]*\]", "", record[1])
            items.append(" ".join(f"- `{name}` {words}".split()))
    return items


def commands_page() -> str:
    """Return docs/reference/commands.md."""
    contexts = list(commands(main, click.Context(main, info_name="cztrend")))
    users: dict[str, list[str]] = {}
    for context in contexts:
        for option in options(context):
            users.setdefault(option, []).append(context.command_path.removeprefix("cztrend "))
    shared: dict[str, list[str]] = {}
    for option, names in users.items():
        if len(names) >= SHARED_BY:
            shared.setdefault(", ".join(names), []).append(option)

    lines = ["# Commands", "", NOTICE, "", "[Shared options](#shared-options) are listed once, at the end.", ""]
    for context in contexts:
        arguments = [piece for piece in context.command.collect_usage_pieces(context) if piece != "[OPTIONS]"]
        lines += [
            f"## `{' '.join([context.command_path, *arguments])}`",
            "",
            inspect.cleandoc(context.command.help),
            "",
        ]
        if own := [option for option in options(context) if len(users[option]) < SHARED_BY]:
            lines += [*own, ""]
    lines += ["## Shared options", ""]
    for names, items in shared.items():
        lines += [f"For {names}:", "", *items, ""]
    return "\n".join(lines)


def tables_in(kind: types.Type) -> Iterator[tuple[str, types.StructType]]:
    """Give each table that a value of this type may be, with what that adds to its name."""
    if isinstance(kind, types.Metadata):
        yield from tables_in(kind.type)
    elif isinstance(kind, types.UnionType):
        for member in kind.types:
            yield from tables_in(member)
    elif isinstance(kind, types.DictType):
        yield from ((".NAME", struct) for _, struct in tables_in(kind.value_type))
    elif isinstance(kind, types.StructType):
        yield "", kind


def choices(kind: types.Type) -> list[object]:
    """Return the fixed values that a key may have."""
    if isinstance(kind, types.Metadata):
        return choices(kind.type)
    if isinstance(kind, types.UnionType):
        return [choice for member in kind.types for choice in choices(member)]
    return list(kind.values) if isinstance(kind, types.LiteralType) else []


def as_toml(value: object) -> str:
    """Return a plain value as it is written in the file."""
    return f"`{msgspec.json.encode(format_duration(value) if isinstance(value, Duration) else value).decode()}`"


def meaning(field: types.Field) -> str:
    """Return what a key is for, and its fixed values."""
    words = (getattr(field.type, "extra_json_schema", None) or {}).get("description", "")
    allowed = choices(field.type)
    return f"{words} One of {', '.join(map(as_toml, allowed))}." if allowed else words


def describe(field: types.Field) -> str:
    """Return a list item for a key."""
    has_default = field.default not in (None, msgspec.NODEFAULT, ())
    default = " [required]" if field.required else f" [default: {as_toml(field.default)}]" if has_default else ""
    return " ".join(f"- `{field.encode_name}` {meaning(field)}{default}".split())


def keys(struct: types.StructType, path: str = "", kind: str = "") -> Iterator[tuple[str, str, str]]:
    """Give the table, the kind of source (or "") and the description of each key under `struct`."""
    kind = str(struct.tag or kind)
    for field in struct.fields:
        inner = list(tables_in(field.type))
        if meaning(field) or not inner:
            yield path, kind, describe(field)
        for suffix, table_type in inner:
            yield from keys(table_type, f"{path}.{field.encode_name}{suffix}".lstrip("."), kind)


def configuration_page() -> str:
    """Return docs/reference/configuration.md."""
    tables: dict[str, dict[str, list[str]]] = {}
    for path, kind, row in keys(types.type_info(Config)):
        tables.setdefault(path, {}).setdefault(row, []).append(kind)
    kinds = list(dict.fromkeys(kind for users in tables["source"].values() for kind in users))
    lines = ["# Configuration keys", "", NOTICE, "", 'A duration is written like `"30s"`, `"3min"` or `"2h"`.', ""]
    for path, rows in tables.items():
        lines += [f"## [{path}]" if path else "## At the top of the file", ""]
        if not path:
            lines += [
                "`include` names a file of [shared settings](../how-to/deployment.md#settings-that-furnaces-share).",
                "",
            ]
        if path == "source":
            lines += [f"`kind` is one of {', '.join(map(as_toml, kinds))}. [Sources](sources.md) explains each.", ""]
        if path == "source.broker":
            lines += ["The keys of `[mqtt]` that say how to reach a broker: `host`, `port`, the login and TLS.", ""]
            continue
        by_kinds: dict[str, list[str]] = {}
        for row, users in rows.items():
            by_kinds.setdefault("" if users == kinds else ", ".join(users), []).append(row)
        for names, items in sorted(by_kinds.items(), key=lambda group: (bool(group[0]), -group[0].count(","))):
            lines += [*([f"For {names}:", ""] if names else []), *items, ""]
    return "\n".join(lines)


PAGES = {"commands.md": commands_page, "configuration.md": configuration_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        (Path(__file__).parent / "reference" / name).write_text(page(), encoding="utf-8")
