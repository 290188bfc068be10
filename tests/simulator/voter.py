"""One simulated voter: what `fencepost_service.runtime` does with sockets and threads."""

from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from random import Random

from fencepost_model.identity import Identity, Role
from fencepost_proto.lanes_pb2 import SUBSCRIBE
from fencepost_proto.peer_pb2 import Frame
from fencepost_service.core.handshake import RefusedByCluster
from fencepost_service.core.replica import Replica
from fencepost_storage.database import StateDamaged
from fencepost_storage.folder import Folder
from fencepost_storage.log import Log
from tests.simulator.empty import Joining
from tests.storage.copying import copy_state

TICK_S = 0.1
_serials = count()


@dataclass
class Disk:
    host: str
    path: Path
    id: str = ""
    """Of the member whose data it has, if any."""
    lineage: int = 0
    lost_state: bool = False
    is_refused: bool = False


class Voter:
    """A name on a host. It starts empty."""

    def __init__(self, world, name, host=None):
        self.world, self.name, self.host = world, name, host or name
        self.identity = Identity("sim", Role.VOTER, "", name)
        self.disk = self.new_disk()
        self.rate = world.clock_rate()
        self.wall_clock_error_s = 0.0
        self.own_settings = {}
        """Where its file differs from the others'."""
        self.successor = None
        """The entry of a voter that an operator has started to take its place."""
        self.is_retired = False
        self.replica = self.joining = None
        self.life = 0
        self.paused_until = self.short_of_room_until = 0.0
        self.held = []
        self.lanes = {}  # as a set, but in order
        world.after(0, self.start)

    @property
    def id(self):
        return self.disk.id

    @property
    def now(self):
        return self.offset + self.world.now * self.rate

    @property
    def settings(self):
        return replace(self.world.settings, name=self.name, **self.own_settings)

    def clock_us(self):
        return self.world.clock_us() + round(self.wall_clock_error_s * 1e6)

    def new_disk(self):
        (path := self.world.folder / f"{self.host}-{next(_serials)}").mkdir()
        self.world.disks.append(disk := Disk(self.host, path))
        return disk

    def start(self):
        if self.replica or self.joining or self.disk.is_refused or self.is_retired:
            return
        world = self.world
        folder = Folder(self.disk.path)
        if folder.is_empty:
            self.joining = Joining(self, folder)
            return
        log = Log(folder.log_path)
        self._claim(folder, log)
        try:
            self.replica = Replica(
                folder, log, self.settings, Random(world.random.random()), self.clock_us
            )
        except StateDamaged:
            assert self.disk.lost_state, "a crash damaged the state"
            self._repair(folder, log)
            return
        self.folder, self.log, self.notice = folder, log, self.replica.notice()
        self.disk.lost_state = self.is_fetching = False
        self.offset = world.random.uniform(0, 1e6)
        self.checked = self.applied = self.replica.head.index
        self._links = {}  # by peer: its host, and the life in which it accepted our handshake
        self.dialled_by = {}  # by peer: its address
        self._file = self.settings
        self._tick()

    def crash(self, restart_after):
        """Disk work that has not finished is lost, as in a power cut."""
        if self.joining:
            self.joining.close()
            self.joining = None
        if self.replica:
            for part in (self.replica, self.log, self.folder):
                part.close()
            self.replica, self.held, self.paused_until = None, [], 0.0
            self.life += 1
            for lane in list(self.lanes):
                lane.break_off()
            self.world.tally["crashes"] += restart_after is not None
        if restart_after is not None:
            self.world.after(restart_after, self.start)

    def swap_disk(self, disk, restart_after):
        self.crash(restart_after)
        self.disk = disk

    def answer_empty_voter(self, request, caller):
        """None if it does not run."""
        if self.joining:
            return self.joining.voter.answer(request, caller)
        if self.replica and not self.paused_until:
            reply = self.replica.answer_empty_voter(request, caller, self.now)
            self._later(0, self._nothing)
            return reply
        return None

    def pause(self, seconds):
        self.paused_until = self.world.now + seconds
        self.world.after(seconds, self.wake)

    def wake(self):
        self.paused_until, held, self.held = 0.0, self.held, []
        for action, arguments in held:
            self._run(self.life, action, arguments)

    def receive(self, peer, to, message):
        if to == self.id:
            self._run(self.life, lambda: self.replica.receive(peer, message), ())

    def submit(self, caller, tag, method, data):
        self._run(self.life, lambda: self.replica.submit(caller, tag, method, data), ())

    def accept(self, lane):
        if self.replica:
            self.lanes[lane] = lane.opened()
            self._run(self.life, lambda: lane.notify(self.notice), (), is_news=False)
        else:
            lane.break_off()

    def drop(self, lane):
        self.lanes.pop(lane, None)
        if self.replica:
            self.replica.watches.forget(lane)

    def read(self, lane, calls):
        self._run(self.life, self._read, (lane, calls), is_news=bool(calls.tags))

    def _read(self, lane, calls):
        for call in zip(calls.tags, calls.methods, calls.requests, strict=True):
            self.replica.submit(lane, *call)
            if call[1] == SUBSCRIBE and self.replica.leader != self.id:
                self.world.tally["subscriptions at followers"] += 1
        if not calls.tags:
            lane.notify(self.notice)

    def _later(self, delay, action, *arguments):
        self.world.after(delay, self._run, self.life, action, arguments)

    def _run(self, life, action, arguments, is_news=True):
        if life != self.life or not self.replica:
            return
        if self.paused_until:
            self.held.append((action, arguments))
            return
        action(*arguments)
        if self.replica and is_news:
            self._step()

    def _tick(self):
        self._later(TICK_S, self._tick)
        self.replica.disk.note_free_bytes(
            -(10**7) if self.world.now < self.short_of_room_until else 10**12
        )
        self._keep_linked()

    def _nothing(self):
        """A step follows every action."""

    def _claim(self, folder, log):
        if self.id not in log.header.incarnations:
            log.header.incarnations[self.id] = self.world.random.randbytes(16)
            log.save_header()
            log.sync()
        folder.forget_enlistment()

    def _keep_linked(self):
        members = self._file.with_listed_addresses(self.replica.members).members
        addresses = self.dialled_by | {member.id: member.peer_address for member in members}
        try:
            for peer in sorted(addresses.keys() - {self.id, *self.replica.head.membership.removed}):
                self._shake_hands(peer, self.world.at(addresses[peer]))
        except RefusedByCluster:
            self._stop_as_refused()

    def _stop_as_refused(self):
        self.crash(restart_after=None)
        self.disk.is_refused = True
        self.world.tally["refused voters"] += 1

    def _shake_hands(self, peer, other):
        ours, is_in_reach = self.replica.handshakes, self.world.connects(self, other)
        if is_in_reach and other.joining:
            other.joining.on_dialled(ours.hello(peer), self.identity)
        if not other.replica or other.paused_until or not is_in_reach:
            ours.on_silence(peer)
        elif not self._linked_to(peer):
            theirs, hello = other.replica.handshakes, ours.hello(peer)
            if not (refusal := theirs.check_caller(hello, self.identity)):
                theirs.supported[self.id] = hello.supported
                other.dialled_by[self.id] = hello.peer_address
            ours.on_answer(peer, answer := Frame(hello=theirs.hello(self.id), refusal=refusal))
            if not (refusal or ours.check_dialled(answer.hello, peer)):
                self._links[peer] = other, other.life

    def _linked_to(self, peer):
        other, life = self._links.get(peer, (None, None))
        is_open = other and other.life == life and other.replica
        return other if is_open and self.id not in other.replica.head.membership.removed else None

    def _step(self):
        world, replica = self.world, self.replica
        now, messages = self.now, []
        try:
            while replica.advance(now):
                messages += replica.take_messages()
        except RefusedByCluster:
            self._stop_as_refused()
            return
        world.oracle.observe(self)
        # Sorted, because the engine goes through its peers in the order of their hashes.
        for peer, message in sorted(messages + replica.take_messages(), key=lambda sent: sent[0]):
            if other := self._linked_to(peer):
                world.send(self, other, message)
        if (notice := replica.notice()) is not self.notice:
            self.notice = notice
            for lane in self.lanes:
                lane.notify(notice)
        if sync := replica.disk.begin_sync():
            self._later(world.delay(), self._finish, sync.write, replica.disk.end_sync, 0.002)
        if flush := replica.disk.begin_flush(now):
            self._later(world.delay(), self._finish, flush.write, replica.disk.end_flush, 0.02)
        if replica.wants_snapshot and not self.is_fetching:
            self.is_fetching = True
            self._later(world.random.uniform(0.01, 0.05), self._fetch)

    def _finish(self, write, end, crash_chance):
        write()
        if self.world.chance(crash_chance):  # on the disk, with nothing that follows from it done
            self.crash(self.world.random.uniform(0, 0.5))
        else:
            end()

    def _fetch(self):
        source = self.world.host_of(self.replica.leader)
        if not (source and source.replica) or (source.host, self.host) in self.world.blocked:
            self.is_fetching = False
        else:
            image = self.folder.image_path(f"incoming-{next(_serials)}")
            copy_state(source.folder.state_path, image)
            self._later(self.world.random.uniform(0, 0.3), self._install, image)

    def _install(self, image):
        world, replica = self.world, self.replica
        if replica.disk.is_flushing:
            self._later(0.01, self._install, image)
            return
        self.is_fetching = False
        if world.chance(0.05) and not any(disk.lost_state for disk in world.disks):
            self.crash(0.1)  # halfway through the installation
            self.disk.lost_state = True
            folder = Folder(self.disk.path)
            folder.discard_state()
            folder.close()
        elif replica.install(image):
            world.tally["snapshots"] += 1
            if world.chance(0.1):  # before the log has followed the state
                self.crash(0.1)

    def _repair(self, folder, log):
        image = folder.image_path("repair")
        for source in self.world.voters.values():
            is_ours = source.replica and source.disk.lineage == self.disk.lineage
            if is_ours and source.replica.disk.state.durable_index >= log.first_index:
                copy_state(source.folder.state_path, image)
                folder.install(image)
                self.world.tally["repairs"] += 1
                break
        log.close()
        folder.close()
        self.world.after(0.2, self.start)
