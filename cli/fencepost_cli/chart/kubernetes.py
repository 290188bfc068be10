"""The Kubernetes API, as a pod reaches it: one namespace, with its service account's token."""

import os
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus
from pathlib import Path
from typing import Any

import aiohttp
from yarl import URL

from fencepost import InvalidRequest, Unavailable

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
TIMEOUT_S = 10

Object = dict[str, Any]


@asynccontextmanager
async def connect() -> AsyncIterator["Api"]:
    if "KUBERNETES_SERVICE_HOST" not in os.environ:
        raise InvalidRequest("this command is for the chart's pods, and this is not a pod")
    host, port = (os.environ[f"KUBERNETES_SERVICE_{part}"] for part in ("HOST", "PORT"))
    trust = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")
    trust.verify_flags &= (
        ~ssl.VERIFY_X509_STRICT
    )  # Python 3.13's default refuses older clusters' CAs
    async with aiohttp.ClientSession(
        URL.build(scheme="https", host=host, port=int(port)),
        connector=aiohttp.TCPConnector(ssl=trust),
        timeout=aiohttp.ClientTimeout(TIMEOUT_S),
    ) as session:
        yield Api(session, (ACCOUNT / "namespace").read_text())


class Api:
    """Every failure is Unavailable. A `kind` is as in a URL, such as `pods`."""

    def __init__(self, session: aiohttp.ClientSession, namespace: str) -> None:
        self._session, self._namespace = session, namespace

    async def get(self, kind: str, name: str) -> Object | None:
        return await self._call("GET", kind, name)

    async def save(self, kind: str, thing: Object) -> None:
        """Creates it, or replaces the version that was read. It fails if that has changed."""
        is_new = "resourceVersion" not in thing["metadata"]
        method, name = ("POST", "") if is_new else ("PUT", thing["metadata"]["name"])
        if not await self._call(method, kind, name, thing):
            raise Unavailable(f"{thing['metadata']['name']} was deleted meanwhile")

    async def delete(self, kind: str, thing: Object) -> None:
        """Never a later one of the same name."""
        name, uid = thing["metadata"]["name"], thing["metadata"]["uid"]
        await self._call("DELETE", kind, name, {"preconditions": {"uid": uid}})

    async def _call(
        self, method: str, kind: str, name: str, body: Object | None = None
    ) -> Object | None:
        group = "apis/apps" if kind == "statefulsets" else "api"
        path = f"/{group}/v1/namespaces/{self._namespace}/{kind}/{name}".rstrip("/")
        headers = {"Authorization": f"Bearer {(ACCOUNT / 'token').read_text()}"}  # it is rotated
        try:
            async with self._session.request(method, path, json=body, headers=headers) as reply:
                answer: Object = await reply.json()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Unavailable(f"Kubernetes does not answer: {error!r}") from None
        if reply.status == HTTPStatus.NOT_FOUND:
            return None
        if not reply.ok:
            raise Unavailable(f"Kubernetes says: {answer['message']}")
        return answer
