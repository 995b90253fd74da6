"""The dashboard, `/metrics`, the probes and the jobs' answers, on a worker's Faust web server."""

import base64
import functools
import hmac
import ipaddress
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

import faust
import prometheus_client
from aiohttp import web
from aiohttp.typedefs import Handler
from faust.web.base import BlueprintManager

from ...formats.output import to_json
from ..config import WebConfig
from ..monitoring.metrics import JobMetrics
from .assets import COMPONENTS, STATIC, chart_library, page, policy
from .questions import AnswerRoutes

if TYPE_CHECKING:
    from ..runtime.runner import Runner

_PROBES = ("/health", "/ready")
_HEADERS = {
    "Content-Security-Policy": policy(["'self'"], ["'self'"]) + "; connect-src 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
}


@functools.lru_cache(maxsize=64)
def _is_ours(host: str, hosts: frozenset[str]) -> bool:
    """Whether no stranger can have pointed the request's host name at us, as a page that rebinds its DNS does.

    That takes a public domain, so addresses and names without a dot (localhost, a compose service) are safe.
    """
    try:
        name = (urlsplit(f"//{host}").hostname or "").lower()
        return "." not in name or name in hosts or bool(ipaddress.ip_address(name))
    except ValueError:
        return False


def _has_token(request: web.Request, token: str | None) -> bool:
    """As a bearer token, or as the password with any user name, which a browser asks for."""
    if token is None:
        return True
    scheme, _, text = request.headers.get("Authorization", "").partition(" ")
    given = text.strip().encode(errors="replace")
    if scheme.lower() == "basic":
        try:
            given = base64.b64decode(given).partition(b":")[2]
        except ValueError:
            return False
    return hmac.compare_digest(given, token.encode())


def _json(value: Any, status: int = 200) -> web.Response:
    headers = {"Cache-Control": "no-store"}
    return web.Response(body=to_json(value), status=status, content_type="application/json", headers=headers)


def add_pages(
    app: faust.App, view: Callable[[], dict[str, Any]], config: WebConfig, jobs: Mapping[str, "Runner"]
) -> None:
    """Serve what `view` gives, and put questions to the `jobs`. Call it before the app starts."""
    allowed = frozenset(host.lower() for host in (*config.allowed_hosts, app.conf.web_host))
    scripts = {"plotly.min.js": chart_library()} | {name: STATIC / name for name in (*COMPONENTS, "live.js")}
    files = scripts | {"style.css": STATIC / "style.css"}
    tags = "".join(f'<script src="static/{name}"></script>' for name in scripts)
    index = page("driftmill", '<link rel="stylesheet" href="static/style.css">', tags)

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not _is_ours(request.host, allowed):
            raise web.HTTPForbidden(text="Unknown host name; add it to allowed_hosts under [web] in the config.\n")
        if not _has_token(request, config.token) and request.path not in _PROBES:
            challenge = {"WWW-Authenticate": 'Basic realm="driftmill", charset="UTF-8"'}
            raise web.HTTPUnauthorized(text="Send web.token as `Authorization: Bearer TOKEN`.\n", headers=challenge)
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

    def probe(state: str) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            problems = {name: job["problem"] or job["role"] for name, job in view()["jobs"].items() if not job[state]}
            details = {"problems": problems} if _has_token(request, config.token) else {}
            return _json({state: not problems} | details, 503 if problems else 200)

        return handle

    app.web.blueprints = BlueprintManager()  # Faust's own pages are about tables, which we do not use.
    server: web.Application = app.web.web_app  # type: ignore[attr-defined]
    server.middlewares.append(guard)
    routes: dict[str, Handler] = {"/": dashboard, "/static/{name:.+}": static, "/state": state, "/metrics": metrics}
    routes |= {"/health": probe("healthy"), "/ready": probe("ready")}
    server.add_routes(web.get(path, handler) for path, handler in routes.items())
    server.router.add_post("/{route:predict|match}/{job}", AnswerRoutes(jobs, config.token is not None).handle)
