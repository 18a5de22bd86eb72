// SPDX-License-Identifier: BSD-3-Clause
#include "batch/submission.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <set>
#include <sstream>

#include "batch/recovery/spares.h"

namespace orrery::batch {
namespace {

constexpr int64_t kNewestTraceFormat = 3;

bool hasTwice(const std::vector<uint32_t>& numbers) {
  return std::set(numbers.begin(), numbers.end()).size() < numbers.size();
}

std::vector<Param> frameFields() {
  return {Param::integer("parent", "-1",
                         "The frame with this number is the caller. A frame with no caller has -1.")
              .atLeast("-1"),
          Param::text("function", Param::kRequired, "The frame is a call of this function."),
          Param::text("file", "", "The function is in this file."),
          Param::integer("line", "0", "The next call is on this line.").atLeast("-1")};
}

/// Fills in what the index of a job's trace says, where the job does not say otherwise.
void readTraceIndex(ParamText& given) {
  const std::filesystem::path folder = given.at("trace");
  const std::string path = folder / "trace.json";
  std::ostringstream text;
  if (!(text << std::ifstream(path).rdbuf()))
    throw InputError("trace is '", folder.string(), "', but there is no ", path, " to read");
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  ParamText index =
      membersOf(text.str().substr(text.str().rfind(kByteOrderMark, 0) == 0 ? 3 : 0), path);
  if (parseInteger(index["format"]).value_or(INT64_MAX) > kNewestTraceFormat)
    throw InputError(path, " has format '", index["format"], "', but this Orrery reads 1 to ",
                     kNewestTraceFormat);
  for (const char* const name :
       {"ranks", "contexts", "communicators", "kernels", "checkpoints", "files"}) {
    if (index.count(name) != 0) given.emplace(name, index[name]);
  }
  given.emplace("name", (folder / "").parent_path().filename());
}

std::vector<jobs::Frame> framesOf(const Params& params) {
  std::vector<jobs::Frame> frames;
  for (const ParamText& record : params.records("contexts")) {
    const Params given(frameFields(), record);
    jobs::Frame frame{given.integer("parent"), given.text("function"), given.text("file"),
                      given.integer("line"), given.text("function")};
    if (frame.parent >= static_cast<int64_t>(frames.size()))
      throw InputError("each context must come after its parent");
    if (!frame.file.empty()) {
      frame.site += concat(" (", frame.file, ":", frame.line, ")");
    } else if (frame.parent >= 0) {
      const jobs::Frame& caller = frames[frame.parent];
      frame.site += concat(caller.file.empty() ? "" : concat(" at ", caller.file, ":", caller.line),
                           " in ", caller.function);
    }
    const auto words = split(frame.site, " \t\r\n");
    frame.site = words.empty() ? "?" : join({words.begin(), words.end()}, " ");
    frames.push_back(std::move(frame));
  }
  return frames;
}

std::vector<uint32_t> placementOf(const Params& params) {
  const std::vector<uint32_t> nodes = params.integers("nodes");
  const auto ranks_per_node = static_cast<size_t>(params.integer("ranks_per_node"));
  const size_t ranks =
      params.has("ranks") ? params.integer("ranks") : nodes.size() * ranks_per_node;
  if (ranks == 0 || (ranks + ranks_per_node - 1) / ranks_per_node != nodes.size()) {
    throw InputError("nodes lists ", nodes.size(), ", but ", ranks,
                     " ranks with ranks_per_node of ", ranks_per_node, " need ",
                     std::max<size_t>((ranks + ranks_per_node - 1) / ranks_per_node, 1));
  }
  std::vector<uint32_t> placement(ranks);
  for (size_t rank = 0; rank < ranks; ++rank) placement[rank] = nodes[rank / ranks_per_node];
  return placement;
}

std::vector<uint32_t> programNumbers(const Params& params, size_t programs, uint32_t ranks) {
  std::vector<uint32_t> numbers = params.integers("program_numbers");
  if (params.has("program_numbers")) {
    if (numbers.size() != ranks)
      throw InputError("program_numbers has ", numbers.size(),
                       " entries, but needs one for each of the ", ranks, " ranks");
    if (const uint32_t last = *std::max_element(numbers.begin(), numbers.end()); last >= programs)
      throw InputError("program_numbers has ", last, ", but programs has only ", programs,
                       " entries, which count from 0");
    return numbers;
  }
  if (programs != 1 && programs != ranks)
    throw InputError("programs has ", programs, " entries, but needs one, or one for each of the ",
                     ranks, " ranks");
  numbers.resize(ranks);
  if (programs > 1) std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}

}  // namespace

std::vector<Param> Submission::fields() {
  return {
      Param::text("name", "",
                  "The job has this name in the results. By default it is named after its trace or "
                  "its number."),
      Param::integers("nodes", Param::kRequired,
                      "The ranks run on these nodes, in this order. A node may recur. With a log, "
                      "these count from 0 among the nodes that the job gets."),
      Param::integer("ranks_per_node", "1", "Each entry of nodes takes this many ranks.")
          .atLeast("1")
          .atMost("1e8"),
      Param::integer(
          "ranks", "",
          "The job has this many ranks. By default its trace says, or it fills its nodes.")
          .atMost("1e8"),
      Param::integers(
          "spares", "",
          "The job also holds these spare nodes, and goes on with them if its own fail. For "
          "sliding, its nodes form equal rows with one spare at the end of each."),
      Param::choice("sliding", Spares::methods(), "0d",
                    "A failed node's ranks move to the nearest spare (0d), or slide along their "
                    "row with those beyond them (1d), or all rows slide (2d)."),
      Param::quantity("start", "s", "0s",
                      "The job starts no sooner than this, and only once its nodes are free."),
      Param::texts("after", "",
                   "The job starts only when the earlier jobs of these names have ended."),
      Param::quantity("time_limit", "s", "", "The job is killed once it has run this long.")
          .positive(),
      Param::text("trace", "",
                  "This folder holds the job's trace, whose index gives the defaults of ranks, "
                  "contexts, communicators, kernels, checkpoints and files."),
      Param::records("contexts", frameFields(), "",
                     "These are the calling contexts that the programs name."),
      Param::integerLists("communicators", "",
                          "These are the ranks of communicators 1, 2 and so on."),
      Param::records(
          "kernels", {}, "",
          "The programs run these kernels. One for a GPU has a shape, or flop and bytes. One for a "
          "KNL node has kernel, passes, and any parameters of orrery.knl_node."),
      Param::flag("checkpoints", "off", "The programs write checkpoints."),
      Param::flag("files", "off", "The programs open files."),
      Param::flag("announces_writes", "off",
                  "The I/O scheduler takes each collective write of all the job's ranks as it does "
                  "a checkpoint."),
      Param::texts("programs", "",
                   "In place of a trace, these are the programs of the ranks. A single one serves "
                   "all ranks. In them, a number such as {+1} or {-8} counts from the rank's own."),
      Param::integers("program_numbers", "",
                      "Each rank runs the entry of programs with this number, from 0. By default "
                      "the ranks take the entries in order."),
      Param::flag("cut_short", "off",
                  "The trace is known to be incomplete, so ranks may stay blocked."),
      Param::integer("traffic_class", "0", "The job's messages have this traffic class.")
          .atMost("255"),
      Param::text(
          "libraries", "{}",
          "This JSON object changes the nodes' parameters of MPI, NCCL and CUDA for the job."),
      Param::text("io", "{}",
                  "This JSON object describes the job's checkpoints to the orrery.io_client."),
      Param::integers(
          "gpus", "",
          "The ranks of each node take these GPUs. By default they take GPUs 0, 1 and so on."),
      Param::integer("timeline", "0",
                     "The table gpu_timeline gets this many launches of each rank on the job's "
                     "first node. With any, gpu_limits gets the job's critical path.")
          .atMost("1e9"),
      Param::flag("findings", "on",
                  "The job's critical path gives findings. Turn this off for a job that only "
                  "serves as a comparison."),
      Param::quantity(
          "alone", "s", "",
          "The job ran this long without the other jobs. The blame on them then adds up to the "
          "difference, in place of the one that the critical path foresees."),
      Param::choice(
          "cure", {"none", "imbalance", "rendezvous", "memory", "io"}, "none",
          "The job runs with this cure of a finding: with balanced compute, with eager sends, "
          "with no wait for memory, or with no I/O."),
  };
}

Submission::Submission(ParamText given, uint32_t id) {
  if (given.count("trace") == given.count("programs"))
    throw InputError("it needs exactly one of trace and programs");
  if (given.count("trace") != 0) readTraceIndex(given);
  const Params params(fields(), given);
  job.id = job.row = id;
  job.name = params.has("name") ? params.text("name") : concat("job ", id);
  job.placement = placementOf(params);
  spares = params.integers("spares");
  sliding = params.text("sliding");
  if (hasTwice(heldNodes())) throw InputError("a node is among its spares twice, or has ranks");
  if (!spares.empty()) static_cast<void>(Spares(heldNodes(), spares.size(), sliding));
  job.communicators = params.integerLists("communicators");
  for (const std::vector<uint32_t>& members : job.communicators) {
    if (!members.empty() && *std::max_element(members.begin(), members.end()) >= job.size())
      throw InputError("a communicator has a rank beyond the job's ", job.size());
    if (hasTwice(members)) throw InputError("a communicator has a rank twice");
  }
  job.communicators.emplace(job.communicators.begin(), job.size());
  std::iota(job.communicators[0].begin(), job.communicators[0].end(), 0);
  job.frames = framesOf(params);
  job.kernels = params.records("kernels");
  // A restart reads the trace again, perhaps from another folder.
  if (params.has("trace")) job.trace = std::filesystem::absolute(params.text("trace"));
  job.cut_short = params.flag("cut_short");
  job.traffic_class = static_cast<uint8_t>(params.integer("traffic_class"));
  job.libraries = membersOf(params.text("libraries"), "libraries");
  job.gpus = params.integers("gpus");
  if (hasTwice(job.gpus)) throw InputError("gpus is '", params.text("gpus"), "'; list each once");
  job.timeline = static_cast<uint32_t>(params.integer("timeline"));
  job.io = membersOf(params.text("io"), "io");
  job.checkpoints = params.flag("checkpoints");
  job.files = params.flag("files");
  job.announces_writes = params.flag("announces_writes");
  programs = params.texts("programs");
  if (job.trace.empty() || params.has("program_numbers"))
    program_numbers = programNumbers(params, programs.size(), job.size());
  start_s = params.number("start");
  if (params.has("time_limit")) time_limit_s = params.number("time_limit");
  has_findings = params.flag("findings");
  if (params.has("alone")) alone_s = params.number("alone");
  for (size_t cure = 0; cure < critical::kCures; ++cure) {
    if (params.text("cure") == critical::kCauseNames[cure])
      job.cure = static_cast<critical::Cause>(cure);
  }
  after = params.texts("after");
}

std::vector<uint32_t> Submission::heldNodes() const {
  std::vector<uint32_t> nodes;
  std::set<uint32_t> seen;
  std::copy_if(job.placement.begin(), job.placement.end(), std::back_inserter(nodes),
               [&](uint32_t node) { return seen.insert(node).second; });
  nodes.insert(nodes.end(), spares.begin(), spares.end());
  return nodes;
}

std::vector<Submission> readSubmissions(const Params& params) {
  std::vector<Submission> submissions;
  uint32_t ranks = 0;
  uint32_t contexts = 0;
  for (ParamText& given : params.records("jobs")) {
    const auto id = static_cast<uint32_t>(submissions.size());
    const std::string name = given.count("name") != 0 ? given["name"] : concat("job ", id);
    jobs::Job& job =
        submissions.emplace_back(inContext(name, [&] { return Submission(std::move(given), id); }))
            .job;
    job.first_rank = std::exchange(ranks, ranks + job.size());
    job.first_context =
        std::exchange(contexts, contexts + std::max<uint32_t>(job.frames.size(), 1));
  }
  size_t analysed = 0;
  for (Submission& submission : submissions) {
    submission.job.has_timeline =
        submission.has_findings && analysed++ < Results::kMostRowsAsMetrics;
    submission.job.first_io_rank = ranks;
    submission.job.is_only_job = submissions.size() == 1;
  }
  return submissions;
}

}  // namespace orrery::batch
