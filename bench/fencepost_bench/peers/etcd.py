"""Three etcd members with mTLS, and the comparisons' jobs written for them."""

import asyncio
import os
import subprocess
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from itertools import cycle
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.message import Message

from fencepost_bench.peers import etcd_pb2 as pb
from fencepost_bench.peers.deliveries import Delivery
from fencepost_bench.report import Counts
from fencepost_bench.workload import LEASE_S, Session, payload, prefix_end
from fencepost_testing.harness.expectations import eventually, expect
from fencepost_testing.harness.processes import Cluster, free_ports

_CHANNEL_OPTIONS = (
    ("grpc.use_local_subchannel_pool", 1),  # or all channels to a member share one connection
    ("grpc.enable_retries", 0),  # they cost every call something, and none is needed
    ("grpc.enable_channelz", 0),
    ("grpc.max_receive_message_length", -1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
)


class EtcdLock:
    """One name of the lock service. Each waiter has a lease that outlasts the run unrenewed."""

    def __init__(self, channel: grpc.aio.Channel, name: str, leases: list[int]) -> None:
        self._name, self._leases = name.encode(), leases
        self._lock = _method(channel, "/v3lockpb.Lock/Lock", pb.Lock, pb.LockReply)
        self._unlock = _method(channel, "/v3lockpb.Lock/Unlock", pb.Unlock)
        self._range = _method(channel, "/etcdserverpb.KV/Range", pb.Range, pb.RangeReply)

    @asynccontextmanager
    async def hold(self, waiter: int) -> AsyncIterator[int]:
        granted = await self._lock(pb.Lock(name=self._name, lease=self._leases[waiter]))
        yield granted.header.revision
        await self._unlock(pb.Unlock(key=granted.key))

    async def has_all_in_line(self) -> bool:
        """Each waiter has a key under `name/`, and `0` is the character after `/`."""
        keys = pb.Range(key=self._name + b"/", range_end=self._name + b"0", count_only=True)
        with suppress(grpc.aio.AioRpcError):  # it may time out while they all arrive
            return bool((await self._range(keys)).count == len(self._leases))
        return False


class EtcdClient:
    """One connection to one member."""

    def __init__(self, channel: grpc.aio.Channel) -> None:
        self._channel = channel
        self._txn = _method(channel, "/etcdserverpb.KV/Txn", pb.Txn, pb.TxnReply)
        self._range = _method(channel, "/etcdserverpb.KV/Range", pb.Range, pb.RangeReply)

    async def write(self, sessions: Sequence[Session]) -> None:
        """One transaction: for each session, a write guarded by its version, and its receipt."""
        txn = pb.Txn()
        for session in sessions:
            key, receipt = session.key.encode(), b"receipt/" + os.urandom(16)
            txn.compare.add(key=key, version=session.generation)
            txn.compare.add(key=receipt, version=0)
            txn.success.add(put=pb.Put(key=key, value=payload(session.key, session.generation + 1)))
            txn.success.add(put=pb.Put(key=receipt, value=b"%d" % (session.generation + 1)))
            txn.failure.add(range=pb.Range(key=receipt))
        expect((await self._txn(txn)).succeeded, "etcd takes the write")
        for session in sessions:
            session.generation += 1

    async def read(self, session: Session) -> None:
        reply = await self._range(pb.Range(key=session.key.encode()))
        expect(reply.pairs[0].version == session.generation, "etcd reads the latest write")

    async def count_on(self, name: str, seen: int) -> tuple[bool, int]:
        """Swaps a counter's value for the next, unless it has changed. Also gives its value now."""
        key, txn = name.encode(), pb.Txn()
        txn.compare.add(key=key, version=seen)
        txn.success.add(put=pb.Put(key=key, value=b"%d" % (seen + 1)))
        txn.failure.add(range=pb.Range(key=key))
        if (reply := await self._txn(txn)).succeeded:
            return True, seen + 1
        return False, int(reply.results[0].range.pairs[0].value)

    async def revision(self) -> int:
        return int((await self._range(pb.Range(key=b"nothing"))).header.revision)

    async def watch(self, deliveries: Sequence[Delivery], after: int) -> None:
        """All of a client's watches share one stream, as they do in etcd's own client."""
        by_id = dict(enumerate(deliveries, 1))  # an ID of 0 would ask the member to choose one
        requests = (_watch_request(id_, each.prefix, after) for id_, each in by_id.items())
        open_stream = self._channel.stream_stream(
            "/etcdserverpb.Watch/Watch", pb.Watch.SerializeToString, pb.WatchReply.FromString
        )
        async for reply in open_stream(requests):
            expect(not reply.canceled, "etcd keeps a watch")
            for event in reply.events:
                pair = event.pair
                by_id[reply.watch_id].take(pair.key, pair.version)

    async def compact(self, revision: int) -> None:
        compact = _method(self._channel, "/etcdserverpb.KV/Compact", pb.Compact)
        await compact(pb.Compact(revision=revision, physical=True))

    async def status(self) -> pb.StatusReply:
        ask = self._channel.unary_unary(
            "/etcdserverpb.Maintenance/Status", bytes, pb.StatusReply.FromString
        )
        reply: pb.StatusReply = await ask(b"", timeout=1)
        return reply

    async def lock(self, name: str, waiters: int) -> EtcdLock:
        grant = _method(
            self._channel, "/etcdserverpb.Lease/LeaseGrant", pb.LeaseGrant, pb.LeaseGrantReply
        )
        leases = await asyncio.gather(*(grant(pb.LeaseGrant(ttl=LEASE_S)) for _ in range(waiters)))
        return EtcdLock(self._channel, name, [lease.id for lease in leases])


class Etcd:
    """The members. Calls go straight to the leader, and watching clients to each member in turn."""

    def __init__(self, pids_by_port: dict[int, int], certificates: Path) -> None:
        self._version, self.pids = "", list(pids_by_port.values())
        self._certificates = certificates
        pems = [certificates / f"{part}.pem" for part in ("ca", "key", "cert")]
        self._credentials = grpc.ssl_channel_credentials(*(pem.read_bytes() for pem in pems))
        self._pids_by_port, self._watched_ports = pids_by_port, cycle(pids_by_port)
        self._leader_port = self._compacted = 0

    def description(self) -> Counts:
        return {"etcd_version": self._version}

    async def leader_pid(self) -> int:
        """Waits until every member answers and one leads. New calling clients go to that one."""
        self._leader_port = await eventually(self._find_leader)
        return self._pids_by_port[self._leader_port]

    def calling_client(self) -> AbstractAsyncContextManager[EtcdClient]:
        return self._client_of(self._leader_port)

    def watching_client(self) -> AbstractAsyncContextManager[EtcdClient]:
        return self._client_of(next(self._watched_ports))

    async def compact(self) -> None:
        """Drops every old revision. At its usual periods, auto-compaction would never run here."""
        async with self.calling_client() as client:
            if (revision := await client.revision()) > self._compacted:
                await client.compact(revision)
                self._compacted = revision

    def for_native_driver(self) -> object:
        leader = f"https://127.0.0.1:{self._leader_port}"
        return {"etcd": {"leader": leader, "certificates": str(self._certificates)}}

    async def _find_leader(self) -> int | None:
        found = None
        for port in self._pids_by_port:
            async with self._client_of(port) as client:
                try:
                    status = await client.status()
                except grpc.aio.AioRpcError:
                    return None
            if status.leader == status.header.member_id:
                found, self._version = port, status.version
        return found

    @asynccontextmanager
    async def _client_of(self, port: int) -> AsyncIterator[EtcdClient]:
        address = f"127.0.0.1:{port}"
        async with grpc.aio.secure_channel(address, self._credentials, _CHANNEL_OPTIONS) as channel:
            yield EtcdClient(channel)


def caps_calls(program: Path) -> bool:
    """Whether a connection takes only 250 calls at once. The flag came as that cap was lifted."""
    usage = subprocess.run([program.absolute(), "--help"], capture_output=True).stdout
    return b"--max-concurrent-streams" not in usage


@asynccontextmanager
async def running(program: Path, beside: Cluster) -> AsyncIterator[Etcd]:
    """The members use the same disk and the same certificates as the voters."""
    async with AsyncExitStack() as stack:
        base = stack.enter_context(free_ports())
        ports = {name: base + 2 * at for at, name in enumerate(beside.names)}
        peers = {name: f"https://127.0.0.1:{port + 1}" for name, port in ports.items()}
        pids_by_port = {}
        for name, port in ports.items():
            own, url = beside.folder / name, f"https://127.0.0.1:{port}"
            flags = {
                "name": name,
                "data-dir": own / "etcd",
                "listen-client-urls": url,
                "advertise-client-urls": url,
                "listen-peer-urls": peers[name],
                "initial-advertise-peer-urls": peers[name],
                "initial-cluster": ",".join(f"{peer}={at}" for peer, at in peers.items()),
                "quota-backend-bytes": 8 << 30,
                "log-level": "error",  # or it spends time on a warning for each slow call
            }
            for side in ("", "peer-"):
                flags[f"{side}cert-file"] = own / "cert.pem"
                flags[f"{side}key-file"] = own / "key.pem"
                flags[f"{side}trusted-ca-file"] = own / "ca.pem"
                flags[f"{side}client-cert-auth"] = "true"
            command = [str(program), *(f"--{flag}={value}" for flag, value in flags.items())]
            member = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(member.kill)
            pids_by_port[port] = member.pid
        members = Etcd(pids_by_port, beside.folder / "client")
        await members.leader_pid()
        yield members


def _method(
    channel: grpc.aio.Channel, path: str, request: type[Message], reply: type[Message] | None = None
) -> grpc.aio.UnaryUnaryMultiCallable[Any, Any]:
    return channel.unary_unary(
        path, request.SerializeToString, reply.FromString if reply else bytes
    )


def _watch_request(watch_id: int, prefix: str, after: int) -> pb.Watch:
    create = pb.Watch.Create(
        key=prefix.encode(),
        range_end=prefix_end(prefix).encode(),
        start_revision=after + 1,
        watch_id=watch_id,
    )
    return pb.Watch(create=create)
