"""Large frames between voters travel in pieces, so that a slow link is never taken for silent."""

import time
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress

from google.protobuf.message import DecodeError

from fencepost_consensus.timing import HEARTBEAT_S
from fencepost_proto.peer_pb2 import Frame, Message

PIECE_BYTES = 96 * 1024
"""A tenth of a second at 8 Mbit/s."""
MOST_PIECES = 256


def cut(frame: Frame) -> Iterator[Frame]:
    """Only appends are large, so each piece goes with a heartbeat of their term."""
    if frame.ByteSize() <= PIECE_BYTES:
        yield frame
        return
    term = max((each.term for each in frame.messages if each.kind == Message.APPEND), default=0)
    data, heartbeat = frame.SerializeToString(), [Message(kind=Message.ARRIVING, term=term)]
    for start in range(0, len(data), PIECE_BYTES):
        end = start + PIECE_BYTES
        yield Frame(messages=heartbeat, piece=data[start:end], is_last_piece=end >= len(data))


async def joined(frames: AsyncIterator[Frame]) -> AsyncIterator[Frame]:
    """Whole frames, and between them as many of the pieces' heartbeats as are needed."""
    pieces: list[bytes] = []
    heard_at = 0.0
    async for frame in frames:
        if piece := frame.piece:
            pieces.append(piece)
        if frame.is_last_piece or len(pieces) > MOST_PIECES:
            data, pieces = b"".join(pieces), []
            with suppress(DecodeError):  # then it counts as lost, which Raft allows for
                frame = Frame.FromString(data)
        elif piece and time.monotonic() < heard_at + HEARTBEAT_S / 2:
            continue
        heard_at = time.monotonic()
        yield frame
