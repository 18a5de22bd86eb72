// SPDX-License-Identifier: BSD-3-Clause
#include "network/graph/wiring.h"

#include "core/error.h"
#include "core/memory.h"
#include "core/text.h"

namespace orrery::network {

using Numbers = std::vector<uint32_t>;

Numbers parseNumbers(std::string_view text, std::string_view separators) {
  Numbers numbers;
  for (const std::string_view word : split(text, separators)) {
    const auto number = parseInteger(word);
    if (!number || *number < 0 || *number > INT32_MAX) return {};
    numbers.push_back(static_cast<uint32_t>(*number));
  }
  return numbers;
}

void requireSize(const Params& params, double routers, double ports_per_router) {
  const double bytes = routers * ports_per_router * Wiring::kBytesPerPort;
  if (ports_per_router > Wiring::kMostPorts || routers * ports_per_router > Wiring::kMostLinkEnds) {
    throw InputError("shape '", params.text("shape"), "' is too large: a router may have ",
                     Wiring::kMostPorts, " ports, and the network ", Wiring::kMostLinkEnds,
                     "; this one would need about ", memoryText(bytes), " of memory");
  }
}

Param ofShape(Param param) {
  return std::move(param).needs(
      "a network that is generated from a shape, and no wiring of its own",
      [](const Params& params) { return !params.has("routers"); });
}

std::vector<Param> listedWiringParams() {
  return {
      Param::text(
          "routers", "",
          "This lists the routers in place of a shape, each as GROUP:NODES, in order of group."),
      Param::text("links", "",
                  "This lists the links between the routers of the parameter routers, each as A-B. "
                  "Parallel links are repeated."),
  };
}

Wiring listedWiring(const Params& params) {
  if (!params.has("routers")) throw InputError("links is set, so routers must be too");
  Wiring wiring;
  uint64_t link_ends = 0;
  for (const std::string_view word : split(params.text("routers"), " ,\n")) {
    const Numbers router = parseNumbers(word, ":");
    const uint32_t group = wiring.routers.empty() ? 0 : wiring.routers.back().group;
    if (router.size() != 2 || router[0] < group ||
        router[0] > group + (wiring.routers.empty() ? 0 : 1)) {
      throw InputError("routers has '", word,
                       "', but takes GROUP:NODES with the groups in order from 0");
    }
    wiring.routers.push_back({router[0], router[1]});
    link_ends += router[1];
  }
  if (link_ends > Wiring::kMostLinkEnds)
    throw InputError("routers has more than ", Wiring::kMostLinkEnds, " nodes");
  for (const std::string_view word : split(params.text("links"), " ,\n")) {
    const Numbers ends = parseNumbers(word, "-");
    if (ends.size() != 2 || ends[0] == ends[1] ||
        std::max(ends[0], ends[1]) >= wiring.routers.size()) {
      throw InputError("links has '", word, "', but takes A-B with two different routers below ",
                       wiring.routers.size());
    }
    wiring.links.push_back({ends[0], ends[1]});
  }
  return wiring;
}

}  // namespace orrery::network
