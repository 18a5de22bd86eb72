# SPDX-License-Identifier: BSD-3-Clause
"""The stored validation in a line for each machine and kind of run, which runs quote."""

import json
import re
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from orrery import accuracy, validation_page
from orrery.textfiles import write_whole
from orrery.validation import Row, worst_error


class Comparison(NamedTuple):
    #: It can stand within a sentence.
    subject: str
    #: It bears on the runs of this preset, or with none on those of every machine.
    preset: str
    #: It bears on a run that has one of these signs, which ``orrery.accuracy`` collects.
    signs: str
    family: str
    #: Its rows are those of the family whose "SOURCE: NAME" starts with a match of this.
    pattern: str
    evidence: str = "measurement"


_MPI_MACHINES = {
    "alps": "Alps",
    "archer": "ARCHER",
    "fugaku": "Fugaku",
    "leonardo": "Leonardo Booster",
    "lumi": "LUMI-G",
    "marenostrum5": "MareNostrum 5 GPP",
    "piz-daint": "Piz Daint",
}
_NCCL_MACHINES = {
    "alps": ("Alps", "nccl-tests on Alps"),
    "azure-a100": ("Azure's A100 nodes", "nccl-tests, from Echo"),
    "h100-cluster": ("H100 nodes", "aiconfigurator: H100 node|nccl-tests, issue"),
    "selene": ("one A100 node", "aiconfigurator: A100 node"),
}
_NCCL_USERS = "gpu_collective_test gpu_trainer gpu_cluster_trainer llm_trainer"
_LLM_MACHINES = {
    "a100-cluster": ("an A100 cluster", "vTrain"),
    "azure-a100": ("Azure's A100 nodes", "MosaicML: .* on azure-a100"),
    "h100-cluster": ("H100 clusters", "NVIDIA|MosaicML: .* on h100-cluster"),
    "selene": ("Selene and its like", "Korthikanti|MosaicML: .* on selene"),
}
_ROWS = (
    *(
        (f"MPI benchmarks on {title} in the {model} model", preset, model, family, title)
        for preset, title in _MPI_MACHINES.items()
        for model, family in (("packet", "mpi"), ("flow", "flow"))
    ),
    *(
        (f"training of transformers on {title}", preset, "llm_trainer", "llm", pattern)
        for preset, (title, pattern) in _LLM_MACHINES.items()
    ),
    *(
        (f"NCCL's collectives on {title}", preset, _NCCL_USERS, "gpu_node", pattern)
        for preset, (title, pattern) in _NCCL_MACHINES.items()
    ),
    (
        "copies, collectives and training within a DGX-1",
        "dgx1",
        "gpu_node",
        "gpu_node",
        "Tallent et al.: DGX-1,|Tartan|TensorFlow",
    ),
    ("copies, collectives and training within a GX8", "gx8", "gpu_node", "gpu_node", ".*: GX8,"),
    ("files on ARCHER", "archer", "io_collectives", "file_system", "ARCHER"),
    ("Airfoil's kernels on a P100", "", "airfoil", "applications", "Balogh"),
    ("PWscf on four machines with GPUs", "", "pwscf", "applications", "Romero"),
    ("the memory of one KNL node", "", "knl_node knl_processors", "knl_memory", ""),
    ("synthetic traffic on Dragonflies", "", "synthetic-dragonfly", "dragonfly", "BookSim", "peer"),
    (
        "synthetic traffic on fat trees, meshes and tori",
        "",
        "synthetic-fat-tree synthetic-mesh synthetic-torus",
        "network",
        "BookSim",
        "peer",
    ),
    ("schedules of periodic I/O", "", "io_application", "io_scheduler", "Aupy", "peer"),
)
#: A row names its size as "on 8 nodes", or with the ranks of each node as "on 8x4".
_NODES = re.compile(r" on (\d+)(?:x\d| node)")
#: Such a subject says nothing about the network of a machine.
_ONE_NODE = re.compile(r"within a |one \w+ node")
COMPARISONS = [Comparison(*row) for row in _ROWS]


def summary(folder: Path) -> str:
    """The text of accuracy.json, from the figures that are stored in ``folder``."""
    families = {one.family for one in COMPARISONS}
    stored = {family: validation_page.load(folder, family) for family in families}
    entries = (_entry(one, stored[one.family]) for one in COMPARISONS)
    lines = ",\n".join(json.dumps(entry) for entry in entries if entry)
    return f'{{"format": {accuracy.FORMAT}, "comparisons": [\n{lines}\n]}}\n'


def _entry(comparison: Comparison, stored: list[Row]) -> dict[str, Any] | None:
    rows = [
        row
        for row in stored
        if row.evidence == comparison.evidence
        and re.match(comparison.pattern, f"{row.source}: {row.name}")
    ]
    if not rows:
        return None
    predicted = [row for row in rows if not row.calibrated]
    errors = [row.error for row in predicted]
    nodes = [int(found[1]) for row in predicted if (found := _NODES.search(row.name))]
    return {
        "subject": comparison.subject,
        "preset": comparison.preset,
        "signs": comparison.signs.split(),
        "evidence": comparison.evidence,
        "spans_nodes": not _ONE_NODE.search(comparison.subject),
        "calibrated": len(rows) - len(predicted),
        "predicted": len(predicted),
        "median_error": round(median(map(abs, errors)), 4) if errors else None,
        "worst_error": round(worst_error(predicted), 4) if errors else None,
        "most_nodes": max(nodes, default=None) if len(nodes) == len(predicted) else None,
        "has_averages": any("error" in row.name for row in predicted),
    }


def update_source_tree(folder: Path) -> None:
    """If ``folder`` is the docs of Orrery's source, the package beside it gets their figures."""
    packaged = folder.resolve().parent / "python/orrery" / accuracy.FILE.name
    if folder.resolve().name == "docs" and packaged.exists():
        write_whole(packaged, summary(folder))
