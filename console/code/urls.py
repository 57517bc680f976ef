"""The addresses of the pages for repositories, candidates and the ledger."""

from django.urls import path, re_path

from console.code import ledger, repos
from loops.code.ledger import editing, steps

urlpatterns = [
    path("candidates/<int:pk>/", repos.candidate, name="candidate"),
    path("candidates/<int:pk>/patch/", repos.download_patch, name="candidate-patch"),
    path("candidates/<int:pk>/read/", repos.note_read, name="candidate-read"),
    path("ledger/", ledger.listing, name="ledger"),
    path("ledger/add/", ledger.add, name="ledger-add"),
    path("ledger/next/", ledger.take_next, name="ledger-next"),
    path("ledger/link/", ledger.edge, {"do": editing.link}, name="ledger-link"),
    path("ledger/unlink/", ledger.edge, {"do": editing.unlink}, name="ledger-unlink"),
    path("ledger/import/", ledger.import_table, name="ledger-import"),
    path("ledger/export/", ledger.export_table, name="ledger-export"),
    path("ledger/report/", ledger.show_report, name="ledger-report"),
    path("ledger/<int:pk>/", ledger.detail, name="ledger-entry"),
    path("ledger/<int:pk>/edit/", ledger.edit, name="ledger-edit"),
    path("ledger/<int:pk>/check/", ledger.act, {"do": steps.start_check}, name="ledger-check"),
    path("ledger/<int:pk>/withdraw/", ledger.act, {"do": editing.withdraw}, name="ledger-withdraw"),
    path("ledger/<int:pk>/retry/", ledger.act, {"do": editing.retry}, name="ledger-retry"),
    path("ledger/<int:pk>/remove/", ledger.act, {"do": editing.remove, "then": "ledger"}, name="ledger-remove"),
    path("repos/", repos.index, name="repos"),
    path("repos/-/connect/", repos.connect, name="repo-connect"),
    path("repos/<slug:name>/", repos.repo, name="repo"),
    path("repos/<slug:name>/loops/", repos.add_loops, name="repo-add-loops"),
    path("repos/<slug:name>/items/<int:pk>/", repos.item, name="repo-item"),
    path("repos/<slug:name>/items/<int:pk>/allow-more/", repos.allow_more, name="repo-item-allow-more"),
    path("repos/<slug:name>/items/<int:pk>/repair/", repos.repair, name="repo-item-repair"),
    path("repos/<str:name>/sync/", repos.sync, name="repo-sync"),
    path("repos/<str:name>/webhook-secret/", repos.webhook_secret, name="repo-webhook-secret"),
    re_path(r"^hooks/repos/(?P<name>[^/]+)/?$", repos.receive, name="repo-webhook"),
    path("triage/", repos.triage, name="triage"),
    path("reports/<int:pk>/mark/", repos.mark_report, name="report-mark"),
]
