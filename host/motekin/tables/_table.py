"""A table of text cells that can be asked for numbers and times, and says where a bad cell is."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from motekin.errors import InputError
from motekin.tables._cells import split_cells
from motekin.tables._layout import bare_key, column_key, find_layout
from motekin.tables._numbers import CellError, decimal_marks, is_missing, parse_numbers
from motekin.tables._source import load_text
from motekin.tables._times import (
    DATE_NAMES,
    TIME_NAMES,
    YEAR_1973_S,
    are_counts,
    counts_to_seconds,
    dates_to_seconds,
    time_unit,
)

_CLOCK = r"^'?[0-9]{1,2}(?::[0-9]{2}|\.[0-9]{2}\.[0-9]{2}$)"


@dataclass(frozen=True, eq=False)
class Table:
    """Methods that take a column accept its name in any case or spacing, and raise `InputError` for bad cells."""

    path: Path
    cells: pl.DataFrame  # trimmed text, null if empty
    lines: pl.Series  # the line of the file on which each row starts
    header_line: int
    separator: str
    unnamed: list[str]  # columns with cells but no name, such as a data frame's index; called "column N"
    messages: list[str]

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def columns(self) -> list[str]:
        """The names in the header, in its order and spelling."""
        return [name for name in self.cells.columns if name not in self.unnamed]

    def find(self, *names: str) -> str | None:
        """The column called by the first of these names that the table has, or None."""
        for name in names:
            for spelling, key in zip((name, column_key(name), column_key(name)), self._indexes, strict=True):
                found = key.get(spelling, [])
                if len(found) > 1:
                    raise InputError(
                        f"{self.path}, line {self.header_line}: "
                        f"both {found[0]!r} and {found[1]!r} could be the column {name!r}; rename one"
                    )
                if found:
                    return found[0]
        return None

    def require(self, *names: str) -> str:
        """Like `find`, but the column must be there."""
        found = self.find(*names)
        if found is None:
            seen = ", ".join(repr(name[:40]) for name in self.columns[:12]) + ", ..." * (len(self.columns) > 12)
            raise InputError(f"{self.path}, line {self.header_line}: no column {names[0]!r} among {seen}")
        return found

    def where(self, keep: np.ndarray | pl.Series) -> "Table":
        """The rows for which `keep` is true."""
        return replace(self, cells=self.cells.filter(keep), lines=self.lines.filter(keep))

    def describe_cell(self, column: str, row: int, problem: str) -> str:
        """A message that names the file, line, column and value."""
        value = self.cells[self.require(column)][int(row)]
        shown = "the empty cell" if value is None else repr(value[:60])
        return f"{self.path}, line {self.lines[int(row)]}: {shown} in column {column!r} {problem}"

    def text(self, column: str, *, gaps: bool = False) -> pl.Series:
        """Cells as written, so that `007` and `NA` stay ids. With `gaps`, empty cells are allowed, as nulls."""
        cells = self.cells[self.require(column)]
        if not gaps:
            self._refuse(column, cells.is_null().to_numpy(), "needs a value")
        return cells.str.normalize("NFC") if (cells.str.len_bytes() != cells.str.len_chars()).any() else cells

    def numbers(self, column: str, *, gaps: bool = False) -> np.ndarray:
        """Finite float64 values. With `gaps`, empty and NA cells are allowed, as NaN."""
        values, strays = self.numbers_and_strays(column)
        self._refuse(column, strays if gaps else np.isnan(values), "is not a number")
        return values

    def numbers_and_strays(self, column: str) -> tuple[np.ndarray, np.ndarray]:
        """Values, NaN for anything but a finite number; and which of those cells are neither empty nor NA."""
        cells = self.cells[self.require(column)]
        with self._locating(column):
            values = parse_numbers(cells, self._usual_mark).to_numpy(writable=True)
        strays = ~np.isfinite(values)
        if strays.any():
            values[strays] = np.nan
            strays[strays.copy()] = ~is_missing(cells.filter(strays)).to_numpy()
        return values, strays

    def time_columns(self) -> list[str]:
        """The column that holds the time, by its usual names; or two, if date and time of day stand apart."""
        time, date = self.require(*TIME_NAMES), self.find(*DATE_NAMES)
        if date is None or date == time:
            return [time]
        if self._is_clock(time):
            return [date, time]
        small = self._is_small(time)
        if small.any() and not are_counts(self.cells[date]):
            if column_key(time) == "time":
                raise InputError(self.describe_cell(time, small.arg_true()[0], "is not a time of day like 14:05:00"))
            return [date]  # the other is an uptime, or a channel such as TS
        return [time]

    def times(self, column: str | None = None, *, gaps: bool = False) -> np.ndarray:
        """Unix seconds from a column, by default the usual one. A time of day takes its day from `date`."""
        column = self.require(column) if column else self.time_columns()[-1]
        cells = self.cells[column]
        date = self.find(*DATE_NAMES)
        if date != column and self._is_clock(column):
            if date is None:
                self._refuse(column, cells.is_not_null().to_numpy(), "has no date; add a column 'date'")
            # A spreadsheet's date cell comes with a midnight of its own.
            cells = self.cells[str(date)].str.replace("[T ]00:00:00$", "") + " " + cells
            return replace(self, cells=cells.alias(column).to_frame())._seconds(column, gaps)
        return self._seconds(column, gaps)

    def _seconds(self, column: str, gaps: bool) -> np.ndarray:
        cells = self.cells[column]
        with self._locating(column):
            seconds = counts_to_seconds(self.numbers_and_strays(column)[0], column) if are_counts(cells) else None
            seconds = dates_to_seconds(cells) if seconds is None else seconds
        bad = np.isnan(seconds)
        if gaps and bad.any():
            bad &= ~is_missing(cells).to_numpy()
        self._refuse(column, bad, "is not a time; write times like 2024-03-31T14:05:00Z")
        return seconds

    def is_unitless_elapsed(self, column: str) -> bool:
        """Whether a time column counts from the start of the log, and its name does not say in what unit."""
        cells = self.cells[self.require(column)]
        return time_unit(column) is None and are_counts(cells) and self._is_small(column).any()

    def _is_small(self, column: str) -> pl.Series:
        return self.cells[column].head(100).str.replace(",", ".").cast(pl.Float64, strict=False) < YEAR_1973_S

    def _is_clock(self, column: str) -> bool:
        some = self.cells[column].drop_nulls().head(100)
        # 18.05.30 is a time of day only beside a date; alone it is a date.
        dotted = self.find(*DATE_NAMES) is not None
        return 2 * some.str.contains(_CLOCK if dotted else "^'?[0-9]{1,2}:").sum() > len(some)

    def _refuse(self, column: str, bad: np.ndarray, problem: str) -> None:
        if bad.any():
            raise InputError(self.describe_cell(column, int(bad.argmax()), problem))

    @contextmanager
    def _locating(self, column: str) -> Iterator[None]:
        try:
            yield
        except CellError as error:
            raise InputError(self.describe_cell(column, error.row, error.problem)) from None

    @cached_property
    def _indexes(self) -> list[dict[str, list[str]]]:
        """Columns by their exact name, then by ever looser forms of it."""
        indexes: list[dict[str, list[str]]] = [{}, {}, {}]
        for name in self.cells.columns:
            for index, key in zip(indexes, (name, column_key(name), bare_key(name)), strict=True):
                index.setdefault(key, []).append(name)
        return indexes

    @cached_property
    def _usual_mark(self) -> str | None:
        """The decimal mark to assume for a column in which every number could be read both ways."""
        sample = pl.concat(self.cells.gather_every(len(self) * self.cells.width // 20_000 + 1).get_columns())
        marks = decimal_marks(sample)
        if marks:
            return marks.pop() if len(marks) == 1 else None
        # Semicolons are what spreadsheets use where the comma is the decimal mark.
        return None if self.separator == ";" or sample.str.contains("^[+-]?[0-9]+,[0-9]{3}$").any() else "."


def read_table(path: str | Path, expect: Sequence[str | Sequence[str]] = ()) -> Table:
    """Read CSV and its relatives, gzipped or not, or an .xlsx workbook.

    `expect` holds column names, or groups of alternative names, that help to tell the header from
    titles above it. None of them has to be there.
    """
    path = Path(path)
    text, messages = load_text(path)
    layout = find_layout(path, text, expect)
    columns, lines = split_cells(path, text, layout)
    cells: dict[str, pl.Series] = {}
    unnamed = []
    for place, (name, column) in enumerate(zip(layout.names, columns, strict=True), 1):
        if not name:
            if column.null_count() == len(column):
                continue
            name = f"column {place}"
            unnamed.append(name)
        if name in cells and not column.equals(cells[name]):
            raise InputError(f"{path}, line {layout.header_line}: two columns are called {name!r}; rename one")
        cells[name] = column
    return Table(path, pl.DataFrame(cells), lines, layout.header_line, layout.separator, unnamed, messages)
