# SPDX-License-Identifier: BSD-3-Clause
"""Line requests a second beside stock Miranda with memHierarchy, and the memory of a large run.

Every simulator runs on one core, and is timed as a whole process, with its warming.
"""

import argparse
import functools
import tempfile
from pathlib import Path

from measure import measure, sst_has
from table import Peer, Speed, Table, engines, of_config

#: Ordered pages keep a run from also timing other placements, whose requests it does not count.
_LARGE_CACHE = {"memory": "cache", "footprint": "96GB", "pages": "ordered"}
HARDER_CASES: dict[str, dict[str, object]] = {
    "KNL, triad in DDR": {"place": "ddr"},
    "KNL, triad without streaming stores": {"place": "mcdram", "streaming_stores": False},
    "KNL, triad, cache over 96 GB": {**_LARGE_CACHE},
    "KNL, random, cache over 96 GB": {**_LARGE_CACHE, "kernel": "random"},
}


def miranda(requests: int) -> Speed:
    """Its requests are a read of each line of the three arrays, and a write-back of one array."""
    script, engine, lines = (
        Path(__file__).with_name("miranda_stream.py"),
        engines()["SST"],
        requests // 4,
    )
    with tempfile.TemporaryDirectory() as folder:
        environment = engine.environment([], Path(folder))
        return Speed(measure(engine.command(script, [str(lines)]), environment), 4 * lines)


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--window", type=int, default=3_000_000, help="KNL's accesses in a run.")


def add_rows(table: Table, options: argparse.Namespace) -> None:
    has_peer = sst_has("miranda") and sst_has("memHierarchy")
    peer = Peer("Miranda", functools.partial(miranda, options.window) if has_peer else None)
    ours = of_config("knl_stream", "line_requests", window=options.window, place="mcdram")
    table.add("KNL, triad in MCDRAM", "requests", ours, {"SST": peer})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_options(parser)
    options = parser.parse_args()
    with Table() as table:
        add_rows(table, options)
        for work, settings in HARDER_CASES.items():
            ours = of_config("knl_stream", "line_requests", window=options.window, **settings)
            table.add(work, "requests", ours)


if __name__ == "__main__":
    main()
