// SPDX-License-Identifier: BSD-3-Clause
#include "node/rank_path.h"

#include <algorithm>

namespace orrery::node {
namespace {

using critical::kCures;

/// A job's timeline shows at most this many ranks, evenly spaced, which share this many spans.
constexpr uint32_t kShownRanks = 128;
constexpr uint32_t kSpans = 16384;
constexpr uint32_t kMostSpansOfRank = 1024;
/// The pictures of the critical paths to all ranks share this many stays, within these bounds.
constexpr uint32_t kStays = 65536;
constexpr uint32_t kFewestStays = 16;
constexpr uint32_t kMostStays = 256;

std::unique_ptr<RankTimeline> timelineOf(const jobs::Job& job, uint32_t rank, Time start) {
  const uint32_t step = ((job.size() - 1) / kShownRanks) + 1;
  if (!job.has_timeline || rank % step != 0) return nullptr;
  return std::make_unique<RankTimeline>(
      start, std::min(kSpans / std::min(job.size(), kShownRanks), kMostSpansOfRank));
}

}  // namespace

RankPath::RankPath(const jobs::Job& job, uint32_t rank, Time start, critical::Balances balances)
    : timeline(timelineOf(job, rank, start)),
      rank_(rank),
      resolution_(std::clamp(kStays / job.size(), kFewestStays, kMostStays)),
      may_be_imbalanced_(job.mayBeImbalanced()),
      start_(start),
      balances_(std::move(balances)),
      excesses_(balances_.size()) {
  thread.time = start;
  thread.stay = {rank, start};
}

size_t RankPath::placeOf(uint32_t context) const {
  const auto found = std::partition_point(
      balances_.begin(), balances_.end(),
      [&](const critical::Balance& balance) { return balance.context < context; });
  return found - balances_.begin();
}

/// A slow node can also overrun in a context that has no balance yet.
RankPath::Excess& RankPath::excessOf(uint32_t context) {
  const size_t place = placeOf(context);
  if (!isAt(place, context)) {
    balances_.insert(balances_.begin() + static_cast<ptrdiff_t>(place), {context});
    excesses_.emplace(excesses_.begin() + static_cast<ptrdiff_t>(place));
  }
  return excesses_[place];
}

int64_t RankPath::balanced(uint32_t context, int64_t nanoseconds) const {
  const size_t place = placeOf(context);
  return isAt(place, context) ? balances_[place].of(nanoseconds) : nanoseconds;
}

void RankPath::compute(History& history, uint32_t context, Time duration, Time if_balanced) {
  history.spend(critical::Compute, if_balanced);
  if (duration == if_balanced) return;
  const Time longer = duration - std::min(duration, if_balanced);
  const auto difference = static_cast<int64_t>(duration - if_balanced);
  history.lose(critical::Imbalance, duration - if_balanced);
  history.votes.slowest_rank.add(rank_, longer);
  Excess& excess = excessOf(context);
  excess.net += difference;
  excess.gross += longer;
}

void RankPath::queueForLibrary(History& history, Time free) const {
  if (free <= history.time || library_.gain_time <= history.time) return;
  const Time end = library_.gain_time;
  const auto wait = static_cast<int64_t>(end - history.time);
  std::array<int64_t, kCures> gain{};
  for (size_t cure = 0; cure < kCures; ++cure)
    gain[cure] = std::min(history.gain[cure] + wait, library_.gain[cure]);
  awaitLibrary(history, end, free);
  history.gain = gain;
}

/// A wait gets its share of all that the library has done since it was last idle.
void RankPath::awaitLibrary(History& history, Time end, Time free) const {
  if (library_.in_memory + library_.in_latency > 0 && free > history.time) {
    const Time busy = free - library_.since;
    const Time wait = std::min(history.until(end), busy);
    history.lose(critical::Memory, critical::part(wait, library_.in_memory, busy));
    history.lose(critical::Latency, critical::part(wait, library_.in_latency, busy));
  }
  history.spend(critical::Library, history.until(end));
}

Time RankPath::queueForNic(History& history, Time service) {
  const Time start = std::max(history.time, sent_.time);
  sent_.time = start + service;
  for (size_t cure = 0; cure < kCures; ++cure) {
    const int64_t cured =
        std::max(history.curedTime(static_cast<critical::Cause>(cure)), sent_.cured[cure]);
    history.gain[cure] = static_cast<int64_t>(start) - cured;
    sent_.cured[cure] =
        cured + static_cast<int64_t>(cure == critical::Bandwidth ? service / 2 : service);
  }
  return start - history.time;
}

/// An eager protocol would let the data of all sources come at once, so that takes turns too.
void RankPath::receiveInTurn(History& data, uint32_t source, const endpoint::Transit& transit,
                             bool could_be_eager) {
  const bool follows = std::exchange(last_source_, source) == source;
  const Time gap = data.time - std::min(data.time, std::exchange(received_.time, data.time));
  const endpoint::Transit service = gap < transit.transmission ? transit.scaledTo(gap) : transit;
  std::array<Time, kCures> saved{};
  saved[critical::Bandwidth] = service.transmission / 2;
  saved[critical::Link] = service.slow;
  saved[critical::Interference] = service.foreign;
  for (size_t place = 0; place < kCures; ++place) {
    const auto cure = static_cast<critical::Cause>(place);
    int64_t cured = data.curedTime(cure);
    if (follows)
      cured = std::max(
          cured, received_.cured[cure] + static_cast<int64_t>(service.transmission - saved[cure]));
    if (could_be_eager && cure == critical::Rendezvous)
      eager_received_ = cured =
          std::max(cured, eager_received_ + static_cast<int64_t>(service.transmission));
    data.setCuredTime(cure, cured);
    received_.cured[cure] = cured;
  }
}

void RankPath::report(critical::Profile& profile) const {
  History end = thread;
  reach(end);
  end.stay.end = end.time;
  profile.start = start_;
  profile.end.add(std::move(end));
  if (timeline) profile.timelines[rank_] = timeline->spans();
  // A rank with no excess has an entry too, so that a finding can tell how many ranks are slow.
  if (!may_be_imbalanced_) return;
  critical::Excess& whole = profile.excesses[rank_];
  Excess most{INT64_MIN, 0};
  for (size_t place = 0; place < balances_.size(); ++place) {
    const Excess& excess = excesses_[place];
    whole.net += excess.net;
    whole.gross += excess.gross;
    if (excess.net > most.net) whole.net_context = balances_[place].context;
    if (excess.gross > most.gross) whole.gross_context = balances_[place].context;
    most = {std::max(most.net, excess.net), std::max(most.gross, excess.gross)};
  }
}

void RankPath::serialize(Archive& archive) {
  archive(thread, timeline, start_, balances_, excesses_, library_, sent_, received_, last_source_,
          eager_sent_, eager_received_);
}

}  // namespace orrery::node
