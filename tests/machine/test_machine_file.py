# SPDX-License-Identifier: BSD-3-Clause
"""Machine files, --machine, --set and orrery machines."""

import tomllib
from pathlib import Path

import pytest

from orrery import InputError, System, machine_file, units
from support import orrery, refusal, simulate

SMALL = {"ranks": 8, "iterations": 1, "sample_one_in": 0}


def write(text, name="mine.toml"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text)
    return name


@pytest.mark.parametrize("name", machine_file.preset_names())
def test_a_preset_prints_as_a_whole_file_that_is_the_same_machine(name):
    assert f"| {name} |" in orrery("machines").stdout
    text = orrery("machines", name).stdout
    assert "base" not in tomllib.loads(text)
    copy, preset = machine_file.load(write(text)), machine_file.load(name)
    assert {**copy.resolved(), "name": name} == preset.resolved()
    assert copy.sources["network.host_bandwidth"] == preset.sources["network.host_bandwidth"]
    # Loading by its path checks the preset itself, as it would a user's file.
    assert machine_file.load(machine_file.PRESET_DIR / f"{name}.toml").parts == preset.parts


def test_a_file_an_option_and_set_say_the_same():
    name = write('base = "cori"\n[network]\nnic_latency = "2us"\n[mpi]\neager_limit = "1MB"\n')
    runs = [
        simulate("skeleton", **SMALL, machine=name),
        simulate("skeleton", **SMALL, nic_latency="2us", eager_limit="1MB"),
        simulate("skeleton", **SMALL, set="network.nic_latency=2us", eager_limit="1MB"),
    ]
    for run in runs:
        assert run.metrics == runs[0].metrics
        machine = run.results["machine"]
        assert machine["network"]["nic_latency"] == "2us"
        assert machine["network"]["host_bandwidth"] == "10.2GB/s"
        assert (machine["mpi"]["eager_limit"], machine["mpi"]["send_overhead"]) == ("1MB", "200ns")
    assert runs[0].metrics["runtime_s"] != simulate("skeleton", **SMALL).metrics["runtime_s"]
    typed = simulate("skeleton", **SMALL, machine=name, nic_latency="1us")
    assert typed.results["machine"]["network"]["nic_latency"] == "1us"


def test_a_base_may_be_a_file_beside_it_and_keys_may_have_any_case():
    write('base = "archer"\n[node]\nnics = 2\n', "site/first.toml")
    name = write(
        '\ufeffBase = "first.toml"\r\n[Network]\r\nShape = "2,4,2,9"\r\n', "site/second.toml"
    )
    run = simulate("skeleton", **SMALL, machine=name)
    assert run.metrics["nodes"] == 72
    assert run.tables["mpi_ranks"]["node"] == list(range(0, 16, 2))


def test_a_whole_number_may_have_a_point_or_an_exponent():
    name = write('base = "cori"\n[node]\nnics = 2.0\n')
    node = simulate("skeleton", **SMALL, machine=name, set="node.cores=1e1").results["machine"][
        "node"
    ]
    assert (node["nics"], node["cores"]) == ("2", "10")


def test_archer_has_its_size_and_no_knl_nodes():
    assert simulate("skeleton", **SMALL, machine="archer").metrics["nodes"] == 13 * 384
    assert "ARCHER has none" in refusal("run", "knl_stencil", "--machine", "archer")


def test_the_gpu_and_knl_configs_take_a_machine():
    name = write('base = "dgx1"\n[nvlink]\nbandwidth = "10GB/s"\n[knl]\npart = "7230"\n')
    by_file = simulate("gpu_collective", size="16MiB", machine=name)
    by_option = simulate("gpu_collective", size="16MiB", nvlink_bandwidth="10GB/s")
    assert by_file.metrics == by_option.metrics
    assert by_file.results["machine"]["nvlink"]["bandwidth"] == "10GB/s"
    short = {"window": 2000, "threads": 4}
    run = simulate("knl_stream", machine=name, **short)
    assert run.metrics == simulate("knl_stream", part="7230", **short).metrics
    assert run.results["machine"]["knl"]["cores"] == "64"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (
            '[network]\nnic_latncy = "1us"',
            "network has no key 'nic_latncy'; did you mean 'nic_latency'?",
        ),
        ('[netwrk]\nshape = "1,2,1,3"', "no part 'netwrk'; did you mean 'network'?"),
        ('[mpi]\nnic_latency = "1us"', "There is also network.nic_latency"),
        ('nic_latency = "1us"', "did you mean network.nic_latency?"),
        ('[network]\nnic_latency = "1GB"', "network.nic_latency is '1GB', but must be a time"),
        ("[network]\npacket_size = 2048", "must be a size with its unit"),
        ("[network]\nnic_latency = 1us", "is not valid TOML"),
        ('[node]\nbase = "cori"', "put it above the first table"),
        ('[node]\nkind = "gpu"', "needs a table [gpu_node]"),
        ("[node]\nnics = 0", "from 1 to 128"),
        ('[gpu_node]\npreset = "dgx3"', "did you mean 'dgx"),
        ('[gpu_node]\nnvlinks = [[0, "a"]]', "list of lists of whole numbers"),
        ('base = "corri"', "there is no preset 'corri'"),
        ('base = "mine.toml"', "in a circle"),
        ("[gpu_node]\npreset = 5", "gpu_node.preset is '5'"),
        ("format = 2", "has format 2"),
        ("", "is empty"),
    ],
)
def test_a_mistake_is_refused_with_the_file(text, words):
    with pytest.raises(InputError) as error:
        machine_file.load(write(text))
    assert "mine.toml" in str(error.value)
    assert words in str(error.value)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("skeleton --set network.nic_latncy=1us", "did you mean 'nic_latency'?"),
        ("skeleton --set nic_latency", "must be PART.NAME=VALUE"),
        ("skeleton --set network.nic_latency=1us --nic-latency 2us", "set twice"),
        ("skeleton --set knl.memory=flat", "--set has no effect"),
        ("skeleton --set mpi.bcast_algorithm=binomial", "calls bcast, for mpi.bcast_algorithm"),
        ("skeleton --machine absent.toml", "cannot read absent.toml"),
        ("skeleton --machine archer --set node.kind=knl", "needs a table [knl]"),
        ("interference --priority on --set network.class_shares=3,1", "needs --priority off"),
        ("knl_stream --machine archer", "ARCHER has no KNL nodes"),
        ("gpu_copy --set nccl.library=nccl1", "--set has no effect"),
        ("gpu_copy --node gx8 --set gpu_node.preset=dgx2", "a run without --node"),
        ("gpu_copy --set gpu_node.nvlinks=[[0,9,1]]", "must be below 8"),
        ("gpu_cluster --nics 2 --set node.nics=1", "node.nics is 1, but a job uses 2"),
    ],
)
def test_a_wrong_or_idle_setting_is_refused(arguments, words):
    assert words in refusal("run", *arguments.split(), "--engine", "builtin")


def test_a_machine_takes_the_options_of_its_config():
    config = write(
        """from orrery import Config, System, dragonfly, workload
from orrery.machine import Machine, MpiJob
config = Config(None)
dragonfly.add_options(config, ["routing"])
system = System(config.parse())
Machine(system, [MpiJob(workload.skeleton(workload.skeletons.halo, 2))])
system.run()""",
        "mine.py",
    )
    machine = simulate(
        Path(config).resolve(), machine="archer", set="mpi.send_overhead=1ms"
    ).results["machine"]
    assert (machine["name"], machine["mpi"]["send_overhead"]) == ("archer", "1ms")
    machine = simulate(Path(config).resolve(), machine="dgx1", set="gpu_node.preset=dgx2").results[
        "machine"
    ]
    assert machine["gpu_node"]["title"] == "DGX-2 (V100)"


def test_a_configs_own_default_replaces_only_an_inherited_figure():
    def packet_size(machine):
        run = simulate(
            "gpu_cluster", network="resnet/1", batch=16, nodes=2, curve=False, machine=machine
        )
        return run.results["machine"]["network"]["packet_size"]

    own = write('base = "dgx1"\n[network]\npacket_size = "4KiB"')
    assert [packet_size(name) for name in ("DGX1", "dgx1-v100", own)] == ["32KiB", "32KiB", "4KiB"]


def test_a_figure_of_the_file_that_a_run_does_not_use_is_no_mistake():
    name = write(
        'base = "cori"\n[mpi]\nbcast_algorithm = "binomial"\n[network]\nbias = "3"\nrouting = "min"'
    )
    assert simulate("skeleton", **SMALL, machine=name).metrics["runtime_s"] > 0


@pytest.mark.parametrize(
    "text", ["1.5ms", "2 h", "3min", "1d", "1e-3s", ".5us", "1ks", "7", "1S", "1 m s", "+1s", "1hs"]
)
def test_python_and_the_elements_read_a_quantity_alike(text):
    system = System()
    batch = system.add(
        "batch", "batch", {"jobs": [{"nodes": [0], "programs": ["end"], "start": text}]}
    )
    system.link((batch, "nodes0"), (system.add("node", "node"), "batch"), "1us")
    if (seconds := units.quantity(text, "s")) is None:
        with pytest.raises(InputError, match="must be a time with its unit"):
            system.run_aside()
    else:
        assert system.run_aside().metrics["job0_start_s"] == pytest.approx(seconds, rel=1e-12)


def test_the_list_of_presets_has_their_cores_nics_and_gpus():
    listed = orrery("machines").stdout
    assert "| selene | Selene | gpu | 128 | 8 | 8 a100-80gb |" in listed
    assert "| archer | ARCHER | cpu | 24 | 1 |  |" in listed


def test_the_rails_follow_the_number_of_nics_unless_they_are_set():
    def rails(name, *settings):
        return int(machine_file.load(name).with_settings(settings).value("network", "rails"))

    assert rails("selene", "node.nics=4") == 4
    assert rails("selene", "node.nics=4", "network.rails=2") == 2
    assert rails("dgx1", "node.nics=4") == 1
    run = simulate("llm_training", set="node.nics=4")
    assert run.results["machine"]["network"]["rails"] == "4"


def test_a_file_with_fewer_nics_is_told_to_place_them():
    name = write('base = "selene"\n[node]\nnics = 4')
    assert "lists 8; list 4 GPUs there" in refusal("run", "llm_training", "--machine", name)


def test_training_on_a_machine_without_gpus_says_whose_it_borrows():
    model = "--machine=cori --gpus=2 --layers=2 --global-batch=2 --hidden=256 --heads=4"
    for command in ("run llm_training --engine=builtin --no-report", "plan"):
        done = orrery(*command.split(), *model.split())
        assert (done.stdout + done.stderr).count("The real cori has no GPUs") == 1
