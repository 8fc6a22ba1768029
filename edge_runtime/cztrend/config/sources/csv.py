"""The settings of a source that follows a growing CSV file."""

import codecs
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from cztrend.config.sections import Duration, Text
from cztrend.config.sources.common import CommonSettings, Tag
from cztrend.config.sources.formats import SchemeName


class CsvTag(Tag, kw_only=True):
    """Where a file has one signal."""

    key: Annotated[
        Text | None, Meta(description="Its heading, or its name in `tag_column`; by default the input's name.")
    ] = None


class CsvSource(CommonSettings, kw_only=True, tag="csv"):
    """One file, or a folder in which the newest file that matches `pattern` grows. Nothing is guessed."""

    path: Annotated[Path, Meta(description="The file, or the folder whose newest file grows.")]
    pattern: Annotated[str, Meta(pattern=r"^[^/\\]+$", description="Which files of the folder to follow.")] = "*.csv"
    encoding: Annotated[Text, Meta(description="The text encoding, such as utf-16, cp1252 or gbk.")] = "utf-8"
    delimiter: Annotated[str, Meta(pattern='^[^"\r\n]$', description="The character between the cells.")] = ","
    decimal: Annotated[Literal["point", "comma"], Meta(description="The decimal mark.")] = "point"
    time_column: Annotated[
        Text | Annotated[list[Text], Meta(min_length=1, max_length=2)],
        Meta(description="The heading of the stamps, or those of the date and of the time of day."),
    ] = "time"
    date_order: Annotated[Literal["dmy", "mdy", "ymd"] | None, Meta(description="For dates such as 01/02/2026.")] = None
    time_format: Annotated[Text | None, Meta(description="The `strptime` format of unusual stamps.")] = None
    tag_column: Annotated[Text | None, Meta(description="With a row for each tag: the heading of the names.")] = None
    value_column: Annotated[Text | None, Meta(description="With a row for each tag: the heading of the values.")] = None
    quality: Annotated[
        SchemeName | Literal["ignore"] | None,
        Meta(description="How quality codes are numbered, if that is in doubt."),
    ] = None
    interval: Annotated[Duration, Meta(description="How often to look for new rows.")] = Duration(1000)
    tags: dict[str, CsvTag] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        if bool(self.tag_column) != bool(self.value_column):
            raise ValueError("give tag_column and value_column together")
        try:
            "".encode(self.codec)
        except LookupError:
            raise ValueError(f"{self.encoding!r} is not an encoding; try utf-8, utf-16, cp1252 or gbk") from None

    @property
    def codec(self) -> str:
        """The codec for any part of the file, which neither expects nor writes a byte order mark."""
        name = codecs.lookup(self.encoding).name
        return {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}.get(name, name)

    @property
    def time_columns(self) -> list[str]:
        """`time_column` as a list."""
        return [self.time_column] if isinstance(self.time_column, str) else self.time_column

    def tags_come_apart(self, names: Sequence[str]) -> bool:
        return self.tag_column is not None
