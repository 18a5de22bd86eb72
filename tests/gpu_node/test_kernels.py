# SPDX-License-Identifier: BSD-3-Clause
"""Kernels that have a shape, and the networks that are made of them."""

import tempfile

import pytest

from orrery import InputError, Run, System, workload
from orrery.gpu_node import Convolution, attention, gemm, kernel_times, layers_text, network_named
from orrery.gpu_node.layers import layers_of
from orrery.machine import Machine, MpiJob
from support import refusal, simulate

#: Nothing but arithmetic takes time on this GPU.
IDEAL = {
    "flop_rate": "1TFLOP/s",
    "multiprocessors": 10,
    "tile_efficiency": 1,
    "tile_bytes_per_flop": 1e6,
    "memory_bandwidth": "1e18B/s",
    "tile_latency": "0s",
}


def seconds(kernel, model="p100", **changes):
    return kernel_times(model, [kernel], **changes)[0]


def test_one_tile_too_many_costs_a_whole_wave():
    wave = 2 * 160 * 16 * 32 / 1e12
    assert seconds(gemm(160, 16, 32), **IDEAL) == pytest.approx(wave, rel=1e-4)
    assert seconds(gemm(161, 16, 32), **IDEAL) == pytest.approx(2 * wave, rel=1e-4)
    assert seconds(gemm(16, 16, 32, count=11), **IDEAL) == pytest.approx(2 * wave, rel=1e-4)


def test_a_deep_product_is_split_over_the_multiprocessors():
    assert seconds(gemm(16, 16, 2**20), **IDEAL) == pytest.approx(2 * 256 * 2**20 / 1e12, rel=0.02)


def test_a_skinny_product_takes_the_time_of_its_memory():
    assert seconds(gemm(1, 16384, 16384, "bf16"), "h100") == pytest.approx(
        2 * 16384**2 / 2730e9, rel=0.03
    )


@pytest.mark.parametrize(
    ("model", "data_type", "peak"),
    [
        ("p100", "fp64", 5.3),
        ("p100", "tf32", 10.6),
        ("a100", "fp32", 19.5),
        ("a100", "bf16", 312),
        ("h100", "fp16", 989),
        ("h100", "fp8", 1979),
    ],
)
def test_each_type_of_data_has_the_peak_of_the_data_sheet(model, data_type, peak):
    taken = seconds({"flop": 1e12, "data_type": data_type}, model)
    assert 1 / taken == pytest.approx(peak, rel=0.002)


def test_winograd_needs_a_quarter_of_the_multiplications_but_takes_no_stride():
    direct = 2 * 10 * 16 * 16 * 9 * 64 * 64 / 1e12
    for stride, share in ((1, 0.25), (2, 1)):
        shape = Convolution(64, 64, 16 * stride, 16 * stride, 3, 3, 16, 16, stride)
        assert seconds(shape.kernel(10), **IDEAL) == pytest.approx(share * direct, rel=0.01)


def test_the_gradient_of_a_strided_convolution_skips_the_terms_that_are_zero():
    shape = Convolution(2, 64, 64, 64, 4, 4, 32, 32, stride=2)
    forward = 2 * 10 * 32 * 32 * 16 * 2 * 64 / 1e12
    assert seconds(shape.kernel(10, "inputs"), **IDEAL) == pytest.approx(forward, rel=0.01)


def test_attention_of_one_query_reads_all_its_keys_and_values():
    taken = seconds(attention(4096, 1, 8192, 128, version=3), "h100")
    assert taken == pytest.approx(2 * 4096 * 8192 * 128 * 2 / 2730e9, rel=0.01)


@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        (gemm(1, 1, 1, "fp8"), "fp8, which this GPU lacks"),
        (gemm(0, 1, 1), "m is"),
        (gemm(1, 1, 1, "int4"), "data_type"),
        ({**gemm(1, 1, 1), "flop": 1}, "flop"),
        (Convolution(8, 8, 56, 56, 3, 3).kernel(1), "output_height is 1, but .* 54 to 58"),
        (Convolution(3, 4, groups=2).kernel(1), "3 channels do not divide into 2 groups"),
    ],
)
def test_a_kernel_that_cannot_run_is_refused_by_its_cause(kernel, words):
    with pytest.raises(InputError, match=words):
        seconds(kernel)


def test_a_skeletons_product_takes_the_models_time():
    def main(world):
        world.gemm(8192, 8192, 8192, "bf16")

    system = System()
    Machine(system, [MpiJob(workload.skeleton(main, 1), node_kind="gpu")], "dgx-a100")
    run = Run(system.run(tempfile.mkdtemp(dir=".")))
    alone = seconds(gemm(8192, 8192, 8192, "bf16"), "a100")
    assert alone < run.metrics["runtime_s"] < alone + 20e-6


# The counts are those of the papers: He et al. give multiply-adds, and the parameters are those of
# the published weights.
@pytest.mark.parametrize(
    ("name", "parameters", "multiply_adds"),
    [("VGG16", 138.36e6, 15.5e9), ("ResNet-50", 25.56e6, 3.8e9), ("resnet152", 60.19e6, 11.3e9)],
)
def test_the_networks_have_their_published_sizes(name, parameters, multiply_adds):
    layers = network_named(name)
    assert sum(one.parameters for one in layers) == pytest.approx(parameters, rel=0.002)
    products = sum(one.flop for one in layers if one.shape) / 2
    assert products == pytest.approx(multiply_adds, rel=0.02)
    assert layers_of(layers_text(layers)) == layers


def test_a_frameworks_time_comes_before_each_kernel_and_shows_as_the_limit():
    given = {"network": "resnet/1", "gpus": 1}
    bare, slow = (simulate("gpu_training", framework_time=time, **given) for time in ("0s", "1s"))
    kernels = 2 * (len(network_named("resnet/1")) - 1) + 1
    assert slow.metrics["time_s"] - bare.metrics["time_s"] == pytest.approx(kernels, abs=1e-3)
    assert "Limited by the host's own work" in "".join(slow.results["notes"])


def test_the_latency_of_small_products_is_a_limit_of_its_own():
    run = simulate(
        "gpu_training", network="googlenet", node="dgx-a100", gpus=1, batch=1, call_time="1ns"
    )
    assert "Limited by gpu.tile_latency" in "".join(run.results["notes"])


def test_training_uses_the_tensor_cores_unless_told_otherwise():
    def rate(**options):
        given = {"network": "vgg16", "node": "dgx-a100", "gpus": 1, "batch": 64, **options}
        return simulate("gpu_training", **given).metrics["gpu_iterations_per_s"]

    assert rate(value_size="2B") > 1.5 * rate() > 1.5**2 * rate(data_type="fp32")
    assert "fp8, which this GPU lacks" in refusal("run", "gpu_training", "--data-type", "fp8")


def test_flash_attention_reaches_the_shares_of_the_peak_that_dao_found():
    def share(way, products):
        kernel = attention(2048, 4096, 4096, 128, way)
        return products * 2 * 2048 * 4096**2 * 128 / seconds(kernel, "a100-80gb") / 312e12

    assert share("forward", 2) == pytest.approx(0.73, abs=0.04)
    assert share("backward", 5) == pytest.approx(0.63, abs=0.04)


def test_only_a_long_product_loses_its_boost():
    def loss(kernel):
        return seconds(kernel, "h100") / seconds(kernel, "h100", sustained_clock=1)

    assert loss(gemm(4096, 4096, 4096, "bf16")) == 1
    assert loss(gemm(65536, 65536, 65536, "bf16")) == pytest.approx(1 / 0.86, rel=0.01)
