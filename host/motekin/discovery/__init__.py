"""Finding a device by asking in plain words."""

from motekin.discovery._cache import cached_index
from motekin.discovery._catalog import read_catalog, read_queries
from motekin.discovery._directory import read_directory
from motekin.discovery._encoder import DEFAULT_MODEL, Encoder, load_encoder
from motekin.discovery._index import MAX_QUERY_CHARS, METHODS, Facets, Index, check_method
from motekin.discovery._service import Group, Hit, Service

__all__ = [
    "DEFAULT_MODEL",
    "MAX_QUERY_CHARS",
    "METHODS",
    "Encoder",
    "Facets",
    "Group",
    "Hit",
    "Index",
    "Service",
    "cached_index",
    "check_method",
    "load_encoder",
    "read_catalog",
    "read_directory",
    "read_queries",
]
