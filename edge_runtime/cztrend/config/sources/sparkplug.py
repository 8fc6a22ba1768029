"""The settings of a source that reads one Sparkplug B edge node."""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta, field

from cztrend.config.sections import Duration, Text, require_topic_level
from cztrend.config.sources.common import Tag
from cztrend.config.sources.mqtt import SubscriberSettings


class SparkplugTag(Tag, kw_only=True):
    """Where a tag lies among a node's metrics."""

    key: Annotated[Text | None, Meta(description="The metric's name; in a template, instance/member.")] = None
    device: Annotated[str | None, Meta(description='Another device than the source\'s; "" is the node itself.')] = None


class SparkplugSource(SubscriberSettings, kw_only=True, tag="sparkplug"):
    """The metrics of an edge node, or of its devices. With `rebirth` false nothing is ever published."""

    group: Annotated[Text, Meta(description="The group id.")]
    node: Annotated[Text, Meta(description="The edge node id.")]
    device: Annotated[str, Meta(description="The device id; without it, the node's own metrics.")] = ""
    rebirth: Annotated[bool, Meta(description="Ask for a birth when needed; false sends nothing.")] = True
    reorder_wait: Annotated[Duration, Meta(description="The wait for a missing seq.")] = Duration(2000)
    quality: Annotated[
        Literal["sparkplug", "ignition"] | None,
        Meta(description="Whether the Quality 0 is bad, as in the specification, or good, as in Ignition."),
    ] = None
    tags: Annotated[dict[str, SparkplugTag], Meta(description="Where each input lies.")] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_topic_level("group", self.group)
        require_topic_level("node", self.node)
        for device in (self.device, *(tag.device for tag in self.tags.values())):
            require_topic_level("device", device or "")

    def locate(self, name: str) -> tuple[str, str]:
        """The device and the metric that a tag is read from."""
        tag = self.tags.get(name) or SparkplugTag()
        return self.device if tag.device is None else tag.device, tag.key or name

    def tags_come_apart(self, names: Sequence[str]) -> bool:
        return True
