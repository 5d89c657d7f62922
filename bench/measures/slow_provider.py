"""slow_provider.py ADDRESS STAMPS SECONDS: each Dask worker named in STAMPS joins that long after its stamp.

They all live in this process, so that the time to start Python does not add to the boot.
"""

import asyncio
import sys
import time

from distributed import Worker


async def boot(name: str, at: float) -> None:
    await asyncio.sleep(at - time.time())
    worker = await Worker(sys.argv[1], name=int(name) if name.isdigit() else name, nthreads=1, memory_limit=0)
    await worker.finished()


async def main() -> None:
    async with asyncio.TaskGroup() as boots:
        with open(sys.argv[2]) as stamps:
            while True:
                for stamp, name in map(str.split, stamps.readlines()):
                    boots.create_task(boot(name, float(stamp) + float(sys.argv[3])))
                await asyncio.sleep(0.5)


if __name__ == "__main__":
    asyncio.run(main())
