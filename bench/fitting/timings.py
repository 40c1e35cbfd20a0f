"""A card's stored timings, and collecting more.

The first line of a file is JSON: the card and its rates. A problem's line has its number and its
string. After it comes a line for each candidate: a tab, then its microseconds, its policy and its
leaves, with tabs between them.
"""

import json
import math
import multiprocessing
import time
from pathlib import Path

from . import drawn
from .library import Device


def read(path):
    """The card, and by number each problem with its candidates' times."""
    card, *lines = Path(path).read_text().splitlines()
    problems = {}
    for line in lines:
        number, *cells = line.split("\t")
        if number:
            _, times = problems.setdefault(int(number), (cells[0], {}))
        else:
            times[cells[1], cells[2]] = float(cells[0])
    return json.loads(card), problems


def write(path, card, problems):
    lines = [json.dumps(card)]
    for number, (problem, times) in sorted(problems.items()):
        lines.append(f"{number}\t{problem}")
        lines += (f"\t{us:.4g}\t{policy}\t{leaves}" for (policy, leaves), us in times.items())
    Path(path).write_text("\n".join(lines) + "\n")


def open_worker(name, lock):
    global device, turn
    device, turn = Device(name), lock


def time_problem(number):
    """Workers compile side by side, and take turns on the GPU."""
    try:
        return number, device.collect(drawn.problem(number), turn.acquire)
    finally:
        turn.release()


def collect(name, path, numbers, seconds):
    """Adds to the file, and yields each new problem with its pick's time over the best."""
    gpu = Device(name)
    card = {"card": gpu.info.name.decode(), "rates": gpu.rates()}
    stored, problems = read(path) if path.exists() else (card, {})
    if stored != card:
        raise SystemExit(f"{path} holds the timings of another card, {stored['card']}")
    end = time.monotonic() + seconds
    context = multiprocessing.get_context("spawn")
    with context.Pool(None, open_worker, (name, context.Lock())) as pool:
        for number, rows in pool.imap_unordered(time_problem, numbers):
            problem, times = problems.setdefault(number, (drawn.problem(number), {}))
            for policy, leaves, us in rows:
                if math.isinf(us):
                    raise SystemExit(f"{policy} is wrong on {problem}")
                times[policy, leaves] = us
            write(path, card, problems)
            yield f"{problem} {rows[0][0]}", rows[0][2] / min(us for *_, us in rows)
            if time.monotonic() > end:
                break
