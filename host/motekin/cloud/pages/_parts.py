"""What several pages share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.core.paginator import Page, Paginator
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest
from django.views.decorators.http import require_POST
from django_htmx.http import trigger_client_event

from motekin import mqtt
from motekin.cloud.models import Stream
from motekin.errors import InputError
from motekin.vocabulary import quantities


def action(change: Callable[..., None]) -> Callable[..., HttpResponse]:
    """A view for a form. The page then refreshes its live parts, or shows the `InputError`."""

    @require_POST
    @wraps(change)
    def view(request: HttpRequest, **arguments: Any) -> HttpResponse:
        try:
            change(request, **arguments)
        except InputError as error:
            return HttpResponseBadRequest(str(error), content_type="text/plain; charset=utf-8")
        return trigger_client_event(HttpResponse(status=204), "saved")

    return view


def typed(request: HttpRequest, field: str) -> str:
    text = request.POST.get(field, "").strip()
    if text and not mqtt.is_name(text):
        raise InputError(f"The {field} may have up to {mqtt.MAX_NAME_CHARS} characters.")
    return text


def page_of(request: HttpRequest, items: Any, size: int) -> Page:
    return Paginator(items, size).get_page(request.GET.get("page"))


def quantities_in_use() -> list[str]:
    """In the order that gives each its colour."""
    used = (
        Stream.objects.exclude(quantity=None)
        .exclude(device__source="virtual")
        .values_list("quantity", flat=True)
        .distinct()
    )
    return sorted(used, key=lambda name: (name.casefold(), name))


def label_choices() -> dict[str, list[str]]:
    """For a label form's suggestions. The site's own words come first, since one kind should have one name."""
    names = [*quantities_in_use()[:100], *(known.term for known in quantities())]
    units = (unit.symbol for known in quantities() for unit in known.units)
    return {"quantities": list(dict.fromkeys(names)), "units": list(dict.fromkeys(units))}
