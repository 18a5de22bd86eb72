// SPDX-License-Identifier: BSD-3-Clause
#include "batch/scheduler.h"

#include <functional>
#include <numeric>
#include <stdexcept>

namespace orrery::batch {

std::vector<Param> Scheduler::params() {
  return PolicyChoice::params() + Cluster::params() + placementParams() + Log::params() +
         std::vector{Param::integer(
             "listed_jobs", "50000",
             "The table allocations has the nodes of every job, if the log has up to this many.")};
}

Scheduler::Scheduler(const Params& params, const Log& log,
                     const std::vector<uint32_t>& linked_nodes, const TimeBase& time_base)
    : log_(log),
      time_base_(time_base),
      cluster_(params, linked_nodes, log.node_sets),
      allocator_(cluster_, params),
      usable_(cluster_.size()),
      arrivals_(log.jobs.size()),
      listed_jobs_(params.has("log") ? params.integer("listed_jobs") : 0),
      states_(log.jobs.size()),
      unfinished_(log.jobs.size()),
      used_(log.limits.size()),
      jobs_on_nodes_(log.limits.size()),
      misfits_(log.requests.size()) {
  for (const Request& request : log.requests) usable_.insert(cluster_.nodeSet(request.node_set));
  std::iota(arrivals_.begin(), arrivals_.end(), 0);
  std::stable_sort(arrivals_.begin(), arrivals_.end(), [&](uint32_t a, uint32_t b) {
    return std::tie(job(a).submit, job(a).line) < std::tie(job(b).submit, job(b).line);
  });
  for (uint32_t place = 0; place < arrivals_.size(); ++place)
    states_[arrivals_[place]].arrival = place;
  for (const Dependency& dependency : log.dependencies) {
    State& state = states_[dependency.job];
    if (!dependency.is_alternative || state.alternatives++ == 0) ++state.unmet;
    dependants_.emplace(dependency.other, dependency);
  }
  policy_ = Registry<PolicyChoice>::get(params.text("policy"), "policy").make(*this, params);
}

bool Scheduler::fitsNow(uint32_t id) const {
  uint64_t& misfit = misfits_[job(id).request];
  if (misfit != ends_so_far_ && !cluster_.fitsNow(request(id))) misfit = ends_so_far_;
  return misfit != ends_so_far_;
}

bool Scheduler::tryStart(uint32_t id, const NodeSet& allowed) {
  if (!fitsNow(id)) return false;
  const std::optional<NodeSet> limited = withinNodeLimits(id, allowed);
  auto allocation = allocator_.allocateNow(request(id), limited ? *limited : allowed);
  if (allocation) start(id, std::move(*allocation));
  return allocation.has_value();
}

void Scheduler::start(uint32_t id, Allocation allocation) {
  if (!mayStart(id)) throw std::logic_error(concat(job(id).name, " started, but may not"));
  const QueuedJob& own = job(id);
  if (own.cancelled != kNever) return leave(id, Stage::Cancelled);
  ++left_queue_;
  State& state = states_[id];
  state.stage = Stage::Running;
  const bool is_first = std::exchange(state.start, now_) == kNever;
  state.held = {1, 0, static_cast<int64_t>(allocation.size()), 0};
  for (const Share& share : allocation) {
    state.held[Cores] += share.held.cores;
    state.held[Gpus] += share.held.gpus;
  }
  count(id, allocation, 1);
  cluster_.take(allocation, after(now_, own.limit));
  policy_->noteStarted(id, allocation);
  if (log_.jobs.size() <= listed_jobs_) allocations_[id] = allocation;
  if (own.isProgram()) {
    launches_.emplace_back(id, allocation);
  } else {
    const Time runtime = is_first ? own.runtime : state.runtime;
    const Time end = time_base_.later(now_, std::min(runtime, killTime(id) - now_));
    postLeaving(end, end - now_ < runtime ? Event::Kind::Kill : Event::Kind::End, id);
  }
  running_[{after(now_, own.limit), id}] = std::move(allocation);
  if (is_first) tellDependants(id);
}

void Scheduler::noteReserved(uint32_t id, Time start) {
  if (states_[id].reserved == kNever) states_[id].reserved = start;
}

void Scheduler::sortQueue() {
  const auto is_before = [&](uint32_t a, uint32_t b) { return policy_->isBefore(a, b); };
  // Few jobs change places from one time to the next, and a merge sort gains from that.
  if (!std::is_sorted(queue_.begin(), queue_.end(), is_before))
    std::stable_sort(queue_.begin(), queue_.end(), is_before);
}

Time Scheduler::nextEvent() const {
  if (unfinished_ == 0) return kNever;
  return std::min({wake_, events_.empty() ? kNever : events_.front().time,
                   submitted_ < arrivals_.size() ? job(arrivals_[submitted_]).submit : kNever});
}

std::vector<std::pair<uint32_t, Allocation>> Scheduler::advance(Time now) {
  now_ = now;
  const auto drop_left = [&] {
    const auto has_left = [&](uint32_t id) { return states_[id].stage != Stage::Queued; };
    // Most are near the front, so the search stops at the last one and the rest moves in a block.
    auto end = queue_.begin();
    for (; left_queue_ > 0; ++end) left_queue_ -= has_left(*end) ? 1 : 0;
    queue_.erase(std::remove_if(queue_.begin(), end, has_left), end);
  };
  while (nextEvent() <= now) {
    while (submitted_ < arrivals_.size() && job(arrivals_[submitted_]).submit <= now)
      submit(arrivals_[submitted_++]);
    while (!events_.empty() && events_.front().time <= now) {
      std::pop_heap(events_.begin(), events_.end(), std::greater<>());
      const Event event = events_.back();
      events_.pop_back();
      handle(event);
    }
    drop_left();
    wake_ = kNever;
    policy_->schedule();
    drop_left();
  }
  return std::exchange(launches_, {});
}

void Scheduler::endProgram(uint32_t id, Time time, bool is_killed) {
  postLeaving(time, is_killed ? Event::Kind::Kill : Event::Kind::End, id);
}

void Scheduler::postLeaving(Time time, Event::Kind kind, uint32_t id) {
  states_[id].leaves = time;
  post(time, kind, id);
}

void Scheduler::post(Time time, Event::Kind kind, uint32_t id) {
  events_.push_back({time, kind, id});
  std::push_heap(events_.begin(), events_.end(), std::greater<>());
}

void Scheduler::handle(const Event& event) {
  if (event.kind == Event::Kind::Node) return updateNode(event.job);
  State& state = states_[event.job];
  // A job that was requeued has left the end of its earlier attempt behind.
  const bool is_stale = event.kind < Event::Kind::Node && event.time != state.leaves;
  if (state.stage > Stage::Running || is_stale) return;
  switch (event.kind) {
    case Event::Kind::End:
      return leave(event.job, Stage::Ended);
    case Event::Kind::Kill:
      return leave(event.job, Stage::Killed);
    case Event::Kind::Abort:
      return leave(event.job, Stage::Failed);
    case Event::Kind::Requeue:
      return returnToQueue(event.job);
    case Event::Kind::Cancel:
      return leave(event.job, Stage::Cancelled);
    case Event::Kind::Orphan:
      return leave(event.job, Stage::Orphaned);
    case Event::Kind::AlternativeMet:
      if (std::exchange(state.alternatives, 0) > 0) meetOne(event.job);
      return;
    case Event::Kind::Met:
      return meetOne(event.job);
    case Event::Kind::Node:
      return;
  }
}

void Scheduler::submit(uint32_t id) {
  if (states_[id].stage != Stage::Held) return;
  const QueuedJob& own = job(id);
  if (!refusalOf(id).empty()) return leave(id, Stage::Refused);
  if (own.cancelled != kNever) post(std::max(own.cancelled, now_), Event::Kind::Cancel, id);
  post(std::max(own.begin, now_), Event::Kind::Met, id);
}

void Scheduler::meetOne(uint32_t id) {
  State& state = states_[id];
  if (--state.unmet > 0) return;
  if (cluster_.hasRetired() && !refusalOf(id).empty()) return leave(id, Stage::Refused);
  state.stage = Stage::Queued;
  state.queued = now_;
  policy_->noteQueued(id);
  const auto is_before = [&](uint32_t a, uint32_t b) { return policy_->isBefore(a, b); };
  queue_.insert(std::upper_bound(queue_.begin(), queue_.end(), id, is_before), id);
}

void Scheduler::leave(uint32_t id, Stage stage) {
  State& state = states_[id];
  const Stage before = std::exchange(state.stage, stage);
  if (before != Stage::Running && state.start != kNever) {
    // The job was requeued, so its last attempt is the one that failed.
    state.end = state.requeued;
    state.earlier -= state.requeued - state.start;
    if (stage == Stage::Refused) state.stage = Stage::Failed;
  } else {
    state.end = std::max(now_, job(id).submit);
  }
  --unfinished_;
  const Allocation allocation = before == Stage::Running ? vacate(id) : Allocation();
  if (before == Stage::Queued) ++left_queue_;
  if (before != Stage::Held) policy_->noteLeft(id, allocation);
  tellDependants(id);
}

Allocation Scheduler::vacate(uint32_t id) {
  State& state = states_[id];
  const Time expected_end = after(state.start, job(id).limit);
  Allocation allocation = std::move(running_.extract({expected_end, id}).mapped());
  cluster_.giveBack(allocation, expected_end);
  count(id, allocation, -1);
  ++ends_so_far_;
  state.leaves = kNever;
  for (const Share& share : allocation) {
    if (closures_.count(share.node) != 0) post(now_, Event::Kind::Node, share.node);
  }
  return allocation;
}

/// Releases or orphans the jobs that depend on this one, which has just started or left.
void Scheduler::tellDependants(uint32_t id) {
  using On = Dependency::On;
  const State& state = states_[id];
  const bool succeeded = state.stage == Stage::Ended && job(id).succeeds;
  const bool is_first_news = state.stage == Stage::Running || state.start == kNever;
  const auto [first, last] = dependants_.equal_range(id);
  for (auto entry = first; entry != last; ++entry) {
    const Dependency& dependency = entry->second;
    if (dependency.on == On::Start ? !is_first_news : state.stage == Stage::Running) continue;
    State& waiter = states_[dependency.job];
    if (dependency.on != (succeeded ? On::Failure : On::Success)) {
      post(after(now_, dependency.delay),
           dependency.is_alternative ? Event::Kind::AlternativeMet : Event::Kind::Met,
           dependency.job);
    } else {
      if (!dependency.is_alternative || waiter.alternatives == 1)
        post(now_, Event::Kind::Orphan, dependency.job);
      if (dependency.is_alternative && waiter.alternatives > 0) --waiter.alternatives;
    }
  }
}

/// Returns the least that the job could count against a limit. A job that takes whole nodes counts
/// the cores of the smallest nodes that suit it.
Usage Scheduler::leastUsage(uint32_t id) const {
  const Request& asked = request(id);
  int64_t least_held = INT64_MAX;
  int64_t most_offered = 1;
  for (const uint32_t pool : cluster_.poolsOf(asked)) {
    const Cluster::NodeType& type = cluster_.pools()[pool].type;
    const int64_t offered = cluster_.offer(asked, type, type.capacity);
    if (offered == 0) continue;
    most_offered = std::max(most_offered, offered);
    const int64_t used = asked.nodes == 0 ? 1 : asked.cores / asked.nodes;
    least_held = std::min(least_held, cluster_.heldFor(asked, type, used).cores);
  }
  const int64_t nodes = (asked.needed() + most_offered - 1) / most_offered;
  return {1, std::max(asked.cores, nodes * least_held), nodes, nodes * asked.gpus_per_node};
}

bool Scheduler::isWithinLimitsAlone(uint32_t id) const {
  if (owner(id).limits.empty()) return true;
  const Usage least = leastUsage(id);
  return std::all_of(owner(id).limits.begin(), owner(id).limits.end(), [&](uint32_t limit) {
    return std::equal(least.begin(), least.end(), log_.limits[limit].begin(), std::less_equal<>());
  });
}

bool Scheduler::isWithinLimits(uint32_t id) const {
  if (owner(id).limits.empty()) return true;
  const Usage more = leastUsage(id);
  bool has_spare_nodes = true;
  for (const uint32_t limit : owner(id).limits) {
    for (size_t kind = 0; kind < more.size(); ++kind) {
      if (used_[limit][kind] + more[kind] <= log_.limits[limit][kind]) continue;
      if (kind != Nodes) return false;
      has_spare_nodes = false;
    }
  }
  if (has_spare_nodes) return true;
  // The job may still fit beside its owner's others.
  const auto nodes =
      cluster_.canShare(request(id)) ? withinNodeLimits(id, usableNodes(id)) : std::nullopt;
  return nodes && coresOf(cluster_.offers(request(id), *nodes)) >= request(id).needed();
}

bool Scheduler::mayBothStart(uint32_t one, uint32_t other) const {
  const std::vector<uint32_t>& others = owner(other).limits;
  for (const uint32_t limit : owner(one).limits) {
    if (std::count(others.begin(), others.end(), limit) == 0) continue;
    const Usage first = leastUsage(one);
    const Usage second = leastUsage(other);
    for (size_t kind = 0; kind < first.size(); ++kind) {
      if (used_[limit][kind] + first[kind] + second[kind] > log_.limits[limit][kind]) return false;
    }
  }
  return true;
}

/// The job may use the nodes that already count against a limit. It may add as many others as the
/// limit has left, and gets the emptiest.
std::optional<NodeSet> Scheduler::withinNodeLimits(uint32_t id, const NodeSet& among) const {
  const Request& asked = request(id);
  std::optional<NodeSet> allowed;
  for (const uint32_t limit : owner(id).limits) {
    int64_t left = log_.limits[limit][Nodes] - used_[limit][Nodes];
    if (left >= (asked.nodes > 0 ? asked.nodes : asked.cores)) continue;
    Offers offers = cluster_.offers(asked, allowed ? *allowed : among);
    std::stable_sort(offers.begin(), offers.end(),
                     [](const Offer& a, const Offer& b) { return a.cores > b.cores; });
    allowed.emplace(cluster_.size());
    for (const Offer& offer : offers) {
      if (jobs_on_nodes_[limit].count(offer.node) != 0 || left-- > 0) allowed->insert(offer.node);
    }
  }
  return allowed;
}

void Scheduler::count(uint32_t id, const Allocation& allocation, int64_t sign) {
  for (const uint32_t limit : owner(id).limits) {
    for (const Counted kind : {Jobs, Cores, Gpus})
      used_[limit][kind] += sign * states_[id].held[kind];
    if (log_.limits[limit][Nodes] == INT64_MAX) continue;
    std::map<uint32_t, int64_t>& jobs = jobs_on_nodes_[limit];
    for (const Share& share : allocation) {
      jobs[share.node] += sign;
      if (jobs[share.node] == 0) jobs.erase(share.node);
    }
    used_[limit][Nodes] = static_cast<int64_t>(jobs.size());
  }
}

std::string Scheduler::refusalOf(uint32_t id) const {
  if (const std::string& given = log_.refusals[job(id).request]; !given.empty()) return given;
  const Request& asked = request(id);
  if (cluster_.fitsWhenIdle(asked))
    return isWithinLimitsAlone(id) ? "" : "by itself it exceeds a limit of its QOS or association";
  const auto counted = [](int64_t count, const char* noun) {
    return concat(count, " ", noun, count == 1 ? "" : "s");
  };
  constexpr int64_t kMebibyte = 1 << 20;
  std::string text = "it asks for " + counted(asked.cores, "core");
  if (asked.nodes > 0) text += " on " + counted(asked.nodes, "node");
  if (asked.memory_per_node > 0)
    text += concat(", ", asked.memory_per_node / kMebibyte, " MiB a node");
  if (asked.memory_per_core > 0)
    text += concat(", ", asked.memory_per_core / kMebibyte, " MiB a core");
  if (asked.gpus_per_node > 0) text += concat(", ", counted(asked.gpus_per_node, "GPU"), " a node");
  return concat(text, ", which the ",
                counted(static_cast<int64_t>(log_.node_sets[asked.node_set].size()), "node"),
                " that it may use cannot give",
                cluster_.hasRetired() ? " without those that failed for good" : "");
}

void Scheduler::serialize(Archive& archive) {
  archive(cluster_, allocator_, now_, wake_, states_, submitted_, unfinished_, events_, queue_,
          running_, closures_, requeue_delays_, used_, jobs_on_nodes_, allocations_, misfits_,
          ends_so_far_);
  policy_->serialize(archive);
}

}  // namespace orrery::batch
