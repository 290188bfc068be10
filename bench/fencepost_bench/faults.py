"""x"""


async def run(): ...
