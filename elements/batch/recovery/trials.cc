// SPDX-License-Identifier: BSD-3-Clause
#include "batch/recovery/trials.h"

#include <algorithm>
#include <deque>
#include <map>
#include <queue>
#include <set>
#include <unordered_map>

#include "core/error.h"
#include "core/random.h"

namespace orrery::batch {
namespace {

constexpr size_t kMostReplayed = 5'000'000;

std::vector<Param> loggedFields() {
  return {
      Param::integer("node", Param::kRequired, "This node fails. Nodes count from 0."),
      Param::number("start", Param::kRequired, "The node fails this many seconds into the log."),
      Param::number("duration", Param::kRequired, "The node is down for this many seconds.")};
}

/// The pool knows which nodes have ranks, and which are spares. A repaired node joins the spares as
/// the last.
class NodePool {
 public:
  NodePool(uint64_t nodes, uint64_t spares) : nodes_(nodes), fresh_(nodes), end_(nodes + spares) {}

  bool isWhole() const { return missing_ == 0; }
  void fail(uint64_t number) {
    Node& node = at(number);
    ++node.outages;
    if (std::exchange(node.has_ranks, false)) ++missing_;
  }
  void repair(uint64_t number) {
    if (--at(number).outages == 0) repaired_.push_back(number);
  }
  void substitute() {
    while (missing_ > 0 && (fresh_ < end_ || !repaired_.empty())) {
      const bool is_fresh = fresh_ < end_;
      Node& node = at(is_fresh ? fresh_++ : repaired_.front());
      if (!is_fresh) repaired_.pop_front();
      if (node.outages == 0 && !std::exchange(node.has_ranks, true)) --missing_;
    }
  }

 private:
  struct Node {
    bool has_ranks;
    uint32_t outages = 0;
  };

  Node& at(uint64_t number) {
    return known_.try_emplace(number, Node{number < nodes_}).first->second;
  }

  uint64_t nodes_;
  uint64_t fresh_;  ///< The spares from this one on have never had ranks.
  uint64_t end_;
  uint64_t missing_ = 0;
  std::unordered_map<uint64_t, Node> known_;
  std::deque<uint64_t> repaired_;
};

}  // namespace

std::vector<Param> FailureSource::params() {
  const auto has_log = [](const Params& params) { return params.has("log_span"); };
  const auto has_law = [](const Params& params) { return !params.has("log_span"); };
  const std::string no_log = "a run without a log of failures";
  return {Param::quantity("log_span", "s", "", "Failures come from a log that covers this time.")
              .positive(),
          Param::integer("log_nodes", "1",
                         "The log covers this many nodes, including those that never failed.")
              .atLeast("1")
              .atMost("1e9")
              .needs("a log of failures", has_log),
          Param::records("log", loggedFields(), "", "The log has these failures.")
              .needs("log_span", has_log),
          Param::quantity("node_mtbf", "s", "10y",
                          "A node works for this long on average between failures.")
              .atLeast("1ns")
              .needs(no_log, has_law),
          Param::number(
              "failure_shape", "1",
              "The times between a node's failures follow a Weibull law of this shape. With 1 "
              "it is exponential, and below 1 a repaired node fails sooner.")
              .atLeast("0.2")
              .atMost("10")
              .needs(no_log, has_law),
          Param::quantity("repair_time", "s", "0s", "A failed node is back after this time.")
              .needs(no_log, has_law)};
}

FailureSource::FailureSource(const Params& params)
    : seed_(params.integer("seed")),
      node_mtbf_(params.number("node_mtbf")),
      shape_(params.number("failure_shape")),
      repair_time_(params.number("repair_time")),
      down_share_(repair_time_ / (node_mtbf_ + repair_time_)) {
  if (params.has("log_span")) readLog(params);
}

/// The nodes are shuffled, so that a job on some of them gets no special ones.
void FailureSource::readLog(const Params& params) {
  log_span_ = params.number("log_span");
  log_nodes_ = params.integer("log_nodes");
  Random random(seed_, "log");
  std::map<int64_t, uint64_t> numbers;
  std::set<uint64_t> taken;
  std::set<double> starts;
  const std::vector<Param> fields = loggedFields();
  double down = 0;
  for (const ParamText& record : params.records("log")) {
    const Params given(fields, record);
    const double start = given.number("start");
    if (given.integer("node") >= params.integer("log_nodes") || start > log_span_)
      throw InputError("log has a failure beyond log_nodes or log_span");
    const auto [entry, is_new] = numbers.try_emplace(given.integer("node"));
    while (is_new && !taken.insert(entry->second = random.bits() % log_nodes_).second) {
    }
    log_.push_back({start, start + given.number("duration"), 0, entry->second});
    starts.insert(start);
    down += given.number("duration");
  }
  if (log_.empty()) throw InputError("log has no failures");
  const double node_seconds = log_span_ * static_cast<double>(log_nodes_);
  node_mtbf_ = node_seconds / static_cast<double>(starts.size());
  down_share_ = std::min(down / node_seconds, 1.0);
}

/// The nodes are cut into blocks of as many as the log covers. Each block replays the log from a
/// random time, and repeats it as often as needed. So nodes that failed together in the log do so
/// here.
void FailureSource::replay(uint64_t trial, uint64_t nodes, double horizon,
                           std::vector<Outage>& into) const {
  Random random(seed_, "replay", trial);
  for (uint64_t first = 0; first < nodes; first += log_nodes_) {
    const uint64_t turn = random.bits() % log_nodes_;
    const double offset = random.uniform() * log_span_;
    for (const Outage& logged : log_) {
      const uint64_t node = first + ((logged.unit + turn) % log_nodes_);
      double start = logged.start - offset + (logged.end <= offset ? log_span_ : 0);
      while (node < nodes && start < horizon) {
        if (into.size() == kMostReplayed)
          throw InputError("the job meets over ", kMostReplayed, " failures, and may never end");
        into.push_back({start, start + (logged.end - logged.start), 0, node});
        start += log_span_;
      }
    }
  }
}

std::vector<Outage> FailureSource::draw(uint64_t trial, uint64_t nodes, double horizon,
                                        bool repairs) const {
  std::vector<Outage> outages;
  if (isLog()) {
    replay(trial, nodes, horizon, outages);
  } else {
    const double repair = repairs ? repair_time_ : 0;
    FailureLaw(node_mtbf_, shape_, repair, Random(seed_, "trial", trial).bits())
        .draw(nodes, [](size_t node) { return node; }, horizon + repair, outages);
    for (Outage& outage : outages)
      outage = {outage.start - repair, outage.end - repair, 0, outage.unit};
  }
  for (Outage& outage : outages) outage.start = std::max(outage.start, 0.0);
  std::sort(outages.begin(), outages.end());
  return outages;
}

std::vector<Param> Trials::params() {
  return std::vector{
             Param::integer("nodes", "10000", "The job runs on this many nodes.")
                 .atLeast("1")
                 .atMost("1e7"),
             Param::quantity("work", "s", "30d",
                             "The job would take this long with no checkpoints and no failures.")
                 .atLeast("1ns"),
             Param::quantity("checkpoint_time", "s", "10min", "A checkpoint takes this long."),
             Param::quantity("restart_time", "s", "10min",
                             "A restart takes this long once the job has its nodes, with the "
                             "reading of its checkpoint.")} +
         FailureSource::params();
}

Trials::Trials(const Params& params)
    : source_(params),
      nodes_(params.integer("nodes")),
      work_(params.number("work")),
      checkpoint_time_(params.number("checkpoint_time")),
      restart_time_(params.number("restart_time")) {}

double Trials::expected(double interval) const {
  const double own = std::min(interval, work_);
  return mtbf() * std::exp(restart_time_ / mtbf()) * std::expm1((own + checkpoint_time_) / mtbf()) *
         work_ / own;
}

/// A log's nodes stay down until their repairs. So to keep a spare always at hand, the job gets a
/// few more spares than it has nodes.
std::vector<Trials::Stop> Trials::stopsOf(uint64_t trial, SpareCount spares, double horizon) const {
  const uint64_t count = spares.value_or(source_.isLog() ? nodes_ + 8 : 0);
  const std::vector<Outage> outages =
      source_.draw(trial, nodes_ + count, horizon, spares.has_value());
  std::vector<Stop> stops;
  if (!spares && !source_.isLog()) {
    for (const Outage& outage : outages) stops.push_back({outage.start, outage.start});
    return stops;
  }
  NodePool pool(nodes_, count);
  using Repair = std::pair<double, uint64_t>;
  std::priority_queue<Repair, std::vector<Repair>, std::greater<>> repairs;
  for (auto next = outages.begin(); next != outages.end() || !repairs.empty();) {
    const double now = std::min<double>(next == outages.end() ? INFINITY : next->start,
                                        repairs.empty() ? INFINITY : repairs.top().first);
    const bool was_whole = pool.isWhole();
    for (; next != outages.end() && next->start == now; ++next) {
      pool.fail(next->unit);
      repairs.emplace(next->end, next->unit);
    }
    if (was_whole && !pool.isWhole()) stops.push_back({now, INFINITY});
    for (; !repairs.empty() && repairs.top().first == now; repairs.pop())
      pool.repair(repairs.top().second);
    pool.substitute();
    if (pool.isWhole() && !stops.empty()) stops.back().ready = std::min(stops.back().ready, now);
  }
  return stops;
}

/// As in Daly's model, a checkpoint follows the last piece of work too. Nodes that are down at
/// the start may delay it, but stop nothing.
std::optional<Outcome> Trials::runOne(const std::vector<Stop>& stops, double interval,
                                      double horizon) const {
  Outcome outcome;
  std::array<double, Outcome::Waiting + 1>& parts = outcome.parts;
  const double pieces = std::ceil(work_ / interval * (1 - 1e-12));
  parts[Outcome::Work] = work_;
  parts[Outcome::Checkpoints] = pieces * checkpoint_time_;
  double saved = 0;  // It counts pieces.
  double now = 0;
  double restart = 0;
  for (auto stop = stops.begin();; ++stop) {
    const double end =
        now + restart + (work_ - (saved * interval)) + ((pieces - saved) * checkpoint_time_);
    if (stop == stops.end() || end <= stop->time) {
      parts[Outcome::Restarts] += restart;
      outcome.runtime.add(end);
      return end <= horizon ? std::optional(outcome) : std::nullopt;
    }
    const double restarting = std::min(restart, stop->time - now);
    const double ran = stop->time - now - restarting;
    const double more =
        std::min(std::floor(ran / (interval + checkpoint_time_)), pieces - saved - 1);
    saved += more;
    parts[Outcome::Restarts] += restarting;
    parts[Outcome::Lost] += ran - (more * (interval + checkpoint_time_));
    parts[Outcome::Waiting] += stop->ready - stop->time;
    now = stop->ready;
    if (stop->time == 0) continue;
    ++outcome.failures;
    restart = restart_time_;
  }
}

bool Trials::run(SpareCount spares, const std::vector<double>& intervals, uint64_t count,
                 double latest, std::vector<Outcome>& outcomes) const {
  outcomes.resize(intervals.size());
  double usual = 0;
  for (const double interval : intervals) usual = std::max(usual, 1.25 * expected(interval));
  const auto first = static_cast<uint64_t>(outcomes.front().runtime.count);
  for (uint64_t trial = first; trial < first + count; ++trial) {
    double horizon = std::min(usual, 4 * work_);
    std::vector<Stop> stops = stopsOf(trial, spares, horizon);
    for (size_t place = 0; place < intervals.size(); ++place) {
      std::optional<Outcome> one = runOne(stops, intervals[place], horizon);
      while (!one && horizon < latest) {
        horizon *= 2;
        stops = stopsOf(trial, spares, horizon);
        one = runOne(stops, intervals[place], horizon);
      }
      if (!one) return false;
      Outcome& sum = outcomes[place];
      sum.runtime.add(one->runtime.sum);
      sum.failures += one->failures;
      for (size_t part = 0; part < sum.parts.size(); ++part)
        sum.parts.at(part) += one->parts.at(part);
    }
  }
  return true;
}

}  // namespace orrery::batch
