# SPDX-License-Identifier: BSD-3-Clause
"""Opens an accounting log in either format."""

import itertools
from pathlib import Path

from orrery import inputs
from orrery.batch import swf
from orrery.batch.log import MOST_BYTES, Log
from orrery.errors import InputError
from orrery.slurm import sacct
from orrery.slurm.listing import Listing, words_of
from orrery.textfiles import counted, stream_lines

_HEADINGS = "jobid jobidraw submit start end elapsed elapsedraw state ncpus alloccpus nnodes"
_ONLY_OF_SACCT = {"elapsed", "elapsedraw", "ncpus", "alloccpus", "nnodes"}
_MOST_LINES_ABOVE = 1000


def read_log(
    path: str | Path, cores: str = "allocated", cancelled: str | None = None, cluster: str = ""
) -> Log:
    """Read SWF, or a dump of sacct. Either may be gzipped.

    A job has the ``cores`` that it was "allocated", or those that it "requested". Jobs that were
    ``cancelled`` before they ran "wait" in the queue, or "drop" out of the log. By default they
    wait in a dump of sacct, and drop out of SWF as they do in most studies of it.
    """
    lines = stream_lines(path, MOST_BYTES)
    above = []
    for number, line in itertools.islice(lines, _MOST_LINES_ABOVE):
        above.append((number, line))
        if line.lstrip(' \t"').startswith(";"):
            continue
        if len(swf.numbers_of(line) or ()) > swf.FIELDS // 2:
            log = swf.read(path, itertools.chain(above, lines), cores == "requested")
            return log if cancelled == "wait" else _without_cancelled(log)
        # A pasted command names the columns too, and a header of SWF may have some of the names.
        words = words_of(line)
        is_of_swf = words & {"wait", "waittime", "thinktime"} and not words & _ONLY_OF_SACCT
        if len(words & set(_HEADINGS.split())) >= 2 and "sacct" not in words and not is_of_swf:
            log = sacct.read(path, Listing(path, line, lines), cores == "requested", cluster)
            return _without_cancelled(log) if cancelled == "drop" else log
    raise InputError(
        f"{path} has neither a row of SWF's {swf.FIELDS} numbers nor sacct's header; make it with "
        f"at least this: {sacct.COMMAND}"
    )


def _without_cancelled(log: Log) -> Log:
    ran = [job for job in log.jobs if job.cancelled_s is None]
    if left_out := len(log.jobs) - len(ran):
        inputs.warn(
            f"The run leaves out {counted(left_out, 'job')} of {log.title} that never ran; see "
            "--cancelled-jobs"
        )
    return Log(log.title, ran, log.unix_start, log.nodes, log.cores)
