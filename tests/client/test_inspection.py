"""What the console and `log` read is bounded, however large the records are."""

import fencepost as fp
from fencepost import inspection
from fencepost.inspection import Inspector


async def browse_all(client):
    pages, after = [], ""
    while not pages or after:
        entries, after = await Inspector(client).browse("", after)
        pages.append([entry.key for entry in entries])
    return pages


async def test_large_payloads_end_a_page_of_keys_early(client):
    for key in "abc":
        await client.put(key, bytes(200_000))
    assert await browse_all(client) == [["a", "b"], ["c"]]


async def test_a_page_may_end_with_the_longest_folder(client):
    folders = [f"{number:0511}/" for number in range(101)]
    await client.transition_many(fp.Step(key, None, fp.Put(b"")) for key in folders)
    assert await browse_all(client) == [folders[:100], folders[100:]]


async def test_a_keys_past_keeps_the_latest_that_fit(client, monkeypatch):
    monkeypatch.setattr(inspection, "PAST_BYTES", 250_000)
    for number in range(5):
        await client.put("k", bytes([number]) * 100_000)
    past = await Inspector(client).past("k")
    assert [event.record.payload[0] for event in past.events] == [3, 4] and past.left_out == 3
