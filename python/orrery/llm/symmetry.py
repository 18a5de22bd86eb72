# SPDX-License-Identifier: BSD-3-Clause
"""Chooses the replicas that are simulated in full.

Replicas on equal GPUs, whose messages do not meet, take equally long. Then the step of one is that
of all, and the others need only take part when the gradients are summed.
"""

import math

from orrery.batch import NodeType
from orrery.llm.layout import Layout
from orrery.llm.operations import Blocks
from orrery.llm.timing import Timer


def in_full(layout: Layout, node: NodeType, timer: Timer | None) -> set[int]:
    """Returns the ranks that run in full, counted within a stage.

    They are those of its first nodes, and of any node that has a slow GPU.
    """
    each = layout.gpus // layout.pipeline_parallel
    unit = math.lcm(node.gpus, layout.span("expert"))
    operations = (operation for block in Blocks(layout).all() for operation in block)
    if timer is None or not node.is_alone_on_even_network or each % unit or layout.sums_always:
        return set(range(each))
    if layout.pipeline_parallel == 1 and all(timer.is_local(layout, one) for one in operations):
        return set(range(each))
    firsts = {0, *(gpu % each // unit * unit for gpu in node.devices.slowdowns)}
    return {first + place for first in firsts for place in range(unit)}
