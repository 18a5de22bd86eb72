// SPDX-License-Identifier: BSD-3-Clause
// The element io_storage: a fluid model, with an event only where some rate changes.

#include <limits>
#include <optional>
#include <set>

#include "core/element.h"
#include "io_scheduler/chunk_queue.h"
#include "io_scheduler/transfer_log.h"

namespace orrery::io {
namespace {

/// This share of a bandwidth or a volume is only rounding error.
constexpr double kSlack = 1e-9;
/// An invariant is broken by more than this share.
constexpr double kBroken = 1e-6;
/// A full buffer takes bursts again once this share of it is free.
constexpr double kHysteresis = 1e-3;

/// A transfer that is under way. Every event visits every flow, so a flow is kept small.
struct Flow {
  Port port = 0;
  Request request;
  Pacing pacing;
  size_t slot = 0;  ///< This is the first of its slots that has not ended.
  double bytes = 0;
  double left = 0;
  double rate = 0;
  std::unique_ptr<ChunkQueue> chunks;  ///< It is set if the data comes through I/O nodes.

  bool hasSlots() const { return !pacing.slots.empty(); }
  double slotRate(Time now) const {
    const bool in_slot = slot < pacing.slots.size() && pacing.slots[slot].start <= now;
    return in_slot ? pacing.slots[slot].bandwidth : 0;
  }
  bool isStarved() const { return chunks && chunks->empty(); }
  bool holdsChunks() const { return chunks && !chunks->empty(); }
  /// Returns how much must move until its next chunk is stored, or else until it ends.
  double nextBytes() const { return holdsChunks() ? left - chunks->bytesAfterFirst() : left; }
  void serialize(Archive& archive) {
    archive(port, request, pacing, slot, bytes, left, rate, chunks);
  }
};

/// These are the two flows with the highest rates, as far as there are two.
struct Fastest {
  const Flow* first = nullptr;
  const Flow* second = nullptr;
};

class Storage final : public Model {
 public:
  Storage(Context& context, const Params& params)
      : context_(context),
        clock_(context.timeBase()),
        tick_s_(clock_.seconds(1)),
        platform_(Platform::of(params)),
        interference_(params.number("interference")),
        quiet_(params.flag("quiet")),
        concurrency_(context.statistic("concurrency")),
        log_(quiet_ ? 0 : params.integer("trace_limit")) {
    applications_ = static_cast<uint32_t>(context.numberedPorts("application").size());
    scheduler_ = context.optionalPort("scheduler");
    context.numberedPorts("server");
  }

  void receive(Port port, MessagePtr message) override {
    advance();
    bool backlog_changed = false;
    if (port == scheduler_) {
      takeGrants(message->as<Backlog>());
    } else if (const auto* stored = message->is<Stored>()) {
      if (const auto flow = flowOfJob(stored->job); flow != flows_.end())
        flow->chunks->noteStored();
    } else if (port >= applications_) {
      hold(port, message->as<Store>());
    } else if (const auto* discard = message->is<Discard>()) {
      drop(discard->job);
      backlog_changed = true;
    } else if (auto* repace = message->is<Repace>()) {
      if (Flow* flow = find(port + repace->client)) {
        backlog_changed = flow->hasSlots() == repace->pacing.slots.empty();
        pace(*flow, std::move(repace->pacing));
      }
    } else {
      admit(port, message->as<Transfer>());
      backlog_changed = true;
    }
    settle(backlog_changed);
  }

  void wake(uint64_t /*tag*/) override {
    advance();
    settle(false);
  }

  void finish(Results& results) override {
    results.mustBeZero("io_wrong_transfers", state_.wrong_transfers + flows_.size(),
                       "a transfer moved more or less than its volume");
    results.mustBeZero("io_overloads", state_.overloads,
                       "transfers exceeded a bandwidth or overflowed the burst buffer");
    if (quiet_) return;
    const Time first_start = std::min(state_.first_start, state_.last_end);
    results.sum("io_moved_gb", state_.moved / 1e9);
    results.ratio("io_storage_use", state_.moved - state_.level,
                  platform_.bandwidth * clock_.seconds(state_.last_end - first_start));
    if (platform_.buffer_size > 0) {
      results.most("io_buffer_peak", state_.peak_level / platform_.buffer_size);
    }
    log_.report(results, clock_);
  }

  void serialize(Archive& archive) override { archive(state_, flows_, killed_, log_); }

 private:
  struct State {
    Time updated = 0;
    Timer alarm;
    Time first_start = TimeBase::kLatest;
    Time last_end = 0;
    uint64_t wrong_transfers = 0;
    uint64_t overloads = 0;
    double offered = 0;  ///< The scheduler was last asked to share out this bandwidth.
    double total_rate = 0;
    double moved = 0;
    double level = 0;
    double peak_level = 0;
    bool full = false;
  };

  double intake() const { return state_.full ? platform_.bandwidth : platform_.intake(); }

  Flow* find(uint32_t application) {
    const auto found = std::find_if(flows_.begin(), flows_.end(), [&](const Flow& flow) {
      return flow.request.application == application;
    });
    return found == flows_.end() ? nullptr : &*found;
  }

  /// The requests are in the order of the flows, unless those have changed meanwhile.
  void takeGrants(const Backlog& backlog) {
    auto next = flows_.begin();
    for (const Request& request : backlog.requests) {
      const auto found = std::find_if(next, flows_.end(), [&](const Flow& flow) {
        return flow.request.application == request.application;
      });
      if (found != flows_.end()) next = found + 1;
      if (Flow* flow = found != flows_.end() ? &*found : find(request.application))
        flow->request.granted = request.granted;
    }
  }

  void admit(Port port, Transfer& transfer) {
    const uint32_t application = port + transfer.client;
    if (find(application))
      throw InputError("application ", application, " started a second transfer at once");
    if (transfer.planned_bandwidth != platform_.bandwidth) {
      throw InputError("bandwidth is ", platform_.bandwidth, "B/s, but the scheduler's is ",
                       transfer.planned_bandwidth, "B/s; give both the same");
    }
    // Its chunks must add up exactly, and a double counts single bytes only that far.
    if (transfer.chunks_of && transfer.bytes > 0x1p53) {
      throw InputError(
          "a job's ranks write ", transfer.bytes / 1e15,
          " PB at once, but the limit is 9 PB; a checkpoint's size is that of each rank");
    }
    Flow& flow = flows_.emplace_back();
    flow.port = port;
    if (transfer.chunks_of)
      flow.chunks = std::make_unique<ChunkQueue>(*transfer.chunks_of, transfer.bytes);
    flow.request = {application, false, context_.now(), transfer.job_state};
    pace(flow, std::move(transfer.pacing));
    state_.first_start = std::min(state_.first_start, transfer.job_state.admitted);
    flow.bytes = flow.left = transfer.bytes;
    concurrency_.add(flows_.size());
  }

  /// If there is a scheduler, a transfer without slots moves only what it is granted.
  void pace(Flow& flow, Pacing pacing) const {
    flow.pacing = std::move(pacing);
    flow.slot = 0;
    if (scheduler_ && !flow.hasSlots()) flow.pacing.unpaced = false;
  }

  double reservedBySlots() const {
    const Time now = context_.now();
    double reserved = 0;
    for (const Flow& flow : flows_) {
      if (flow.hasSlots() && !flow.isStarved()) reserved += flow.slotRate(now);
    }
    return reserved;
  }

  /// Returns what is left of the intake after `taken`.
  double leftAfter(double taken) const {
    return taken < intake() * (1 - kSlack) ? intake() - taken : 0;
  }

  std::vector<Flow>::iterator flowOfJob(uint32_t job) {
    return std::find_if(flows_.begin(), flows_.end(),
                        [&](const Flow& flow) { return flow.chunks && flow.chunks->job() == job; });
  }

  void hold(Port server, const Store& store) {
    if (killed_.count(store.job) != 0)
      return ChunkQueue::dismiss(context_, server, store.job, store.ticket);
    const auto flow = flowOfJob(store.job);
    if (flow == flows_.end() || !flow->chunks->expects(store.bytes))
      throw InputError("data came that job ", store.job,
                       " had not announced; check the links of the io_client");
    flow->chunks->hold(context_.now(), server, store);
  }

  void drop(uint32_t job) {
    killed_.insert(job);
    const auto flow = flowOfJob(job);
    if (flow == flows_.end()) return;
    flow->chunks->dismissAll(context_);
    state_.moved += flow->bytes - flow->left;
    state_.last_end = context_.now();
    log_.end(context_.now(), flow->request.application);
    flows_.erase(flow);
    context_.cancel(std::exchange(state_.alarm, {}));
  }

  /// Moves the data of the time since the last event.
  void advance() {
    const double seconds = clock_.seconds(context_.now() - state_.updated);
    if (seconds == 0) return;
    state_.updated = context_.now();
    std::optional<Fastest> fastest;
    for (Flow& flow : flows_) {
      flow.left -= flow.rate * seconds;
      flow.request.started = flow.request.started || flow.rate > 0;
      if (!flow.holdsChunks()) continue;
      if (!fastest) fastest = fastestFlows();
      noteRival(flow, &flow == fastest->first ? fastest->second : fastest->first, seconds);
    }
    const double level = state_.level + (state_.total_rate - platform_.bandwidth) * seconds;
    const double rounding = platform_.intake() * (clock_.seconds(2) + kBroken * seconds);
    if (level > platform_.buffer_size * (1 + kBroken) + rounding) ++state_.overloads;
    state_.level = std::clamp(level, 0.0, platform_.buffer_size);
    state_.peak_level = std::max(state_.peak_level, state_.level);
  }

  /// Of flows that are equally fast, the earlier counts as faster.
  Fastest fastestFlows() const {
    Fastest found;
    for (const Flow& flow : flows_) {
      if (!found.first || flow.rate > found.first->rate) {
        found = {&flow, found.first};
      } else if (!found.second || flow.rate > found.second->rate) {
        found.second = &flow;
      }
    }
    return found;
  }

  /// Alone, a transfer would have all the bandwidth that its job can use. Its `rival` is the
  /// fastest other flow, if there is one.
  void noteRival(const Flow& flow, const Flow* rival, double seconds) const {
    const double alone = std::min(intake(), flow.request.job_state.bandwidth);
    const double lost = seconds * std::max(1 - (flow.rate / alone), 0.0);
    if (!flow.pacing.unpaced) flow.chunks->noteDenied(lost);
    if (rival) flow.chunks->noteLost(lost, rival->chunks ? rival->chunks->job() : endpoint::kNoJob);
  }

  void settle(bool backlog_changed) {
    const size_t before = flows_.size();
    flows_.erase(std::remove_if(flows_.begin(), flows_.end(),
                                [&](Flow& flow) { return mayEnd(flow) && reportIfEnded(flow); }),
                 flows_.end());
    const double room = platform_.buffer_size - state_.level;
    state_.full = room <= (state_.full ? kHysteresis : kSlack) * platform_.buffer_size +
                              platform_.intake() * tick_s_;
    if (scheduler_) {
      const double free = leftAfter(reservedBySlots());
      const bool free_changed = std::exchange(state_.offered, free) != free;
      if (backlog_changed || flows_.size() != before || free_changed) askScheduler();
    }
    allocate();
    if (log_.isRecording()) logRates();
    setAlarm();
  }

  /// Every event looks at every transfer, and this rules most of them out at little cost.
  bool mayEnd(const Flow& flow) const {
    return flow.chunks || flow.hasSlots() || flow.left <= toleranceOf(flow, flow.rate);
  }

  /// A transfer counts as complete if it lacks only rounding error, and a tick at that `rate`.
  double toleranceOf(const Flow& flow, double rate) const {
    return (rate * tick_s_) + (kSlack * flow.bytes);
  }

  /// Tells the application if its transfer is complete, or out of slots. Returns whether it is
  /// complete.
  bool reportIfEnded(Flow& flow) {
    const Time now = context_.now();
    const auto& slots = flow.pacing.slots;
    const bool had_slots = flow.slot < slots.size();
    while (flow.slot < slots.size() && slots[flow.slot].end <= now) ++flow.slot;
    const bool out_of_slots = had_slots && flow.slot == slots.size();

    // Every edge of a slot, its own or a neighbour's, was rounded to a tick.
    double rounded_rate = flow.rate;
    if (out_of_slots) {
      for (const Pacing::Slot& slot : slots) rounded_rate += 8 * slot.bandwidth;
    }
    const double tolerance = toleranceOf(flow, rounded_rate);
    while (flow.holdsChunks() && flow.nextBytes() <= tolerance) flow.chunks->releaseFirst(context_);
    const bool complete = flow.chunks ? flow.chunks->isDone() : flow.left <= tolerance;
    if (!complete && !out_of_slots) return false;
    auto moved = std::make_unique<Moved>();
    moved->time = now;
    moved->complete = complete;
    moved->client = flow.request.application - flow.port;
    context_.send(flow.port, std::move(moved), 0);
    if (complete) {
      const double excess = flow.request.job_state.bandwidth * clock_.seconds(2);
      if (-flow.left > excess + kBroken * flow.bytes) ++state_.wrong_transfers;
      state_.moved += flow.bytes;
      state_.last_end = now;
      log_.end(now, flow.request.application);
    }
    return complete;
  }

  void askScheduler() {
    auto backlog = std::make_unique<Backlog>();
    backlog->bandwidth = state_.offered;
    backlog->requests.reserve(flows_.size());
    for (const Flow& flow : flows_) {
      if (!flow.hasSlots()) backlog->requests.emplace_back(flow.request).granted = 0;
    }
    if (!backlog->requests.empty()) context_.send(*scheduler_, std::move(backlog), 0);
  }

  /// Slots come first, and then grants. Unpaced transfers share the rest, equally for each
  /// processor.
  void allocate() {
    const Time now = context_.now();
    double reserved = 0;
    double granted = 0;
    double wanted = 0;
    double rivals = 0;
    for (Flow& flow : flows_) {
      flow.rate = 0;
      if (flow.isStarved()) continue;
      if (flow.hasSlots()) {
        flow.rate = flow.slotRate(now);
        reserved += flow.rate;
      } else {
        flow.rate = flow.request.granted;
        granted += flow.rate;
      }
      if (!flow.pacing.unpaced) continue;
      wanted += flow.request.job_state.bandwidth - flow.rate;
      ++rivals;
    }
    const auto share = [](double there, double asked) {
      return asked > there * (1 + kSlack) ? there / asked : 1;
    };
    const double of_slots = share(intake(), reserved);
    const double of_grants = share(leftAfter(reserved), granted);
    double spare = leftAfter(reserved + granted);
    if (wanted > spare * (1 + kSlack)) spare /= 1 + interference_ * (rivals - 1);
    const double met = wanted > spare ? spare / wanted : 1;
    double total_rate = 0;
    for (Flow& flow : flows_) {
      if (flow.isStarved()) continue;
      const double limit = flow.request.job_state.bandwidth;
      const double more = flow.pacing.unpaced ? limit - flow.rate : 0;
      flow.rate = flow.rate * (flow.hasSlots() ? of_slots : of_grants) + more * met;
      total_rate += flow.rate;
      if (flow.rate > limit * (1 + kBroken)) ++state_.overloads;
    }
    state_.total_rate = total_rate;
    if (total_rate > intake() * (1 + kBroken)) ++state_.overloads;
  }

  void setAlarm() {
    const Time now = context_.now();
    double seconds = std::numeric_limits<double>::infinity();
    std::optional<Time> next;
    for (const Flow& flow : flows_) {
      if (flow.rate > 0) seconds = std::min(seconds, flow.nextBytes() / flow.rate);
      if (flow.slot == flow.pacing.slots.size()) continue;
      const Pacing::Slot& slot = flow.pacing.slots[flow.slot];
      const Time edge = slot.start > now ? slot.start : slot.end;
      next = std::min(next.value_or(edge), edge);
    }
    if (!state_.full && state_.total_rate > platform_.bandwidth) {
      seconds = std::min(seconds, (platform_.buffer_size - state_.level) /
                                      (state_.total_rate - platform_.bandwidth));
    }
    if (next ? seconds < clock_.seconds(*next - now) : std::isfinite(seconds)) {
      next = clock_.later(now, std::max<Time>(1, clock_.ticks(seconds)));
    }
    if (!next || (state_.alarm.time > now && state_.alarm.time <= *next)) return;
    context_.cancel(state_.alarm);
    state_.alarm = context_.wakeAt(*next, 0);
  }

  void logRates() {
    std::vector<TransferLog::Rate> rates;
    rates.reserve(flows_.size());
    for (const Flow& flow : flows_) rates.push_back({flow.request.application, flow.rate});
    log_.record(context_.now(), rates);
  }

  Context& context_;
  const TimeBase clock_;
  const double tick_s_;
  const Platform platform_;
  const double interference_;
  const bool quiet_;
  const Statistic concurrency_;
  uint32_t applications_ = 0;
  std::optional<Port> scheduler_;
  State state_;
  std::vector<Flow> flows_;    ///< They are in order of arrival.
  std::set<uint32_t> killed_;  ///< These are jobs.
  TransferLog log_;
};

Element describe() {
  return {
      "It models a file system that all jobs share, with an optional burst buffer in front.",
      Platform::params() +
          std::vector{
              Param::number("interference", "0",
                            "When n unscheduled transfers together want more bandwidth than there "
                            "is, they get only 1 / (1 + (n - 1) P) of it, where P is this number.")
                  .needs("storage without a burst buffer",
                         [](const Params& params) { return params.number("burst_buffer") == 0; }),
              Param::integer("trace_limit", "3000",
                             "The table io_transfers covers the start of the run, and ends at "
                             "about this many rows.")
                  .needs("storage that is not quiet, as that of a single set of jobs is",
                         [](const Params& params) { return !params.flag("quiet"); }),
              Param::flag("quiet", "off", "The storage adds nothing to the run's results."),
          },
      {{"application%d",
        "These lead to each orrery.io_application, numbered from 0, and last to any "
        "orrery.io_client.",
        kStorageProtocol.server()},
       {"scheduler",
        "Under an online or hybrid policy, it leads to the scheduler. A transfer without slots "
        "then waits for its grant.",
        kGrantsProtocol.client()},
       {"server%d", "These may lead to each orrery.io_nodes, numbered from 0.",
        kChunksProtocol.server()}},
      {{"concurrency", "transfers",
        "This many transfers are waiting or moving when one arrives, itself included."}},
      {{"io_moved_gb", "GB", "All jobs together moved this much data."},
       {"io_storage_use", "share",
        "This share of the file system's bandwidth was used, from the start of the first job to "
        "the last transfer."},
       {"io_wrong_transfers", "transfers",
        "This many transfers moved more or less than their volume. The run fails if any did."},
       {"io_overloads", "events",
        "A bandwidth or the buffer's size was exceeded this often. The run fails if one was."},
       {"io_buffer_peak", "share", "At its fullest, this share of the burst buffer was in use."}},
      buildModel<Storage>};
}

const bool kRegistered = addElement("io_storage", describe);

}  // namespace
}  // namespace orrery::io
