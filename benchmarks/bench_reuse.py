# SPDX-License-Identifier: BSD-3-Clause
"""Reuse profiles from small inputs, against Callgrind's exact caches and this host's run times.

It needs an x86-64 Linux host with cc, objdump and Valgrind. The host's figures come from
microbenchmarks, and none from the three kernels.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from measure import measure

from orrery import machine_file
from orrery.reuse.extrapolation import extrapolate
from orrery.reuse.making import make_profile
from orrery.reuse.processor import Node
from orrery.reuse.timing import predict
from orrery.textfiles import markdown_table
from orrery.units import readable_time

#: The traced sizes are those of the paper's Table 2 and Figure 4.
TRACED = {
    "stream": (10000, 20000, 30000, 40000),
    "matmul": (10, 12, 15, 17, 20, 25),
    "black_scholes": (16, 32, 64, 128),
}
HEADINGS = ("Kernel", "Size", "L1", "L2", "L3", "Measured", "Predicted", "Equation 4 alone")
_LINE = 64
_PROCESSES = 7
#: A cache has its bytes and its ways.
Caches = list[tuple[int, int]]


def host_caches() -> Caches:
    def read(folder: Path, name: str) -> str:
        return (folder / name).read_text().strip()

    folders = sorted(Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"))
    return [
        (int(read(one, "size").removesuffix("K")) * 1024, int(read(one, "ways_of_associativity")))
        for one in folders
        if read(one, "type") != "Instruction"
    ][:3]


def compiled(name: str, folder: Path, level: str) -> Path:
    source = Path(__file__).with_name(f"{name}.c")
    # The copy is to stay a loop, since the C library chooses its own method by the size.
    flags = [f"-O{level}", "-fno-tree-loop-distribute-patterns", "-Wl,-z,now"]
    measure(["cc", *flags, "-o", folder / name, source, "-lm"])
    return folder / name


def host_file(folder: Path, caches: Caches, options: argparse.Namespace) -> str:
    command = [str(compiled("reuse_host", folder, "2")), *(str(size) for size, _ in caches)]
    runs = [dict(map(str.split, measure(command).output.splitlines())) for _ in range(3)]
    seconds = {name: min(float(run[name]) for run in runs) for name in runs[0]}
    cycles = {name: took / seconds["cycle"] for name, took in seconds.items()}
    figures = {
        "instructions_per_cycle": 1 / cycles["instruction"],
        "accesses_per_cycle": 1 / cycles["access"],
        "window": options.window,
        "float_cycles": cycles["float"],
        "divide_cycles": cycles["divide"],
        "divide_interval": cycles["divide_interval"],
        "parallel_misses": options.parallel_misses,
        **{f"l{n}_ways": ways for n, (_, ways) in enumerate(caches, start=1)},
        **{f"l{n}_cycles": cycles[f"l{n}"] for n in (1, 2, 3)},
        **{f"l{n}_bytes_per_cycle": _LINE / cycles[f"l{n}_line"] for n in (2, 3)},
    }
    lines = [
        "[node]",
        f'cache_size = "{caches[2][0]}B"',
        f'memory_bandwidth = "{_LINE / seconds["memory_line"] / 1e9:.3g}GB/s"',
        "[cpu]",
        f'clock = "{1e-9 / seconds["cycle"]:.3g}GHz"',
        f'l1_size = "{caches[0][0]}B"',
        f'l2_size = "{caches[1][0]}B"',
        f'memory_latency = "{seconds["memory"] * 1e9:.3g}ns"',
        *(f"{name} = {value:.4g}" for name, value in figures.items()),
    ]
    return "\n".join(lines) + "\n"


def exact_hit_rates(command: list[str], caches: Caches, folder: Path) -> list[float]:
    """Callgrind has two levels, so each outer cache is put behind the L1 in turn."""
    l1, *outer = (f"{size},{ways},{_LINE}" for size, ways in caches)
    out, rates = folder / "callgrind.txt", {}
    for level, last in enumerate(outer, start=2):
        tool = ["--tool=callgrind", "--cache-sim=yes", f"--D1={l1}", f"--LL={last}"]
        own = [f"--toggle-collect={command[1]}", f"--callgrind-out-file={out}"]
        measure(["valgrind", *tool, *own, *command])
        lines = dict(line.partition(":")[::2] for line in out.read_text().splitlines())
        counts = dict(zip(lines["events"].split(), map(int, lines["totals"].split()), strict=False))
        for number, name in ((1, "D1m"), (level, "DLm")):
            misses = counts.get(name + "r", 0) + counts.get(name + "w", 0)
            rates[number] = 1 - misses / (counts["Dr"] + counts["Dw"])
    return list(rates.values())


def rows_of(
    kernel: str, program: Path, node: Node, caches: Caches, options: argparse.Namespace
) -> list[list[object]]:
    folder, profiles = program.parent, {}
    for size in TRACED[kernel]:
        lackey = ["--tool=lackey", "--trace-mem=yes", "--trace-redir=yes"]
        trace = folder / "trace.txt"
        measure(["valgrind", *lackey, f"--log-file={trace}", program, kernel, str(size), "1"])
        profiles[str(size)] = make_profile(trace, size, kernel, seed=options.seed)
    rows = []
    for growth in options.growth:
        size = round(growth * TRACED[kernel][-1])
        profile = extrapolate(profiles, size)
        found = predict(profile, node.processor(1, profile.lines * _LINE))
        command = [str(program), kernel, str(size)]
        exact = exact_hit_rates([*command, "1"], caches, folder)
        took = min(float(measure([*command, "15"]).output) for _ in range(_PROCESSES))
        rates = [f"{a:.1%} ({b:.1%})" for a, b in zip(found.hit_rates.values(), exact, strict=True)]
        times = [f"{t / took - 1:+.0%}" for t in (found.time_s, found.serial_time_s)]
        rows.append([kernel, size, *rates, readable_time(took), *times])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--kernels", nargs="+", choices=list(TRACED), default=list(TRACED))
    add(
        "--growth", nargs="+", type=float, default=[8], help="Multiples of the largest traced size."
    )
    add("--optimize", default="2", choices=list("0123"), help="The kernels' level of optimization.")
    add("--seed", type=int, default=1, help="It chooses the sample.")
    add("--window", type=int, default=256, help="The host's reorder buffer. Default: Zen 3's.")
    add("--parallel-misses", type=int, default=24, help="The host's. Default: Zen 3's.")
    options = parser.parse_args()
    if lacking := [tool for tool in ("cc", "objdump", "valgrind") if not shutil.which(tool)]:
        raise SystemExit(f"this benchmark needs {' and '.join(lacking)}")
    if len(caches := host_caches()) < 3:
        raise SystemExit("this benchmark needs a host with three levels of cache")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        text = host_file(folder, caches, options)
        (folder / "host.toml").write_text(text)
        print("This host as a machine file:\n\n" + text, flush=True)
        node = Node(machine_file.load(folder / "host.toml"), "cpu")
        program = compiled("reuse_kernels", folder, options.optimize)
        rows = [r for one in options.kernels for r in rows_of(one, program, node, caches, options)]
    print("Each predicted hit rate has the exact one beside it.\n")
    print(markdown_table(HEADINGS, rows))


if __name__ == "__main__":
    main()
