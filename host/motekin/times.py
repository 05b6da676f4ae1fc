"""Times as people and the API see them."""

from datetime import UTC, date, datetime, timedelta
from functools import lru_cache


def iso(time_s: float, decimals: int = 3) -> str:
    """ISO 8601 UTC, with a fraction of a second if there is one."""
    whole_s, fraction = divmod(round(time_s * 10**decimals), 10**decimals)
    day, second = divmod(whole_s, 86400)
    return f"{_date(day)}{_clock(second)}.{fraction:0{decimals}}Z" if fraction else f"{_date(day)}{_clock(second)}Z"


def iso_second(time_s: float) -> str:
    """The second in which the time falls, for messages."""
    return iso(time_s // 1)


def parse_s(text: str) -> float:
    """From ISO 8601, in UTC unless it has a zone. Raises ValueError."""
    moment = datetime.fromisoformat(text.strip())
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


# An export writes the same few days and times of day over and over.
@lru_cache(maxsize=4096)
def _date(day: int) -> str:
    return f"{date(1970, 1, 1) + timedelta(day)}T"


@lru_cache(maxsize=4096)
def _clock(second: int) -> str:
    return f"{second // 3600:02}:{second // 60 % 60:02}:{second % 60:02}"
