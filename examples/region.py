"""Counts one warm call: icount run --instr-at-start=no python3 examples/region.py"""

import contextlib
import os


def mark(name: str) -> None:
    with contextlib.suppress(FileNotFoundError):
        os.close(os.open(f"/dev/icount/{name}", os.O_RDONLY))


def sum_of_squares(count: int) -> int:
    return sum(i * i for i in range(count))


for _ in range(50):
    sum_of_squares(10_000)
mark("start")
total = sum_of_squares(10_000)
mark("stop")
print(total)
