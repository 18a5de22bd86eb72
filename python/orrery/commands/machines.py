# SPDX-License-Identifier: BSD-3-Clause
"""List the presets of machines, or print one as a whole machine file.

Save the output, edit it, and give it to a config as --machine FILE.toml.
"""

from collections.abc import Sequence

from orrery import machine_file
from orrery.commands.elements import parameter_table
from orrery.config import Parser
from orrery.textfiles import markdown_table

_OPENING = """\
<!-- Generated: orrery machines --keys -->

# The keys of a machine file

[Machine files](../machine_file.md) explains the format, and the keys `format`, `title` and `base`
that stand above the first table. A default below applies where neither the file nor its bases give
the key. The KNL's `part` and the GPUs' `model` bring defaults of their own, which
`orrery machines NAME` shows."""


def reference() -> str:
    """A page with the keys of each table of a machine file."""
    parts = [_OPENING]
    for part in machine_file.PARTS:
        parts += [f"## [{part}]", parameter_table("Key", machine_file.declared(part).values())]
    return "\n\n".join(parts)


def _row(machine: machine_file.MachineFile) -> list[object]:
    kind, gpu_node = machine.value("node", "kind"), machine.part("gpu_node")
    gpus = gpu_node and f"{len(gpu_node['pcie_paths'])} {gpu_node['model']}"
    if gpus and kind != "gpu":
        gpus += ", for jobs that ask for GPU nodes"
    nics = machine.value("node", "nics")
    if kind == "gpu" and "nics" not in machine.part("node"):
        nics = "as many as a job uses"
    return [machine.name, machine.title, kind, machine.value("node", "cores"), nics, gpus or None]


def main(arguments: Sequence[str]) -> None:
    parser = Parser(prog="orrery machines", description=__doc__)
    parser.add_argument("name", nargs="?", metavar="NAME|FILE.toml", help="Print this machine.")
    parser.add_argument(
        "--set", action="append", metavar="PART.NAME=VALUE", help="Change a figure in the output."
    )
    parser.add_argument(
        "--keys", action="store_true", help="List every key of a machine file, with its meaning."
    )
    options = parser.parse(arguments)
    if options.keys and options.name is not None:
        parser.error("--keys lists the keys of all machines, so it takes no name")
    if options.name is not None:
        print(machine_file.load(options.name).with_settings(options.set or []).whole_file())
        return
    options.refuse("the name of a machine", "set")
    if options.keys:
        print(reference())
        return
    rows = [_row(machine_file.load(name)) for name in machine_file.preset_names()]
    print(markdown_table(("Preset", "Machine", "Kind of node", "Cores", "NICs", "GPUs"), rows))
