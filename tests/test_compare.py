# SPDX-License-Identifier: BSD-3-Clause
"""`orrery compare`, in a terminal and in a browser."""

import re
from pathlib import Path

from orrery import System, gpu_node
from orrery.units import readable_time
from support import orrery, refusal, simulate


def copy(**options):
    return simulate("gpu_copy", size="1MiB", min_size="256KiB", gpus=2, **options)


def rows(*arguments):
    lines = orrery("compare", *arguments, "--no-report").stdout.splitlines()
    return [re.split(r"\s{2,}", line.strip()) for line in lines]


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_it_prints_what_differs_and_only_that():
    a, b = (simulate("gpu_collective", size="1MiB", gpus=gpus) for gpus in (4, 2))
    printed = rows(a.folder, b.folder)
    assert printed[3] == [f"Time of A: {readable_time(a.metrics['time_s'])}"]
    assert ["--gpus", "4", "2"] in printed
    assert ["gpu_collective_test.gpus", "4", "2"] in printed
    assert ["gpu_count", "4", "2", "-50.0%"] in printed
    assert not {"--size", "gpu.flop_rate", "gpu_wrong_bytes"} & {row[0] for row in printed}
    assert ["gpu_wrong_bytes", "0", "0", "B"] in rows(a.folder, b.folder, "--all")
    assert rows(a.folder, a.folder / "results.json").count(["None."]) == 3


def test_it_finds_one_component_a_late_line_and_a_last_digit():
    for name, rate, last in (("a", "20GB/s", 1), ("b", "20.00001GB/s", 2)):
        system = System()
        layers = [gpu_node.Layer(f"layer {n}", 1e6, 1, 1, 1e5) for n in (*range(9), last)]
        node = gpu_node.Node(system, gpu_node.MACHINES["dgx1"])
        node.train(layers=gpu_node.layers_text(layers), gpus=2, curve=False)
        system.components["node.nvlink.gpu0_gpu1"].params["bandwidth"] = rate
        system.run(name)
    printed = {row[0]: row[1:] for row in rows("a", "b")}
    assert printed["gpu_nvlink.bandwidth"] == ["20GB/s", "20.00001GB/s", "in node.nvlink.gpu0_gpu1"]
    for text, last in zip(printed["gpu_trainer.layers"], ("layer 1", "layer 2"), strict=True):
        assert last in text
    assert printed["time_s"][0] != printed["time_s"][1]


def test_it_changes_no_file_and_overwrites_none():
    a, b = copy(), simulate("periodic_io")
    (a.folder / "gpu_timeline.json").write_text("edited")
    before = files()
    pages = [orrery("compare", a.folder, b.folder).stdout.split("Report: ")[1] for _ in range(2)]
    after = files()
    for page in pages:
        del after[Path(page.strip())]
    assert after == before
    for taken in (pages[0].strip(), a.folder):
        assert "exists already" in refusal("compare", a.folder, b.folder, "--out", taken)
    assert "holds no finished run" in refusal("compare", a.folder, "nowhere")


def test_figures_stand_side_by_side_on_one_scale_and_text_stays_text(open_report):
    name = "<img src=x onerror=alert(1)>"
    a, b = copy(node="gx8"), copy()
    orrery("compare", a.folder.rename(name), b.folder, "--out", "new folder/é.html")
    page = open_report(Path("new folder/é.html"))
    assert name in page.inner_text("main")
    maps, curves = (
        page.locator(".pair:has(figure)").nth(index).locator("figure > div") for index in (1, 2)
    )
    left, right = (plot.bounding_box() for plot in maps.all())
    assert left["y"] == right["y"]
    assert left["x"] + left["width"] <= right["x"]
    fastest = max(b.tables["gpu_copies"]["bandwidth_gb_s"])
    assert len(set(maps.evaluate_all("plots => plots.map(plot => plot.data[0].zmax)"))) == 1
    first, second = curves.evaluate_all("plots => plots.map(plot => plot.layout.yaxis.range[1])")
    assert first == second > fastest
    page.set_viewport_size({"width": 400, "height": 900})
    page.wait_for_function("document.documentElement.scrollWidth == 400")
    above, below = (plot.bounding_box() for plot in maps.all())
    assert above["y"] + above["height"] <= below["y"]
