"""What an empty voter does when an admin runs `fencepost found`."""

import asyncio
from itertools import count
from pathlib import Path

import grpc

from fencepost_model import cluster
from fencepost_model.errors import InvalidRequest, Unavailable
from fencepost_model.formats import TooNew
from fencepost_model.identity import Identity
from fencepost_model.limits import TTL_MS
from fencepost_proto.admin_pb2 import FoundReply, FoundRequest, Membership
from fencepost_proto.state_pb2 import Head
from fencepost_service.core import admin_log, founding
from fencepost_service.core.empty import EmptyVoter
from fencepost_service.rpc.tls import RpcContext
from fencepost_storage import backups, database, images, state, witness
from fencepost_storage.database import StorageError
from fencepost_storage.folder import Folder


class Founder:
    def __init__(self, voter: EmptyVoter, folder: Folder, ask: founding.Ask) -> None:
        self._voter, self._folder, self._ask = voter, folder, ask
        self._one_at_a_time = asyncio.Lock()
        self._attempts = count()

    async def serve(
        self, admin: Identity, request: FoundRequest, context: RpcContext
    ) -> FoundReply:
        if (founder := founding.founder_of(self._voter)).name != self._voter.name:
            return FoundReply(founder=founder)
        # A file of its own, since a thread of an attempt that was cut off may still be at work.
        image = self._folder.image_path(f"founding-{next(self._attempts)}")
        try:
            async with self._one_at_a_time:
                await self._found(request, image, context)
        except founding.AlreadyFounded:
            return FoundReply(was_founded=True)
        except Unavailable as error:
            await context.abort(grpc.StatusCode.UNAVAILABLE, str(error))
        except (InvalidRequest, TooNew, StorageError, OSError) as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        finally:
            database.remove(image)
            witness.path_for(image).unlink(missing_ok=True)
        action = "restore a backup" if request.from_backup else "found the cluster"
        admin_log.log_action(admin.name, f"{action} (grace_ms: {request.grace_ms})")
        return FoundReply()

    async def _found(self, request: FoundRequest, image: Path, context: RpcContext) -> None:
        voter, name = self._voter, self._voter.settings.identities.cluster
        await founding.check_all_empty(voter, self._ask)  # before a large upload
        if request.from_backup:
            await _receive(context, image)
            head = await asyncio.to_thread(backups.unpack, image, "the file")
            voter.settings.check_fits(head)
        else:
            state.create(image, head := cluster.founding_head(name, Membership()))
        members = await founding.enlist_all(voter, self._ask, backups.next_lineage([head]))
        revoked = sorted({*head.revoked, *request.revoked})
        new = Head(cluster=name, lineage=voter.ballot, membership=members, revoked=revoked)
        grace_us = min(request.grace_ms, TTL_MS) * 1000
        await asyncio.to_thread(images.rewrite_for_restore, image, new, grace_us)
        if not voter.fill(image):
            raise Unavailable("another attempt got in the way")


async def _receive(context: RpcContext, copy: Path) -> None:
    with copy.open("wb") as file:
        while isinstance(data := await context.read(), bytes):
            await asyncio.to_thread(file.write, FoundRequest.FromString(data).backup)
