"""The addresses of the pages for rulings and proposals."""

from django.urls import path

from console.law import new_ruling, proposals, rulings

urlpatterns = [
    path("rulings/new/", new_ruling.new_ruling, name="ruling-new"),
    path("proposals/", proposals.proposal_list, name="proposals"),
    path("proposals/<int:pk>/", proposals.proposal_page, name="proposal"),
    path("rulings/", rulings.rulings, name="rulings"),
    path("rulings/print/", rulings.for_print, name="rulings-print"),
    path("rulings/export.md", rulings.as_markdown, name="rulings-markdown"),
    path("rulings/export.json", rulings.as_json, name="rulings-json"),
    path("rulings/<int:number>/", rulings.ruling, name="ruling"),
]
