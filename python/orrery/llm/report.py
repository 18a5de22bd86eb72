# SPDX-License-Identifier: BSD-3-Clause
"""The section of a report on a step of training a transformer."""

from orrery.llm.memory import Memory
from orrery.report.page import Page
from orrery.runs import Run, records
from orrery.textfiles import readable
from orrery.units import readable_time

ORDER = -3


def add_sections(page: Page, run: Run, thorough: bool) -> None:
    for row in records(run.tables.get("llm_training", {})):
        gigabytes = {name: size for name in Memory._fields if (size := row.get(f"{name}_gb"))}
        page.heading(f"A step of {row['job']}")
        page.text(f"{row['layout']}.")
        page.tiles(
            {
                "a step": readable_time(row["step_s"]),
                "tokens a second": readable(row["tokens_per_s"]),
                "of the GPUs' peak (MFU)": f"{row['mfu']:.1%}",
                "in the fullest GPU": f"{sum(gigabytes.values()):.3g} GB",
            }
        )
        page.table(("The fullest GPU holds", "GB"), list(gigabytes.items()))
