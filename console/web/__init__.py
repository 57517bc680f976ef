"""What every page is built from.

A new page is a view in its area's folder, a line in that area's `urls.py`, and a template that extends `web/base.html`.
`navigation.py` puts it in the sidebar, and tests/support/least_roles.py says who may open it.
docs/contributing/pages.md has an example.
"""
