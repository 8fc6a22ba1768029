"""The settings that every kind of source has."""

import math
from collections.abc import Sequence
from datetime import tzinfo
from itertools import combinations
from typing import Annotated, Any

from msgspec import Meta, field

from cztrend.config.sections import Duration, Section, Text
from cztrend.errors import CztrendError, did_you_mean

# The name under which a PLC's clock is listed among its tags.
TIME_TAG = "time"
# Where the tags come one by one, a cell waits this long for the last of them.
_STRAGGLER_MS = 5000


class Tag(Section, kw_only=True):
    """One entry of `[source.tags]`. Each kind adds the keys that say where the tag lies."""

    scale: Annotated[float, Meta(description="Each reading is multiplied by this.")] = 1.0
    offset: Annotated[float, Meta(description="This is added after the scale.")] = 0.0
    max_hold: Annotated[
        Duration | None,
        Meta(
            description="How long a reading stands if no other follows. By default the model and the tag's own "
            "readings decide."
        ),
    ] = None

    def __post_init__(self) -> None:
        if not self.scale or not math.isfinite(self.scale + self.offset):
            raise ValueError("scale and offset must be finite, and scale not 0")


class CommonSettings(Section, kw_only=True, tag_field="kind"):
    """The base of each kind's `[source]` table."""

    tags: dict[str, Any] = field(default_factory=dict)
    arrival_time: Annotated[
        bool, Meta(description="Ignore the readings' stamps, and use the time of their arrival.")
    ] = False
    timezone: Annotated[
        Text | None,
        Meta(
            description="The zone of stamps without an offset, such as Europe/Berlin. They need it unless this PC "
            "is on UTC."
        ),
    ] = None
    lateness: Annotated[
        Duration | None,
        Meta(
            description="How long a cell waits for readings after its end. By default 5s if tags come one by one, "
            "and else 0s."
        ),
    ] = None
    silence: Annotated[
        Duration | None,
        Meta(description="After this long without a new reading the source is silent. By default the shortest hold."),
    ] = None
    by_exception: Annotated[
        bool | None,
        Meta(
            description="True if the source repeats the last value of a tag that has a dead band; false if no "
            "measurement is sent on change. By default the readings show it."
        ),
    ] = None

    def __post_init__(self) -> None:
        self.zone()

    @classmethod
    def kind(cls) -> str:
        """The value of `kind` that selects this class."""
        return str(cls.__struct_config__.tag)

    def zone(self) -> tzinfo | None:
        """The time zone of stamps that have no offset, if one is set."""
        if self.timezone is None:
            return None
        from zoneinfo import ZoneInfo

        try:
            return ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError):
            raise ValueError(f"{self.timezone!r} is not a time zone; write it like Europe/Berlin or UTC") from None

    def tags_come_apart(self, names: Sequence[str]) -> bool:
        """Whether the tags of one moment may arrive in several messages."""
        return False

    def locate(self, name: str) -> object:
        """Where a tag is read from. Two tags with an equal answer would get the same value."""
        return str(getattr(self.tags.get(name), "key", None) or name)

    def _require_places(self, names: Sequence[str]) -> None:
        """Raise CztrendError if the settings do not say where to read one of `names`."""

    def lateness_ms(self, names: Sequence[str], step_ms: int) -> int:
        """How long after its end a cell waits for readings."""
        if self.lateness is not None:
            return self.lateness
        return min(_STRAGGLER_MS, step_ms // 2) if self.tags_come_apart(names) else 0

    def unused(self, names: Sequence[str]) -> list[str]:
        """The entries of `[source.tags]` that are not read when `names` are wanted."""
        return [name for name in self.tags if name not in names]

    def require_tags(self, names: Sequence[str]) -> None:
        """Raise CztrendError if one of `names` cannot be found, or seems mistyped."""
        unlisted = [name for name in names if name not in self.tags]
        # An entry that no input uses may serve the next model. One that resembles an unlisted input is a typo.
        for name in self.unused(names):
            if guess := did_you_mean(name, unlisted, cutoff=0.8):
                raise CztrendError(f"source.tags.{name} is not an input of the model{guess}")
        self._require_places(names)
        for one, other in combinations(names, 2):
            if self.locate(one) == self.locate(other):
                raise CztrendError(f"[source.tags] reads {one} and {other} from the same place; give each its own")


class PlcSettings(CommonSettings, kw_only=True):
    """The base of the kinds that poll a PLC. Each tag needs an address, and the one named `time` is the PLC's clock."""

    interval: Annotated[
        Duration | None,
        Meta(description="The time between two polls. By default the model's usual interval, and at most 1s."),
    ] = None
    timeout: Annotated[Duration, Meta(description="How long to wait for an answer.")] = Duration(3000)

    def polled(self, names: Sequence[str]) -> list[str]:
        """What the PLC is asked for: the wanted tags, and its clock if it has one."""
        return [*names, TIME_TAG] if TIME_TAG in self.tags and TIME_TAG not in names else list(names)

    def _require_places(self, names: Sequence[str]) -> None:
        if unplaced := [name for name in names if name not in self.tags]:
            raise CztrendError(f"[source.tags] does not say where to read {', '.join(unplaced)}; add them")

    def unused(self, names: Sequence[str]) -> list[str]:
        return super().unused(self.polled(names))
