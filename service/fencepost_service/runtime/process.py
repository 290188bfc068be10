"""The life of a voter's process: open the folder, serve, repair the state if need be, and stop."""

import asyncio
import gc
import json
import logging
import os
import resource
import signal
import sys
import time
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from random import Random

import uvloop

from fencepost_consensus.raft import Forgotten
from fencepost_model.errors import InvalidRequest
from fencepost_model.formats import TooNew
from fencepost_model.identity import name_of
from fencepost_service import config as voter_config
from fencepost_service.config import VoterConfig
from fencepost_service.core import handshake
from fencepost_service.core.replica import Replica
from fencepost_service.core.settings import Settings
from fencepost_service.rpc.tls import Tls
from fencepost_service.runtime import probes, snapshots
from fencepost_service.runtime.joining import Joining
from fencepost_service.runtime.voter import Stopped, Voter
from fencepost_storage import database, images, mounts
from fencepost_storage.backups import wall_clock_us
from fencepost_storage.database import LogDamaged, StateDamaged, StorageError
from fencepost_storage.folder import Folder
from fencepost_storage.log import Log

logger = logging.getLogger(__name__)


class Unusable(StorageError):
    """The installation or the data folder will not do until an operator has fixed it."""


FATAL_ERRORS = (StorageError, TooNew, handshake.RefusedByCluster)
"""Why a voter stops, beside a mistake in its file. Each message says what to do."""
PERMANENT_ERRORS = (Unusable, InvalidRequest, TooNew, handshake.RefusedByCluster)
"""Those that every start would meet again, unlike a full disk, a busy port or absent peers."""

UNWINDING_S = 1.0
REPAIR_S = 30.0
_REPAIR_RETRY_S = 0.5


def serve(path: Path, name: str | None = None, *, keep_quorum: bool = False) -> None:
    """Run one voter until SIGTERM or SIGINT. `name` chooses it from a shared file."""
    config = replace(voter_config.load(path, name), keeps_quorum=keep_quorum)
    for probe in probes.run():
        if probe.necessary and not probe.supported:
            raise Unusable(f"{probe.detail} lacks {probe.name}; reinstall fencepost")
    config.tls.check(named_in=path)
    tls = Tls(path.parent, config)
    data = path.parent / config.data
    config = replace(config, settings=replace(config.settings, identities=tls.identities))
    if mount := mounts.network_file_system(data):
        raise Unusable(
            f"the data folder {data} is on a network file system ({mount}), where SQLite's locks"
            " and write-ahead log do not work; move it to a local disk or a block volume"
        )
    data.mkdir(mode=0o700, parents=True, exist_ok=True)
    _prepare_process(config.name)
    try:
        with closing(Folder(data)) as folder, suppress(Stopped):
            uvloop.run(_run_to_the_end(config, tls, folder))
    except (LogDamaged, Forgotten) as error:
        raise Unusable(f"{error}; {handshake.HOW_TO_REJOIN}") from error
    logger.info("stopped")


def _claim(log: Log, config: VoterConfig, tls: Tls) -> None:
    header = log.header
    if header.cluster != tls.cluster:
        raise Unusable("the data folder belongs to another cluster; give the voter its own")
    if header.name != config.name:
        raise Unusable(f"the data folder is {header.name}'s, not {config.name}'s; use its own")
    if header.id not in header.incarnations:
        header.incarnations[header.id] = os.urandom(16)
        log.save_header()
        log.sync()


async def _run_to_the_end(config: VoterConfig, tls: Tls, folder: Folder) -> None:
    """A server stops before its calls have unwound, and gRPC logs each that the loop cancels."""
    try:
        await _run(config, tls, folder)
    finally:
        if calls := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(calls, timeout=UNWINDING_S)


async def _run(config: VoterConfig, tls: Tls, folder: Folder) -> None:
    stop, settings = asyncio.Event(), config.settings
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signal_number, stop.set)
    if folder.is_empty:
        await Joining(config, tls, folder).run(stop)
    settings.check_format(folder.format())  # before anything is written
    while not stop.is_set():
        # Opened afresh each time, as after a crash: a sync may have been abandoned halfway.
        with closing(Log(folder.log_path)) as log:
            _claim(log, config, tls)
            folder.forget_enlistment()
            try:
                with closing(Replica(folder, log, settings, Random(), wall_clock_us)) as replica:
                    await Voter(config, tls, folder, replica).run(stop)
            except StateDamaged as damage:
                logger.error("%s; fetching the state from another voter", damage)
                if not await _repair(tls, folder, log, settings, stop):
                    # A peer may yet come up.
                    failure = StorageError if _peers_of(log, settings) else Unusable
                    raise failure(
                        f"{damage}, and no other voter could replace it; start the others and then"
                        " this one, or restore a backup"
                    ) from damage


def _peers_of(log: Log, settings: Settings) -> list[tuple[str, str]]:
    """Names and addresses, from the file and the log alone."""
    noted = [(name_of(id_), address) for id_, address in log.header.peer_addresses.items()]
    listed = [(each.name, each.peer_address) for each in settings.listed]
    return [peer for peer in dict.fromkeys(listed + noted) if peer[0] != settings.name]


async def _repair(
    tls: Tls, folder: Folder, log: Log, settings: Settings, stop: asyncio.Event
) -> bool:
    """The log and the vote are whole, so any committed state that meets the log will do."""
    image = folder.image_path("incoming")
    hello = handshake.hello(log.header, settings, to="")
    peers = _peers_of(log, settings)
    give_up_at = time.monotonic() + REPAIR_S
    while peers and time.monotonic() < give_up_at and not stop.is_set():
        for peer, address in peers:
            with suppress(snapshots.TransferFailed):
                async with tls.channel_to(peer, address) as channel:
                    await snapshots.fetch(channel, hello, image)
                if images.head_of(image).index >= log.first_index:
                    folder.install(image)
                    images.discard(folder.replaced_path)
                    logger.info("repaired the state from %s", peer)
                    return True
        await asyncio.sleep(_REPAIR_RETRY_S)
    database.remove(image)
    return stop.is_set()


def _prepare_process(name: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines(name))
    handler.addFilter(_is_about_the_voter)
    logging.basicConfig(level=logging.INFO, handlers=[handler])
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError):  # macOS reports a hard limit that it will not grant
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    sys.setswitchinterval(0.0005)  # or a thread waits 5 ms to say that it has synced
    gc.freeze()
    gc.set_threshold(50_000)  # the hot path makes no cycles, and each collection stalls the loop


def _is_about_the_voter(record: logging.LogRecord) -> bool:
    """gRPC logs a traceback for each caller that hangs up before it has read its reply."""
    return not str(record.msg).startswith("ExecuteBatchError raised in core")


class _JsonLines(logging.Formatter):
    def __init__(self, voter: str) -> None:
        super().__init__()
        self._voter = voter

    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": round(record.created, 3),
            "level": record.levelname.lower(),
            "voter": self._voter,
            "message": super().format(record),
        }
        if admin := getattr(record, "admin", None):
            line["admin"] = admin
        return json.dumps(line)
