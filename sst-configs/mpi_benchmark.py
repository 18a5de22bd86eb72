# SPDX-License-Identifier: BSD-3-Clause
"""Times one MPI operation, as IMB, OSU and HPCC do: by default a ping-pong of 8 bytes.

sst sst-configs/mpi_benchmark.py -- --machine lumi --op allreduce --nodes 16 --size 8B,64KiB
"""

from orrery import Config, System, dragonfly, workload
from orrery.workload.benchmark import NAME, Benchmark

config = Config(__doc__)
config.add_parameters(NAME, ["op", "nodes", "size", "algorithm", "iterations"], "the benchmark")
workload.add_options(config)
options = config.parse()
assert options.hardware

benchmark = Benchmark.of(vars(options))
for name in benchmark.mpi():
    options.refuse("another config, since here --op and --algorithm decide it", name)
job = benchmark.trace()
system = System(options)
network = dragonfly.Network(system, **workload.network_params(options, [job]))
placed = workload.Workload(
    system, network, [job], **benchmark.params(workload.params_from(options))
)
benchmark.check(placed.placement[0])
benchmark.report(system)
system.headline += benchmark.headline(options.hardware.title)
system.run()
