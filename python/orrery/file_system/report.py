# SPDX-License-Identifier: BSD-3-Clause
"""The file system's part of the report: how evenly the targets were used."""

from orrery.report.page import Page
from orrery.runs import Run
from orrery.textfiles import counted, readable
from orrery.units import readable_size

ORDER = -2


def add_sections(page: Page, run: Run, thorough: bool) -> None:
    if not (table := run.tables.get("file_targets")):
        return
    metrics, storage = run.metrics, run.results["machine"]["storage"]
    targets = int(storage["io_nodes"]) * int(storage["targets_per_io_node"])
    page.heading("The file system")
    page.tiles(
        {
            "written": readable_size(metrics["file_written_bytes"]),
            "read": readable_size(metrics["file_read_bytes"]),
            "metadata requests": readable(metrics["file_metadata_requests"]),
            "of the targets' work was seeking": f"{metrics['file_seek_share']:.0%}",
            "was for locks": f"{metrics['file_lock_share']:.0%}",
        }
    )
    page.text(f"The jobs used {len(table['target'])} of the {counted(targets, 'target')}.")
    shares = [100 * busy_s / metrics["runtime_s"] for busy_s in table["busy_s"]]
    page.figure(
        [{"type": "bar", "x": table["target"], "y": shares}],
        "target",
        "busy, % of the run",
        height=260,
        xaxis={"range": [-0.5, targets - 0.5]},
        yaxis={"rangemode": "tozero"},
    )
