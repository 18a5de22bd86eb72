# SPDX-License-Identifier: BSD-3-Clause
"""Rows and settings that would be misread in silence if taken at face value."""

from pathlib import Path

import pytest

from batch.schedules import site_of
from orrery import inputs
from orrery.errors import InputError
from orrery.slurm import read_log
from orrery.slurm.submit_line import options_of

CONF = "NodeName=n[1-4] CPUs=8\nPartitionName=p Nodes=n[1-4] Default=YES\n"


def jobs_of(text, **settings):
    Path("log").write_text(text)
    return read_log("log", **settings).jobs


def test_a_table_of_numbers_and_a_cell_of_several_lines():
    rows = '1001.0,ann,"a\nb",1772355600,1:00,1E+01\n1001.0,,x,1772355600,1:00,1\n'
    (job,) = jobs_of("JobID,User,JobName,Submit,Elapsed,NCPUS\n" + rows)
    assert (job.name, job.application, job.request.cores) == ("1001", "a b", 10)


def test_no_row_is_taken_for_a_comment_or_the_rest_of_another():
    assert len(jobs_of("JobName|JobID|Submit|Elapsed|NCPUS\n#run|1|1772355600|1:00|4\n")) == 1
    (job,) = jobs_of("JobID|Submit|Elapsed|NCPUS|Constraints\n1|25 Mar 2026 10:00:00|1:00|4|a|b\n")
    assert job.request.constraint == "a|b"


@pytest.mark.parametrize("order", [1, -1])
def test_a_finished_row_counts_in_whichever_dump_it_is(order):
    rows = ["1|1772355600|05:00|1|RUNNING\n", "1|1772355600|10:00|1|COMPLETED\n"][::order]
    (job,) = jobs_of("JobID|Submit|Elapsed|NCPUS|State\n" + "".join(rows))
    assert (job.runtime_s, inputs.warnings) == (600, [])


@pytest.mark.parametrize(("eligible", "begin_s"), [(1772355665, None), (1772442000, 86400)])
def test_a_dependency_replaces_eligible_only_if_it_explains_it(eligible, begin_s):
    head = "JobID|Submit|Eligible|Start|Elapsed|NCPUS|SubmitLine\n"
    first = "1|1772355600|1772355600|1772355600|1:00|1|sbatch a.sh\n"
    _, job = jobs_of(
        f"{head}{first}2|1772355600|{eligible}|{eligible}|1:00|1|sbatch -d afterok:1 a.sh\n"
    )
    assert (len(job.dependencies), job.begin_s) == (1, begin_s)


def test_gpus_of_a_type_count_and_requested_cores_need_their_column():
    text = "JobID|Submit|Elapsed|AllocTRES\n1|1772355600|1:00|cpu=4,node=1,gres/gpu:a100=2\n"
    assert jobs_of(text)[0].request.gpus_per_node == 2
    with pytest.raises(InputError, match="ReqCPUS"):
        jobs_of(text, cores="requested")


@pytest.mark.parametrize(
    ("line", "options"),
    [
        ("sbatch --wrap ls -C x --exclusive", {"exclusive": ""}),
        ("sbatch -N 4 --wrap srun -N 1 ./a", {"nodes": "4"}),
        ("sbatch -C knl --wrap python x.py --exclude=tests", {"constraint": "knl"}),
        ("sbatch job.sh --wrap-lines 3 --exclude foo", {}),
        ("sbatch --exclus -C gpu a.sh", {"exclusive": "", "constraint": "gpu"}),
        ("sbatch --job-name=my run --exclusive a.sh -C x", {"exclusive": ""}),
        ("sbatch --depend=afterok:1 -s a.sh", {"dependency": "afterok:1", "oversubscribe": ""}),
    ],
)
def test_options_of_a_submit_line_without_its_quotes(line, options):
    assert options_of(line) == options


def test_sockets_count_for_each_board():
    site = site_of("NodeName=n Boards=2 Sockets=2 CoresPerSocket=4\nPartitionName=p Nodes=n\n")
    assert site.cores == 16


def test_a_change_leaves_the_kind_of_fair_share_and_displaces_its_rivals():
    old = (
        CONF
        + "SelectType=select/cons_res\nFairShareDampeningFactor=5\nSelectTypeParameters=CR_Core\n"
    )
    assert site_of(old, "SelectType=select/linear").slurm_params["fair_tree"] is False
    assert (
        site_of(old + "PriorityFlags=FAIR_TREE\n", "NO_FAIR_TREE").slurm_params["fair_tree"]
        is False
    )
    assert site_of(old, "CR_CPU_Memory").params["allocation"] == "thread"


@pytest.mark.parametrize(
    ("more", "changes", "message"),
    [
        ("", ["bf_interval=5m"], "whole number of seconds"),
        ("SchedulerType=sched/builtin\n", ["bf_window=60"], "needs backfill"),
        ("Include /etc/absent/conf.d/*.conf\n", [], "there is no /etc/absent"),
        ("Include a**b\n", [], "there is no a"),
        ("NodeName=m RealMemory=UNLIMITED MemSpecLimit=UNLIMITED\n", [], "512 TiB of memory"),
    ],
)
def test_a_doubtful_setting_is_refused(more, changes, message):
    with pytest.raises(InputError, match=message):
        site_of(CONF + more, *changes)


@pytest.mark.parametrize(
    ("more", "changes", "message"),
    [
        ("", ["NodeName=n[5-8] CPUs=8"], "No partition has 4 nodes of slurm.conf, such as n5"),
        ("SchedulerParameters=bf_window=60\n", ["SchedulerParameters=defer"], "drops bf_window=60"),
        ("SuspendTime=0\nTopologyParam=TopoOptional\n", [], "SuspendTime=0; TopoOptional"),
    ],
)
def test_a_surprising_setting_is_named(more, changes, message):
    site_of(CONF + more, *changes)
    assert any(message in warning for warning in inputs.warnings), inputs.warnings
