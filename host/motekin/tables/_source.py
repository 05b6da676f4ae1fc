"""A file's text, within the limits on size."""

import gzip
import io
import re
import zipfile
import zlib
from pathlib import Path

import polars as pl

from motekin.errors import InputError

MAX_BYTES = 1 << 30
_CHUNK_BYTES = 16 << 20
_UNMEASURED_CHUNKS = 10
MAX_LINE_CHARS = 1 << 20
MAX_COLUMNS = 10_000
MAX_CELLS = 200_000_000
_ZIP = b"PK\x03\x04"


def load_text(path: Path) -> tuple[str, list[str]]:
    """The file as text whose lines end in LF, and notes on anything in it that was passed over."""
    notes: list[str] = []
    try:
        data = _read_bytes(path)
        text = _sheet_text(path, data, notes) if data.startswith(_ZIP) else data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}, line {line}: not UTF-8 text; save the file as CSV UTF-8 or .xlsx") from None
    except (gzip.BadGzipFile, zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path}: the compressed file is damaged or cut short ({error})") from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    _check_line_length(path, text)
    return text, notes


def check_shape(path: Path, rows: int, columns: int) -> None:
    """Refuse a table before its cells take up memory."""
    if columns > MAX_COLUMNS:
        raise InputError(f"{path}: {columns:,} columns, over the limit of {MAX_COLUMNS:,}")
    if rows * columns > MAX_CELLS:
        raise InputError(f"{path}: {rows:,} rows of {columns:,} columns, over the limit of {MAX_CELLS:,} cells")


def _check_size(path: Path, size_bytes: int) -> None:
    if size_bytes > MAX_BYTES:
        raise InputError(f"{path}: over the limit of {MAX_BYTES:,} bytes, uncompressed; split the file")


def _read_bytes(path: Path) -> bytes:
    _check_size(path, path.stat().st_size)
    with path.open("rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        chunks: list[bytes] = []
        while chunk := stream.read(_CHUNK_BYTES):
            chunks.append(chunk)
            size_bytes = sum(map(len, chunks))
            if len(chunk) > 4 * MAX_LINE_CHARS and not (b"\n" in chunk or b"\r" in chunk or chunks[0].startswith(_ZIP)):
                break  # this much is enough for the line to be refused
            if len(chunks) == _UNMEASURED_CHUNKS and file.seekable():
                # Look past the limit without keeping anything, so that refusing a file does not take a gigabyte.
                stream.seek(MAX_BYTES)
                _check_size(path, MAX_BYTES + len(stream.read(1)))
                stream.seek(size_bytes)
            _check_size(path, size_bytes)
    return b"".join(chunks)


def _check_line_length(path: Path, text: str) -> None:
    start = 0
    while len(text) - start > MAX_LINE_CHARS:
        end = text.rfind("\n", start, start + MAX_LINE_CHARS + 1)
        if end < 0:
            line = text.count("\n", 0, start) + 1
            raise InputError(f"{path}, line {line}: longer than the limit of {MAX_LINE_CHARS:,} characters")
        start = end + 1


def _sheet_text(path: Path, data: bytes, notes: list[str]) -> str:
    """A workbook's first sheet as CSV, a line a row, so that one set of rules reads both."""
    import fastexcel  # only workbooks pay for the import

    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        _check_size(path, sum(member.file_size for member in archive.infolist()))
        for name in archive.namelist():
            if name.startswith("xl/worksheets/sheet"):
                check_shape(path, *_sheet_shape(archive.read(name)))
    try:
        book = fastexcel.read_excel(data)
        texts = book.load_sheet(0, header_row=None, skip_rows=0, dtypes="string").to_polars()
        numbers = book.load_sheet(0, header_row=None, skip_rows=0, dtypes="float").to_polars()
    except fastexcel.FastExcelError:
        raise InputError(f"{path}: not a readable .xlsx workbook; if it is a zip archive, unpack it") from None
    if len(book.sheet_names) > 1:
        notes.append(f"{path}: only the first sheet, {book.sheet_names[0]!r}, was read")
    if texts.is_empty():
        return ""
    return pl.DataFrame(list(map(_sheet_column, texts, numbers))).write_csv(include_header=False)


def _sheet_column(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    # As text, the library rounds numbers to nine decimals and puts a time of day on the calendar's day zero.
    rounded = (texts.cast(pl.Float64, strict=False) != numbers).fill_null(False)
    texts = numbers.cast(pl.String).zip_with(rounded, texts)
    return texts.str.replace("^1899-12-3[01] ", "").str.replace_all(r"[\r\n]+", " ")


def _sheet_shape(xml: bytes) -> tuple[int, int]:
    """Rows and columns that a sheet spans: the library allocates all of them, even for two far-apart cells."""
    rows = max(map(int, re.findall(rb' r="(\d{1,9})"', xml)), default=0)
    names = set(re.findall(rb' r="([A-Z]{1,3})\d', xml))
    return rows, max((sum((c - 64) * 26**i for i, c in enumerate(name[::-1])) for name in names), default=0)
