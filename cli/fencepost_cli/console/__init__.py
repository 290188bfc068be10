"""`fencepost console`: a web page on loopback, for whoever has its token."""

import asyncio
import secrets
import signal
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from pathlib import Path
from typing import Annotated

import typer
from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

import fencepost as fp
from fencepost_cli.console.views import Views
from fencepost_cli.terminal import ConfigFile, Tenant, asynchronous, say

app = typer.Typer()

PAGES = Path(__file__).with_name("pages")
HOSTS = ("127.0.0.1", "localhost")
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@app.command()
@asynchronous
async def console(
    config: ConfigFile,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 for any that is free.")] = 0,
    tenant: Tenant = None,
) -> None:
    """Serve a page of the cluster, its keys, shards and queues, and print its address."""
    token, stop = secrets.token_urlsafe(), asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with aclosing(Views(config, tenant)) as views:
        runner = web.AppRunner(_site(views, token), access_log=None, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, HOSTS[0], port).start()
            say(f"http://{HOSTS[0]}:{runner.addresses[0][1]}/?token={token}")
            await stop.wait()
        finally:
            await runner.cleanup()


def _site(views: Views, token: str) -> web.Application:
    async def index(_request: web.Request) -> web.StreamResponse:
        return web.FileResponse(PAGES / "index.html")

    async def add_headers(_request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(HEADERS)

    site = web.Application(middlewares=[_guard(token)])
    site.on_response_prepare.append(add_headers)
    site.router.add_get("/", index)
    site.router.add_static("/static", PAGES)
    for view in (views.cluster, views.keys, views.key, views.story, views.shards, views.queues):
        site.router.add_get(f"/api/{view.__name__}", _as_json(view))
    site.router.add_post("/api/break", _as_json(views.break_lease))
    return site


def _guard(token: str) -> Middleware:
    """No other site may reach us through the user's browser, even by a name that it controls."""

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        own = f"http://{request.host}"
        if request.host.partition(":")[0] not in HOSTS or request.headers.get("Origin", own) != own:
            raise web.HTTPForbidden(text="The console answers only its own page, on loopback.")
        given = request.query.get("token", "").encode(errors="replace")
        if not (
            request.path.startswith("/static/") or secrets.compare_digest(given, token.encode())
        ):
            raise web.HTTPForbidden(text="Wrong token. Open the address that the console printed.")
        return await handler(request)

    return guard


def _as_json(view: Callable[[dict[str, str]], Awaitable[object]]) -> Handler:
    async def serve(request: web.Request) -> web.StreamResponse:
        try:
            return web.json_response(await view(dict(request.query)))
        except fp.FencepostError as error:
            is_theirs = isinstance(error, fp.InvalidRequest | fp.PermissionDenied)
            return web.Response(status=400 if is_theirs else 503, text=str(error))

    return serve
