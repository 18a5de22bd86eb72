// SPDX-License-Identifier: BSD-3-Clause
// orrery.genz_server: collects the logs, and at the end of the run finds the paths in them.

#include <algorithm>
#include <cmath>
#include <map>

#include "core/element.h"
#include "genz_monitor/blame.h"
#include "genz_monitor/diagnosis.h"
#include "genz_monitor/messages.h"

namespace orrery::genz_monitor {
namespace {

constexpr size_t kListedCulprits = 1000;
/// A smaller share of lost records gives no warning.
constexpr double kHarmlessLoss = 0.1;

template <class T>
void append(std::vector<T>& items, const std::vector<T>& more) {
  items.insert(items.end(), more.begin(), more.end());
}

class Server final : public Model {
 public:
  Server(Context& context, const Params& params) : names_(params) {
    if (context.numberedPorts("logs").empty()) throw InputError("port 'logs0' needs a link");
    context.optionalPort("batch");
  }

  bool isObserver() const override { return true; }
  /// The logs may ship their records as they finish.
  bool finishesLast() const override { return true; }

  void receive(Port /*port*/, MessagePtr message) override {
    if (const auto* const table = message->is<jobs::JobTable>()) return takeJobs(*table);
    if (const auto* const verdict = message->is<jobs::Verdict>()) {
      harmless_jobs_ += verdict->network_matters ? 0 : 1;
      return;
    }
    const auto& shipment = message->as<Shipment>();
    log_.count_bits = shipment.log.count_bits;
    for (const Device& device : shipment.log.devices) devices_[device.id] = device;
    for (const FoundContext& context : shipment.contexts) contexts_[context.number] = context.frame;
    append(log_.links, shipment.log.links);
    append(log_.calls, shipment.log.calls);
    append(log_.entries, shipment.log.entries);
    append(log_.aheads, shipment.log.aheads);
    append(truth_.calls, shipment.truth.calls);
    append(truth_.entries, shipment.truth.entries);
  }

  void finish(Results& results) override {
    for (const auto& [id, device] : devices_) log_.devices.push_back(device);
    for (const auto& [number, context] : contexts_) {
      names_.setSite(number, context.site);
      results.row("genz_contexts", {{"parent", context.parent},
                                    {"function", context.function},
                                    {"file", context.file},
                                    {"line", context.line},
                                    {"site", context.site}});
    }
    for (const Names::Job& job : names_.jobs()) {
      results.row("genz_jobs", {{"name", job.name},
                                {"first_rank", job.first_rank},
                                {"first_context", job.first_context}});
    }
    analyse(results);
    truth_ = {};
    results.row("genz_log", {{"checksum", log_.checksum()}});
    std::string bytes = log_.bytes();
    log_ = {};
    results.sum("log_bytes", bytes.size());
    results.file(std::string(Log::kFileName), std::move(bytes));
  }

  void serialize(Archive& archive) override {
    archive(names_, devices_, contexts_, log_, truth_, jobs_, harmless_jobs_);
  }

 private:
  void takeJobs(const jobs::JobTable& table) {
    jobs_ = table.submitted;
    for (const jobs::Job& job : table.jobs) {
      names_.setJob(job.id, {job.name, job.first_rank, job.first_context});
      for (uint32_t context = 0; context < job.frames.size(); ++context) {
        jobs::Frame& frame = contexts_[job.first_context + context] = job.frames[context];
        if (frame.parent >= 0) frame.parent += job.first_context;
      }
    }
  }

  void analyse(Results& results) const {
    using Status = Path::Status;
    const Paths paths(log_);
    results.sum("paths_complete", paths.count(Status::Complete));
    results.sum("paths_partial", paths.count(Status::Partial) + paths.count(Status::Ambiguous) +
                                     paths.count(Status::FromSwitch));
    results.sum("paths_ambiguous", paths.count(Status::Ambiguous));
    results.sum("path_fragments", paths.count(Status::Fragment));
    results.mustBeZero("paths_wrong",
                       std::count_if(paths.all().begin(), paths.all().end(),
                                     [&](const Path& path) { return isWrong(paths, path); }),
                       "the monitor joined the records of different packets into one path");
    warnOfLosses(results);
    const Diagnosis diagnosis(paths);
    const bool network_matters = jobs_ == 0 || harmless_jobs_ < jobs_;
    results.sum("network_matters", network_matters ? 1 : 0);
    if (network_matters && !diagnosis.culprits.empty()) results.note(diagnosis.statement(names_));
    if (!log_.aheads.empty()) reportBlame(paths, names_, results);
    for (size_t index = 0; index < std::min(diagnosis.culprits.size(), kListedCulprits); ++index) {
      const Diagnosis::Culprit& culprit = diagnosis.culprits[index];
      results.row("genz_culprits", {{"device", Names::device(deviceOf(culprit.link.from))},
                                    {"port", static_cast<uint16_t>(culprit.link.from)},
                                    {"next_hop", Names::device(deviceOf(culprit.link.to))},
                                    {"packets", culprit.packets},
                                    {"blame_ns", std::round(culprit.blame_ns)},
                                    {"wait_ns", culprit.wait_ns},
                                    {"speed", culprit.speed},
                                    {"site", names_.site(culprit.context)}});
    }
  }

  /// Losses can hide the cause of delay, since the busiest devices lose the most records.
  void warnOfLosses(Results& results) const {
    uint64_t dropped = 0;
    for (const Device& device : log_.devices) dropped += device.dropped;
    if (dropped == 0) return;
    const double share =
        static_cast<double>(dropped) / static_cast<double>(dropped + log_.entries.size());
    if (share < kHarmlessLoss) return;
    results.warn(concat("The monitor's logs overflowed and lost ", std::lround(100 * share),
                        "% of their records, so the cause that it names may be wrong. Raise "
                        "log_size or drain_bandwidth, or track fewer commands."));
  }

  /// Returns whether the path joins what the simulator knows to be different packets.
  bool isWrong(const Paths& paths, const Path& path) const {
    std::vector<uint64_t> identities;
    for (const uint32_t call : {path.send, path.receive}) {
      if (call != kMissing) identities.push_back(truth_.calls[call]);
    }
    for (uint32_t step = 0; step < path.steps; ++step) {
      identities.push_back(truth_.entries[paths.entryOf(path, step)]);
    }
    return !std::equal(identities.begin() + 1, identities.end(), identities.begin());
  }

  Names names_;
  std::map<DeviceId, Device> devices_;
  std::map<uint32_t, jobs::Frame> contexts_;
  Log log_;
  Truth truth_;
  size_t jobs_ = 0;
  size_t harmless_jobs_ = 0;  ///< The network matters little to this many jobs.
};

const bool kRegistered = addElement("genz_server", [] {
  return Element{
      "It is the monitor's collection server, which reconstructs the paths and names the likely "
      "cause of delay.",
      Names::params(),
      {{"logs%d", "These lead to each orrery.genz_logs, numbered from 0.",
        kShipmentProtocol.server()},
       {"batch", "It may lead to the orrery.batch, which then names the jobs and their calls.",
        jobs::kNamesProtocol.client()}},
      {},
      {{"paths_complete", "paths",
        "This many paths were seen at every hop from call to call. With acknowledge, they were "
        "also seen on the way back."},
       {"paths_partial", "paths",
        "This many paths lost a record, were marked by a switch, or were still under way."},
       {"paths_ambiguous", "paths",
        "This many of the partial paths end where a count may have wrapped unseen."},
       {"path_fragments", "fragments", "This many runs of records follow a lost one."},
       {"paths_wrong", "paths",
        "This many paths and fragments mix the records of two packets, which the simulator can "
        "tell. The run fails unless it is 0."},
       {"log_bytes", "B", "The stored log has this size."},
       {"network_matters", "",
        "It is 1 if more bandwidth, mended links, an eager protocol or running alone would gain "
        "some job 5%. Only then does the monitor name a cause."}},
      buildModel<Server>};
});

}  // namespace
}  // namespace orrery::genz_monitor
