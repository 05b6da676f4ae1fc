"""The server: ingest, storage, API, Thing Directory and dashboard. See docs/cloud.md.

`start` runs it as a child process. The other modules need Django, which `settings.configure` sets up once a process.
"""

from motekin.cloud.child import GatewayCredentials, RunningCloud, require_extra, start

__all__ = ["GatewayCredentials", "RunningCloud", "require_extra", "start"]
