"""The settings of a source that subscribes to JSON messages."""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta, field

from cztrend.config.sections import Broker, Text
from cztrend.config.sources.common import CommonSettings, Tag
from cztrend.config.sources.formats import GATEWAYS, FormatName, Layout, SchemeName, Steps
from cztrend.errors import CztrendError

SPARKPLUG_NAMESPACE = "spBv1.0"
# Where each format says who sent a message. The keys of any other are only the usual ones.
_SENDER_KEYS = {
    "telegraf": ("name", "tags"),
    "neuron": ("node", "group"),
    "opcua-pubsub": ("PublisherId", "DataSetWriterId", "DataSetWriterName"),
}
_USUAL_SENDER_KEYS = ("furnace", "machine", "device", "deviceId", "device_id", "node", "sender")


class SubscriberSettings(CommonSettings, kw_only=True):
    """The base of the kinds that read from a broker: the one in `[source.broker]`, or else the one in `[mqtt]`."""

    broker: Annotated[Broker | None, Meta(description="The readings' broker; by default [mqtt].")] = None
    max_rate: Annotated[int, Meta(gt=0, description="The most messages a second, on average over 10 s.")] = 5000


class MqttTag(Tag, kw_only=True):
    """Where a tag lies among JSON messages."""

    key: Annotated[
        Text | int | Annotated[list[Text], Meta(min_length=1)] | None,
        Meta(description="The tag's key or id, by default the input's name; a list leads into nested objects."),
    ] = None
    topic: Annotated[Text | None, Meta(description="Its own topic; without `key`, it holds one value.")] = None


class MqttSource(SubscriberSettings, kw_only=True, tag="mqtt"):
    """Plain JSON, a gateway's format, or a format that `[source.format]` describes."""

    topic: Annotated[Text | None, Meta(description="The topic of the readings, without a wildcard.")] = None
    format: Annotated[FormatName | Layout, Meta(description="A gateway's format, or your own.")] = "json"
    time_key: Annotated[Text, Meta(description="The key of the time in plain JSON.")] = "time"
    quality: Annotated[
        SchemeName | Literal["ignore"] | None,
        Meta(description="How quality flags are numbered, if they use codes such as 0 and 1."),
    ] = None
    only: Annotated[
        dict[Text, str | int],
        Meta(description="The keys and values that mark this furnace's readings on a shared topic."),
    ] = field(default_factory=dict)
    sender: Annotated[list[Text] | None, Meta(description="The keys that name a sender, if not the usual.")] = None
    metadata_topic: Annotated[Text | None, Meta(description="Siemens metadata, if on an unusual topic.")] = None
    tags: Annotated[dict[str, MqttTag], Meta(description="Where each input lies.")] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        for topic in (self.topic, self.metadata_topic, *(tag.topic for tag in self.tags.values())):
            if topic and set(topic) & set("+#\0"):
                raise ValueError(f"the topic {topic!r} has a wildcard, which could mix furnaces; name it in full")
        if self.metadata_topic and self.format != "siemens":
            raise ValueError('metadata_topic goes with format = "siemens"')
        if self.layout and self.time_key != "time":
            raise ValueError('time_key goes with format = "json"; any other format has its own')
        if self.layout and any(isinstance(tag.key, list) for tag in self.tags.values()):
            raise ValueError('a list of keys goes with format = "json"; give the id that the gateway uses')

    @property
    def layout(self) -> Layout | None:
        """The format's layout. Plain JSON has none, since each tag's own keys say where it lies."""
        return self.format if isinstance(self.format, Layout) else GATEWAYS.get(self.format)

    @property
    def sender_keys(self) -> Sequence[str]:
        """The paths that say who sent a message."""
        return _SENDER_KEYS.get(str(self.format), _USUAL_SENDER_KEYS) if self.sender is None else self.sender

    def locate(self, name: str) -> tuple[str, Steps]:
        """The topic that carries a tag, or "", and the keys that lead to it. With none, the message is its value."""
        tag = self.tags.get(name, MqttTag())
        if tag.key is None:
            keys: Steps = () if tag.topic and not self.layout else (name,)
        else:
            keys = tuple(tag.key) if isinstance(tag.key, list) else (str(tag.key),)
        return tag.topic or self.topic or "", keys

    def tags_come_apart(self, names: Sequence[str]) -> bool:
        return self.layout is not None or len({self.locate(name)[0] for name in names}) > 1

    def _require_places(self, names: Sequence[str]) -> None:
        if unplaced := ", ".join(name for name in names if not self.locate(name)[0]):
            raise CztrendError(
                f"[source.tags] does not say where to read {unplaced}; set source.topic, or give each a topic"
            )
