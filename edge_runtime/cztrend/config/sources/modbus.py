"""The settings of a source that polls a Modbus TCP server."""

from typing import Annotated, Literal

from msgspec import Meta, field

from cztrend.config.sections import Port, Text
from cztrend.config.sources.common import PlcSettings, Tag

Order = Literal["ABCD", "CDAB", "BADC", "DCBA"]
RegisterType = Literal["int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]
_Unit = Annotated[int, Meta(ge=0, le=255)]


class ModbusTag(Tag, kw_only=True):
    """Where a tag lies among the registers."""

    address: Annotated[int, Meta(ge=0, le=65535, description="The first register; 40101 is 100.")]
    type: Annotated[RegisterType, Meta(description="The type of the value.")]
    table: Annotated[Literal["holding", "input"], Meta(description="Which registers.")] = "holding"
    unit: Annotated[_Unit | None, Meta(description="Another unit id than the source's.")] = None
    order: Annotated[Order | None, Meta(description="Another byte order than the source's.")] = None


class ModbusSource(PlcSettings, kw_only=True, tag="modbus"):
    """`order` has no default, because a wrong one gives wrong numbers and no error."""

    host: Annotated[Text, Meta(description="The server's name or address.")]
    order: Annotated[Order, Meta(description="The byte order; ABCD is big-endian.")]
    tags: Annotated[dict[str, ModbusTag], Meta(description="Where each input lies.")] = field(default_factory=dict)
    port: Annotated[Port, Meta(description="The TCP port.")] = 502
    unit: Annotated[_Unit, Meta(description="The unit id.")] = 1

    def locate(self, name: str) -> tuple[int, str, int]:
        """A tag's unit, table and first register."""
        tag = self.tags[name]
        return self.unit if tag.unit is None else tag.unit, tag.table, tag.address
