"""The dashboard, `/metrics` and `/health`, on a worker's Faust web server."""

import ipaddress
import time
from collections.abc import Callable, Collection
from typing import Any

import faust
import prometheus_client
from aiohttp import web
from aiohttp.typedefs import Handler
from faust.web.base import BlueprintManager

from ...formats.output import to_json
from ..monitoring.metrics import JobMetrics
from .assets import COMPONENTS, STATIC, chart_library, page, policy

_HEADERS = {
    "Content-Security-Policy": policy(["'self'"], ["'self'"]) + "; connect-src 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


def _is_ours(request: web.Request, hosts: Collection[str]) -> bool:
    """Whether no stranger can have pointed the request's host name at us, as a page that rebinds its DNS does.

    That takes a public domain, so addresses and names without a dot (localhost, a compose service) are safe.
    """
    try:
        name = (request.url.host or "").lower()
        return "." not in name or name in hosts or bool(ipaddress.ip_address(name))
    except ValueError:
        return False


def _json(value: Any, status: int = 200) -> web.Response:
    headers = {"Cache-Control": "no-store"}
    return web.Response(body=to_json(value), status=status, content_type="application/json", headers=headers)


def add_pages(app: faust.App, view: Callable[[], dict[str, Any]], hosts: Collection[str] = ()) -> None:
    """Serve what `view` gives, under the domain names `hosts` too. Call it before the app starts."""
    allowed = {host.lower() for host in (*hosts, app.conf.web_host)}
    scripts = {"plotly.min.js": chart_library()} | {name: STATIC / name for name in (*COMPONENTS, "flow.js", "live.js")}
    files = scripts | {"style.css": STATIC / "style.css"}
    tags = "".join(f'<script src="static/{name}"></script>' for name in scripts)
    index = page("driftmill", '<link rel="stylesheet" href="static/style.css">', tags)

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not _is_ours(request, allowed):
            raise web.HTTPForbidden(text="Unknown host name; add it to allowed_hosts under [web] in the config.\n")
        response = await handler(request)
        response.headers.update(_HEADERS)
        return response

    async def dashboard(_: web.Request) -> web.Response:
        return web.Response(text=index, content_type="text/html")

    async def static(request: web.Request) -> web.FileResponse:
        if request.match_info["name"] not in files:
            raise web.HTTPNotFound
        return web.FileResponse(files[request.match_info["name"]], headers={"Cache-Control": "no-cache"})

    async def state(_: web.Request) -> web.Response:
        return _json(view() | {"now_s": time.time()})  # The browser's clock may differ.

    async def metrics(_: web.Request) -> web.Response:
        collectors = JobMetrics(view()["jobs"]), prometheus_client.PROCESS_COLLECTOR
        body = b"".join(map(prometheus_client.generate_latest, collectors))
        return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})

    async def health(_: web.Request) -> web.Response:
        problems = {name: job["problem"] for name, job in view()["jobs"].items() if not job["healthy"]}
        return _json({"healthy": not problems, "problems": problems}, 503 if problems else 200)

    app.web.blueprints = BlueprintManager()  # Faust's own pages are about tables, which we do not use.
    server: web.Application = app.web.web_app  # type: ignore[attr-defined]
    server.middlewares.append(guard)
    routes = {"/": dashboard, "/static/{name}": static, "/state": state, "/metrics": metrics, "/health": health}
    server.add_routes(web.get(path, handler) for path, handler in routes.items())
