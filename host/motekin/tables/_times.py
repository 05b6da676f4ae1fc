"""Times as ISO 8601, epoch numbers or everyday dates, to Unix seconds."""

import re

import numpy as np
import polars as pl

from motekin.tables._numbers import CellError

_UNITS_PER_S = {"s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e3, "millis": 1e3, "us": 1e6, "ns": 1e9}
_UNITS_PER_S |= {"µs": 1e6, "min": 1 / 60, "minutes": 1 / 60, "h": 1 / 3600, "hours": 1 / 3600}
YEAR_1973_S = 1e8  # a smaller count is time elapsed, not an epoch time
_STEMS = ("time", "timestamp", "datetime", "date/time", "ts", "unix time", "epoch", "elapsed", "uptime")
DATE_NAMES = ("date", "datum", "day")
TIME_NAMES = (
    *(stem + ending for stem in _STEMS for ending in ("", " utc", " s", " ms", " us", " ns")),
    *("created at", "received at", "recorded at", "measured at", "last changed", "millis", "zeit", "uhrzeit"),
    *DATE_NAMES,
)

_ISO_FORMATS = [
    f"%Y-%m-%d{gap}%H:%M:%S{fraction}{zone}" for fraction in ("", "%.f") for gap in "T " for zone in ("", "Z", "%#z")
]
_YEAR_1000_US = -30_610_224_000_000_000
_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:n]: str(month) for month, name in enumerate(_MONTH_NAMES.split(), 1) for n in (3, 4, 9)}
_COMPACT_DATE = r"^((?:19|20)[0-9]{2})(0[1-9]|1[0-2])([0-3][0-9])"
_SPELLED = (
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    r"(?<a>[0-9]{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?<mark>[-/. ]) *(?<b>[0-9]{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?"
    r"[-/., ]+(?<c>[0-9]{1,4})\.?"
    r"(?:(?:[t_, ]+| at | - )(?<hour>[0-9]{1,2})[:.](?<minute>[0-9]{2})"
    r"(?:[:.](?<second>[0-9]{2})(?:[.,](?<fraction>[0-9]+))?)? *(?:(?<half>[ap])\.?m\.?)?"
    r" *(?:z|utc|gmt)?(?:(?<sign>[+-])(?<zone_h>[01]?[0-9])(?::?(?<zone_min>[0-5][0-9]))?)?(?: utc|\[.+\])?)?$"
)


def time_unit(name: str) -> float | None:
    """Units a second, if a column's name ends in a unit, as `time_ms` and `Time (min)` do."""
    words = re.findall(r"[^\W_]+", name.lower())
    return _UNITS_PER_S.get(words[-1]) if words else None


def are_counts(cells: pl.Series) -> bool:
    """Whether a column holds plain numbers, as opposed to dates, which may be all digits too (20240310)."""
    some = cells.drop_nulls().head(100)
    if some.str.contains(_COMPACT_DATE + "(?:[0-9]{4}|[0-9]{6})?$").all():
        return False
    return 2 * some.str.contains(r"^-?[0-9][0-9,\s]*(?:\.[0-9]*)?(?:[eE][+-]?[0-9]+)?$").sum() > len(some)


def counts_to_seconds(counts: np.ndarray, name: str) -> np.ndarray:
    """Epoch or elapsed times. Size tells the unit: 1e11 is the year 5138 in seconds, and 1973 in milliseconds."""
    size = np.abs(counts)
    per_s: float | np.ndarray | None = time_unit(name)
    if per_s is None:
        if np.nanmin(size) > 36_526 and np.nanmax(size) < 55_000:
            raise CellError(
                pl.Series(size > 0),
                "is ambiguous: a spreadsheet's day number, or seconds; format it as a date, or name it 'time (s)'",
            )
        per_s = np.select([size >= 1e17, size >= 1e14, size >= 1e11], [1e9, 1e6, 1e3], 1.0)
    seconds = np.rint(counts * (1e6 / per_s)) / 1e6
    return np.where((seconds > _YEAR_1000_US / 1e6) & (seconds < 1e11), seconds, np.nan)


def dates_to_seconds(cells: pl.Series) -> np.ndarray:
    """Unix seconds to the microsecond, NaN where a cell is no date."""
    runs = cells.rle().struct.unnest()  # a log repeats a time for each channel
    texts = runs["value"]
    micros = _parse_iso(texts)
    left = micros.is_null() & texts.is_not_null()
    if left.any():
        spelled = texts.filter(left).unique(maintain_order=True)
        try:
            parsed = _parse_spelled(spelled)
        except CellError as error:
            raise CellError(cells == spelled[error.row], error.problem) from None
        micros = micros.fill_null(texts.replace_strict(spelled, parsed, default=None))
    return np.repeat(micros.cast(pl.Float64).to_numpy() / 1e6, runs["len"].to_numpy())


def _parse_iso(texts: pl.Series) -> pl.Series:
    """The quick way, for cells spelled like most of a sample."""

    def parse(some: pl.Series, form: str) -> pl.Series:
        return some.str.to_datetime(form, time_unit="us", strict=False, cache=False).dt.epoch("us")

    sample = texts.gather_every(len(texts) // 20 + 1)
    best = _ISO_FORMATS[0]
    for form in _ISO_FORMATS:
        if parse(sample, form).null_count() < parse(sample, best).null_count():
            best = form
        if not parse(sample, best).has_nulls():
            break
    micros = parse(texts, best)
    return pl.select(pl.when(micros > _YEAR_1000_US).then(micros)).to_series()  # %Y takes the 01 of 01-02-03


def _parse_spelled(texts: pl.Series) -> pl.Series:
    tidy = texts.str.to_lowercase().str.strip_chars("'").str.replace_all("[\xa0\u202f]", " ")
    tidy = tidy.str.replace(_COMPACT_DATE + "[t_ ]?([0-9]{2}):?([0-9]{2}):?([0-9]{2})", "$1-$2-$3 $4:$5:$6")
    tidy = tidy.str.replace(_COMPACT_DATE + "[t_ ]?([0-9]{2}):?([0-9]{2})", "$1-$2-$3 $4:$5")
    parts = tidy.str.replace(_COMPACT_DATE, "$1-$2-$3").str.extract_groups(_SPELLED).struct.unnest()

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Int64, strict=False)

    a, b, c = number("a"), number("b"), number("c")
    year_first = pl.col("a").str.contains("^[0-9]{4}$")
    # Nobody writes the month first with dots. Month names settle the order too.
    open_order = ~year_first & a.is_not_null() & b.is_not_null() & (pl.col("mark") != ".")
    month_first = a.is_null() | (open_order & _is_month_first(parts, open_order))
    year = pl.when(year_first).then(a).when(pl.col("c").str.len_bytes() == 4).then(c)
    year = year.when(pl.col("c").str.len_bytes() == 2).then(c + pl.when(c < 69).then(2000).otherwise(1900))
    month = pl.when(month_first).then(pl.col("a")).otherwise(pl.col("b")).replace(_MONTHS)
    day = pl.when(year_first).then(c).when(month_first).then(b).otherwise(a)
    midnight = pl.format("{}-{}-{}", year, month, day).str.to_date("%Y-%m-%d", strict=False).dt.epoch("s")
    hour, minute, second = (number(name).fill_null(0) for name in ("hour", "minute", "second"))
    valid = (minute < 60) & (second <= 60) & (hour * 3600 + minute * 60 + second <= 86_400)
    valid &= pl.col("half").is_null() | (hour <= 12)
    hour = pl.when(pl.col("half").is_null()).then(hour).otherwise(hour % 12 + (pl.col("half") == "p") * 12)
    zone_s = number("zone_h").fill_null(0) * 3600 + number("zone_min").fill_null(0) * 60
    seconds = midnight + hour * 3600 + minute * 60 + second
    seconds += pl.when(pl.col("sign") == "-").then(zone_s).otherwise(-zone_s)
    fraction_us = pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64).fill_null(0)
    return parts.select(pl.when(valid).then(seconds * 1_000_000 + fraction_us)).to_series()


def _is_month_first(parts: pl.DataFrame, open_order: pl.Expr) -> bool:
    """Decide between 31/12 and 12/31 for a whole column."""

    def where(condition: pl.Expr) -> pl.Series:
        return parts.select((open_order & condition).fill_null(False)).to_series()

    a, b = (pl.col(name).cast(pl.Int64, strict=False) for name in "ab")
    fix = "write dates as year-month-day, such as 2024-03-31"
    short = where((pl.col("mark") == "-") & (pl.col("c").str.len_bytes() < 4))
    if short.any():
        raise CellError(short, f"is ambiguous: the year could be first or last; {fix}")
    day_first, month_first = where((a > 12) & (b <= 12)), where((b > 12) & (a <= 12))
    if day_first.any() and month_first.any():
        fewer = min(month_first, day_first, key=lambda rows: rows.sum())
        raise CellError(fewer, f"has day and month in another order than other rows; {fix}")
    either = where((a != b) & (a <= 12) & (b <= 12))
    if either.any() and not day_first.any() and not month_first.any():
        raise CellError(either, f"is ambiguous: no row shows whether the day or the month is first; {fix}")
    return month_first.any()
