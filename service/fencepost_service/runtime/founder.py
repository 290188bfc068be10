"""What an empty voter does when an admin runs `fencepost found`."""

import asyncio
from collections.abc import Callable
from itertools import count
from pathlib import Path

import grpc

from fencepost_model.errors import InvalidRequest, Unavailable
from fencepost_model.formats import TooNew
from fencepost_model.identity import Identity
from fencepost_proto.admin_pb2 import FoundReply, FoundRequest, Member
from fencepost_proto.peer_pb2 import JoinReply, JoinRequest
from fencepost_service.core import admin_log, founding
from fencepost_service.core.empty import EmptyVoter
from fencepost_service.rpc.tls import RpcContext
from fencepost_storage import backups, database, witness
from fencepost_storage.database import StorageError
from fencepost_storage.folder import Folder


class Founder:
    """Also the `Surroundings` of its foundings."""

    def __init__(self, voter: EmptyVoter, folder: Folder, ask: founding.Ask) -> None:
        self._voter, self._folder, self._ask = voter, folder, ask
        self._one_at_a_time = asyncio.Lock()
        self._attempts = count()

    async def serve(self, admin: Identity, order: FoundRequest, context: RpcContext) -> FoundReply:
        if (founder := founding.founder_of(self._voter)).name != self._voter.name:
            return FoundReply(founder=founder)
        # A file of its own, since a thread of an attempt that was cut off may still be at work.
        image = self._folder.image_path(f"founding-{next(self._attempts)}")
        try:
            attempt = founding.Founding(self._voter, self, order)
            async with self._one_at_a_time:
                if order.from_backup:
                    await attempt.check_all_empty()  # before a large upload
                    await _receive(context, image)
                    await self.run(lambda: backups.unpack(image, "the file"))
                head = await attempt.complete(image)
        except founding.AlreadyFounded:
            return FoundReply(was_founded=True)
        except Unavailable as error:
            await context.abort(grpc.StatusCode.UNAVAILABLE, str(error))
        except (InvalidRequest, TooNew, StorageError, OSError) as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        finally:
            database.remove(image)
            witness.path_for(image).unlink(missing_ok=True)
        action = "restore a backup" if order.from_backup else "found the cluster"
        grace_ms = (head.grace_until_us - head.now_us) // 1000
        admin_log.log_action(admin.name, f"{action} (grace_ms: {grace_ms})")
        return FoundReply()

    async def ask(self, peer: Member, request: JoinRequest) -> JoinReply:
        return await self._ask(peer, request)

    async def look_for(self, old: Member) -> founding.Presence:
        return await founding.look_by_asking(self._voter, self._ask, old)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    async def run(self, job: Callable[[], founding.Result]) -> founding.Result:
        return await asyncio.to_thread(job)


async def _receive(context: RpcContext, copy: Path) -> None:
    with copy.open("wb") as file:
        while isinstance(data := await context.read(), bytes):
            await asyncio.to_thread(file.write, FoundRequest.FromString(data).backup)
