"""`--tags`: what a furnace calls each signal, and how it scales it. The runtime's `[source.tags]` says the same."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from cztrend.config.schema import explain, read_with_includes
from cztrend.config.sources.common import TIME_TAG, Tag
from cztrend.errors import CztrendError

_KEYS = {key for kind in Tag.__subclasses__() for key in kind.__struct_fields__}
_LIVE_KEYS = _KEYS - {"key", "node", "address", "topic", "scale", "offset"}


class PlantTag(Tag, kw_only=True):
    """Where a log has one signal: the keys of an entry in `[source.tags]` that matter for a log."""

    key: str | int | list[str] | None = None
    node: str | None = None
    address: str | int | None = None
    topic: str | None = None

    def columns(self, name: str) -> list[str]:
        """The names that the column of the signal `name` may have, the likeliest first."""
        if isinstance(self.key, list):  # a path into nested objects, which exports flatten
            return [".".join(self.key), "_".join(self.key), *self.key[-1:]]
        places = [self.node, self.node and self.node.rpartition(";s=")[2], self.topic, self.address, name]
        return [place for place in places if isinstance(place, str)] if self.key is None else [str(self.key)]


class TagMap(NamedTuple):
    """The plant's tag for each signal's name, and the configuration's `source.timezone`."""

    tags: dict[str, PlantTag]
    timezone: str | None = None


def load_tag_map(given: object) -> TagMap:
    """Read a TOML file that has `[source.tags]`, or that table as a dict. In a dict, an entry may be just its key."""
    if isinstance(given, str | os.PathLike):
        where, source = str(given), read_with_includes(Path(given), []).get("source")
    else:
        where, source = "tags", {"tags": given}
    entries = source.get("tags") if isinstance(source, dict) else None
    if not isinstance(source, dict) or not isinstance(entries, Mapping):
        raise CztrendError(f'{where} has no table [source.tags], with entries like heater_power = {{ key = "HTR_PV" }}')
    tags = {name: _plant_tag(name, entry, where) for name, entry in entries.items() if name != TIME_TAG}
    return TagMap(tags, source.get("timezone") and str(source["timezone"]))


def _plant_tag(name: str, entry: Any, where: str) -> PlantTag:
    if isinstance(entry, Mapping):
        entry = {key: value for key, value in entry.items() if key not in _LIVE_KEYS}
    try:
        return msgspec.convert({"key": entry} if isinstance(entry, str) else entry, PlantTag)
    except msgspec.ValidationError as error:
        raise CztrendError(f"{where}: source.tags.{name}: {explain(error, _KEYS)}") from error
