# SPDX-License-Identifier: BSD-3-Clause
"""Store a Chakra execution trace as a trace, to replay it many times."""

from collections.abc import Sequence
from pathlib import Path

from orrery.config import Parser
from orrery.errors import InputError
from orrery.workload.graphs import chakra_files
from orrery.workload.graphs.chakra import import_chakra


def main(arguments: Sequence[str]) -> None:
    parser = Parser(prog="orrery import-chakra", description=__doc__)
    parser.add_argument(
        "path",
        type=Path,
        metavar="PATH",
        help="Read the files PREFIX.RANK.et in this folder or tar archive, or those with this "
        "prefix, or this one file. They may be gzipped.",
    )
    parser.add_argument(
        "--out", type=Path, required=True, metavar="DIR", help="Store the trace in this new folder."
    )
    parser.add_argument(
        "--ranks",
        type=int,
        metavar="N",
        help="This many ranks repeat the one rank's file, as in data-parallel training.",
    )
    parser.add_argument(
        "--kernel-times",
        choices=("recorded", "modelled"),
        default="recorded",
        help="A GPU's node that has both a duration and num_ops or tensor_size takes the recorded "
        "duration, or is timed by the model of the machine's GPU. Default: recorded.",
    )
    parser.add_argument(
        "--data-type",
        choices=("fp64", "fp32", "tf32", "fp16", "bf16", "fp8"),
        help="The operations that num_ops counts have this type. Default: fp16.",
    )
    options = parser.parse_args(arguments)
    path = options.path
    files = [path] if path.is_file() else chakra_files.find(path)
    if not files:
        raise InputError(f"{path} is no file, no folder with .et files, and no prefix of any")
    is_modelled = options.kernel_times == "modelled"
    trace = import_chakra(files, options.out, options.ranks, is_modelled, options.data_type)
    print(trace.summary(options.out))
