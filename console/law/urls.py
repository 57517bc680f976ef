"""The addresses of the pages for rulings and proposals."""

from django.urls import path

from console.law import new_ruling, proposals, rulings

urlpatterns = [
    path("rulings/", rulings.ruling_list, name="rulings"),
    path("rulings/new/", new_ruling.new_ruling, name="ruling-new"),
    path("rulings/print/", rulings.print_view, name="rulings-print"),
    path("rulings/export.md", rulings.download_markdown, name="rulings-markdown"),
    path("rulings/export.json", rulings.download_json, name="rulings-json"),
    path("rulings/<int:number>/", rulings.ruling_page, name="ruling"),
    path("proposals/", proposals.proposal_list, name="proposals"),
    path("proposals/<int:pk>/", proposals.proposal_page, name="proposal"),
]
