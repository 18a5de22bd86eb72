# SPDX-License-Identifier: BSD-3-Clause
"""Writes the programs of one training step."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from itertools import groupby, pairwise

from orrery.llm import memory
from orrery.llm.layout import Layout
from orrery.llm.lines import BESIDE, COMPUTE, Lines, fill_in
from orrery.llm.memory import Parameters
from orrery.llm.operations import VALUE, Block, Blocks, Collective, Operation, launches_of, moving
from orrery.llm.schedule import Pass, passes, rounds
from orrery.llm.timing import Timer, Times, fused
from orrery.program.trace import Trace, require_room

#: The replicas' collectives have one stream. Each way of the pipeline has one that sends, and the
#: next one that receives. Their latest operations have the requests of the same numbers.
_REPLICAS, _FORWARD, _BACKWARD = 3, 4, 6
#: The gathering of weights takes these two requests in turn, since it runs one layer ahead.
_GATHERS = (8, 9)

#: Each kernel of the update moves this many bytes for a parameter. It widens the gradients, takes
#: their norm, applies Adam, narrows the weights, and clears the gradients.
_UPDATE_BYTES = (6, 4, 28, 6, 2)


def update_of(layout: Layout, stage: int) -> Block:
    own = memory.owned(layout, memory.stage_parameters(layout, stage))
    return tuple(moving("optimizer", size * own) for size in _UPDATE_BYTES)


def of_replicas(layout: Layout, name: str, parameters: Parameters) -> list[Collective]:
    each = VALUE if name == "allgather" else layout.gradient_bytes
    return [
        Collective(name, group, each * count)
        for group, count in zip(("data", "expert_data"), parameters, strict=True)
        if count and layout.copies > (layout.expert_parallel if group == "expert_data" else 1)
    ]


def reduction_of(layout: Layout) -> str:
    return "allreduce" if layout.sharding == "none" else "reduce_scatter"


def most_launches(layout: Layout) -> int:
    """The busiest host launches this many kernels and collectives in the passes of a step."""
    blocks, stages = Blocks(layout), layout.pipeline_parallel
    of_part = {
        part: launches_of(forward + blocks.backward[part])
        for part, forward in blocks.forward.items()
    }
    of_chunk = [
        sum(of_part[part] for part in memory.parts_of(layout, chunk))
        for chunk in range(len(layout.chunks))
    ]
    return layout.micro_batches * max(sum(of_chunk[stage::stages]) for stage in range(stages))


def trace_of(name: str, layout: Layout, timer: Timer | None, in_full: Collection[int]) -> Trace:
    """Without a ``timer``, the programs have every kernel and collective.

    A rank whose place in its stage is not ``in_full`` uses the network only to meet the other
    replicas, so it runs ahead, and waits for the rest when the gradients are summed.
    """
    require_room(name, layout.gpus)
    lines, blocks = Lines(name, layout.gpus), Blocks(layout)
    each = layout.gpus // layout.pipeline_parallel
    whole = alone = cache(_Writer(lines, layout, blocks, timer).stage)
    if timer and len(in_full) < each:
        local = blocks.changed(lambda block: timer.without_network(layout, block))
        alone = cache(_Writer(lines, layout, local, timer).stage_alone)
    templates = [
        (whole if rank % each in in_full else alone)(rank // each) for rank in range(layout.gpus)
    ]
    require_room(name, layout.gpus, 4 * sum(map(len, templates)) // layout.gpus)
    fill_in(lines.trace, layout, templates)
    return lines.trace


class _Writer:
    def __init__(self, lines: Lines, layout: Layout, blocks: Blocks, timer: Timer | None) -> None:
        self.lines, self._layout, self._blocks, self._timer = lines, layout, blocks, timer
        self._round = cache(self._write_round)
        if timer:
            timer.measure((layout, block) for block in blocks.all())
            self._parts = cache(lambda block: list(timer.parts(layout, block)))

    def stage(self, stage: int) -> str:
        layout, lines = self._layout, self.lines
        order = list(rounds(layout, stage))
        lines.start()
        self._receive(order[0])
        start = lines.take()
        texts = [self._round(now, following) for now, following in pairwise([*order, ()])]
        self._finish(stage)
        period = 2 * layout.interleave * (layout.pipeline_parallel if layout.interleave > 1 else 1)
        return "".join([start, *_rolled(texts, period), lines.take()])

    def stage_alone(self, stage: int) -> str:
        """The passes between those that meet the other replicas become one timed kernel."""
        layout = self._layout
        self.lines.start()
        for meets, series in groupby(
            passes(layout, stage), lambda one: any(self._collectives_of(one))
        ):
            if meets:
                for one in series:
                    self._run_pass(one)
                continue
            times = [
                Times(*(count * value for value in part))
                for one, count in Counter(series).items()
                for block in (*self._blocks_of(one), self._received_by(one))
                for part in self._parts(block)
                if isinstance(part, Times)
            ]
            self.lines.run(layout, fused(layout, times))
        self._finish(stage)
        return self.lines.take()

    def _neighbour(self, one: Pass, is_next: bool) -> int | None:
        """Returns the stage that has the pass after this one, or the pass before it."""
        chunk = one.chunk + (1 if one.is_forward == is_next else -1)
        return (
            chunk % self._layout.pipeline_parallel
            if 0 <= chunk < len(self._layout.chunks)
            else None
        )

    def _message(self, one: Pass, sends: bool) -> int | None:
        """Returns the request of the send or the receive, if the pass has one."""
        if (peer := self._neighbour(one, sends)) is None:
            return None
        way, stream = ("forward", _FORWARD) if one.is_forward else ("backward", _BACKWARD)
        stream += not sends
        context = self.lines.context(
            f"pipeline's {'activations' if one.is_forward else 'gradients'}"
        )
        fields = f"{context} {{{way}}} {peer} {stream} {self._blocks.sent_bytes} on {stream}"
        self.lines.add(f"nccl_send {fields} after {COMPUTE}" if sends else f"nccl_recv {fields}")
        return stream

    def _receive(self, passes_of_round: Sequence[Pass]) -> None:
        for one in passes_of_round:
            self._message(one, False)

    def _write_round(self, own: Sequence[Pass], following: Sequence[Pass]) -> str:
        """With overlap, the next receive is posted at once, and nothing waits for the send."""
        layout, lines = self._layout, self.lines
        for one in own:
            if self._neighbour(one, False) is not None:
                lines.awaited.append((_FORWARD if one.is_forward else _BACKWARD) + 1)
            self._run_pass(one)
        if _REPLICAS in lines.awaited:
            lines.add(f"wait {lines.context('summing the gradients')} {_REPLICAS}")
        lines.awaited = []
        sent = [request for one in own if (request := self._message(one, True))]
        if layout.overlap:
            self._receive(following)
        lines.add(f"wait 0 {COMPUTE} {BESIDE}")
        if not layout.overlap:
            self._receive(following)
            if layout.pipeline_parallel > 1:
                requests = " ".join(map(str, [*sent, _FORWARD + 1, _BACKWARD + 1]))
                lines.add(f"wait {lines.context('the pipeline')} {requests}")
        return lines.take()

    def _run(self, blocks: Sequence[Block]) -> None:
        if self._timer:
            parts = (part for one in blocks for part in self._parts(one))
            self.lines.run(self._layout, fused(self._layout, parts))
        else:
            self.lines.run(self._layout, (operation for one in blocks for operation in one))

    def _parts_of(self, one: Pass) -> list[str]:
        return memory.parts_of(self._layout, one.chunk)[:: 1 if one.is_forward else -1]

    def _blocks_of(self, one: Pass) -> list[Block]:
        blocks = self._blocks.forward if one.is_forward else self._blocks.backward
        return [blocks[part] for part in self._parts_of(one)]

    def _received_by(self, one: Pass) -> Block:
        return () if self._neighbour(one, False) is None else self._blocks.received

    def _collectives_of(self, one: Pass) -> tuple[bool, bool]:
        """Whether the pass gathers each layer's weights, and whether it sums their gradients."""
        layout = self._layout
        by_layer = layout.sums_always or (layout.copies > 1 and layout.overlap and one.is_outermost)
        gathers = layout.sharding != "none" and (one.is_forward or layout.sharding == "full")
        return by_layer and gathers, by_layer and not one.is_forward

    def _run_pass(self, one: Pass) -> None:
        layout, lines, blocks = self._layout, self.lines, self._blocks_of(one)
        gathers, sums = self._collectives_of(one)
        if not (gathers or sums):
            self._run([self._received_by(one), *blocks])
            return
        self._run([self._received_by(one)])
        parts = self._parts_of(one)
        parameters = [memory.parameters_of(layout, part) for part in parts]
        ahead = int(layout.overlap)
        for index in range(-ahead, len(parts)):
            if gathers and index + ahead < len(parts):
                self._among_replicas(
                    "allgather", parameters[index + ahead], _GATHERS[(index + ahead) % 2]
                )
            if index < 0:
                continue
            if gathers and of_replicas(layout, "allgather", parameters[index]):
                lines.add(f"wait {lines.context('gathering the weights')} {_GATHERS[index % 2]}")
            self._run([blocks[index]])
            if sums and self._among_replicas(reduction_of(layout), parameters[index]) and not ahead:
                lines.awaited.append(_REPLICAS)

    def _among_replicas(self, name: str, parameters: Parameters, request: int = _REPLICAS) -> bool:
        """Adds a collective after the latest kernel. Returns whether there was anything to do."""
        label = "gathering the weights" if name == "allgather" else "summing the gradients"
        calls = of_replicas(self._layout, name, parameters)
        for call in calls:
            self.lines.collective(self._layout, label, call, _REPLICAS, request, [COMPUTE])
        return bool(calls)

    def _finish(self, stage: int) -> None:
        """With overlap, the weights are gathered in the first passes, as those of the next step."""
        layout, lines = self._layout, self.lines
        parameters = memory.stage_parameters(layout, stage)
        if not (layout.sums_always or layout.overlap):
            self._among_replicas(reduction_of(layout), parameters)
        lines.add(f"wait {lines.context('summing the gradients')} {_REPLICAS}")
        if (
            layout.model.is_tied
            and layout.pipeline_parallel > 1
            and stage in (0, layout.pipeline_parallel - 1)
        ):
            table = Parameters(memory.parameters_of(layout, "output").dense)
            call = Collective(
                "allreduce", "tied", round(layout.gradient_bytes * memory.owned(layout, table))
            )
            lines.run(layout, [Operation("summing the embedding's gradients", collective=call)])
        update = update_of(layout, stage)
        # Clipping needs the norm of all gradients, so no stage applies Adam before all have theirs.
        norm = Operation(
            "summing the gradients' norm", collective=Collective("allreduce", "pipeline", 4)
        )
        lines.run(layout, [*update[:2], *[norm] * (layout.pipeline_parallel > 1), *update[2:]])
        if layout.sharding == "optimizer" and not layout.overlap:
            self._among_replicas("allgather", parameters)


def _rolled(texts: Sequence[str], period: int) -> Iterator[str]:
    """Yields the same texts, with a loop wherever ``period`` of them repeat."""
    start = 0
    while start < len(texts):
        end = start + period
        while end < len(texts) and texts[end] is texts[end - period]:
            end += 1
        count = (end - start) // period
        if count > 1:
            yield from (f"repeat {count}\n", *texts[start : start + period], "done\n")
        else:
            yield texts[start]
        start += count * period if count > 1 else 1
