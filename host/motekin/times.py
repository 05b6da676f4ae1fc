"""Times as people and the API see them."""

from datetime import UTC, datetime


def iso(time_s: float) -> str:
    """ISO 8601 UTC, with milliseconds if there are any."""
    seconds, ms = divmod(round(time_s * 1000), 1000)
    text = datetime.fromtimestamp(seconds, UTC).isoformat()[:19]
    return f"{text}.{ms:03}Z" if ms else f"{text}Z"


def iso_second(time_s: float) -> str:
    """The second in which the time falls, for messages."""
    return iso(time_s // 1)


def parse_s(text: str) -> float:
    """From ISO 8601, in UTC unless it has a zone. Raises ValueError."""
    moment = datetime.fromisoformat(text.strip())
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
