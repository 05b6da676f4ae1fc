"""The one reader of users' tables, as spreadsheets and loggers save them."""

from motekin.tables._layout import column_key
from motekin.tables._table import Table, read_table
from motekin.tables._times import DATE_NAMES, TIME_NAMES

__all__ = ["DATE_NAMES", "TIME_NAMES", "Table", "column_key", "read_table"]
