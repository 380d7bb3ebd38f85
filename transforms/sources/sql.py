"""`input.sql`: the rows of a query on SQLite or PostgreSQL, streamed as JSON records."""

import re
import sqlite3
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, cast

from pydantic import AfterValidator, Field, PlainSerializer, model_validator

from ..errors import MalmoiError, UserError
from ..libraries import require_extra
from ..settings import Settings
from .columns import label_cells, optional_cells, wanted_columns
from .fields.values import to_json_record
from .files.file_ranges import Scan, Scanner
from .files.input_file import InputFile
from .files.stream import MAX_RECORD_BYTES, record_too_large
from .formats import JSON_LINES
from .formats.json.format import spool_lines
from .names import find_columns
from .source import Source

SQLITE = "sqlite:///"
_POSTGRESQL = re.compile(r"postgres(?:ql)?(?:\+\w+)?://")
_PASSWORDS = re.compile(
    r"(?P<before>://[^:/]*:(?=.*@)|[?&](?:ssl)?password=)(?P<secret>(?<=:).*(?=@)|[^&]*)", re.DOTALL
)
_ROWS_FETCHED = 64


def without_password(url: str) -> str:
    return url if url.startswith(SQLITE) else _PASSWORDS.sub(r"\g<before>***", url)


def _check_url(url: str) -> str:
    if not (url.startswith(SQLITE) or _POSTGRESQL.match(url)):
        raise ValueError("expected sqlite:///FILE or postgresql://USER@HOST/DATABASE")
    return url


class Query(Settings):
    url: Annotated[
        str, AfterValidator(_check_url), PlainSerializer(without_password, when_used="json"), Field(repr=False)
    ]
    query: Annotated[str, Field(min_length=1)]

    @model_validator(mode="before")
    @classmethod
    def _refuse_bare_query(cls, given: Any) -> Any:
        if isinstance(given, str):
            raise ValueError("expected the two keys url and query")
        return given


class Sql(Source):
    sql: Query | None = None

    @property
    def _query(self) -> Query:
        assert self.sql  # the key chooses this source
        return self.sql

    @property
    def libraries(self) -> tuple[str, ...]:
        return super().libraries + ("psycopg", "psycopg-binary") * (not self._query.url.startswith(SQLITE))

    def list_parts(self, excluded: tuple[str, ...] = ()) -> list[InputFile]:
        if not self._query.url.startswith(SQLITE):
            require_extra("PostgreSQL", "sql", "psycopg")
        return [InputFile(without_password(self._query.url), "query", 0, 0, self.split, JSON_LINES, is_file=False)]

    def scan(self, scanner: Scanner) -> Scan:
        read = _read_sqlite if self._query.url.startswith(SQLITE) else _read_postgresql
        with closing(read(self._query)) as rows:
            if names := next(rows, None):
                spool_lines(_as_json(rows, self._find_wanted(names), scanner.file), scanner)
        return scanner.finish_copy()

    def _find_wanted(self, names: Sequence[str]) -> dict[str, int]:
        """The index of each of the result's columns that the settings name, or name a field of."""
        wanted: dict[str, int] = {}
        for ours, theirs in wanted_columns(self).items():
            found = find_columns(names, theirs) or find_columns(names, theirs.partition(".")[0])
            if len(found) > 1 or not (found or (ours in optional_cells(self) and ours not in label_cells(self))):
                how_many = "several columns" if found else "no column"
                raise UserError(f"the query gives {how_many} {theirs!r}; it gives {', '.join(map(repr, names))}")
            wanted |= {names[index]: index for index in found}
        return wanted


def _as_json(rows: Iterable[Sequence[Any]], columns: dict[str, int], part: InputFile) -> Iterator[str]:
    for number, row in enumerate(rows, 1):
        try:
            line = to_json_record({name: row[index] for name, index in columns.items()})
        except UnicodeDecodeError:
            raise UserError(
                f"row {number:,} of the query has bytes that are not UTF-8; convert them in the query"
            ) from None
        if 4 * len(line) > MAX_RECORD_BYTES and len(line.encode()) > MAX_RECORD_BYTES:
            raise record_too_large(part, number)
        yield line


# Each of these gives the columns' names, and then the rows.


def _read_sqlite(query: Query) -> Generator[Sequence[Any], None, None]:
    path = Path(query.url.removeprefix(SQLITE)).absolute()
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
            database.set_authorizer(lambda action, *_: sqlite3.SQLITE_DENY * (action == sqlite3.SQLITE_ATTACH))
            cursor = database.execute(query.query)
            yield [column[0] for column in cursor.description or ()]
            yield from cursor
    except sqlite3.Error as error:
        raise UserError(f"the query on {path} failed: {error}") from None


def _read_postgresql(query: Query) -> Generator[Sequence[Any], None, None]:
    import psycopg

    try:
        with psycopg.connect(_POSTGRESQL.sub("postgresql://", query.url), client_encoding="utf8") as database:
            database.read_only = True
            # Rows then come in the same order, and times in the same zone, each time.
            database.execute(
                "SET LOCAL synchronize_seqscans = off; SET LOCAL max_parallel_workers_per_gather = 0; "
                "SET LOCAL TimeZone = 'UTC'"
            )
            cursor = database.cursor()
            stream = cursor.stream(query.query.encode(), size=_ROWS_FETCHED)
            with closing(cast(Generator[Sequence[Any], None, None], stream)) as rows:  # which cancels the query
                for first in islice(rows, 1):
                    yield from ([column.name for column in cursor.description or ()], first)
                yield from rows
    except psycopg.Error as error:
        reason = " ".join(str(error).partition("\nLINE")[0].split())
        for _, secret in _PASSWORDS.findall(query.url):
            for part in {secret, *re.split("[@/]", secret)} - {""}:  # libpq takes what follows a bare @ for the host
                reason = reason.replace(part, "***")
        kind = MalmoiError if isinstance(error, psycopg.OperationalError) else UserError
        raise kind(f"the query on {without_password(query.url)} failed: {reason}") from None
