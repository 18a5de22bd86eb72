// SPDX-License-Identifier: BSD-3-Clause
#include "dragonfly/slice.h"

namespace orrery::dragonfly {

Slice::Slice(const Params& params)
    : topology(Topology::of(params)),
      hardware(*topology, params),
      length(*topology, hardware, params) {}

Slice Slice::cut(RouterId first, RouterId end) const {
  Slice slice = *this;
  slice.first_router = first;
  slice.end_router = end;
  for (RouterId router = first; router < end; ++router) {
    for (uint32_t port = 0; port < topology->hostPorts(router); ++port)
      slice.nodes.push_back(topology->firstNode(router) + port);
  }
  return slice;
}

}  // namespace orrery::dragonfly
