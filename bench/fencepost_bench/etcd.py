"""Three etcd members with mTLS, and the comparisons' jobs written for them."""

import asyncio
import os
import subprocess
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

import grpc

from fencepost_bench import etcd_pb2 as pb
from fencepost_bench.cluster import Cluster, eventually, expect, free_ports
from fencepost_bench.workload import LEASE_S, Session, payload


class EtcdLock:
    """One name of the lock service. Each waiter has a lease that outlasts the run unrenewed."""

    def __init__(self, channel: grpc.aio.Channel, name: str, leases: list[int]) -> None:
        self._name, self._leases = name.encode(), leases
        self._lock = channel.unary_unary(
            "/v3lockpb.Lock/Lock", pb.Lock.SerializeToString, pb.LockReply.FromString
        )
        self._unlock = channel.unary_unary(
            "/v3lockpb.Lock/Unlock", pb.Unlock.SerializeToString, bytes
        )
        self._range = channel.unary_unary(
            "/etcdserverpb.KV/Range", pb.Range.SerializeToString, pb.RangeReply.FromString
        )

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


class Etcd:
    """A client of the leader."""

    def __init__(self, channel: grpc.aio.Channel, version: str, pids: list[int]) -> None:
        self.version, self.pids, self._channel = version, pids, channel
        self._txn = channel.unary_unary(
            "/etcdserverpb.KV/Txn", pb.Txn.SerializeToString, pb.TxnReply.FromString
        )
        self._range = channel.unary_unary(
            "/etcdserverpb.KV/Range", pb.Range.SerializeToString, pb.RangeReply.FromString
        )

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

    async def lock(self, name: str, waiters: int) -> EtcdLock:
        grant = self._channel.unary_unary(
            "/etcdserverpb.Lease/LeaseGrant",
            pb.LeaseGrant.SerializeToString,
            pb.LeaseGrantReply.FromString,
        )
        leases = await asyncio.gather(*(grant(pb.LeaseGrant(ttl=LEASE_S)) for _ in range(waiters)))
        return EtcdLock(self._channel, name, [lease.id for lease in leases])


@asynccontextmanager
async def running(program: Path, beside: Cluster) -> AsyncIterator[Etcd]:
    """The members use the same disk and the same certificates as the voters."""
    async with AsyncExitStack() as stack:
        base = stack.enter_context(free_ports())
        ports = {name: base + 2 * at for at, name in enumerate(beside.names)}
        peers = {name: f"https://127.0.0.1:{port + 1}" for name, port in ports.items()}
        channels, pids = [], []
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
            }
            for side in ("", "peer-"):
                flags[f"{side}cert-file"] = own / "cert.pem"
                flags[f"{side}key-file"] = own / "key.pem"
                flags[f"{side}trusted-ca-file"] = own / "ca.pem"
                flags[f"{side}client-cert-auth"] = "true"
            command = [str(program), *(f"--{flag}={value}" for flag, value in flags.items())]
            member = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(member.kill)
            pids.append(member.pid)
            pems = [beside.folder / "client" / f"{part}.pem" for part in ("ca", "key", "cert")]
            credentials = grpc.ssl_channel_credentials(*(pem.read_bytes() for pem in pems))
            options = [("grpc.enable_http_proxy", 0), ("grpc.initial_reconnect_backoff_ms", 100)]
            channel = grpc.aio.secure_channel(f"127.0.0.1:{port}", credentials, options)
            channels.append(await stack.enter_async_context(channel))

        async def etcd_has_a_leader() -> Etcd | None:
            for channel in channels:
                with suppress(grpc.aio.AioRpcError):
                    ask = channel.unary_unary(
                        "/etcdserverpb.Maintenance/Status", bytes, pb.StatusReply.FromString
                    )
                    status = await ask(b"", timeout=1)
                    if status.leader == status.header.member_id:
                        return Etcd(channel, status.version, pids)
            return None

        yield await eventually(etcd_has_a_leader)
