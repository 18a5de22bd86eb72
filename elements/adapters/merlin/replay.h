// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <vector>

#include "adapters/merlin/watch.h"
#include "engines/outcome.h"

namespace orrery::merlin {

/// Returns the parameters of orrery.genz_logs and orrery.genz_server, and what the monitor must
/// know of the network.
std::vector<Param> replayParams();

/// Shows the monitor's own models what the routers saw until `end`, each thing at its time, and
/// lets the drainers finish.
///
/// It happens after Merlin's run, because that ends when its endpoints say so: to wait for the
/// drainers within it would change its results. The monitor has no effect on the network, so it
/// logs the same either way.
Outcome replay(std::vector<RouterNotes> routers, Time end, const TimeBase& time_base,
               const Params& params);

}  // namespace orrery::merlin
