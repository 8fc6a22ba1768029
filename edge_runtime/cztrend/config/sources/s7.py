"""The settings of a source that polls a Siemens S7 PLC, and its addresses."""

import re
import struct
from typing import Annotated, NamedTuple

from msgspec import Meta, field

from cztrend.config.sections import Port, Text
from cztrend.config.sources.common import PlcSettings, Tag

# The `struct` format of each number. An LDT counts nanoseconds from 1970.
NUMBER_FORMATS = {
    **{"byte": ">B", "usint": ">B", "sint": ">b"},
    **{"word": ">H", "uint": ">H", "int": ">h"},
    **{"dword": ">I", "udint": ">I", "dint": ">i", "real": ">f"},
    **{"ulint": ">Q", "lint": ">q", "ldt": ">q", "lreal": ">d"},
}
# The bytes that each type takes.
_SIZES = {"bool": 1, **{name: struct.calcsize(code) for name, code in NUMBER_FORMATS.items()}, "dt": 8, "dtl": 12}
_STRING = re.compile(r"string(?:\[(\d{1,3})\])?")
_LONGEST_STRING = 254
# The type that an address's width letter stands for, unless the tag names another.
_USUAL_TYPES = {"X": "bool", "B": "byte", "W": "int", "D": "real"}
# Markers, inputs and outputs, in English and German mnemonics.
_AREAS = {"M": "M", "I": "I", "E": "I", "Q": "Q", "A": "Q"}
_ADDRESS = re.compile(
    r"(?:%|P#)?(?:DB(?P<block>\d{1,5})\.DB|(?P<area>[MIEQA]))(?P<width>[XBWD])?(?P<byte>\d{1,5})(?:\.(?P<bit>[0-7]))?"
)


class Address(NamedTuple):
    """Where a value lies in the PLC."""

    area: str  # "DB", "M", "I" or "Q"
    block: int  # the data block's number, or 0
    byte: int
    bit: int
    type: str  # in lower case, and "string" without its length
    size: int  # in bytes


class S7Tag(Tag, kw_only=True):
    """Where a tag lies in the PLC."""

    address: Annotated[Text, Meta(description="An absolute address, like DB10.DBD4.")]
    type: Annotated[Text | None, Meta(description="If not the address's Real, Int, Byte or Bool.")] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.parse()

    def parse(self) -> Address:
        """Read the address and the type. Raises ValueError if they are wrong or do not fit each other."""
        parts = _ADDRESS.fullmatch(self.address.upper().replace(" ", ""))
        width = (parts["width"] or "X") if parts else ""
        if parts is None or (width == "X") != (parts["bit"] is not None):
            raise ValueError(
                f"{self.address!r} is not an absolute address like DB10.DBD4, DB10.DBW8, DB10.DBX2.1 or MD20; "
                "a symbolic name cannot be read"
            )
        type_name, size = _type_and_size(self.type or _USUAL_TYPES[width])
        bit = int(parts["bit"] or 0)
        if type_name == "bool":
            fits = width == "X"
        elif width == "X":  # TIA Portal writes any offset like a bit's, as in P#DB10.DBX4.0
            fits = bit == 0
        else:  # no width letter exists for the longer types
            fits = size == _SIZES[_USUAL_TYPES[width]] or size > 4 or type_name == "string"
        if not fits:
            raise ValueError(f"the type {self.type} does not fit the address {self.address}")
        area = _AREAS[parts["area"]] if parts["area"] else "DB"
        address = Address(area, int(parts["block"] or 0), int(parts["byte"]), bit, type_name, size)
        if max(address.block, address.byte) > 65535:
            raise ValueError(f"{self.address} is past the last address, 65535")
        return address


def _type_and_size(text: str) -> tuple[str, int]:
    name = text.casefold().replace("date_and_time", "dt")
    if string := _STRING.fullmatch(name):
        return "string", 2 + min(int(string[1] or _LONGEST_STRING), _LONGEST_STRING)
    if name not in _SIZES:
        raise ValueError(f"the type {text} cannot be read; use one of {', '.join(_SIZES)} or string[LENGTH]")
    return name, _SIZES[name]


class S7Source(PlcSettings, kw_only=True, tag="s7"):
    """The CPU's address on the network and in its rack."""

    host: Annotated[Text, Meta(description="The CPU's name or address.")]
    tags: Annotated[dict[str, S7Tag], Meta(description="Where each input lies.")] = field(default_factory=dict)
    port: Annotated[Port, Meta(description="The TCP port.")] = 102
    rack: Annotated[int, Meta(ge=0, le=7, description="The CPU's rack.")] = 0
    slot: Annotated[int, Meta(ge=0, le=31, description="The CPU's slot; 2 for an S7-300.")] = 1

    def locate(self, name: str) -> object:
        address = self.tags[name].parse()
        return address.area, address.block, address.byte, address.bit
