"""Finds the separator and the header among a file's first lines."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from motekin.errors import InputError
from motekin.tables._source import MAX_LINE_CHARS, check_shape

# A BOM turns up mid-file in concatenated logs, and NULs where a logger lost power.
PADDING = " \t\n\xa0\0\ufeff\u200b"
_HEAD_LINES = 200
_SEPARATORS = "\t;|,"  # a tie goes to the one least likely to be part of a cell
_COMMENT = re.compile(r"\s*(?:#|//)\s*(?:(?:columns|fields):\s*)?", re.IGNORECASE)
_DATA = re.compile(r"['+-]?\.?\d[\d\s.,:/+TZeE'-]*")


@dataclass(frozen=True)
class Layout:
    """Where a table starts and how its cells are parted."""

    separator: str
    header_line: int  # counted from 1
    names: list[str]  # empty for a column without one
    head: list[list[str]]  # the rows down to the header, which concatenated logs repeat


def column_key(name: str) -> str:
    """The form that column names differing only in case, spaces, `_` or `-` share."""
    return re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name).casefold())


def bare_key(name: str) -> str:
    """`column_key` without a closing remark, such as the unit in `Time (ms)`."""
    return column_key(re.sub(r"[(\[][^(\[]*$", "", name))


def find_layout(path: Path, text: str, expect: Sequence[str | Sequence[str]]) -> Layout:
    """Choose the separator and line that look most like a header with the expected names."""
    if re.match(r'\s*\[?\s*\{\s*"', text):
        raise InputError(f"{path}: this is JSON, not a table; export it as CSV")
    lines = text[: 2 * MAX_LINE_CHARS].split("\n", _HEAD_LINES)[:_HEAD_LINES]
    groups = [{column_key(name) for name in ([group] if isinstance(group, str) else group)} for group in expect]
    declared = re.match(r'"?sep=(.)', lines[0], re.IGNORECASE)
    if declared and declared[1] in _SEPARATORS + ": ":
        lines[0] = ""
        found = _best_header(path, lines, declared[1], groups)
    else:
        found = _best_header(path, lines, _SEPARATORS, groups)
        if found is None or not any(found[0][:2]):
            # Spaces part words too, so they get a turn only when nothing else makes a table.
            spaced = _best_header(path, lines, " ", groups)
            found = spaced if spaced and spaced[0][1] else found
    found = found or _best_header(path, lines, ",", groups, min_columns=1)
    if found is None:
        raise InputError(f"{path}: no table in the first {_HEAD_LINES} lines" if text.strip() else f"{path} is empty")
    (expected, *_), layout = found
    if not expected and 2 * sum(bool(_DATA.fullmatch(name)) for name in layout.names) > len(layout.names):
        raise InputError(
            f"{path}, line {layout.header_line}: {lines[layout.header_line - 1][:60]!r} is data, not a header; "
            "add a first line that names the columns"
        )
    return layout


def _best_header(
    path: Path, lines: list[str], separators: str, groups: list[set[str]], min_columns: int = 2
) -> tuple[tuple[int, ...], Layout] | None:
    candidates = []
    for separator in separators:
        if min_columns > 1 and not any(separator in line for line in lines):
            continue
        check_shape(path, 1, max(line.count(separator) for line in lines) + 1 if separator != " " else 1)
        rows = [_split(line, separator) for line in lines]
        # Later rows count for more: in a short table, the lines above the header may outnumber the data.
        widths: Counter[int] = Counter()
        for index, row in enumerate(rows):
            if row and not _COMMENT.match(row[0]):
                widths[len(row)] += index + 1
        width = widths.most_common(1)[0][0] if widths else min_columns
        for index, row in enumerate(rows):
            if sum(map(bool, row)) < min_columns:
                continue
            comment = _COMMENT.match(row[0])
            names = [row[0][comment.end() :], *row[1:]] if comment else row
            followed = any(rows[index + 1 : index + 2])
            score = (*_score(names, width, min_columns, groups), not comment, followed)
            candidates.append((score, Layout(separator, index + 1, names, rows[: index + 1])))
            # Once data has begun below a header, nothing further down is one.
            if len(row) == width > 2 and sum(bool(_DATA.fullmatch(cell)) for cell in row) > width / 2 + 10:
                break
    return max(candidates, key=lambda candidate: candidate[0], default=None)


def _score(names: list[str], width: int, min_columns: int, groups: list[set[str]]) -> tuple[int, ...]:
    """How much a row looks like the header of rows `width` cells long, weightiest sign first."""
    words = [name for name in names if name and not _DATA.fullmatch(name)]
    keys = {column_key(name) for name in names} | {bare_key(name) for name in words}
    matches = sum(not group.isdisjoint(keys) for group in groups)
    filled = sum(map(bool, names))
    spans = width >= min_columns and len(names) >= width and filled >= width / 2
    return matches > 0, spans, len(words) == filled, matches, filled >= width - (not names[0])


def _split(line: str, separator: str) -> list[str]:
    """A line's trimmed cells, without the empty ones at its end."""
    try:
        row = next(csv.reader([line.strip() if separator == " " else line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a cell too long to be a name
        return []
    cells = [cell.strip(PADDING) for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells
