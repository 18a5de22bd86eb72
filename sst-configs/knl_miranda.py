# SPDX-License-Identifier: BSD-3-Clause
"""Miranda's STREAM triad through memHierarchy's caches, on KNL's memory: by default in flat DDR.

sst sst-configs/knl_miranda.py -- --place mcdram
sst sst-configs/knl_miranda.py -- --memory cache
"""
# Needs: miranda memHierarchy orrery_mem_hierarchy

from orrery import Config, InputError, System
from orrery.adapters import mem_hierarchy
from orrery.sst_graph import sst_module
from orrery.textfiles import counted

LINE_BYTES = 64
SHARED_WITH_THE_NODE = ["memory", "cache_share", "ddr_capacity", "mcdram_capacity"]

config = Config(__doc__)
config.add_parameters("knl_node", SHARED_WITH_THE_NODE)
options_section = config.section("options")
for name, settings, meaning in (
    ("--place", {"default": "ddr"}, "The arrays lie in ddr or mcdram, or interleave."),
    ("--tiles", {"default": 34, "type": int}, "This many Miranda CPUs run, each with a cache."),
    ("--lines", {"default": 256, "type": int}, "Each tile works on this many lines of each array."),
):
    options_section.add_argument(name, **settings, help=f"{meaning} Default: %(default)s.")
options_section.add_argument("--cold", action="store_true", help="Start with MCDRAM's cache empty.")
options = config.parse()
if min(options.tiles, options.lines) < 1:
    raise InputError("--tiles and --lines must be at least 1")
has_cache = options.memory.lower() != "flat"
if not has_cache:
    options.refuse("cache or hybrid memory", "cold")
if options.memory.lower() != "hybrid":
    options.refuse("hybrid memory", "cache_share")

sst = sst_module()
array_bytes = options.lines * LINE_BYTES
bus = sst.Component("bus", "memHierarchy.Bus")
bus.addParams({"bus_frequency": "1.4GHz", "drain_bus": True})

for tile in range(options.tiles):
    cpu = sst.Component(f"cpu{tile}", "miranda.BaseCPU")
    cpu.addParams({"clock": "1.4GHz", "pagesize": 2**30, "pagecount": 1024})
    cpu.addParams({"maxloadmemreqpending": 32, "maxstorememreqpending": 16})  # A tile's 48 misses.
    starts = {f"start_{name}": (3 * tile + index) * array_bytes for index, name in enumerate("abc")}
    generator = cpu.setSubComponent("generator", "miranda.STREAMBenchGenerator")
    generator.addParams({"n": options.lines, "operandwidth": LINE_BYTES, **starts})

    # Small, so that even a short run writes its results back.
    cache = sst.Component(f"cache{tile}", "memHierarchy.Cache")
    cache.addParams({"L1": True, "cache_size": "4KiB", "associativity": 64})
    cache.addParams({"cache_frequency": "1.4GHz", "access_latency_cycles": 4})
    sst.Link(f"cpu{tile}").connect((cpu, "cache_link", "1ns"), (cache, "highlink", "1ns"))
    sst.Link(f"bus{tile}").connect((cache, "lowlink", "10ns"), (bus, f"highlink{tile}", "10ns"))

controller = sst.Component("controller", "memHierarchy.MemController")
controller.addParams({"clock": "1.4GHz", "backing": "none", "verbose": 0})
sst.Link("memory").connect((bus, "lowlink0", "1ns"), (controller, "highlink", "1ns"))

# All that is above is stock SST. This is the change.
system = System(options)
tiles = counted(options.tiles, "tile")
system.headline.append(f"Miranda's triad on {tiles}, in {options.memory} mode")
mem_hierarchy.set_backend(
    controller,
    system,
    place=options.place,
    warm_size=f"{3 * options.tiles * array_bytes}B" if has_cache and not options.cold else None,
    **{name: getattr(options, name) for name in SHARED_WITH_THE_NODE},
)
