"""As much of a kubelet and cert-manager as the chart needs, with Docker and openssl."""

import asyncio
import json
import os
import shutil
import uuid
from itertools import count

from tests.support import fetch, run, until


class Node:
    def __init__(self, objects, folder, authority):
        self._objects, self._folder, self._authority = objects, folder, authority
        self.network = f"fencepost-{uuid.uuid4().hex[:8]}"
        self._hosts = count(10)
        self._containers = {}
        self.addresses = {}

    def all(self, kind):
        return [each for each in self._objects if each["kind"] == kind]

    async def open(self):
        """Docker gives fixed addresses only in a subnet that was named, so we let it choose one."""
        await run("docker", "network", "create", self.network)
        (found,) = json.loads((await run("docker", "network", "inspect", self.network)).out)
        self._subnet = found["IPAM"]["Config"][0]["Subnet"]
        await run("docker", "network", "rm", self.network)
        await run("docker", "network", "create", "--subnet", self._subnet, self.network)
        for settings in self.all("ConfigMap"):
            self._publish(settings["metadata"]["name"], settings["data"])
        self.issue_certificates()

    async def close(self):
        for name in list(self._containers):
            print(name, await self.log(name))
            await self.delete(name, grace_s=0)
        await run("docker", "network", "rm", self.network)

    def issue_certificates(self):
        authority = self._authority
        certificate, key = self._folder / "tls.crt", self._folder / "tls.key"
        for wanted in (each["spec"] for each in self.all("Certificate")):
            names = [f"URI:{uri}" for uri in wanted["uris"]]
            names += [f"DNS:{name}" for name in wanted.get("dnsNames", ())]
            authority.issue(certificate, key, *names)
            files = {file.name: file.read_text() for file in (certificate, key)}
            files["ca.crt"] = authority.certificate.read_text()
            self._publish(wanted["secretName"], files)

    def volume(self, claim):
        (folder := self._folder / claim).mkdir(exist_ok=True)
        return folder

    def command_for(self, name, pod, *options, command=None):
        """`docker run` for a pod of one container, at an address that none has had."""
        (container,) = pod["containers"]
        user, limits = pod["securityContext"], container["securityContext"]
        assert limits["readOnlyRootFilesystem"] and not limits["allowPrivilegeEscalation"]
        self._containers[name] = f"{self.network}-{name}"
        self.addresses[name] = f"{self._subnet.rpartition('.')[0]}.{next(self._hosts)}"
        words = [
            *("docker", "run", "--name", self._containers[name], *options),
            *("--network", self.network, "--ip", self.addresses[name]),
            *("--user", f"{user['runAsUser']}:{user['runAsGroup']}", "--read-only"),
            *("--security-opt", "no-new-privileges", "--workdir", container.get("workingDir", "/")),
            *(f"--cap-drop={each}" for each in limits["capabilities"]["drop"]),
        ]
        for variable in container["env"]:
            if source := variable.get("valueFrom"):
                assert source == {"fieldRef": {"fieldPath": "metadata.name"}}
            words.append(f"--env={variable['name']}={variable.get('value', name)}")
        volumes = {volume["name"]: volume for volume in pod["volumes"]}
        for mount in container["volumeMounts"]:
            folder = self.volume(_source_of(volumes.get(mount["name"], mount), name))
            os.chown(folder, 0, user["fsGroup"])
            folder.chmod(0o2770)
            mode = "ro" if mount.get("readOnly") else "rw"
            words.append(f"--volume={folder}:{mount['mountPath']}:{mode}")
        program, *arguments = command or container["command"]
        return [*words, "--entrypoint", program, container["image"], *arguments]

    async def run_to_end(self, pod, command=None):
        name = f"job-{uuid.uuid4().hex[:8]}"
        done = await run(*self.command_for(name, pod, command=command))
        await self.delete(name)
        return done.out

    async def start_voter(self, name):
        (voters,) = self.all("StatefulSet")
        alias = f"--network-alias={name}.{voters['spec']['serviceName']}.shop.svc.cluster.local"
        await run(*self.command_for(name, voters["spec"]["template"]["spec"], "--detach", alias))
        await until(lambda: self.passes(name, "startupProbe"), within=60)

    async def passes(self, name, probe):
        (container,) = self.all("StatefulSet")[0]["spec"]["template"]["spec"]["containers"]
        asked = container[probe]["httpGet"]
        (port,) = (each for each in container["ports"] if each["name"] == asked["port"])
        address = f"{self.addresses[name]}:{port['containerPort']}"
        return (await asyncio.to_thread(fetch, address, asked["path"]))[0] == 200

    async def delete(self, name, grace_s=30):
        container = self._containers.pop(name)
        await run("docker", "stop", "-t", grace_s, container, status=None)
        await run("docker", "rm", container, status=None)

    async def log(self, name):
        return (await run("docker", "logs", self._containers[name], status=None)).err

    def _publish(self, source, files):
        """As the kubelet does: each file is a link through `..data`, which one rename swaps."""
        folder = self.volume(source)
        (version := folder / f"..{uuid.uuid4().hex}").mkdir()
        for name, text in files.items():
            (version / name).write_text(text)
            if not (folder / name).is_symlink():
                (folder / name).symlink_to(f"..data/{name}")
        old = (folder / "..data").resolve()
        (folder / "..new").symlink_to(version.name)
        (folder / "..new").rename(folder / "..data")
        if old.name != "..data":
            shutil.rmtree(old)


def _source_of(volume, pod_name):
    match volume:
        case {"configMap": {"name": name}} | {"secret": {"secretName": name}}:
            return name
        case {"persistentVolumeClaim": {"claimName": name}}:
            return name
    return f"{volume['name']}-{pod_name}"  # an emptyDir, or a StatefulSet's claim
