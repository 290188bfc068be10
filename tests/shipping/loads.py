"""A checked load in a process of its own, which may be another release's or in a container."""

import asyncio
import subprocess
from contextlib import asynccontextmanager
from pathlib import Path

APPLICATION = Path(__file__).with_name("either_client.py")


@asynccontextmanager
async def load_in(*command):
    """Gives a function that returns once the load has got further."""
    process = await asyncio.create_subprocess_exec(
        *command, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )

    async def goes_on():
        process.stdin.write(b"\n")
        assert await asyncio.wait_for(process.stdout.readline(), 90) == b"going on\n"

    try:
        await goes_on()
        yield goes_on
        await goes_on()
        process.stdin.close()
        assert await process.wait() == 0
    finally:
        if process.returncode is None:
            process.kill()
            await process.wait()
