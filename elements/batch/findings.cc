// SPDX-License-Identifier: BSD-3-Clause
#include "batch/findings.h"

#include <algorithm>
#include <numeric>

#include "batch/places.h"
#include "core/readable.h"
#include "core/text.h"

namespace orrery::batch {
namespace {

using critical::Cause;
using critical::History;
using critical::kCauses;
using critical::kCures;
using critical::Profile;

constexpr size_t kFindingsInHeadline = 3;
/// The network matters to a job if a cure of its waiting would gain this share of the job's time.
constexpr double kLargeGain = 0.05;
/// The headline points out a loss that has no cure if it is this share of the run time.
constexpr double kLargeLoss = 0.1;
/// The note of such a loss stands indented below the critical path.
constexpr std::string_view kIndent = "  ";
/// The headline leaves out a smaller part of the critical path.
constexpr double kLeastPart = 0.005;

// These are in the order of `Cause`.
constexpr std::array<std::string_view, kCauses> kParts{
    "imbalance",  "latency", "bandwidth", "slow links", "handshakes",
    "other jobs", "memory",  "I/O",       "compute",    "library"};
constexpr std::array<std::string_view, kCures> kTitles{"Imbalance", "Latency",    "Bandwidth",
                                                       "Slow link", "Rendezvous", "Interference",
                                                       "Memory",    "I/O"};
constexpr std::array<std::string_view, kCures> kCureTexts{
    "Balanced compute",          "Messages with no latency", "Twice the bandwidth and message rate",
    "Mending the slow links",    "An eager protocol",        "Running alone",
    "Memory that costs no time", "I/O that costs no time"};

/// Whether the cause makes packets wait, which is all that a monitor can see.
bool isWaitInNetwork(Cause cause) {
  return cause == critical::Bandwidth || cause == critical::Link || cause == critical::Rendezvous ||
         cause == critical::Interference;
}

/// A path that computes less than if balanced has no imbalance.
std::array<int64_t, kCauses> partsOf(const History& end) {
  std::array<int64_t, kCauses> parts{};
  std::copy(end.spent.begin(), end.spent.end(), parts.begin());
  if (parts[critical::Imbalance] < 0)
    parts[critical::Compute] += std::exchange(parts[critical::Imbalance], 0);
  return parts;
}

/// A wait for a peer's GPU has counted as compute, and its cause was guessed. It gains no more from
/// balance than the slowest rank would, and what it gains is imbalance.
History endOf(const Profile& profile) {
  History end = profile.end.history.value_or(History());
  if (!profile.tally.has_guesses) return end;
  Time most = 0;
  for (const auto& [rank, excess] : profile.excesses) most = std::max(most, excess.gross);
  end.gain[critical::Imbalance] =
      std::min(end.gain[critical::Imbalance], static_cast<int64_t>(most));
  const int64_t hidden = std::clamp<int64_t>(
      end.gain[critical::Imbalance] - static_cast<int64_t>(end.spent[critical::Imbalance]), 0,
      static_cast<int64_t>(end.spent[critical::Compute]));
  end.spent[critical::Compute] -= hidden;
  end.spent[critical::Imbalance] += hidden;
  return end;
}

double sumOf(const std::map<uint32_t, double>& blame) {
  return std::accumulate(blame.begin(), blame.end(), 0.0,
                         [](double sum, const auto& item) { return sum + item.second; });
}

/// Returns a note if the path has far more compute than a mean rank, even if that were balanced.
/// The ranks of the timeline stand for all.
std::optional<std::string> noteOfTurns(const jobs::Job& job, const Profile& profile,
                                       const History& end) {
  if (profile.timelines.empty()) return std::nullopt;
  const auto runtime = static_cast<double>(end.time - profile.start);
  const std::array<int64_t, kCauses> parts = partsOf(end);
  const int64_t stalls = job.kernels.empty() ? 0 : parts[critical::Memory];
  const double on_path = static_cast<double>(parts[critical::Compute] + stalls) / runtime;
  std::map<uint32_t, double> shares;
  for (const auto& [rank, spans] : profile.timelines) {
    double& share = shares[rank];
    for (const critical::Span& span : spans) share += static_cast<double>(span.compute) / runtime;
  }
  const double mean = sumOf(shares) / static_cast<double>(shares.size());
  if (on_path - mean < kLargeLoss) return std::nullopt;
  const auto& [rank, most] =
      *std::max_element(shares.begin(), shares.end(),
                        [](const auto& a, const auto& b) { return a.second < b.second; });
  const bool has_slow_kernels = !job.kernels.empty() && most - mean >= (on_path - mean) / 2;
  // An idle master lowers the mean too, but then some rank computes as long as the path does.
  if (!has_slow_kernels && on_path - most < kLargeLoss) return std::nullopt;
  return concat(kIndent, "A mean rank computes for only ", percentText(mean), " of the time. ",
                has_slow_kernels ? concat("The kernels of rank ", rank, " take the longest")
                                 : "The ranks compute in turn, as in a pipeline",
                ", for which no cure is tried.");
}

}  // namespace

Findings::Findings(const std::vector<Submission>& submissions, const TimeBase& time_base)
    : submissions_(submissions),
      time_base_(time_base),
      analysed_(std::count_if(submissions.begin(), submissions.end(),
                              [](const Submission& one) { return one.has_findings; })) {}

double Findings::seconds(int64_t ticks) const {
  return static_cast<double>(ticks) * time_base_.seconds(1);
}

std::string Findings::nameOf(uint32_t job) const {
  return job < submissions_.size() ? submissions_[job].job.name : "other traffic";
}

bool Findings::conclude(uint32_t id, bool has_restarted) {
  const jobs::Job& job = submissions_[id].job;
  const Profile profile = std::move(running_.extract(id).mapped());
  if (!submissions_[id].has_findings) return false;
  const History end = endOf(profile);
  const double runtime = time_base_.seconds(end.time - profile.start);
  Results& results = concluded_[id];
  if (runtime == 0) return false;
  const Blame blame = blameOf(id, profile, runtime);
  Gains gains{};
  for (size_t cure = 0; cure < kCures; ++cure) gains[cure] = seconds(end.gain[cure]);
  gains[critical::Interference] = sumOf(blame);
  addPath(results, job, end, gains, runtime);
  if (const auto note = noteOfTurns(job, profile, end);
      note && analysed_ <= Results::kMostRowsAsMetrics)
    results.note(*note);
  addTimeline(results, job, profile);
  addBlame(results, job, blame);

  const std::string whole =
      concat(analysed_ == 1 ? "the " : "its ", has_restarted ? "last attempt" : "run time");
  bool network_matters = false;
  for (size_t cure = 0; cure < kCures; ++cure) {
    const auto cause = static_cast<Cause>(cure);
    const double gain = gains[cure];
    if (gain < kLeastGain * runtime || gain <= 0) continue;
    // More bandwidth would also ease a slow link or another job, which are findings of their own.
    if (cause == critical::Bandwidth &&
        time_base_.seconds(end.spent[cure] + end.spent[critical::Rendezvous]) <
            kLeastGain * runtime)
      continue;
    if (isWaitInNetwork(cause) && gain >= kLargeGain * runtime) network_matters = true;
    Results::Finding finding{std::string(critical::kCauseNames[cure]), gain, job.name};
    const bool is_slowed = cause == critical::Imbalance && imbalanced_.count(id) == 0;
    if (is_slowed) {
      locateSlowHardware(finding, profile);
    } else {
      locate(finding, cause, job, profile, end, aggressorIn(blame));
    }
    finding.text =
        concat(kTitles[cure], analysed_ == 1 ? "" : " in " + job.name, ". ", finding.text, ". ",
               is_slowed ? "Computing at full speed" : kCureTexts[cure], " would gain ",
               timeText(gain), ", or ", percentText(gain / runtime), " of ", whole, ".");
    results.finding(std::move(finding));
  }
  return network_matters;
}

std::string Findings::aggressorIn(const Blame& blame) const {
  const auto worst = std::max_element(
      blame.begin(), blame.end(), [](const auto& a, const auto& b) { return a.second < b.second; });
  return worst == blame.end() ? "" : nameOf(worst->first);
}

/// The whole is what the critical path foresees, or what a run alone has shown. It is divided as
/// the delays of all the job's messages were.
Findings::Blame Findings::blameOf(uint32_t id, const Profile& profile, double runtime) const {
  Blame weights;
  for (const auto& [job, ticks] : profile.tally.aggressors) {
    const uint32_t row = job == endpoint::kNoJob ? job : job % submissions_.size();
    if (row != id) weights[row] += static_cast<double>(ticks);
  }
  const auto divide = [](Blame parts, double whole) {
    const double sum = sumOf(parts);
    for (auto& [job, part] : parts) part *= std::max(whole, 0.0) / sum;
    return parts;
  };
  Blame blame = divide(
      weights, seconds(profile.end.history.value_or(History()).gain[critical::Interference]));
  const std::optional<double> alone = submissions_[id].alone_s;
  if (!alone) return blame;
  // Synthetic traffic was there in the run alone too, and keeps its part.
  weights.erase(endpoint::kNoJob);
  // If no job was in the way, the runs differ only by the network's random choices.
  for (const auto& [job, part] : divide(weights, runtime - *alone)) blame[job] = part;
  return blame;
}

void Findings::addBlame(Results& results, const jobs::Job& job, const Blame& blame) const {
  for (const auto& [aggressor, delay] : blame) {
    if (delay > 0)
      results.row("interference",
                  {{"victim", job.name}, {"aggressor", nameOf(aggressor)}, {"delay_s", delay}});
  }
  if (job.is_only_job || submissions_.size() > Results::kMostRowsAsMetrics) return;
  for (uint32_t other = 0; other < submissions_.size(); ++other)
    results.sum(concat("blame_job", job.id, "_by_job", other, "_s"),
                blame.count(other) != 0 ? blame.at(other) : 0.0);
}

void Findings::addPath(Results& results, const jobs::Job& job, const History& end,
                       const Gains& gains, double runtime) const {
  const std::array<int64_t, kCauses> parts = partsOf(end);
  std::array<size_t, kCauses> order{};
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](size_t a, size_t b) { return parts[a] > parts[b]; });
  std::vector<std::string> texts;
  for (const size_t cause : order) {
    const double time = seconds(parts[cause]);
    results.row("causes", {{"job", job.name},
                           {"cause", critical::kCauseNames[cause]},
                           {"path_s", time},
                           {"gain_s", gains[cause]}});
    if (time > kLeastPart * runtime)
      texts.push_back(concat(std::lround(100 * time / runtime), "% ", kParts[cause]));
  }
  if (texts.empty() || analysed_ > Results::kMostRowsAsMetrics) return;
  results.note("Critical path" + (analysed_ == 1 ? "" : " of " + job.name) + ": " +
               join(texts, ", "));
  if (seconds(parts[critical::Library]) >= kLargeLoss * runtime)
    results.note(concat(kIndent,
                        "The library's part is its overheads, reductions and launches of kernels, "
                        "for which no cure is tried."));
}

void Findings::addTimeline(Results& results, const jobs::Job& job, const Profile& profile) const {
  if (profile.timelines.empty()) return;
  results.row("timeline_origins",
              {{"job", job.name}, {"start_s", time_base_.seconds(profile.start)}});
  const auto since_start = [&](Time time) { return time_base_.seconds(time - profile.start); };
  for (const auto& [rank, spans] : profile.timelines) {
    Time begin = profile.start;
    for (const critical::Span& span : spans) {
      results.row("timeline", {{"job", job.name},
                               {"rank", rank},
                               {"start_s", since_start(begin)},
                               {"end_s", since_start(span.end)},
                               {"compute_s", time_base_.seconds(span.compute)},
                               {"io_s", time_base_.seconds(span.io)},
                               {"site", span.is_compute ? computeSite(job, span.context)
                                                        : job.siteOf(span.context)}});
      begin = span.end;
    }
  }
  const History end = profile.end.history.value_or(History());
  std::vector<critical::Stay> stays = end.earlier.all();
  stays.push_back(end.stay);
  for (const critical::Stay& stay : stays) {
    results.row("critical_path", {{"job", job.name},
                                  {"rank", stay.rank},
                                  {"start_s", since_start(stay.begin)},
                                  {"end_s", since_start(stay.end)}});
  }
}

void Findings::report(Results& results) const {
  Results all;
  for (const auto& [id, own] : concluded_) all.merge(own);
  const std::vector<Results::Finding> findings = all.findings();
  const bool has_losses =
      std::any_of(all.notes().begin(), all.notes().end(),
                  [](const std::string& note) { return note.rfind(kIndent, 0) == 0; });
  if (!findings.empty()) {
    all.note("Findings:");
  } else if (all.tables().count("causes") != 0) {
    all.note(has_losses
                 ? "Findings: none. Among the cures that Orrery knows, nothing would gain 1%."
                 : "Findings: none. Nothing would gain 1% of the run time.");
  }
  for (size_t place = 0; place < std::min(findings.size(), kFindingsInHeadline); ++place)
    all.note(concat("  ", place + 1, ". ", findings[place].text));
  if (findings.size() > kFindingsInHeadline)
    all.note(concat("  results.json has all ", findings.size(), " findings."));
  std::vector<std::string> unended;
  for (const Submission& submission : submissions_) {
    if (submission.has_findings && concluded_.count(submission.job.id) == 0)
      unended.push_back(submission.job.name);
  }
  if (unended.size() > kFindingsInHeadline) unended = {concat(unended.size(), " jobs")};
  if (!unended.empty())
    all.note("There are no findings for what did not run to its end: " + join(unended, ", ") + ".");
  results.merge(all);
}

}  // namespace orrery::batch
