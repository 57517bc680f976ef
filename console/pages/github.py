"""A repository's link with GitHub: syncing now, and its webhook."""

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect
from django.urls import path, re_path
from django.views.decorators.http import require_POST

from console.requests import Request
from console.webhooks import show_secret, webhook
from loops.engine.definitions import store
from loops.github import syncing, webhooks
from loops.repos.spec import RepoSpec


@require_POST
def sync(request: Request, name: str) -> HttpResponse:
    synced = syncing.sync_now(request.user, store.named(RepoSpec, name))
    messages.success(request, f"Synced with GitHub: {synced.open} open, {synced.new} new, {synced.closed} closed.")
    return redirect("repo", name)


@require_POST
def webhook_secret(request: Request, name: str) -> HttpResponse:
    return show_secret(request, "repo", name, webhooks.new_secret(request.user, name), webhooks.address(name))


@webhook
def receive(request: HttpRequest, body: bytes, name: str) -> JsonResponse:
    first = webhooks.receive(name, request.headers, body)
    return JsonResponse({"repeated": not first}, status=202 if first else 200)


urlpatterns = [
    path("repos/<str:name>/sync/", sync, name="repo-sync"),
    path("repos/<str:name>/webhook-secret/", webhook_secret, name="repo-webhook-secret"),
    re_path(r"^hooks/repos/(?P<name>[^/]+)/?$", receive, name="repo-webhook"),
]
