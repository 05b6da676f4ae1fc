"""Numbers with a decimal point or a decimal comma, decided by the column as a whole."""

import polars as pl

_MISSING = ("na", "n/a", "n.a.", "#n/a", "<na>", "nan", "-nan", "nat", "null", "none", "nil", "\\n", "missing")
_DASHES = ("-", "--", "---", "–", "—", "?", ".")
_EITHER = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


class CellError(Exception):
    """A cell that stops a column from being read. The table adds the file, line and value."""

    def __init__(self, rows: pl.Series, problem: str) -> None:
        self.row: int = rows.arg_true()[0]
        self.problem = problem


def is_missing(cells: pl.Series) -> pl.Series:
    """Which cells are empty or spell "no value"."""
    return cells.str.to_lowercase().is_in(_MISSING + _DASHES).fill_null(True)


def parse_numbers(cells: pl.Series, usual_mark: str | None) -> pl.Series:
    """Floats, null where a cell is no number. `usual_mark` settles 1.234 and 1,234 if the column cannot."""
    plain = (cells.str.replace(",", ".", literal=True) if usual_mark == "," else cells).cast(pl.Float64, strict=False)
    others = cells.filter(plain.is_null()).drop_nulls()
    if not others.str.contains(r"\d").any() and (usual_mark == "." or not cells.str.contains(_EITHER).any()):
        return plain
    cells = (
        cells.str.replace_many(list("０１２３４５６７８９．，－−–"), list("0123456789.,---"))
        .str.replace(r"^\(([0-9][0-9.,\s]*)\)$", "-${1}")
        .str.replace(r"^([0-9][0-9.,\s]*)-$", "-${1}")
    )
    point, comma = _read(cells, ".", ","), _read(cells, ",", ".")
    either = (point != comma).fill_null(False)
    if not either.any():
        return point.fill_null(comma)
    points, commas = (point.is_not_null() & comma.is_null()).sum(), (comma.is_not_null() & point.is_null()).sum()
    mark = usual_mark
    if points or commas:
        # One stray `1,5` must not turn every 20.125 of a long log into a question.
        mark = "." if points > 20 * commas else "," if commas > 20 * points else None
    if mark is None:
        raise CellError(
            either,
            "is ambiguous: its mark could part decimals or thousands; "
            "save the numbers without thousands separators, or with other than three decimals",
        )
    return point.fill_null(comma) if mark == "." else comma.fill_null(point)


def decimal_marks(cells: pl.Series) -> set[str]:
    """The decimal marks that some cells use beyond doubt."""
    sure = cells.filter(~cells.str.contains(_EITHER))
    return {mark for mark in ".," if sure.str.contains(f"^[+-]?[0-9]+[{mark}][0-9]+$").any()}


def _read(cells: pl.Series, mark: str, thousands: str) -> pl.Series:
    group = f"[{thousands}\\s'’]"
    grouped = f"[1-9][0-9]{{0,2}}(?:{group}[0-9]{{2}})*(?:{group}[0-9]{{3}})+"  # pairs as in 12,34,567
    cell = pl.first()
    valid = cell.str.contains(f"^[+-]?(?:[0-9]*|{grouped})(?:[{mark}][0-9]*)?(?:[eE][+-]?[0-9]+)?$")
    digits = cell.str.replace_all(group, "").str.replace(mark, ".", literal=True)
    return cells.to_frame().select(pl.when(valid).then(digits.cast(pl.Float64, strict=False))).to_series()
