// SPDX-License-Identifier: BSD-3-Clause
// Lists the rings that the NVLinks allow, then packs as many as fit by branch and bound.

#include <algorithm>
#include <numeric>

#include "node/gpu_wiring.h"

namespace orrery::node {
namespace {

// Both problems are NP-hard. These limits keep the worst search to a fraction of a second, and hold
// all the rings of 9 fully linked GPUs.
constexpr size_t kMostCandidates = 50'000;
constexpr int64_t kMostWork = 30'000'000;

class Search {
 public:
  Search(const GpuWiring& wiring, const Gpus& gpus, uint32_t rings_per_link)
      : gpus_(gpus), count_(gpus.size()) {
    for (const Address a : gpus) {
      for (const Address b : gpus) free_.push_back(rings_per_link * wiring.nvlinks(a, b));
    }
  }

  Rings run() {
    Ring start;
    extend(start, 0, 1);
    Choices all(candidates_.size());
    std::iota(all.begin(), all.end(), 0);
    work_left_ = kMostWork;
    const size_t ceiling = tightest(all).room;
    pack(all, ceiling);

    Rings found{{}, listed_all_ && (work_left_ > 0 || best_.size() == ceiling)};
    std::sort(best_.begin(), best_.end());
    for (const uint32_t choice : best_) {
      Gpus& ring = found.rings.emplace_back();
      for (const Arc arc : candidates_[choice]) ring.push_back(gpus_[arc / count_]);
    }
    return found;
  }

 private:
  /// An arc is the sender's place in `gpus_` times their number, plus the receiver's place.
  using Arc = size_t;
  using Ring = std::vector<Arc>;
  /// Choices are places in `candidates_`.
  using Choices = std::vector<uint32_t>;

  struct Bottleneck {
    /// No more rings than this can be added.
    size_t room = SIZE_MAX;
    /// Among the arcs that set that bound, this one is in the fewest rings.
    Arc arc = 0;
  };

  void extend(Ring& path, size_t here, uint64_t visited) {
    const bool closes = path.size() + 1 == count_;
    for (size_t next = 0; next < count_; ++next) {
      const Arc arc = (here * count_) + next;
      if (free_[arc] == 0 || (closes ? next != 0 : ((visited >> next) & 1U) != 0)) continue;
      work_left_ -= static_cast<int64_t>(count_);
      if (work_left_ <= 0 || candidates_.size() == kMostCandidates) {
        listed_all_ = false;
        return;
      }
      path.push_back(arc);
      if (closes) {
        candidates_.push_back(path);
      } else {
        extend(path, next, visited | (uint64_t{1} << next));
      }
      path.pop_back();
    }
  }

  /// Every ring leaves each GPU once, so the GPU with the fewest usable links bounds them.
  Bottleneck tightest(const Choices& choices) const {
    std::vector<size_t> uses(free_.size());
    for (const uint32_t choice : choices) {
      for (const Arc arc : candidates_[choice]) ++uses[arc];
    }
    Bottleneck least;
    for (size_t gpu = 0; gpu < count_; ++gpu) {
      Bottleneck own{0, 0};
      for (Arc arc = gpu * count_; arc < (gpu + 1) * count_; ++arc) {
        if (uses[arc] == 0) continue;
        if (own.room == 0 || uses[arc] < uses[own.arc]) own.arc = arc;
        own.room += free_[arc];
      }
      if (own.room < least.room || (own.room == least.room && uses[own.arc] < uses[least.arc])) {
        least = own;
      }
    }
    return least;
  }

  /// Either some ring of `choices` uses the tightest arc, or none does.
  void pack(Choices choices, size_t ceiling) {
    if (taken_.size() > best_.size()) best_ = taken_;
    while (best_.size() < ceiling && work_left_ > 0) {
      work_left_ -= static_cast<int64_t>((choices.size() + count_) * count_);
      const Bottleneck bottleneck = tightest(choices);
      if (taken_.size() + bottleneck.room <= best_.size()) return;
      const auto choice = std::find_if(choices.begin(), choices.end(), [&](uint32_t candidate) {
        const Ring& ring = candidates_[candidate];
        return std::find(ring.begin(), ring.end(), bottleneck.arc) != ring.end();
      });
      taken_.push_back(*choice);
      for (const Arc arc : candidates_[*choice]) --free_[arc];
      pack(stillFitting(choices), ceiling);
      for (const Arc arc : candidates_[*choice]) ++free_[arc];
      taken_.pop_back();
      choices.erase(choice);
    }
  }

  Choices stillFitting(const Choices& choices) const {
    Choices fitting;
    for (const uint32_t choice : choices) {
      const Ring& ring = candidates_[choice];
      if (std::all_of(ring.begin(), ring.end(), [&](Arc arc) { return free_[arc] > 0; })) {
        fitting.push_back(choice);
      }
    }
    return fitting;
  }

  const Gpus& gpus_;
  size_t count_;
  /// Each arc has this many links that no taken ring uses.
  std::vector<uint32_t> free_;
  std::vector<Ring> candidates_;
  Choices taken_;
  Choices best_;
  int64_t work_left_ = kMostWork;
  bool listed_all_ = true;
};

}  // namespace

Rings searchRings(const GpuWiring& wiring, const Gpus& gpus) {
  if (gpus.size() < 2) return {};
  // Through a switch, any order uses one link of each GPU each way.
  uint32_t fewest = UINT32_MAX;
  for (const Address gpu : gpus) fewest = std::min(fewest, wiring.nvswitchLinks(gpu));
  if (fewest > 0) return {std::vector<Gpus>(fewest, gpus)};
  if (gpus.size() > gpu::kMostMeshedGpus) return {};
  // Four fully linked GPUs have only two rings that share no link, but six at half the rate, which
  // use all three links of each. NCCL 2 does the same.
  Rings whole = Search(wiring, gpus, 1).run();
  size_t links = SIZE_MAX;
  for (const Address gpu : gpus) {
    size_t own = 0;
    for (const Address peer : gpus) own += wiring.nvlinks(gpu, peer);
    links = std::min(links, own);
  }
  // The threads of one ring do not keep a link busy, so a pair of GPUs has the same ring twice.
  if (whole.rings.size() == 1 && gpus.size() == 2) whole.rings.push_back(gpus);
  if (gpus.size() == 2 || whole.rings.empty() || whole.rings.size() == links) return whole;
  const Rings halves = Search(wiring, gpus, 2).run();
  return halves.rings.size() > 2 * whole.rings.size() ? halves : whole;
}

}  // namespace orrery::node
