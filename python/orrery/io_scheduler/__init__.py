# SPDX-License-Identifier: BSD-3-Clause
"""The periodic I/O scheduler: see docs/io_scheduler.md."""

from orrery.io_scheduler.centre import Centre
from orrery.io_scheduler.job_tables import read_jobs
from orrery.io_scheduler.jobs import Job, paper_set, random_set
from orrery.io_scheduler.options import (
    add_compare_option,
    add_job_options,
    add_options,
    jobs_from,
    params_from,
    rivals_from,
)
from orrery.io_scheduler.planning import check, plan

__all__ = [
    "Centre",
    "Job",
    "add_compare_option",
    "add_job_options",
    "add_options",
    "check",
    "jobs_from",
    "paper_set",
    "params_from",
    "plan",
    "random_set",
    "read_jobs",
    "rivals_from",
]
