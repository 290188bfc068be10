"""Speaking to a voter without our client, which would refuse to send most of this."""

from fencepost_model import request_id
from fencepost_proto import lanes_pb2 as lanes
from fencepost_proto import transitions_pb2 as pb
from fencepost_service import config as voter_config
from fencepost_service.rpc.tls import Tls


def request(id_=None, extra=b"", **changes):
    step = pb.Step(
        **{"key": "k", "lease": pb.ACQUIRE, "owner": "o", "lease_ttl_ms": 1000} | changes
    )
    body = pb.Transition(steps=[step]).SerializeToString() + extra
    id_ = request_id.make(1, bytes(16), body) if id_ is None else id_
    return pb.Request(id=id_, body=body).SerializeToString()


def as_voter(cluster, name, target, side):
    own, other = (
        voter_config.load(cluster.file_of(name)),
        voter_config.read(cluster.file_of(target)),
    )
    return Tls(cluster.folder, own).channel_to(target, getattr(other, side).advertise)


def open_lane(channel):
    return channel.stream_stream(
        "/fencepost.Lanes/Open", response_deserializer=lanes.Replies.FromString
    )()
