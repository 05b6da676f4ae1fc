"""Every public module of `api` and `pages` adds its own `urlpatterns`."""

from motekin.cloud import api, pages
from motekin.cloud.plugins import modules

urlpatterns = [pattern for package in (api, pages) for module in modules(package) for pattern in module.urlpatterns]
