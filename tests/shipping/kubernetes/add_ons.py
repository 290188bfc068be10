"""Stand-ins for what a real cluster has beside Kubernetes: DNS, volumes and cert-manager."""

import asyncio
import ssl
import uuid
from base64 import b64encode
from contextlib import asynccontextmanager

import aiohttp

from fencepost_testing.harness import outside_ca
from tests.shipping.kubernetes.cluster import NODES
from tests.support import until

EXTENSIONS = {"Certificate": "cert-manager.io", "ServiceMonitor": "monitoring.coreos.com"}
SPARE_VOLUMES = 4


class AddOns:
    def __init__(self, cluster, session):
        self._cluster, self._session = cluster, session
        self._hosts, self._issued = "", set()
        self.authority = self.another_authority()
        self.fills_in_ca = True
        """As a CA issuer does, and some others do not."""

    def another_authority(self):
        (folder := self._cluster.folder / uuid.uuid4().hex).mkdir()
        return outside_ca.Authority(folder)

    def issue_from(self, authority):
        """Every certificate is issued again."""
        self.authority = authority
        self._issued.clear()

    async def get(self, path):
        async with self._session.get(path, raise_for_status=True) as reply:
            return (await reply.json())["items"]

    async def apply(self, path, version, kind, name, **fields):
        thing = {"apiVersion": version, "kind": kind, "metadata": {"name": name}}
        thing["metadata"] |= fields.pop("metadata", {})
        headers = {"Content-Type": "application/apply-patch+yaml"}
        url = f"{path}/{name}?fieldManager=tests&force=true"
        async with self._session.patch(url, json=thing | fields, headers=headers) as reply:
            assert reply.ok or "being terminated" in await reply.text(), await reply.text()

    async def set_up(self):
        async def every_node_is_ready():
            try:
                nodes = await self.get("/api/v1/nodes")
            except aiohttp.ClientError:
                return False
            return len(nodes) == len(NODES) and not any(n["spec"].get("taints") for n in nodes)

        await until(every_node_is_ready, within=600)
        for kind, group in EXTENSIONS.items():
            await self._define(kind, group)
        await self.apply(
            *(
                "/apis/storage.k8s.io/v1/storageclasses",
                "storage.k8s.io/v1",
                "StorageClass",
                "disk",
            ),
            metadata={"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
            provisioner="kubernetes.io/no-provisioner",
        )

    async def keep_up(self):
        while True:
            await self._publish_names()
            await self._issue_certificates()
            await self._make_volumes()
            await asyncio.sleep(0.5)

    async def _define(self, kind, group):
        """It checks no field."""
        schema = {
            "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        }
        version = {"name": "v1", "served": True, "storage": True, "schema": schema}
        names = {"kind": kind, "plural": f"{kind.lower()}s"}
        await self.apply(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            *("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"{names['plural']}.{group}"),
            spec={"group": group, "scope": "Namespaced", "names": names, "versions": [version]},
        )

        async def is_served():
            async with self._session.get(f"/apis/{group}/v1/{names['plural']}") as reply:
                return reply.ok

        await until(is_served)

    async def _publish_names(self):
        lines = [
            "{} {}.{}.{}.svc.cluster.local\n".format(
                endpoint["addresses"][0],
                endpoint["hostname"],
                each["metadata"]["labels"]["kubernetes.io/service-name"],
                each["metadata"]["namespace"],
            )
            for each in await self.get("/apis/discovery.k8s.io/v1/endpointslices")
            for endpoint in each.get("endpoints") or ()
            if "hostname" in endpoint and endpoint["conditions"]["ready"]
        ]
        if (hosts := "".join(sorted(lines))) != self._hosts:
            self._hosts = hosts
            await asyncio.to_thread(self._cluster.set_hosts, hosts)

    async def _issue_certificates(self):
        for each in await self.get("/apis/cert-manager.io/v1/certificates"):
            wanted, uid = each["spec"], each["metadata"]["uid"]
            if uid in self._issued or wanted["issuerRef"]["name"] != "internal-ca":
                continue
            self._issued.add(uid)
            names = [f"URI:{uri}" for uri in wanted["uris"]]
            names += [f"DNS:{name}" for name in wanted.get("dnsNames", ())]
            files = {name: self._cluster.folder / name for name in ("tls.crt", "tls.key")}
            self.authority.issue(*files.values(), *names)
            files |= {"ca.crt": self.authority.certificate} if self.fills_in_ca else {}
            await self.apply(
                f"/api/v1/namespaces/{each['metadata']['namespace']}/secrets",
                *("v1", "Secret", wanted["secretName"]),
                data={name: b64encode(file.read_bytes()).decode() for name, file in files.items()},
            )

    async def _make_volumes(self):
        """Any node can mount one, as it can a cloud's disk."""
        volumes = await self.get("/api/v1/persistentvolumes")
        anywhere = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
        if sum("claimRef" not in each["spec"] for each in volumes) < SPARE_VOLUMES:
            (self._cluster.folder / (name := f"volume-{uuid.uuid4().hex}")).mkdir()
            spec = {
                "storageClassName": "disk",
                "accessModes": ["ReadWriteOnce"],
                "capacity": {"storage": "10Gi"},
                "local": {"path": f"/cluster/{name}"},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [anywhere]}},
            }
            await self.apply("/api/v1/persistentvolumes", "v1", "PersistentVolume", name, spec=spec)


@asynccontextmanager
async def running(cluster):
    trust = ssl.create_default_context(cafile=cluster.authority.certificate)
    trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
    headers = {"Authorization": f"Bearer {cluster.token}"}
    connector = aiohttp.TCPConnector(ssl=trust)
    async with aiohttp.ClientSession(
        cluster.server, connector=connector, headers=headers
    ) as session:
        await (add_ons := AddOns(cluster, session)).set_up()
        keeping_up = asyncio.create_task(add_ons.keep_up())
        yield add_ons
        if keeping_up.done():
            keeping_up.result()
        keeping_up.cancel()
