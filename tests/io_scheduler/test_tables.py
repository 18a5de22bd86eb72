# SPDX-License-Identifier: BSD-3-Clause
"""Tables of jobs as people save them."""

from pathlib import Path

import pytest

from orrery.io_scheduler import read_jobs
from support import refusal


@pytest.mark.parametrize(
    "text",
    [
        "90 1.5 64\n3600 2000 4096",
        "My jobs, March\n\n90\t1.5\t64\r\n3600\t2e3\t4096 # the big one\r\n",
        "a,90,1.5,64\nb,3600,2000,4096",
        "90 s  1.5 GB  64\n1 h  2 TB  4096",
        "\ufeffName;Compute time;I/O volume;Nodes\na;90;1,5;64\n;;;\nb;3600;2000;4096",
        'cores,volume_mb,compute (min),owner\n64,1500,1.5,x\n"4,096",2000000,60,y',
        "job compute (s) volume [TB] processors\na 90 0.0015 64\nb 1:00:00 2 4096",
        "Compute nodes,Checkpoint size (GB),Time (h)\n64,1500MB,90s\n4096,2000,1",
        "# nodes compute volume\n64 90 1.5\n4096 3600 2000",
        "```\njob,compute,volume,nodes\n,min,TB,\na,1.5,0.0015,64\nb,60,2,4 096\nTotal,61.5,2,4160",
        "90,,1.5,64\n3 600,,2000,4096",
        "w,vol_io,β\n90,1.5,64\nw,vol_io,β\n3600,2000,4096.0",
    ],
)
def test_forms_of_one_table(text):
    Path("jobs").write_text(text)
    numbers = [(job.compute_s, job.volume_bytes, job.processors) for job in read_jobs("jobs")]
    assert numbers == [pytest.approx((90, 1.5e9, 64)), pytest.approx((3600, 2e12, 4096))]


def test_optional_columns():
    Path("jobs").write_text(
        "name,compute,volume,processors,arrival (h),iterations,periodic\n"
        "a,1,1GiB,1,2,30,No\nb,1,1,1"
    )
    a, b = read_jobs("jobs")
    assert (a.volume_bytes, a.start_s, a.instances, a.periodic) == (2**30, 7200, 30, False)
    assert (b.name, b.start_s, b.instances, b.periodic) == ("b", 0, None, True)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1 1 1\n0 1 1", "line 2: compute is '0', but must be above 0"),
        ("1 -5GB 1", "line 1: volume is '-5GB', but must be above 0"),
        ("1 1 1\n\n1 1 0", "line 3: processors is '0', but must be whole, and 1 or more"),
        ("1 1 2.5", "line 1: processors is '2.5'"),
        ("1 1 1\n1 nan 1", "line 2: volume is 'nan', but must be a number"),
        ("1 1 1\n1 1", "line 2: processors is '', but must be a number"),
        ("x y 5\n1 1 1", "line 1: compute is 'x'"),
        ("1 1 1\n1 1 641", "line 2: the job has 641 processors, but the platform has 640"),
        ("1 1 600\n1 1 41", "line 2: with this job 641 processors are in use"),
        ("1 1 1 1", "line 1: there are 4 cells; without a header"),
        ("1 1 1\n1 1 1 1", "line 2: there are 4 cells, but the table has 3"),
        ("1 5Gb 1", "line 1: volume '5Gb' has the unit 'Gb'"),
        ("5GB 1 1", "line 1: compute '5GB' has the unit 'GB'"),
        ('"1,500",1,1', "line 1: compute '1,500' is ambiguous"),
        ("compute,volume (words),nodes\n1,1,1", "line 1: the heading 'volume (words)' looks"),
        ("volume,compute,width\n1,1,1", "line 1: the heading 'width' is not understood"),
        ("volume,compute\n1,1", "line 1: no column is named 'processors'"),
        ("compute,volume,nodes,cores\n1,1,1,1", "line 1: 'nodes' and 'cores' could both be"),
        ("compute,volume,nodes,start\n1,1,1,-1", "line 2: start is '-1'"),
        ("compute,volume,nodes\n", "holds no jobs"),
        ("1,5;2;1\n1.400;2;1", "line 2: compute '1.400' is ambiguous"),
        ("1,1,1\n#DIV/0!,1,1", "line 2: '#DIV/0!' is a spreadsheet's error"),
        ("", "holds no jobs"),
    ],
)
def test_bad_tables_are_refused_by_row(text, words):
    Path("jobs.txt").write_text(text)
    message = refusal("run", "periodic_io", "--engine=builtin", "--apps=jobs.txt")
    assert "jobs.txt" in message
    assert words in message
