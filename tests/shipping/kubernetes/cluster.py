"""A real Kubernetes, with a container for each node, that runs this machine's programs."""

import json
import secrets
import shutil
import subprocess
import uuid
from contextlib import ExitStack, contextmanager
from pathlib import Path

from fencepost_testing.harness import outside_ca

NODES = [f"node-{number}" for number in range(1, 6)]
PROGRAMS = ("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl")
NODE_OPTIONS = (
    *("--cap-add=SYS_ADMIN", "--cap-add=NET_ADMIN", "--cap-add=SYS_PTRACE", "--cgroupns=private"),
    *("--security-opt=seccomp=unconfined", "--security-opt=systempaths=unconfined"),
    *("--tmpfs=/run", "--volume=/var/lib/containerd", "--volume=/var/lib/kubelet"),
)
HERE = Path(__file__).parent


def docker(*arguments):
    return subprocess.check_output(["docker", *map(str, arguments)], text=True).strip()


class Cluster:
    def __init__(self, folder, base_image, stack):
        self.folder, self.token = folder, secrets.token_hex()
        self.authority = outside_ca.Authority(folder, outside_ca.RSA)
        self._base_image, self._stack = base_image, stack
        self._name = f"fencepost-{uuid.uuid4().hex[:8]}"
        self._addresses = {}

    @property
    def server(self):
        return f"https://{self._addresses['control']}"

    def start(self, images):
        docker("network", "create", self._name)
        self._stack.callback(docker, "network", "rm", self._name)
        self._add("control", "--cap-add=NET_ADMIN")
        for node in NODES:
            self._add(node, *NODE_OPTIONS)
        self._add_routes()
        self._write_credentials()
        self._run("control", "control.sh")
        pause = f"{self._name}-pause"
        docker("commit", '--change=ENTRYPOINT ["/bin/sleep", "infinity"]', self._pristine(), pause)
        self._stack.callback(docker, "rmi", pause)
        docker("save", "--output", self.folder / "images.tar", pause, *images)
        for number, node in enumerate(NODES, start=1):
            self._run(node, "node.sh", number, "/cluster/images.tar", PAUSE=pause)

    def set_hosts(self, text):
        (self.folder / "hosts").write_text(text)
        docker("exec", f"{self._name}-control", "pkill", "-HUP", "dnsmasq")

    def _add(self, name, *options):
        mounts = ["/usr:/usr:ro", f"{HERE}:/scripts:ro", f"{self.folder}:/cluster"]
        mounts += [f"{shutil.which(program)}:/programs/{program}:ro" for program in PROGRAMS]
        container = docker(
            *("run", "--detach", f"--name={self._name}-{name}", f"--hostname={name}"),
            *(f"--network={self._name}", "--env=PATH=/programs:/usr/sbin:/usr/bin", *options),
            *(f"--volume={mount}" for mount in mounts),
            *(self._base_image, "sleep", "3600"),  # so that it ends even if the tests are killed
        )
        self._stack.callback(docker, "rm", "--force", "--volumes", container)
        (found,) = json.loads(docker("inspect", container))
        self._addresses[name] = found["NetworkSettings"]["Networks"][self._name]["IPAddress"]

    def _pristine(self):
        container = docker("create", self._base_image, "true")
        self._stack.callback(docker, "rm", container)
        return container

    def _add_routes(self):
        ranges = {node: f"10.244.{number}.0/24" for number, node in enumerate(NODES, start=1)}
        ranges["control"] = "10.96.0.1/32"
        for name in ranges:
            routes = [
                f"ip route add {addresses} via {self._addresses[other]}"
                for other, addresses in ranges.items()
                if other != name
            ]
            docker("exec", f"{self._name}-{name}", "sh", "-ec", "; ".join(routes))

    def _write_credentials(self):
        folder, names = self.folder, ("IP:10.96.0.1", f"IP:{self._addresses['control']}")
        self.authority.issue(folder / "api.pem", folder / "api.key", *names)
        (folder / "tokens").write_text(f"{self.token},admin,1,system:masters\n")
        cluster = {"server": self.server, "certificate-authority": "ca.pem"}
        settings = {
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (folder / "config").write_text(json.dumps(settings))
        (folder / "hosts").touch()

    def _run(self, name, script, *arguments, **environment):
        variables = [f"--env={name}={value}" for name, value in environment.items()]
        command = ("sh", "-e", f"/scripts/{script}", *arguments)
        docker("exec", "--detach", *variables, f"{self._name}-{name}", *command)


@contextmanager
def running(folder, base_image, images):
    with ExitStack() as stack:
        (cluster := Cluster(folder, base_image, stack)).start(images)
        yield cluster
