"""The APIs behind venues, as routes for `web.Site`. Each refuses arguments that the real one does not know."""

import json
import re
from urllib.parse import parse_qsl, urlsplit

from tests.standins.web import Site


class Routes(dict):
    """Routes that ignore the query, as those of a static server do."""

    def get(self, path, default):
        return super().get(urlsplit(path).path, default)


def api(site: Site, path, known, respond):
    """Add a JSON route, and return its address. `respond(params, headers)` returns a value, or a refusal's status."""

    def route(handler):
        params = dict(parse_qsl(urlsplit(handler.path).query))
        answer = respond(params, handler.headers) if params.keys() <= known else 400
        if isinstance(answer, int):
            return handler.answer(status=answer)
        return handler.answer(json.dumps(answer).encode(), headers={"Content-Type": "application/json"})

    return site.route(path, route)


def algolia(site, hits):
    def search(params, headers):
        found = sorted(hits, key=lambda hit: -hit["created_at_i"])
        for condition in filter(None, params.get("numericFilters", "").split(",")):
            if not (bound := re.fullmatch(r"created_at_i<(=?)(\d+)", condition)):
                return 400
            found = [hit for hit in found if hit["created_at_i"] < int(bound[2]) + len(bound[1])]
        size, page = min(1000, int(params.get("hitsPerPage", 20))), int(params.get("page", 0))
        reachable = found[:1000]
        shown = reachable[page * size : (page + 1) * size]
        return {"hits": shown, "nbHits": len(found), "nbPages": -(-len(reachable) // size)}

    return api(site, "/api/v1/search_by_date", {"query", "tags", "numericFilters", "hitsPerPage", "page"}, search)


def lever(site, board, postings):
    def listed(params, headers):
        skip = int(params.get("skip", 0))
        return postings[skip : skip + int(params["limit"])] if params.get("mode") == "json" else 406

    return api(site, f"/v0/postings/{board}", {"mode", "skip", "limit"}, listed)


def reddit(site, names, token=None):
    def listing(params, headers):
        if headers["Authorization"] != (token and f"Bearer {token}"):
            return 401
        if token and not re.fullmatch(r"\w+:[\w.]+:\S+ \(by /u/[\w-]+\)", headers["User-Agent"]):
            return 403
        start = names.index(params["after"]) + 1 if "after" in params else 0
        shown = names[start : start + 2]
        children = [{"kind": "t3", "data": {"name": name, "title": name}} for name in shown]
        return {"data": {"children": children, "after": shown[-1] if start + 2 < len(names) else None}}

    return api(site, "/r/saas/new.json", {"after", "limit"}, listing)


def rss(*titles):
    items = "".join(f"<item><title>{title}</title><guid>{title}</guid></item>" for title in titles)
    return f"<rss version='2.0'><channel><title>News</title>{items}</channel></rss>"
