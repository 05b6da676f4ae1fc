"""Alerts."""

from typing import Any

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import action
from rest_framework.response import Response

from motekin.cloud.api._access import NewestFirst
from motekin.cloud.api._base import Collection, Time, id_field, name_field, query, routes
from motekin.cloud.models import Alert, Device


class AlertSerializer(serializers.ModelSerializer):
    gateway = serializers.CharField(source="gateway.name")
    start = Time(source="start_s")
    end = Time(source="end_s", allow_null=True)
    streams = serializers.SerializerMethodField(help_text="All that have had a part in an anomaly.")

    class Meta:
        model = Alert
        fields = ("id", "gateway", "kind", "device", "stream", "streams", "start", "end", "text", "acknowledged_by")

    def get_streams(self, alert: Alert) -> list[int]:
        return sorted(part.stream_id for part in alert.parts.all())


class AlertFilters(serializers.Serializer):
    gateway = name_field(source="gateway__name", required=False)
    device = id_field(required=False)
    kind = name_field(required=False)
    open = serializers.BooleanField(source="end_s__isnull", required=False)


class Alerts(Collection):
    """Episodes that gateways reported, the last to arrive first."""

    queryset = Alert.objects.prefetch_related("gateway", "parts")
    serializer_class = AlertSerializer
    filters = AlertFilters
    pagination_class = NewestFirst

    def filter_queryset(self, queryset: Any) -> Any:
        asked = query(self.request, self.filters) if self.action == "list" else {}
        device = Device(pk=asked.pop("device")) if "device" in asked else None
        return (queryset & device.own_alerts() if device else queryset).filter(**asked)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def acknowledge(self, request: Any, pk: str) -> Response:
        """Says that somebody has seen it. It stays open until its gateway ends it."""
        Alert.objects.filter(pk=pk, acknowledged_by=None).update(acknowledged_by=request.user.username)
        return self.retrieve(request)


urlpatterns = routes(alerts=Alerts)
