// SPDX-License-Identifier: BSD-3-Clause
#include "genz_monitor/diagnosis.h"

#include <algorithm>
#include <cmath>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "core/readable.h"
#include "core/text.h"

namespace orrery::genz_monitor {
namespace {

using Culprit = Diagnosis::Culprit;
using Cause = Diagnosis::Cause;

/// This exceeds the hops of any path, so that blame can travel the whole length of one.
constexpr int kPasses = 32;
/// With fewer paths than this, the error of their sums is not known.
constexpr size_t kFewestPaths = 30;
/// The largest cause must lead the next by this many standard errors.
constexpr double kLeastLead = 2;

template <class Key>
Key largest(const std::map<Key, double>& sums, Key fallback) {
  const auto found = std::max_element(
      sums.begin(), sums.end(), [](const auto& a, const auto& b) { return a.second < b.second; });
  return found == sums.end() ? fallback : found->first;
}

/// Where the few packets seen at an input did not stall themselves, their waits in its queue must
/// stand in for the stalls of those ahead. Any real stall outweighs them.
constexpr double kWeightOfQueueWaits = 0.01;

/// Moves the blame for each wait downstream, to the link that was the cause.
///
/// A packet in a buffer waits because those ahead of it lack credits, so that wait goes to the
/// outputs at which packets from this input stalled. Credits are held by packets that queue for the
/// link itself, and by those held up in the buffers beyond, so a stall is shared between the two.
class Blame {
 public:
  explicit Blame(const Paths& paths) : paths_(paths) {
    for (const Path& path : paths.all()) add(path);
    for (auto& [port, output] : outputs_) link(output);
    for (int pass = 0; pass < kPasses; ++pass) {
      for (auto& [port, input] : inputs_) spread(input);
      for (auto& [port, output] : outputs_) passOn(output, pass + 1 < kPasses);
    }
  }

  std::vector<Culprit> culprits() const {
    std::map<uint32_t, std::vector<double>> byte_times;
    for (const auto& [port, output] : outputs_) {
      if (output.byte_time > 0) byte_times[output.culprit.link.kind].push_back(output.byte_time);
    }
    for (auto& [kind, times] : byte_times) std::sort(times.begin(), times.end());
    std::vector<Culprit> found;
    for (const auto& [port, output] : outputs_) {
      Culprit& culprit = found.emplace_back(output.culprit);
      const std::vector<double>& times = byte_times[culprit.link.kind];
      if (output.byte_time > 0) culprit.speed = times[(times.size() - 1) / 2] / output.byte_time;
      culprit.context = largest(output.delays, kMissing);
    }
    std::sort(found.begin(), found.end(), [](const Culprit& a, const Culprit& b) {
      return std::tuple(a.isDegraded(), a.blame_ns, b.link.from) >
             std::tuple(b.isDegraded(), b.blame_ns, a.link.from);
    });
    return found;
  }

 private:
  struct Input;
  struct Output {
    Culprit culprit;
    double byte_time = 0;
    double link_wait = 0;
    double wait_beyond = 0;  ///< For each packet, its longest wait in any later buffer.
    double unplaced = 0;
    double own_share = 1;
    Input* far_end = nullptr;
    std::map<uint32_t, double> delays;  ///< By context.
  };
  struct Way {
    Output* output = nullptr;
    double stalled = 0;
    double sending = 0;
  };
  struct Input {
    double unplaced = 0;
    double tail_wait = 0;
    std::map<uint16_t, Way> ways;
  };

  void add(const Path& path) {
    const double delay = networkDelay(paths_, path);
    double longest_beyond = 0;
    for (uint32_t step = path.steps; step-- > 0;) {
      const Entry& entry = paths_.step(path, step);
      const Link* const link = paths_.linkFrom(entry.output());
      if (!link) {
        longest_beyond = 0;
        continue;
      }
      const Waits waits(paths_, entry);
      Output& output = outputs_[link->from];
      output.culprit.link = *link;
      ++output.culprit.packets;
      output.byte_time = entry.record.byte_time_fs;
      output.link_wait += waits.output;
      output.wait_beyond += longest_beyond;
      // With nothing ahead of it, a packet waits only for its own tail to come over a slow link.
      const bool is_tail = entry.record.queue_position == 0 && !isNic(entry.device);
      longest_beyond = std::max(longest_beyond, waits.credits + (is_tail ? 0 : waits.queue));
      // An acknowledgement shows how links fare, but no call waits for it.
      if (entry.record.has(Record::Acknowledges)) continue;
      Input& input = inputs_[entry.input()];
      Way& way = input.ways[entry.record.out_port];
      way.output = &output;
      // A NIC's queue also builds up while it sends. A switch's crossbar outruns its links.
      way.stalled += waits.credits;
      if (isNic(entry.device)) {
        way.sending += 1.0 + entry.record.output_wait_ns;
      } else {
        way.stalled += kWeightOfQueueWaits * (1 + waits.queue);
      }
      (is_tail ? input.tail_wait : input.unplaced) += waits.queue;
      output.culprit.wait_ns += waits.total();
      output.culprit.blame_ns += waits.output;
      output.unplaced += waits.credits;
      if (path.send != kMissing) output.delays[paths_.log().calls[path.send].context] += delay;
    }
  }

  void link(Output& output) {
    const auto far_end = inputs_.find(output.culprit.link.to);
    if (far_end == inputs_.end()) return;
    output.far_end = &far_end->second;
    output.culprit.blame_ns += output.far_end->tail_wait;
    if (output.wait_beyond > 0) {
      output.own_share = output.link_wait / (output.link_wait + output.wait_beyond);
    }
  }

  static void spread(Input& input) {
    const double amount = std::exchange(input.unplaced, 0);
    if (amount == 0) return;
    double total = 0;
    for (const auto& [port, way] : input.ways) total += way.stalled + way.sending;
    for (const auto& [port, way] : input.ways) {
      way.output->unplaced += amount * way.stalled / total;
      way.output->culprit.blame_ns += amount * way.sending / total;
    }
  }

  static void passOn(Output& output, bool may_pass) {
    const double amount = std::exchange(output.unplaced, 0);
    const double own = may_pass ? amount * output.own_share : amount;
    output.culprit.blame_ns += own;
    if (output.far_end) output.far_end->unplaced += amount - own;
  }

  const Paths& paths_;
  std::unordered_map<PortId, Input> inputs_;
  std::unordered_map<PortId, Output> outputs_;
};

/// Sums waits in software, and finds the call and the rank that made others wait most.
class Tally {
 public:
  void add(double wait, uint32_t context, uint32_t rank) {
    total_ += wait;
    squares_ += wait * wait;
    if (context != kMissing) by_context_[context] += wait;
    by_rank_[rank] += wait;
  }
  Cause cause(const char* name) const {
    return {name, total_, largest(by_context_, kMissing), largest(by_rank_, kMissing), squares_};
  }

 private:
  double total_ = 0;
  double squares_ = 0;
  std::map<uint32_t, double> by_context_;
  std::map<uint32_t, double> by_rank_;
};

std::string percent(double share) { return concat(std::lround(100 * share), "%"); }

/// Returns a text such as "1 path" or "2,735 paths".
std::string pathsText(size_t count) {
  return readable(static_cast<double>(count)) + (count == 1 ? " path" : " paths");
}

/// Says where messages wait, in words that follow "messages wait".
std::string placeOfWaits(const Cause& cause) {
  if (cause.name == "injection") return "in their own NIC";
  if (cause.name == "network") return "in the switches";
  return cause.name == "receiver" ? "for a late receive" : "for a rendezvous";
}

std::vector<Param> jobFields() {
  return {Param::text("name", Param::kRequired, "The job has this name."),
          Param::integer("first_rank", "0", "The log gives the job's rank 0 this number.")
              .atMost("2e9"),
          Param::integer("first_context", "0", "The job's contexts start at this number.")
              .atMost("2e9")};
}

}  // namespace

std::vector<Param> Names::params() {
  return {
      Param::texts("sites", "",
                   "These are the names of the calling contexts, for a run with no orrery.batch."),
      Param::records("jobs", jobFields(), "",
                     "These are the jobs in their order, for a run with no orrery.batch.")};
}

Names::Names(const Params& params) : sites_(params.texts("sites")) {
  for (const ParamText& record : params.records("jobs")) {
    const Params job(jobFields(), record);
    jobs_.push_back({job.text("name"), static_cast<uint32_t>(job.integer("first_rank")),
                     static_cast<uint32_t>(job.integer("first_context"))});
    if (jobs_.size() > 1 && (jobs_.back().first_rank <= jobs_[jobs_.size() - 2].first_rank))
      throw InputError("first_rank of the job '", jobs_.back().name,
                       "' must be above that of the job before it");
  }
}

void Names::setSite(uint32_t context, const std::string& site) {
  sites_.resize(std::max<size_t>(sites_.size(), context + 1));
  sites_[context] = site;
}

void Names::setJob(uint32_t number, Job job) {
  jobs_.resize(std::max<size_t>(jobs_.size(), number + 1));
  jobs_[number] = std::move(job);
}

size_t Names::jobOf(uint32_t context) const {
  const auto after = std::partition_point(
      jobs_.begin(), jobs_.end(), [&](const Job& job) { return job.first_context <= context; });
  const bool has_job = context != kMissing && after != jobs_.begin();
  return has_job ? after - jobs_.begin() - 1 : jobCount();
}

std::string Names::job(size_t number) const {
  return number < jobCount() ? jobs_[number].name : "other traffic";
}

std::string Names::rank(uint32_t rank) const {
  const auto after = std::partition_point(jobs_.begin(), jobs_.end(),
                                          [&](const Job& job) { return job.first_rank <= rank; });
  if (jobs_.size() < 2 || after == jobs_.begin()) return concat("rank ", rank);
  const Job& job = *std::prev(after);
  // The batch scheduler lists the I/O nodes as the ranks of one more job.
  if (job.name == "I/O nodes") return concat("I/O node ", rank - job.first_rank);
  return concat("rank ", rank - job.first_rank, " of ", job.name);
}

std::string Names::site(uint32_t context) const {
  if (context == kMissing) return "";
  return context < sites_.size() ? sites_[context] : concat("context ", context);
}

std::string Names::device(DeviceId device) {
  return concat(isNic(device) ? "NIC " : "switch ", numberOf(device));
}

Waits::Waits(const Paths& paths, const Entry& entry) {
  if (entry.isDelivery() || entry.answers()) return;
  const Record& record = entry.record;
  const double beyond =
      nanoseconds(record.departure - record.arrival - paths.pipelineOf(entry.device));
  credits = record.credit_stall_ns;
  queue = std::max(std::round(beyond - credits - record.output_wait_ns), 0.0);
  // In a NIC that field is the time taken by the message's own earlier packets, which is no delay.
  output = isNic(entry.device) ? 0 : record.output_wait_ns;
}

double networkDelay(const Paths& paths, const Path& path) {
  double delay = 0;
  for (uint32_t step = 0; step < path.steps; ++step) {
    const Entry& entry = paths.step(path, step);
    if (entry.record.has(Record::Acknowledges)) break;
    delay += Waits(paths, entry).total();
  }
  return delay;
}

Diagnosis::Diagnosis(const Paths& paths) : culprits(Blame(paths).culprits()) {
  causes = {{"injection"}, {"network"}};
  for (const Culprit& culprit : culprits) {
    causes[isNic(deviceOf(culprit.link.from)) ? 0 : 1].nanoseconds += culprit.blame_ns;
  }
  double squares = 0;
  for (const Path& path : paths.all()) squares += std::pow(networkDelay(paths, path), 2);
  const double in_both = std::max(causes[0].nanoseconds + causes[1].nanoseconds, 1.0);
  for (Cause& cause : causes) cause.variance = squares * std::pow(cause.nanoseconds / in_both, 2);
  path_count = paths.all().size() - paths.count(Path::Status::Fragment);
  Tally receiver;
  Tally rendezvous;
  const std::vector<Call>& calls = paths.log().calls;
  std::vector<uint32_t> sending_contexts(calls.size(), kMissing);
  for (const Path& path : paths.all()) {
    if (path.send == kMissing || path.receive == kMissing) continue;
    sending_contexts[path.receive] = calls[path.send].context;
  }
  for (size_t index = 0; index < calls.size(); ++index) {
    const Call& call = calls[index];
    uint32_t& lowest = rank_of_node.try_emplace(call.node, call.rank).first->second;
    lowest = std::min(lowest, call.rank);
    if (call.is_receive == 0) continue;
    const double wait = nanoseconds(call.end - call.begin);
    if (call.role == Role::Eager) receiver.add(wait, call.context, call.rank);
    if (call.role == Role::Rts) rendezvous.add(wait, sending_contexts[index], call.rank);
  }
  causes.push_back(receiver.cause("receiver"));
  causes.push_back(rendezvous.cause("rendezvous"));
}

std::string Diagnosis::describe(const Link& link, const Names& names) const {
  const auto owner = [&](DeviceId nic) {
    const auto found = rank_of_node.find(numberOf(nic));
    return found == rank_of_node.end() ? concat("node ", numberOf(nic)) : names.rank(found->second);
  };
  const DeviceId from = deviceOf(link.from);
  const DeviceId to = deviceOf(link.to);
  if (isNic(from)) return "the NIC of " + owner(from);
  return concat(Names::device(from), ", port ", link.from - portId(from, 0),
                isNic(to) ? ", which serves " + owner(to) : ", the link to " + Names::device(to));
}

std::string Diagnosis::statement(const Names& names) const {
  if (culprits.empty()) return "No marked packet was logged, so no cause can be named.";
  std::vector<Cause> ranked = causes;
  std::stable_sort(ranked.begin(), ranked.end(),
                   [](const auto& a, const auto& b) { return a.nanoseconds > b.nanoseconds; });
  const std::string paths = pathsText(path_count);
  const double error = std::sqrt(ranked[0].variance + ranked[1].variance);
  const bool is_clear = path_count >= kFewestPaths &&
                        ranked[0].nanoseconds - ranked[1].nanoseconds >= kLeastLead * error;
  // One packet is enough to show a link's speed.
  if (!is_clear && !culprits.front().isDegraded()) {
    return "The network's monitor sampled " + paths +
           (path_count < kFewestPaths
                ? ", which is too few to name a cause."
                : ", and cannot tell whether messages wait longer " + placeOfWaits(ranked[0]) +
                      " or " + placeOfWaits(ranked[1]) + ".");
  }
  return likelyCause(ranked[0], names) + " This is the monitor's view, from " + paths + ".";
}

std::string Diagnosis::likelyCause(const Cause& main, const Names& names) const {
  double total = 0;
  for (const Cause& cause : causes) total += cause.nanoseconds;
  const auto suffers = [&](uint32_t context) {
    return context == kMissing ? "" : " The call that suffers most is " + names.site(context) + ".";
  };
  if (const Culprit& first = culprits.front(); first.isDegraded()) {
    return concat("Likely cause: ", describe(first.link, names), ". It runs at ",
                  percent(first.speed), " of the speed of its kind, and causes ",
                  percent(first.blame_ns / std::max(total, 1.0)), " of the waiting.",
                  suffers(first.context));
  }
  if (total == 0) return "No tracked message had to wait.";
  const std::string share = percent(main.nanoseconds / total);
  if (main.name == "rendezvous") {
    return concat(
        "Likely cause: rendezvous. Large messages wait until their receiver fetches them, "
        "above all ",
        names.rank(main.rank), "; that is ", share, " of the waiting.", suffers(main.context));
  }
  if (main.name == "receiver") {
    return concat(
        "Likely cause: the receiver. Messages arrive before their receive is posted, above all at ",
        names.rank(main.rank), "; that is ", share,
        " of the waiting. The receive that comes late is ", names.site(main.context), ".");
  }
  const bool at_nic = main.name == "injection";
  const Culprit& worst = *std::find_if(
      culprits.begin(), culprits.end(),
      [&](const Culprit& culprit) { return isNic(deviceOf(culprit.link.from)) == at_nic; });
  const std::string place = describe(worst.link, names);
  if (at_nic) {
    return concat(
        "Likely cause: injection. Commands queue behind others in their own NIC, above all in ",
        place, "; that is ", share, " of the waiting.", suffers(worst.context));
  }
  if (worst.blame_ns < main.nanoseconds / 4) {
    return concat("Likely cause: congestion on many links, with ", share,
                  " of the waiting. The worst is ", place, ", with ",
                  percent(worst.blame_ns / total), ".", suffers(worst.context));
  }
  return concat("Likely cause: ", place, ". With its back-pressure, it causes ",
                percent(worst.blame_ns / total), " of the waiting.", suffers(worst.context));
}

}  // namespace orrery::genz_monitor
