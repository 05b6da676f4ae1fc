"""Splits the text below the header into cells, keeping each row's line number."""

import csv
import io
import re
from pathlib import Path

import polars as pl

from motekin.errors import InputError
from motekin.tables._layout import PADDING, Layout
from motekin.tables._source import check_shape


def split_cells(path: Path, text: str, layout: Layout) -> tuple[list[pl.Series], pl.Series]:
    """A column of trimmed text (null if empty) for each place in the header, and the line of each row."""
    body = "".join(text.split("\n", layout.header_line)[layout.header_line :])
    width, separator = len(layout.names), layout.separator
    line_count = body.count("\n") + (not body.endswith("\n"))
    check_shape(path, line_count, width)
    if separator == " ":
        body = pl.Series([body]).str.replace_all(r"(?m)^[ \t]+", "").str.replace_all(r"[ \t]+", " ").item()
    quoted = '"' in body
    if quoted and not _is_strictly_quoted(body, separator):
        body = _requote(path, body, layout)
    try:
        frame = _parse(body, separator, width, cut=False)
    except pl.exceptions.ComputeError:  # some row is longer than the header, if only by separators
        marks = pl.Series([body]).str.split("\n")[0].str.count_matches(separator, literal=True)
        widest = max(width, marks.to_numpy().max()) + 1
        check_shape(path, line_count, widest)
        frame = _parse(body, separator, widest, cut=True)
    line = pl.int_range(pl.len(), dtype=pl.Int64) + layout.header_line + 1
    if quoted and frame.height != line_count:
        breaks = pl.sum_horizontal(pl.all().str.count_matches("\n", literal=True))
        line += breaks.cum_sum() - breaks
    cells = pl.all()
    if quoted or any(padding in body for padding in PADDING if padding not in (separator, "\n")):
        trimmed = cells.str.strip_chars(PADDING)
        cells = pl.when(trimmed.str.len_bytes() > 0).then(trimmed)
    frame = _data_rows(frame.select(cells, line.alias("line")), layout)
    for spare in frame.get_columns()[width:-1]:
        if spare.null_count() < len(spare):
            row = spare.is_not_null().arg_true()[0]
            raise InputError(
                f"{path}, line {frame['line'][row]}: {spare[row][:60]!r} lies beyond the {width} columns named on "
                f"line {layout.header_line}; name its column, or quote cells that hold {separator!r}"
            )
    return frame.get_columns()[:width], frame["line"]


def _parse(body: str, separator: str, width: int, *, cut: bool) -> pl.DataFrame:
    # A stand-in header of the full width lets the data be empty, or start with a short row.
    header = separator.join(map(str, range(width)))
    data = f"{header}\n{body}".encode()
    return pl.read_csv(data, separator=separator, infer_schema=False, truncate_ragged_lines=cut)


def _data_rows(frame: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Drop empty rows, comments, code fences and repeats of the header or of the lines above it."""
    head = [row for row in layout.head if row]
    first = frame["0"]
    # The first cell clears nearly every row, which spares a long table the full test.
    doubtful = first.str.starts_with("#") | first.str.starts_with("```") | first.is_in([row[0] for row in head])
    suspects = doubtful.fill_null(True).arg_true()
    whole = pl.concat_str(pl.exclude("line").fill_null(""), separator="\0").str.strip_chars_end("\0")
    # `#12` with other cells beside it is an id, not a comment.
    junk = whole.str.contains(r"^(?:# |(?:#|```)[^\x00]*$|$)") | whole.is_in(["\0".join(row) for row in head])
    drop = suspects.filter(frame[suspects].select(junk).to_series())
    return frame.filter(pl.repeat(True, frame.height, eager=True).scatter(drop, False)) if len(drop) else frame


def _is_strictly_quoted(body: str, separator: str) -> bool:
    """Whether quotes follow RFC 4180, which polars relies on."""
    mark = f"\\x{ord(separator):02x}\\n"
    cell = f'(?:"(?:[^"]|"")*"|[^"{mark}]*)'
    return bool(pl.Series([body]).str.contains(f"\\A{cell}(?:[{mark}]{cell})*\\z").item())


def _requote(path: Path, body: str, layout: Layout) -> str:
    """Rewrite padded quotes and bare inch marks as RFC 4180, line for line."""
    separator = layout.separator
    body = re.sub(f'" +(?=[{re.escape(separator)}\n]|$)', '"', body)
    reader = csv.reader(io.StringIO(body), delimiter=separator, skipinitialspace=True, strict=True)
    out = io.StringIO()
    try:
        csv.writer(out, delimiter=separator, lineterminator="\n").writerows(reader)
    except csv.Error:
        line = layout.header_line + out.getvalue().count("\n") + 1
        raise InputError(f'{path}, line {line}: a cell opens with a quote (") but does not end with one') from None
    return out.getvalue()
