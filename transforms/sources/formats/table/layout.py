"""The settings of tables, and the layout that the scan finds for each file."""

import json
from dataclasses import astuple, dataclass
from typing import Annotated

from pydantic import AfterValidator, Field

from ....settings import Integer, IsVerbatim
from ...format import ColumnNames, Encoding, Format, TextFormat


def _one_character(delimiter: str | None) -> str | None:
    if delimiter and delimiter.lower() in ("tab", "\\t"):
        return "\t"
    if delimiter is not None and (len(delimiter.encode()) != 1 or delimiter in '"\r\n'):
        raise ValueError("a delimiter is one ASCII character other than a quote or line end, or the word tab")
    return delimiter


class TableFormat(Format):
    encoding: Encoding = "utf-8"
    columns: ColumnNames = None
    header_line: Annotated[Integer, Field(ge=1)] | None = Field(default=None, description="all above it is no data")


class DelimitedFormat(TableFormat, TextFormat):
    delimiter: Annotated[str | None, AfterValidator(_one_character), IsVerbatim()] = Field(
        default=None, description="between cells"
    )
    quoting: bool | None = Field(default=None, description="whether quotes enclose cells, as in CSV")
    escape: Annotated[str | None, IsVerbatim(), Field(pattern=r"^[!#-+\-./:<-@\[-`{}~]$")] = Field(
        default=None, description="comes before a quote that is text"
    )


@dataclass(frozen=True)
class TableLayout:
    """How one file is written, as the scan found it. Each of the file's ranges carries it to the parser."""

    delimiter: str
    quoting: bool
    header: tuple[str, ...]
    spaced: bool = False
    """Whether a space follows each delimiter."""
    escape: str = ""

    @property
    def width(self) -> int:
        """The number of columns, up to the last one that has a name."""
        return max(index + 1 for index, name in enumerate(self.header) if name.strip())

    def is_escaped(self, data: bytes) -> bool:
        return bool(self.escape) and self.escape.encode() in data

    def to_json(self) -> str:
        return json.dumps(astuple(self))

    @classmethod
    def from_json(cls, text: str) -> "TableLayout":
        delimiter, quoting, header, *more = json.loads(text)
        return cls(delimiter, quoting, tuple(header), *more)
