"""The dashboard. A page is a module here with `urlpatterns` and, to be in the menu, a `NAV`. It needs a sign-in."""

import hashlib
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from django.http import HttpRequest

from motekin.cloud.plugins import modules


@dataclass(frozen=True)
class Nav:
    title: str
    url_name: str
    order: int
    badge: Callable[[], int] | None = None  # how many things there want attention


def context(request: HttpRequest) -> dict[str, Any]:
    """For every template."""
    found = [module.NAV for module in modules(sys.modules[__name__]) if hasattr(module, "NAV")]
    return {"nav": sorted(found, key=lambda entry: entry.order), "static_version": _static_version()}


@cache
def _static_version() -> str:
    own = b"".join(path.read_bytes() for path in sorted((Path(__file__).parent.parent / "static/cloud").iterdir()))
    return hashlib.sha256(own + version("plotly").encode() + version("django-htmx").encode()).hexdigest()[:10]
