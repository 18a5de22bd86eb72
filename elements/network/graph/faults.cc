// SPDX-License-Identifier: BSD-3-Clause
#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <string>

#include "core/error.h"
#include "core/random.h"
#include "core/text.h"
#include "network/graph/wiring.h"

namespace orrery::network {
namespace {

/// Whether any of these parameters asks for random faults.
bool drawsAny(const Params& params, std::initializer_list<const char*> names) {
  return std::any_of(names.begin(), names.end(), [&](const char* name) {
    const auto words = split(params.text(name), "% ");
    return words.empty() || parseNumber(words.front()) != 0;
  });
}

bool drawsLinks(const Params& params) {
  return drawsAny(params, {"random_failed_links", "random_slow_links"});
}

bool drawsFaults(const Params& params) {
  return drawsLinks(params) || drawsAny(params, {"random_failed_routers", "random_slow_routers"});
}

bool slowsAny(const Params& params) {
  return params.has("slow_links") || params.has("slow_routers") ||
         drawsAny(params, {"random_slow_links", "random_slow_routers"});
}

/// Applies one parameter's faults. Each takes a part that is still whole, so faults never overlap.
class Faults {
 public:
  Faults(const Params& params, Wiring& wiring)
      : params_(params),
        wiring_(wiring),
        seed_(params.integer(params.has("fault_seed") ? "fault_seed" : "seed")) {}

  void listedRouters(const char* name, double speed) {
    for (const std::string_view word : split(params_.text(name), ", ")) {
      double& router_speed = wiring_.routers[router(name, word)].speed;
      if (router_speed != 1)
        throw InputError(name, " has router ", word, ", which has a fault already");
      router_speed = speed;
    }
  }

  void listedLinks(const char* name, double speed) {
    for (const std::string_view word : split(params_.text(name), ", ")) {
      const auto ends = split(word, "-");
      if (ends.size() != 2)
        throw InputError(name, " has '", word, "', but takes pairs of routers, such as 0-1,2-9");
      const RouterId a = router(name, ends[0]);
      const RouterId b = router(name, ends[1]);
      const auto link =
          std::find_if(wiring_.links.begin(), wiring_.links.end(), [&](const auto& link) {
            return link.speed == 1 && std::minmax(link.a, link.b) == std::minmax(a, b);
          });
      if (link == wiring_.links.end()) {
        throw InputError(name, " has '", word, "', but no whole link joins those routers; router ",
                         a, " has links to ", neighbours(a));
      }
      link->speed = speed;
    }
  }

  void randomRouters(const char* name, double speed) {
    std::vector<double*> whole;
    for (Wiring::Router& router : wiring_.routers) {
      if (router.speed == 1) whole.push_back(&router.speed);
    }
    draw(name, whole, speed);
  }

  void randomLinks(const char* name, double speed) {
    const std::string& among = params_.text("random_links_among");
    std::vector<double*> whole;
    for (Wiring::Link& link : wiring_.links) {
      const bool in_use = wiring_.routers[link.a].speed > 0 && wiring_.routers[link.b].speed > 0;
      if (in_use && link.speed == 1 && (among == "all" || among == wiring_.kinds[link.kind])) {
        whole.push_back(&link.speed);
      }
    }
    draw(name, whole, speed);
  }

 private:
  RouterId router(const char* name, std::string_view word) const {
    const auto number = parseInteger(word);
    if (!number || *number < 0 || static_cast<size_t>(*number) >= wiring_.routers.size()) {
      throw InputError(name, " has '", word, "', but the routers are 0 to ",
                       wiring_.routers.size() - 1);
    }
    return static_cast<RouterId>(*number);
  }

  std::string neighbours(RouterId router) const {
    std::vector<std::string> names;
    for (const Wiring::Link& link : wiring_.links) {
      if (link.speed == 1 && (link.a == router || link.b == router))
        names.push_back(concat(link.a + link.b - router));
    }
    return names.empty() ? "none" : join(names, ", ");
  }

  void draw(const char* name, std::vector<double*> whole, double speed) const {
    const std::string_view text = trimmed(params_.text(name));
    const bool is_share = !text.empty() && text.back() == '%';
    const auto available = static_cast<double>(whole.size());
    double count = parseNumber(text.substr(0, text.size() - (is_share ? 1 : 0))).value_or(-1);
    if (is_share && count >= 0) count = std::round(count / 100 * available);
    if (count < 0 || count > available || count != std::floor(count)) {
      throw InputError(name, " is '", text, "', but must be a count from 0 to ", whole.size(),
                       " or a share such as 5%");
    }
    if (count == 0) {
      if (drawsAny(params_, {name})) wiring_.empty_draws.emplace_back(name);
      return;
    }
    Random(seed_, name).shuffle(whole);
    whole.resize(static_cast<size_t>(count));
    for (double* const part : whole) *part = speed;
  }

  const Params& params_;
  Wiring& wiring_;
  uint64_t seed_;
};

}  // namespace

std::vector<Param> faultParams(const std::vector<std::string>& kinds) {
  std::vector<std::string> among{"all"};
  among.insert(among.end(), kinds.begin(), kinds.end());
  return {
      Param::text("failed_links", "",
                  "These links are down. Each is a pair of routers, as in 0-1,2-9, and stands for "
                  "one of their parallel links."),
      Param::text("failed_routers", "", "These routers are down with their nodes, as in 3,17."),
      Param::text("slow_links", "",
                  "These links are slowed. Each is a pair of routers, as in 0-1,2-9."),
      Param::text("slow_routers", "", "All links of these routers are slowed."),
      Param::text("random_failed_links", "0",
                  "This many links fail at random, besides those of failed_links. It is a count, "
                  "or a share such as 5%."),
      Param::text("random_failed_routers", "0",
                  "This many routers fail at random, besides those of failed_routers. It is a "
                  "count, or a share such as 5%."),
      Param::text("random_slow_links", "0",
                  "This many links are slowed at random, besides those of slow_links. It is a "
                  "count, or a share such as 5%."),
      Param::text("random_slow_routers", "0",
                  "This many routers are slowed at random, besides those of slow_routers. It is a "
                  "count, or a share such as 5%."),
      Param::choice("random_links_among", among, "all",
                    "The random faults of links are drawn from this kind of link.")
          .needs("random_failed_links or random_slow_links", drawsLinks),
      Param::number("slowdown", "10", "A slowed link has its bandwidth divided by this factor.")
          .atLeast("1.001")
          .atMost("1000")
          .needs("a slow link or router", slowsAny),
      Param::flag("mend_slow_links", "off",
                  "The slow links and routers run at full speed, and the other faults stay as they "
                  "were drawn.")
          .needs("a slow link or router", slowsAny),
      Param::integer("fault_seed", "",
                     "This seed draws the random faults. By default the run's seed does.")
          .needs("random faults", drawsFaults),
  };
}

void applyFaults(const Params& params, Wiring& wiring) {
  const double slow = 1 / params.number("slowdown");
  Faults faults(params, wiring);
  faults.listedRouters("failed_routers", 0);
  faults.listedRouters("slow_routers", slow);
  faults.listedLinks("failed_links", 0);
  faults.listedLinks("slow_links", slow);
  faults.randomRouters("random_failed_routers", 0);
  faults.randomRouters("random_slow_routers", slow);
  faults.randomLinks("random_failed_links", 0);
  faults.randomLinks("random_slow_links", slow);
  for (Wiring::Link& link : wiring.links) {
    link.speed = std::min({link.speed, wiring.routers[link.a].speed, wiring.routers[link.b].speed});
  }
  if (!params.flag("mend_slow_links")) return;
  for (Wiring::Link& link : wiring.links) link.speed = std::ceil(link.speed);
  for (Wiring::Router& router : wiring.routers) router.speed = std::ceil(router.speed);
}

}  // namespace orrery::network
