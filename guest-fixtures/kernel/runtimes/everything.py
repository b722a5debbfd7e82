"""Threads, asyncio and multiprocessing."""

import asyncio
import multiprocessing
from concurrent.futures import ThreadPoolExecutor


def squares(count: int) -> int:
    return sum(number * number for number in range(count))


async def shout(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    await asyncio.sleep(0.01)
    writer.write((await reader.readline()).upper())
    writer.close()


async def converse() -> bytes:
    async with await asyncio.start_server(shout, "127.0.0.1", 0) as server:
        reader, writer = await asyncio.open_connection(*server.sockets[0].getsockname())
        writer.write(b"hello\n")
        return await reader.read()


if __name__ == "__main__":
    with ThreadPoolExecutor(4) as threads:
        print(list(threads.map(squares, range(20_000, 20_008))))
    print(asyncio.run(converse()))
    with multiprocessing.Pool(3) as processes:
        print(processes.map(squares, range(5_000, 5_006)))
