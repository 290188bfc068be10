"""Data that a released version stored must open, whole, in every later one.

`released/format-N.tar.gz` is the data folder of a lone voter that was killed after these calls:
a fact, its progress, a V1 create of `v1`, a V2 create of `v2` with an obligation, a checkpoint, and
a create of `tail`, which is only in the log. `requests` in it holds the three creates. From
format 2 on, the tenant has a quota, and `tail` is an ephemeral child of `v1`.
"""

import shutil
from contextlib import ExitStack, closing
from pathlib import Path
from random import Random

import pytest

from fencepost_model import formats
from fencepost_proto import lanes_pb2 as methods
from fencepost_proto.admin_pb2 import Member
from fencepost_proto.facts_pb2 import Name, ObligationPage, Progress
from fencepost_proto.sessions_pb2 import RecordPage
from fencepost_proto.transitions_pb2 import Outcome
from fencepost_service.config import HistorySettings
from fencepost_service.core.identities import Identities
from fencepost_service.core.replica import Replica
from fencepost_service.core.settings import Settings
from fencepost_storage.folder import Folder
from fencepost_storage.log import Log
from tests.simulator.test_simulator import Asker

ARCHIVES = sorted((Path(__file__).parent / "released").iterdir())


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda archive: archive.name)
def test_a_released_data_folder_opens_whole(tmp_path, archive):
    shutil.unpack_archive(archive, tmp_path)
    with ExitStack() as stack:
        folder = stack.enter_context(closing(Folder(tmp_path)))
        log = stack.enter_context(closing(Log(folder.log_path)))
        own, profile = Member(name="voter-1"), HistorySettings().profile()
        supported = formats.supported_without(())
        settings = Settings(own.name, profile, supported, 0, Identities(), [own])
        replica = Replica(folder, log, settings, Random(0), int)
        stack.enter_context(closing(replica))
        clock = (tick / 100 for tick in range(1000))

        def run_until(is_done):
            while not is_done():
                replica.advance(next(clock))
                replica.take_messages()
                log.sync()

        def ask(method, request, reply):
            replica.submit(asker := Asker(), 0, method, request)
            run_until(lambda: asker.replies)
            return reply.FromString(asker.replies[0])

        run_until(lambda: replica.is_serving)
        records = ask(methods.LIST_RECORDS, b"", RecordPage).records
        assert [(r.key, r.payload) for r in records] == [
            ("tail", b"3"),
            ("v1", b"1"),
            ("v2", b"2" * 3000),
        ]
        requests = map(bytes.fromhex, (tmp_path / "requests").read_text().split())
        assert [ask(methods.EXECUTE, each, Outcome).revision for each in requests] == [1, 2, 3]
        assert (
            ask(methods.GET_PROGRESS, Name(name="op").SerializeToString(), Progress).value
            == b"half"
        )
        assert ask(methods.LIST_OBLIGATIONS, b"", ObligationPage).obligations[0].id.key == "v2"
