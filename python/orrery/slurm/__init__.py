# SPDX-License-Identifier: BSD-3-Clause
"""Slurm's own files, and accounting logs: see docs/batch.md."""

from orrery.slurm.conf import SlurmConf
from orrery.slurm.logs import read_log
from orrery.slurm.options import (
    add_mix_options,
    add_options,
    conf_from,
    log_and_site,
    log_from,
    params_from,
    site_from,
)

__all__ = [
    "SlurmConf",
    "add_mix_options",
    "add_options",
    "conf_from",
    "log_and_site",
    "log_from",
    "params_from",
    "read_log",
    "site_from",
]
