"""The REST API, the Thing Directory and monitoring. A module here adds its `urlpatterns`; its views ask for a token."""
