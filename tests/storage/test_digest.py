"""Voters agree on a digest, whatever their release and their back end of protobuf."""

import os
import sys
from random import Random

import pytest
from google.protobuf.internal import api_implementation

from fencepost_proto import lanes_pb2 as methods
from fencepost_proto.admin_pb2 import Quota
from fencepost_proto.facts_pb2 import BindRequest
from fencepost_proto.state_pb2 import Head
from fencepost_storage import audit
from tests.model.rules import Rules
from tests.support import create, run

RELEASED_DIGEST = "a8141431a4bb0871d81f2c2f379248c163e3c47dc4c5313b0ad39e6cc0996f4c"
"""What release 0.1.0 computes for the state below, on the default back end."""


@pytest.mark.parametrize("back_end", ["upb", "python"])
async def test_every_back_end_computes_the_released_digest(tmp_path, back_end):
    rules = Rules(tmp_path, tenant_share=50)
    for tenant in ("billing", "a", "billing-eu", "billing_", "c"):
        rules.run(create("k"), tenant=tenant)
        rules.apply(methods.BIND, BindRequest(name="op", content=b"plan"), tenant)
        rules.apply(methods.SET_QUOTA, Quota(tenant=tenant, limit_bytes=len(tenant) - 1))
    rules.flush()
    environment = os.environ | {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": back_end}
    done = await run(sys.executable, "-m", audit.__name__, rules.path, env=environment)
    assert done.out.strip() == RELEASED_DIGEST


@pytest.mark.skipif(api_implementation.Type() != "upb", reason="it compares with upb")
@pytest.mark.parametrize("seed", range(20))
def test_the_canonical_form_is_the_one_that_released_voters_hash(seed):
    from fencepost_storage import canonical

    random = Random(seed)

    def counts():
        names = ("".join(random.choices("a-z", k=random.randint(1, 4))) for _ in range(seed))
        return {name: random.choice([0, 1, 2**40]) for name in names}

    lifecycle = {"active": {"by_tenant": counts()}, "replay": [{}, {"by_tenant": counts()}]}
    head = Head(index=seed, revoked=["b", "a"], fact_bytes=counts(), lineage=7, lifecycle=lifecycle)
    head.v1.SetInParent()
    head.lifecycle.MergeFromString(b"\xf8\x07\x01")  # a field from the future
    assert canonical.serialise(head) == head.SerializeToString(deterministic=True)
