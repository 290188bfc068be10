"""The checks that make pysyncobj safe. Each fixes one fault, and a test fails without it."""

from fencepost_consensus.log import Log
from fencepost_proto.peer_pb2 import Message


def verified_commit(leader_commit: int, verified_index: int) -> int:
    """The engine would commit its whole log on any message, a stale tail included."""
    return min(leader_commit, verified_index)


def resume_after(commit: int, _rejected: Message) -> int:
    """The engine backs off one entry per rejection, and a burst of them undoes even that.

    The follower's commit index matches every leader's log, so one rejection is enough.
    """
    return commit


def entries_already_held(log: Log, append: Message) -> int:
    """The engine truncates after every append, so a late one would erase acknowledged entries."""
    held = 0
    for index, term in enumerate(append.terms[:], start=append.index + 1):
        if index > log.first_index and log.term_at(index) != term:
            break
        held += 1
    return held


def is_of_this_term(log: Log, answer: Message) -> bool:
    """The engine's acknowledgements have no term, so an old one would count for new entries."""
    return answer.term == log.term


def is_new_vote(voters_heard: set[str], voter: str) -> bool:
    """The engine counts messages, not voters."""
    return voter not in voters_heard


def durable_commit(log: Log, counted: int, before: int) -> int:
    """The engine counts the leader's own copy of an entry before it is synced."""
    index = min(counted, log.synced_index)
    return index if index > before and log.term_at(index) == log.term else before


def align_with_state(log: Log, index: int, term: int) -> None:
    """Keep a log that reaches the state's position: it may hold acknowledged entries beyond it.

    The engine discards its journal both when it installs a snapshot and when, at start, the journal
    does not begin exactly at one.
    """
    if log.term_at(index) != term:
        log.restart_at(index, term)


def snapshot_is_news(snapshot_index: int, commit: int) -> bool:
    """The engine installs any snapshot, even one that arrives after the log has passed it."""
    return snapshot_index > commit
