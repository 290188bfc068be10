import pickle
from dataclasses import FrozenInstanceError, replace

import pytest

import fencepost as fp
from fencepost._unfrozen import maker_of


def test_a_record_that_was_made_quickly_is_like_any_other():
    values = "k", b"v", 1, 2, "owner", 3, False, None, {}, {}, None, None, 0
    made, plain = maker_of(fp.Record)(*values), fp.Record(*values)
    assert type(made) is fp.Record and (made, hash(made)) == (plain, hash(plain))
    assert pickle.loads(pickle.dumps(made)) == plain
    assert replace(made, generation=4).generation == 4
    with pytest.raises(FrozenInstanceError):
        made.generation = 4
