import asyncio

import pytest

from fencepost_storage import audit, images
from tests.model.rules import Rules
from tests.support import create


async def test_a_copy_holds_nothing_that_was_committed_after_it_was_pinned(tmp_path):
    rules, image = Rules(tmp_path), tmp_path / "copy.image"
    rules.flush()
    before = audit.digest(rules.path)
    rules.run(create("later"))
    await images.copy(rules.path, image, on_pinned=rules.flush)
    assert audit.digest(image) == before != audit.digest(rules.path)


async def test_a_cancelled_copy_closes_nothing_that_its_thread_still_uses(tmp_path, monkeypatch):
    rules, loop, synced = Rules(tmp_path), asyncio.get_running_loop(), []

    async def cancel():
        copying.cancel()
        await asyncio.sleep(0)

    def cancel_and_sync(file):
        asyncio.run_coroutine_threadsafe(cancel(), loop).result()
        synced.append(not file.closed)

    monkeypatch.setattr(images.os, "fsync", cancel_and_sync)
    copying = asyncio.create_task(images.copy(rules.path, tmp_path / "copy.image"))
    with pytest.raises(asyncio.CancelledError):
        await copying
    assert synced == [True]
