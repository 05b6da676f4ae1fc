"""Keeps users' text as text in a CSV file."""


def inert(text: str | None) -> str | None:
    """With a leading ' if a spreadsheet would run it as a formula."""
    return f"'{text}" if text and (text[0] in "\t\r\n" or text.lstrip().startswith(tuple("=+-@＝＋－＠"))) else text
