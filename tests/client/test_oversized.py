"""What is far past a limit is refused before protobuf or a keyring copies it."""

from unittest import mock

import pytest

import fencepost as fp
from fencepost import arguments, encoding

HUGE = 20_000_000
MANY = 100_000


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        (lambda: [fp.Step("k", None, fp.Put(bytes(HUGE)))], f"payload, not {HUGE}"),
        (lambda: [fp.Step("k" * HUGE, None, fp.Put(b""))], "the key is too long"),
        (lambda: [fp.Step("k", None, fp.Put(b""))] * MANY, f"steps, not {MANY}"),
    ],
    ids=["payload", "key", "steps"],
)
async def test_a_huge_transition_is_never_encoded(config, steps, cause):
    async with fp.connect(config, keyring=fp.Keyring({"k": bytes(32)}, "k")) as client:
        with mock.patch.object(encoding, "_encode_step", side_effect=AssertionError):
            with pytest.raises(fp.InvalidRequest, match=cause):
                await client.transition(*steps())
            (refusal,) = await client.transition_many([steps()])
            assert cause in str(refusal)
        assert await client.count() == 0


async def test_a_huge_argument_of_any_other_call_is_never_encoded(client):
    with pytest.raises(fp.InvalidRequest, match="the content is too long"):
        await client.bind("op", bytes(HUGE))
    with pytest.raises(fp.InvalidRequest, match="the key is too long"):
        await client.get("k" * HUGE)
    with pytest.raises(fp.InvalidRequest, match="the value is too long"):
        arguments.build(mock.Mock(side_effect=AssertionError), value=bytes(HUGE))
