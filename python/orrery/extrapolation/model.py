# SPDX-License-Identifier: BSD-3-Clause
"""All that the traces show of a program."""

from collections.abc import Mapping

from orrery.extrapolation.calls import MESSAGES, Site
from orrery.extrapolation.donors import Donors, matches, resolve_any_tags
from orrery.extrapolation.patterns import Laid, Pattern
from orrery.extrapolation.sizes import Sizes
from orrery.extrapolation.times import Times


class Model:
    def __init__(self, laid: Laid, patterns: Mapping[Site, Pattern], periodic: bool | None) -> None:
        """``periodic`` is what the user says of axes that are too short to show it."""
        self.laid, self.patterns = laid, patterns
        for sample, _ in laid[-2:]:
            resolve_any_tags(sample)
        self.sizes = Sizes(laid, patterns)
        self.times = Times(laid, patterns)
        self.donors = Donors(*laid[-1], patterns, periodic)
        self.tags = self._new_tags()

    def _new_tags(self) -> dict[Site, int]:
        """Tags that hold a rank or a round would not match between copies of different donors.

        Their sites, and all that exchange messages with those, get one new tag.
        """
        largest = self.laid[-1][0]
        sites = [site for site in largest.sites if site.kind in MESSAGES]
        tags = [
            {site: {call.tag for _, call in sample.calls(site)} for site in sites}
            for sample, _ in self.laid[-2:]
        ]
        changing = [
            site
            for site in sites
            if len(tags[1][site]) > 1
            and (
                tags[0][site] != tags[1][site]
                or self.patterns[site].rule
                or self.patterns[site].count
            )
        ]
        changing += [site for site in sites if len(tags[0][site] ^ tags[1][site]) > 1]
        pairs = {(send.site, to.site) for _, send, to in matches(largest)} if changing else set()
        unused = 1 + max((tag for used in tags[1].values() for tag in used), default=0)
        new: dict[Site, int] = {}
        for number, site in enumerate(changing):
            reached = set() if site in new else {site}
            while reached:
                new |= dict.fromkeys(reached, unused + number)
                reached = {one for pair in pairs if reached & {*pair} for one in pair} - {*new}
        return new

    def findings(self) -> list[str]:
        """The patterns that were found, in words."""
        names = []
        for pattern in self.patterns.values():
            names += [pattern.rule.name] if pattern.rule else []
            names += ["neighbours"] if pattern.reach else []
            names += ["loops whose count changes"] if pattern.count else []
            if 0 < len(pattern.communicator) < len(self.donors.grid.axes):
                names.append("communicators along the grid's axes")
        if any(site.kind not in MESSAGES and site.stack for site in self.patterns):
            names.append("collectives")
        if self.times.has_turning_law:
            names.append("compute that falls and then rises with the ranks")
        return list(dict.fromkeys(names))
