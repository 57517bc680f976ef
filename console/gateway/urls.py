"""The addresses of the pages that connect an agent. The gateway itself answers under /gateway/, outside Django."""

from django.urls import path

from console.gateway import connect

urlpatterns = [
    path("connect/", connect.connect_an_agent, name="connect"),
    path("connect/<int:pk>/live/", connect.first_request, name="connect-live"),
]
