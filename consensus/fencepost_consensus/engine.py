"""pysyncobj, and every reach into its internals.

It votes, replicates and counts majorities. It is given no time, sockets or files: its timers are
set beyond reach and fired from outside, and its journal and transport are ours. Its apply and
compaction steps are switched off, which are the only ones that would unpickle an entry.
"""

from collections.abc import Callable, Collection
from typing import Any

import pysyncobj
from pysyncobj.node import Node
from pysyncobj.transport import Transport

from fencepost_consensus.log import Log
from fencepost_proto.peer_pb2 import Message

VERSION: str = pysyncobj.version.VERSION
PINNED_VERSION = "0.3.17"

Entry = tuple[bytes, int, int]
"""Body, index and term."""

APPEND_BYTES = 512 * 1024
"""An append holds at most this, or two entries of any size."""

_NEVER_S = 1e12
_NEVER_SPLIT_BYTES = 1 << 40  # its splitting of large entries is wrong at some lengths
_FOLLOWER, _CANDIDATE, _LEADER = range(3)


_INTERNALS = (
    *("raftLog", "raftState", "raftCurrentTerm", "votedForNodeId", "raftCommitIndex"),
    *("raftElectionDeadline", "raftNextIndex", "raftMatchIndex", "lastResponseTime"),
    *("otherNodes", "readonlyNodes", "connectedNodes", "setState", "setCurrentTerm"),
    *("sendAppendEntries", "applyLogEntries", "tryLogCompaction", "onBecomeLeader"),
)


def missing_internals() -> list[str]:
    """The private names that this module uses and the installed version lacks."""
    conf = pysyncobj.SyncObjConf(autoTick=False)
    core = pysyncobj.SyncObj(Node("probe"), [], conf, transport=Transport(None, None, []))
    return [name for name in _INTERNALS if not hasattr(core, f"_SyncObj__{name}")]


class Engine:
    def __init__(self, me: str, log: Log, commit: int, send: Callable[[str, Message], None]):
        """It sends only APPEND, VOTE and VOTED. Acknowledgements are the caller's to make."""
        self._nodes: dict[str, Any] = {}
        self._journal = _Journal(log)
        self._transport = _Transport(send)
        conf = pysyncobj.SyncObjConf(
            autoTick=False,
            commandsWaitLeader=False,
            appendEntriesBatchSizeBytes=_NEVER_SPLIT_BYTES,
            appendEntriesPeriod=_NEVER_S,
            raftMinTimeout=4 * _NEVER_S,
            raftMaxTimeout=5 * _NEVER_S,
            connectionTimeout=5 * _NEVER_S,
            leaderFallbackTimeout=5 * _NEVER_S,
            useFork=False,
        )
        self._core = core = _Core(self._node(me), [], conf, transport=self._transport)
        core._SyncObj__raftLog = self._journal
        core._SyncObj__raftCurrentTerm = log.term
        core._SyncObj__votedForNodeId = log.vote or None
        core._SyncObj__raftCommitIndex = commit

    @property
    def is_leader(self) -> bool:
        return bool(self._core._SyncObj__raftState == _LEADER)

    @property
    def is_candidate(self) -> bool:
        return bool(self._core._SyncObj__raftState == _CANDIDATE)

    @property
    def commit(self) -> int:
        return int(self._core._SyncObj__raftCommitIndex)

    @commit.setter
    def commit(self, index: int) -> None:
        self._core._SyncObj__raftCommitIndex = index

    def set_peers(self, voters: Collection[str], learners: Collection[str]) -> None:
        core = self._core
        core._SyncObj__otherNodes = {self._node(peer) for peer in voters}
        core._SyncObj__readonlyNodes = {self._node(peer) for peer in learners}
        for node in core._SyncObj__otherNodes | core._SyncObj__readonlyNodes:
            core._SyncObj__raftNextIndex.setdefault(node, self._journal.log.last_index + 1)
            core._SyncObj__raftMatchIndex.setdefault(node, 0)
            core._SyncObj__lastResponseTime.setdefault(node, 0)

    def on_vote_request(self, peer: str, ask: Message) -> None:
        last = {"last_log_index": ask.index, "last_log_term": ask.log_term}
        self._receive(peer, "request_vote", term=ask.term, **last)

    def on_vote(self, peer: str, term: int) -> None:
        self._receive(peer, "response_vote", term=term)

    def on_entries(self, leader: str, term: int, commit: int, entries: list[Entry]) -> None:
        """They replace whatever the log holds from the first of them on."""
        before = entries[0][1] - 1
        previous = {"prevLogIdx": before, "prevLogTerm": self._journal.log.term_at(before)}
        self._receive(
            leader, "append_entries", term=term, commit_index=commit, entries=entries, **previous
        )

    def on_commit(self, leader: str, term: int, commit: int) -> None:
        self._receive(leader, "append_entries", term=term, commit_index=commit)

    def on_accepted(self, follower: str, index: int) -> None:
        sent_next = self.next_index(follower)  # it would resend all that is in flight
        self._receive(follower, "next_node_idx", next_node_idx=index + 1, success=True, reset=False)
        self.set_next_index(follower, max(sent_next, index + 1))

    def on_rejected(self, follower: str, resume_at: int) -> None:
        self._receive(follower, "next_node_idx", next_node_idx=resume_at, success=False, reset=True)

    def campaign(self) -> None:
        core = self._core
        core._SyncObj__raftElectionDeadline = -1
        core._SyncObj__connectedNodes = core._SyncObj__otherNodes.copy()
        core.doTick()

    def follow(self, term: int) -> None:
        if term > self._journal.log.term:
            self._core._SyncObj__setCurrentTerm(term, None)
        self._core._SyncObj__setState(_FOLLOWER)

    def count_majorities(self) -> None:
        self._core.doTick()

    def send_append(self, peer: str) -> None:
        """One message, with the entries from the peer's next index, if there are any."""
        self._core._SyncObj__connectedNodes = self._transport.open = {self._node(peer)}
        self._core._SyncObj__sendAppendEntries()

    def next_index(self, peer: str) -> int:
        return int(self._core._SyncObj__raftNextIndex[self._nodes[peer]])

    def set_next_index(self, peer: str, index: int) -> None:
        self._core._SyncObj__raftNextIndex[self._nodes[peer]] = index

    def match_index(self, peer: str) -> int:
        return int(self._core._SyncObj__raftMatchIndex[self._nodes[peer]])

    def _receive(self, peer: str, kind: str, **fields: object) -> None:
        self._transport._onMessageReceived(self._node(peer), {"type": kind, **fields})

    def _node(self, peer: str) -> Any:
        if peer not in self._nodes:
            self._nodes[peer] = Node(peer)
        return self._nodes[peer]


class _Core(pysyncobj.SyncObj):  # type: ignore[misc]
    def _SyncObj__applyLogEntries(self) -> bool:
        """The voter applies entries itself, in slices, and only once they are synced."""
        return False

    def _SyncObj__tryLogCompaction(self) -> None:
        """The voter trims the log and streams snapshots itself."""

    def _SyncObj__onBecomeLeader(self) -> None:
        """It would send to every peer at once, with no regard for flow control."""
        self._SyncObj__connectedNodes: set[Any] = set()
        super()._SyncObj__onBecomeLeader()


class _Transport(Transport):  # type: ignore[misc]
    def __init__(self, send: Callable[[str, Message], None]) -> None:
        super().__init__(None, None, [])
        self._send = send
        self.open: set[Any] = set()

    def send(self, node: Any, sent: dict[str, Any]) -> bool:
        self.open.discard(node)  # it sends until the peer is caught up or seems disconnected
        match sent["type"]:
            case "append_entries":
                message = Message(
                    kind=Message.APPEND,
                    index=sent["prevLogIdx"],
                    log_term=sent["prevLogTerm"],
                    commit=sent["commit_index"],
                    terms=[term for _, _, term in sent["entries"]],
                    bodies=[body for body, _, _ in sent["entries"]],
                )
            case "request_vote":
                message = Message(
                    kind=Message.VOTE, index=sent["last_log_index"], log_term=sent["last_log_term"]
                )
            case "response_vote":
                message = Message(kind=Message.VOTED)
            case _:
                return True
        message.term = sent["term"]
        self._send(node.id, message)
        return True


class _Journal:
    """Our log as the list that pysyncobj expects."""

    def __init__(self, log: Log) -> None:
        self.log = log

    def __len__(self) -> int:
        return self.log.last_index - self.log.first_index + 1

    def __getitem__(self, at: int | slice) -> Entry | list[Entry]:
        log = self.log
        if isinstance(at, int):  # it wants only the index or the term
            index = log.last_index if at < 0 else log.first_index + at
            return b"", index, log.term_at(index) or 0
        first = log.first_index + at.start
        if at.stop is not None:  # likewise
            return [(b"", first, log.term_at(first) or 0)] if first <= log.last_index else []
        # It slices the whole tail. A follower needs two entries of that; a leader, one message's.
        entries: list[Entry] = []
        size = 0
        for index in range(first, log.last_index + 1):
            body = log.body(index) if index > log.first_index else b""
            size += len(body)
            if len(entries) >= 2 and size > APPEND_BYTES:
                break
            entries.append((body, index, log.term_at(index) or 0))
        return entries

    def add(self, body: bytes, _index: int, term: int) -> None:
        self.log.append(term, body)

    def deleteEntriesFrom(self, position: int) -> None:
        self.log.truncate_after(self.log.first_index + position - 1)

    def setCurrentTerm(self, term: int, vote: str | None) -> None:
        self.log.set_term(term, vote or "")

    def setRaftCommitIndex(self, _index: int) -> None:
        """Not stored: a restart begins from the state's index."""

    def onOneSecondTimer(self) -> None:
        """Its own journal would flush here."""
