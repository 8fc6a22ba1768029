"""The engine's state: one value, which is all that it must remember across a restart or a change of model."""

import math

import msgspec
from msgspec import Struct, field

from cztrend.core.assessor import AssessorState
from cztrend.core.clock import SourceClock
from cztrend.core.conditioner import FeedState
from cztrend.core.history import Cell, Layout
from cztrend.core.intake import IntakeState
from cztrend.core.latched import Latch
from cztrend.core.migration import upgrade_snapshot
from cztrend.core.out_of_order import OutOfOrderReadings
from cztrend.errors import CztrendError

FORMAT_VERSION = 2


class Contact(Struct):
    """How the source has been heard from since this process began. Times are on the PC's clock."""

    quiet_since: int | None = None
    is_silent: bool = False  # and that has been announced
    stamped_at: int | None = None  # when a measurement last came with a stamp of its own
    backlog_messages: int = 0


class Snapshot(Struct, kw_only=True):
    """An engine's state. Tags go by name, so another model can take it up too."""

    format_version: int = FORMAT_VERSION
    layout: Layout
    cells: list[Cell] = field(default_factory=list)  # the newest ones; the checks are rebuilt from them
    intake: IntakeState = field(default_factory=IntakeState)
    strays: OutOfOrderReadings = field(default_factory=OutOfOrderReadings)
    latches: dict[str, Latch] = field(default_factory=dict)  # of the phase and the set points that have been heard of
    feed: FeedState = field(default_factory=FeedState)
    assessor: AssessorState | None = None
    clock: SourceClock = field(default_factory=SourceClock)
    contact: Contact = field(default_factory=Contact)
    heard_at: int | None = None  # when the newest reading came, on the PC's clock
    durable: bool = False  # that reading would have been kept for us had we been away

    def to_bytes(self) -> bytes:
        """Encode it as MessagePack."""
        return msgspec.msgpack.encode(self)

    @classmethod
    def from_bytes(cls, content: bytes) -> "Snapshot":
        """Decode what `to_bytes` gave, in this release or an earlier one. Raises CztrendError for anything else."""
        try:
            stored = msgspec.msgpack.decode(content)
            if stored["format_version"] > FORMAT_VERSION:
                raise CztrendError("this snapshot needs a newer cztrend; upgrade it")
            return msgspec.convert(stored if stored["format_version"] > 1 else upgrade_snapshot(stored), cls)
        except (msgspec.DecodeError, ValueError, LookupError, TypeError) as error:
            raise CztrendError(f"this is not an engine's snapshot, or it is damaged: {error}") from error

    def under(self, layout: Layout) -> "Snapshot":
        """Give a copy for an engine with these columns and this step. What it does not read is left out."""
        state, keys = Snapshot.from_bytes(self.to_bytes()), set(layout.keys)
        state.layout, intake, feed = layout, state.intake, state.feed
        for row in (intake.waiting, state.strays.live, *intake.open.values(), *state.strays.rows.values()):
            for key in row.keys() - keys:
                del row[key]
        feed.jumps = {key: jump for key, jump in feed.jumps.items() if key in keys}
        feed.keep(layout.keys, feed.track_of(layout.keys))
        if layout.step_ms != self.layout.step_ms and intake.newest is not None:
            intake.closed = math.ceil(intake.closed / layout.step_ms) * layout.step_ms
            intake.newest, intake.restart, intake.fingerprints = max(intake.newest, intake.closed), True, []
            for stamp in sorted((stamp for stamp in intake.open if stamp < intake.closed), reverse=True):
                intake.open[intake.closed] = intake.open.pop(stamp) | intake.open.get(intake.closed, {})
        return state
