# SPDX-License-Identifier: BSD-3-Clause
"""SWF and dumps of sacct, as sites really write them."""

# ruff: noqa: E501

import gzip
import math
import random
from pathlib import Path

import pytest

from batch.schedules import write_swf
from orrery import inputs
from orrery.batch.log import Owner, Request
from orrery.errors import InputError
from orrery.slurm import read_log

GIB = 2**30
DUMP = """\
JobID|User|Account|Partition|Submit|Start|End|Elapsed|Timelimit|State|NNodes|NCPUS|ReqMem|NTasks|MaxRSS
7|ann|chem|main|2026-03-25T10:00:00|2026-03-25T10:05:00|2026-03-26T11:05:00|1-01:00:00|2-00:00:00|COMPLETED|2|8|4Gn||
7.batch||chem||2026-03-25T10:05:00|2026-03-25T10:05:00|2026-03-26T11:05:00|1-01:00:00||COMPLETED|1|4|4Gn|1|1024K
7.0||chem||2026-03-25T10:05:00|2026-03-25T10:05:00|2026-03-26T11:05:00|1-01:00:00||COMPLETED|2|8|4Gn|8|0.50G
8_1|bob|bio|main|2026-03-25T10:01:00|2026-03-25T10:02:00|2026-03-25T10:12:00|10:00|UNLIMITED|FAILED|1|2|512Mc||
"""


def read(text, name="log", **arguments):
    Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
    return read_log(name, **arguments)


def facts(log):
    names = [
        "name",
        "submit_s",
        "start_s",
        "runtime_s",
        "limit_s",
        "request",
        "owner",
        "failed",
        "used_memory",
    ]
    return [tuple(getattr(job, name) for name in names) for job in log.jobs]


def one(**cells):
    row = {
        "JobID": "1",
        "Submit": "2026-01-01T00:00:00",
        "Elapsed": "00:10:00",
        "NCPUS": "4",
        **cells,
    }
    return read("|".join(row) + "\n" + "|".join(row.values())).jobs[0]


EXPECTED = [
    (
        "7",
        0,
        300,
        90000,
        172800,
        Request(8, 2, 4 * GIB),
        Owner("ann", "chem", "main"),
        False,
        4 * GIB,
    ),
    (
        "8_1",
        60,
        120,
        600,
        math.inf,
        Request(2, 1, None, GIB / 2),
        Owner("bob", "bio", "main"),
        True,
        None,
    ),
]


def in_columns(text):
    header, *rows = (
        " ".join(f"{cell:>20}" for cell in line.split("|")) for line in text.splitlines()
    )
    return "\n".join([header, " ".join(["-" * 20] * 15), *rows])


def with_dates(form):
    return DUMP.replace("2026-03-25T", form.format(25)).replace("2026-03-26T", form.format(26))


@pytest.mark.parametrize(
    "text",
    [
        DUMP,
        DUMP.replace("\n", "|\n"),
        DUMP.replace("\n", "\r\n"),
        *(DUMP.replace("|", separator) for separator in (",", ";", "\t", "^^", " | ")),
        '"' + DUMP.replace("|", '","').replace("\n", '"\n"')[:-1],
        "\n".join("|".join(reversed(line.split("|"))) for line in DUMP.splitlines()),
        "\ufeff$ sacct -P -o JobID,Submit,Start\nMarch\n\n" + DUMP + "\n||||\n",
        DUMP + DUMP,
        DUMP.replace(DUMP.partition("\n")[0], DUMP.partition("\n")[0].upper()),
        in_columns(DUMP),
        gzip.compress(DUMP.encode()),
        *map(with_dates, ("2026-03-{} ", "{}.03.2026 ", "{}/03/2026 ", "3/{}/26 ", "{} Mar 2026 ")),
    ],
)
def test_a_dump_reads_alike_however_it_was_saved(text):
    assert facts(read(text)) == EXPECTED
    assert inputs.warnings == []


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ({"NNodes": "2", "ReqMem": "8G"}, Request(4, 2, 4 * GIB)),
        ({"NNodes": "2", "ReqMem": "1.50Gn"}, Request(4, 2, 1.5 * GIB)),
        ({"NNodes": "2", "ReqMem": "0n"}, Request(4, 2, 0)),
        ({"NNodes": "2", "ReqMem": "0?"}, Request(4, 2)),
        ({"ReqMem": "4096"}, Request(4, 0, None, GIB)),
        ({"NCPUS": "1.50K", "NNodes": "12"}, Request(1536, 12)),
        ({"NNodes": "3"}, Request(4)),
        ({"NNodes": "2", "ReqNodes": "1"}, Request(4, least_nodes=1)),
        (
            {"NNodes": "2", "SubmitLine": "sbatch -n4 --ntasks-per-node 2 a"},
            Request(4, 2, least_nodes=1),
        ),
        ({"NNodes": "2", "SubmitLine": "sbatch -n4 -N2 a"}, Request(4, 2)),
        ({"NCPUS": "0", "ReqCPUS": "6", "NNodes": "2-4"}, Request(6, 2)),
        ({"NCPUS": "", "NodeList": "n[1-3]"}, Request(3, 3, exclusive=True)),
        (
            {"NCPUS": "", "AllocTRES": "billing=9,cpu=8,gres/gpu=4,mem=2G,node=2"},
            Request(8, 2, GIB, None, 2),
        ),
        (
            {"NNodes": "2", "ReqTRES": "gres/gpu:a100=2,gres/gpu=2"},
            Request(4, 2, None, None, 1, "a100"),
        ),
        ({"NNodes": "2", "ReqGRES": "gpu:k80:2"}, Request(4, 2, None, None, 2, "k80")),
        ({"NNodes": "2", "AllocGRES": "gpu:2"}, Request(4, 2, None, None, 1)),
        ({"JobName": "a|b", "NNodes": "1", "Constraints": "x|y"}, Request(4, 1, constraint="x|y")),
        (
            {"SubmitLine": "sbatch -n 4 --exclusive -C 'x|y' --nice=5 -x n[1-2] run.sh -C 9"},
            Request(4, constraint="x|y", exclusive=True, nice=5, excluded_nodes="n[1-2]"),
        ),
        ({"SubmitLine": "sbatch --wrap=echo a\necho b | wc"}, Request(4)),
    ],
)
def test_what_a_job_asks_for(cells, expected):
    assert one(**cells).request == expected


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        *(
            ({"Timelimit": text}, s)
            for text, s in [
                ("30", 1800),
                ("30:05", 1805),
                ("1:00:00", 3600),
                ("2-3", 183600),
                ("2-3:04", 183840),
                ("Partition_Limit", math.inf),
            ]
        ),
        ({"TimelimitRaw": "90"}, 5400),
        ({}, None),
    ],
)
def test_time_limits(cells, seconds):
    assert one(**cells).limit_s == seconds


def test_running_waiting_cancelled_and_requeued_jobs():
    log = read(
        "JobID|Submit|Eligible|Start|End|Elapsed|State|NCPUS|ReqCPUS\n"
        "1|1700000000|1700000000|1700000010|Unknown|00:15:00|RUNNING|8|2\n"
        "2_[1-9]|1700000020|1700000020|Unknown|Unknown|00:00:00|PENDING|0|2\n"
        "3|1700000030|1700000030|None|1700000090|00:00:00|CANCELLED by 1001|0|2\n"
        "4|1700000040|Unknown|1700000100|1700000100|00:00:00|CANCELLED by 0|2|2\n"
        "5|1700000050|1700000055|1700000060|1700000070|00:00:10|CANCELLED by 0|2|2\n"
        "5|1700000070|1700000070|1700000080|1700000080|00:00:00|COMPLETED|2|2\n"
    )
    assert [(job.runtime_s, job.begin_s, job.cancelled_s) for job in log.jobs] == [
        (900, None, None),
        (0, None, 910),
        (0, None, 90),
        (0, 100, 100),
        (10, 55, None),
        (0, None, None),
    ]
    running, waiting = inputs.warnings
    assert "line 2: the job was still running" in running
    assert "line 3: the job was still waiting" in waiting
    assert log.jobs[0].request.cores == 8
    assert [job.request.cores for job in read_log("log", "requested", "drop").jobs] == [2, 2, 2]


def test_dependencies_replace_the_logged_eligible_time_where_they_can():
    lines = [
        "",
        "",
        "-d afterok:1",
        "--dependency=after:1_2+5?afterany:3",
        "-d afterok:99",
        "-d singleton",
    ]
    rows = (
        f"{name}|x|{1700000000 + place}|1700000500|1:00|1|sbatch {line} run.sh"
        for place, (name, line) in enumerate(
            zip(["1_1", "1_2", "3", "4", "5", "6"], lines, strict=True)
        )
    )
    jobs = read("JobID|JobName|Submit|Eligible|Elapsed|NCPUS|SubmitLine\n" + "\n".join(rows)).jobs
    assert [[(one.other.name, *one[1:]) for one in job.dependencies] for job in jobs[2:]] == [
        [("1_1", "success", 0, False), ("1_2", "success", 0, False)],
        [("1_2", "start", 300, True), ("3", "end", 0, True)],
        [],
        [("5", "end", 0, False)],
    ]
    assert [job.begin_s for job in jobs[2:]] == [None, None, 500, None]


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        ({"SubmitLine": "sbatch --switches=1 a"}, "--switches, which is not modelled"),
        ({"AllocTRES": "cpu=4,license/abaqus=1"}, "license/abaqus, which is not modelled"),
        ({"Reservation": "course"}, "reservation"),
        ({"JobID": "1+0"}, "heterogeneous"),
        ({"State": "PREEMPTED"}, "preempted"),
        ({"Start": "2026-03-29T01:55:00", "End": "2026-03-29T03:05:00"}, "the clocks changed"),
    ],
)
def test_what_is_not_modelled_is_named(cells, words):
    assert one(**cells).runtime_s == 600
    (warning,) = inputs.warnings
    assert words in warning


def test_one_of_several_clusters():
    text = "JobID|Cluster|Submit|Elapsed|NCPUS\n1|a|1700000000|1:00|1\n1|b|1700000000|1:00|2\n2|a|1700000001|1:00|3"
    assert [job.request.cores for job in read(text, cluster="A").jobs] == [1, 3]
    assert [job.request.cores for job in read(text, cluster="b").jobs] == [2]
    with pytest.raises(InputError, match="the clusters a, b; name one"):
        read(text)


SWF = "1 0 5 100 4 -1 2048 2 200 1024 1 3 7 9 -1 -1 -1 -1\n2 10 -1 50.5 -1 -1 -1 8 -1 -1 0 -1 -1 -1 -1 -1 1 20\n"


@pytest.mark.parametrize(
    "text",
    [
        SWF,
        "A title\n; Note: 1 2 3\n\n" + SWF.replace(" ", "\t").replace("\n", "\r\n"),
        "job,submit,wait,run\n" + SWF.replace(" ", ",") + ",,,\n",
        SWF.replace(" ", ";").replace(".", ","),
        SWF + "2 10 -1 20 8 -1 -1 8 -1 -1 3 -1 -1 -1 -1 -1 -1 -1\n",
    ],
)
def test_swf(text):
    log = read(text)
    assert facts(log) == [
        ("1", 0, 5, 100, 200, Request(4, 0, None, 2**20), Owner("3", "7"), False, 2**23),
        ("2", 10, None, 50.5, None, Request(8), Owner(), True, None),
    ]
    assert log.jobs[1].dependencies == ((log.jobs[0], "end", 20, False),)
    assert inputs.warnings == []


def test_swf_jobs_that_never_ran_are_counted():
    rest = "-1 -1 4 60 -1 5 -1 -1 -1 -1 -1 -1 -1\n"
    text = f"; MaxNodes: 8\n; MaxProcs: 32\n{SWF}3 20 30 -1 -1 {rest}4 20 -1 -1 -1 {rest}"
    log = read(text)
    assert (len(log.jobs), log.nodes, log.cores) == (2, 8, 32)
    assert "line 6" in inputs.warnings[0]
    assert "leaves out 1 job of log that never ran" in inputs.warnings[1]
    assert read(text, cancelled="wait").jobs[2].cancelled_s == 50


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "neither a row of SWF's 18 numbers nor sacct's header"),
        (DUMP.encode("utf-16"), "not UTF-8"),
        (gzip.compress(DUMP.encode())[:-9], "cut short"),
        (DUMP.partition("\n")[0], "has no jobs"),
        (DUMP.replace("Submit", "Other"), "lacks the column Submit"),
        (DUMP[:-30], "line 5: it has 8 cells, but the header has 15"),
        (DUMP.replace("|10:00|", "|ten|"), "line 5: elapsed is 'ten'"),
        (DUMP.replace("512Mc", "512X"), "line 5: .*reqmem '512X'"),
        (DUMP.replace("2026-03-25T10:01:00", "10:01:00"), "line 5: submit .* a date with its year"),
        (with_dates("03/04/2026 "), "the day or the month first"),
        (DUMP.replace("|UNLIMITED|", "|365-00:00+|"), "use --parsable2"),
        (SWF[:-4], "line 2: it has 17 fields"),
        (SWF.replace("50.5", "x"), "line 2: .* is not 18 plain numbers"),
        (SWF.replace("50.5", "nan"), "line 2: .* no number"),
        (SWF.replace("50.5", "1,500"), "line 2: .* is not 18 plain numbers"),
    ],
)
def test_a_bad_log_is_refused_by_its_cause(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_file_past_the_limit_is_refused_unread():
    with Path(write_swf((0, 1, 1, 1))).open("ab") as file:
        file.truncate(5 * 10**9)
    with pytest.raises(InputError, match="more than 4000 MB"):
        read_log("log.swf")


@pytest.mark.parametrize("text", [DUMP, SWF])
def test_damage_never_gives_a_traceback(text):
    draw, refused = random.Random(1), 0
    for _ in range(1500):
        place = draw.randrange(len(text))
        junk = draw.choice(["", "|", "\n", "-", "9" * 30, ".", "e999", '"', " ", ":", "²", "["])
        try:
            read(text[:place] + junk + text[place + draw.randrange(3) :])
        except InputError:
            refused += 1
    assert 100 < refused < 1400
