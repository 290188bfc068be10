"""One simulated voter: what `fencepost_service.voter` does with sockets and threads."""

from itertools import count
from random import Random

from fencepost_proto.lanes_pb2 import SUBSCRIBE
from fencepost_service.core.replica import Replica
from fencepost_storage.database import StateDamaged
from fencepost_storage.folder import Folder
from fencepost_storage.log import Log, LogHeader
from tests.storage.copying import copy_state

TICK_S = 0.1
_images = count()


class Voter:
    def __init__(self, world, id_, head):
        self.world, self.id = world, id_
        self.path = world.folder / id_
        self.path.mkdir()
        folder = Folder(self.path)
        folder.found(LogHeader(cluster=head.cluster, id=id_), head)
        folder.close()
        self.rate = world.clock_rate()
        self.replica = None
        self.life = 0
        self.lost_state = False
        self.paused_until = 0.0
        self.held = []
        self.lanes = {}  # as a set, but in order
        world.after(0, self.start)

    def start(self):
        if self.replica:
            return
        world = self.world
        folder = Folder(self.path)
        log = Log(folder.log_path)
        try:
            self.replica = Replica(folder, log, world.settings, Random(world.random.random()))
        except StateDamaged:
            assert self.lost_state, "a crash damaged the state"
            self._repair(folder, log)
            return
        self.folder, self.log, self.notice = folder, log, self.replica.notice()
        self.lost_state = self.is_fetching = False
        self.offset = world.random.uniform(0, 1e6)
        self.checked = self.applied = self.replica.head.index
        self._tick()

    def crash(self, restart_after):
        """Disk work that has not finished is lost, as in a power cut."""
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

    def pause(self, seconds):
        self.paused_until = self.world.now + seconds
        self.world.after(seconds, self.wake)

    def wake(self):
        self.paused_until, held, self.held = 0.0, self.held, []
        for action, arguments in held:
            self._run(self.life, action, arguments)

    def receive(self, peer, message):
        self._run(self.life, self._receive, (peer, message))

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
            self.replica.forget(lane)

    def read(self, lane, calls):
        self._run(self.life, self._read, (lane, calls), is_news=bool(calls.tags))

    def _read(self, lane, calls):
        for call in zip(calls.tags, calls.methods, calls.requests, strict=True):
            self.replica.submit(lane, *call)
            if call[1] == SUBSCRIBE and self.replica.leader != self.id:
                self.world.tally["subscriptions at followers"] += 1
        if not calls.tags:
            lane.notify(self.notice)

    def _receive(self, peer, message):
        for voter in (peer, self.id):
            self.replica.on_linked(voter, self.world.supported_by(voter))
        self.replica.receive(peer, message)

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

    def _step(self):
        world, replica = self.world, self.replica
        now = self.offset + world.now * self.rate
        while replica.advance(now):
            pass
        world.oracle.observe(self)
        # Sorted, because the engine goes through its peers in the order of their hashes.
        for peer, message in sorted(replica.take_messages(), key=lambda sent: sent[0]):
            world.send(self.id, peer, message)
        if (notice := replica.notice()) is not self.notice:
            self.notice = notice
            for lane in self.lanes:
                lane.notify(notice)
        if sync := replica.begin_sync():
            self._later(world.delay(), self._finish, sync.write, replica.end_sync, 0.002)
        if flush := replica.begin_flush(now):
            self._later(world.delay(), self._finish, flush.write, replica.end_flush, 0.02)
        if replica.wants_snapshot and not self.is_fetching:
            self._fetch(world.voters.get(replica.leader))

    def _finish(self, write, end, crash_chance):
        write()
        if self.world.chance(crash_chance):  # on the disk, with nothing that follows from it done
            self.crash(self.world.random.uniform(0, 0.5))
        else:
            end()

    def _fetch(self, source):
        if source and source.replica and (source.id, self.id) not in self.world.blocked:
            self.is_fetching = True
            image = self.folder.image_path(f"incoming-{next(_images)}")
            copy_state(source.folder.state_path, image)
            self._later(self.world.random.uniform(0, 0.3), self._install, image)

    def _install(self, image):
        world, replica = self.world, self.replica
        if not replica.may_install:
            self._later(0.01, self._install, image)
            return
        self.is_fetching = False
        if world.chance(0.05) and not any(voter.lost_state for voter in world.voters.values()):
            self.crash(0.1)  # halfway through the installation
            self.lost_state = True
            folder = Folder(self.path)
            folder.discard_state()
            folder.close()
        elif replica.install(image):
            world.tally["snapshots"] += 1
            if world.chance(0.1):  # before the log has followed the state
                self.crash(0.1)

    def _repair(self, folder, log):
        image = folder.image_path("repair")
        for source in self.world.voters.values():
            if source.replica and source.replica.saved_index >= log.first_index:
                copy_state(source.folder.state_path, image)
                folder.install(image)
                self.world.tally["repairs"] += 1
                break
        log.close()
        folder.close()
        self.world.after(0.2, self.start)
