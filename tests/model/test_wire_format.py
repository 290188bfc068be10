"""Bytes that may never change."""

from hashlib import sha256

import pytest

import fencepost as fp
from fencepost_model import request_id
from fencepost_proto.lanes_pb2 import EXECUTE
from fencepost_proto.transitions_pb2 import Request
from tests.model.rules import Rules

ID = bytes(range(1, 17))
GUARD = fp.Guard("k", "o", 1)


@pytest.mark.parametrize(
    ("step", "body"),
    [
        (
            fp.Step("k", fp.Acquire("o", 30, expected_fence=0), fp.Create(b"v", ttl=1)),
            "0a16 0a016b 1001 1a016f 28b0ea01 3000 3801 420176 50e807",
        ),
        (
            fp.Step("k", fp.Renew(GUARD, 0.1), fp.Update(b"w", 7)),
            "0a13 0a016b 1002 1a016f 2001 2864 3802 420177 4807",
        ),
        (fp.Step("k", GUARD, fp.Delete(2), True), "0a10 0a016b 1003 1a016f 2001 3803 4802 5801"),
        (
            fp.Step("k", GUARD, fp.RefreshTtl(2, 0.005)),
            "0a10 0a016b 1003 1a016f 2001 3804 4802 5005",
        ),
    ],
)
def test_a_v1_request_has_these_bytes(step, body):
    body = bytes.fromhex(body)
    golden = b"\x0a\x10" + ID + b"\x12" + bytes([len(body)]) + body
    assert fp.Request(ID, (step,)).to_bytes() == golden
    assert fp.Request.from_bytes(golden).steps == (step,)


def test_a_v1_outcome_and_rejection_have_these_bytes(tmp_path):
    rules = Rules(tmp_path)
    step = fp.Step("k", fp.Acquire("o", 30), fp.Create(b"v"))
    assert rules.apply(EXECUTE, rules.request(step, epoch=0)).hex() == "10011a0101220101"
    rejection = rules.apply(EXECUTE, rules.request(fp.Step("k", GUARD, fp.Create(b"v")), epoch=0))
    assert rejection == b"\x0a\x18\x08\x03\x12\x14the key has a record"


def test_a_v2_id_is_the_epoch_the_nonce_and_the_commitment():
    prefix = bytes.fromhex("0000000000000102") + ID
    commitment = sha256(b"fencepost/v2/request\x00" + prefix + b"body").digest()
    assert request_id.make(258, ID, b"body") == prefix + commitment
    assert commitment.hex() == "69b8853d097ffd7657a11cbaf46116ab5fc33071eacb8efc817733333f48c4e9"


def test_the_commitment_covers_the_bytes_as_sent_not_their_meaning(tmp_path):
    rules = Rules(tmp_path)
    reordered = bytes.fromhex("0a0a 2864 1a016f 1001 0a016b")
    request = Request(id=request_id.make(1, ID, reordered), body=reordered)
    assert rules.execute(request).revision == 1
    assert fp.Request.from_bytes(request.SerializeToString()).to_bytes().endswith(reordered)
