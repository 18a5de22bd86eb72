# SPDX-License-Identifier: BSD-3-Clause
"""Each reader refuses a file past the limits of docs/tables.md before it parses the file."""

from pathlib import Path

import pytest

from orrery import InputError, machine_file, textfiles
from orrery.extrapolation.reader import Reader
from orrery.io_scheduler import darshan_jobs
from orrery.reuse.profile import read_profile
from orrery.workload import Trace
from robustness.samples import SAMPLES, saved

STREAMED = ("SWF", "sacct", "QOS", "associations")


def grown(path, size):
    """The file gets a hole at its end, which takes no room on the disk."""
    with path.open("ab") as file:
        file.truncate(size)
    return path


@pytest.mark.parametrize("name", SAMPLES)
def test_too_many_bytes_are_refused(name, monkeypatch):
    read, sample = SAMPLES[name]
    monkeypatch.setattr(textfiles, "_MOST_BYTES", 10**6)
    megabytes = 4000 if name in STREAMED else 1
    with pytest.raises(InputError, match=f"more than {megabytes} MB, which is the limit"):
        read(grown(saved(sample), megabytes * 10**6 + 1))


def test_large_profiles_and_darshan_logs_are_refused():
    with pytest.raises(InputError, match="more than 100 MB"):
        read_profile(grown(saved("{}"), 100_000_001))
    header = b"3.41\0\0\0\0" + (6567223).to_bytes(8, "little")
    with pytest.raises(InputError, match="more than 200 MB"):
        darshan_jobs.examine(grown(saved(header), 200_000_001))


@pytest.mark.parametrize(
    ("name", "most"),
    [
        ("matrix", 5_000_000),
        ("failures", 500_000),
        ("outages", 100_000),
        ("samples of a surrogate", 100_000),
    ],
)
@pytest.mark.parametrize("end", ["\n", "\r"])
def test_too_many_lines_are_refused(name, most, end):
    read, _ = SAMPLES[name]
    with pytest.raises(InputError, match=f"more than {most:,} lines, which is the limit"):
        read(saved(f"x{end}" * (most + 1)))


@pytest.mark.parametrize("name", ["sacct", "QOS", "associations"])
def test_a_header_is_sought_only_at_the_top(name):
    read, sample = SAMPLES[name]
    assert read(saved("\n" * 999 + sample)) == read(saved(sample))
    with pytest.raises(InputError, match="make it with"):
        read(saved("\n" * 1000 + sample))


def test_numbers_and_names_of_thousands_of_digits_are_refused():
    with pytest.raises(InputError, match="there is no preset"):
        machine_file.load("9" * 5000)
    read, sample = SAMPLES["events of failures"]
    with pytest.raises(InputError, match="a number that is too long"):
        read(saved(sample.replace("1.5", "9" * 5000)))
    saved(f"repeat {'9' * 5000}\ncheckpoint 0 1\ndone\nend\n").rename("rank0.txt")
    trace = Trace("job", 1, folder=Path())
    trace.checkpoint_count()
    with pytest.raises(InputError, match=r"line 1: .* is no valid operation"):
        Reader(trace, {}).program(0)
