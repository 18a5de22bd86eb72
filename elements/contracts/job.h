// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What the batch scheduler says to the nodes, to the storage's client and to the monitor.

#include <optional>
#include <string>
#include <vector>

#include "contracts/endpoint.h"
#include "contracts/profile.h"
#include "core/element.h"

namespace orrery::jobs {

/// On this protocol the batch scheduler is the server, and launches jobs on nodes. They also pass
/// it each `endpoint::Undeliverable`.
constexpr Protocol kLaunchProtocol{"launch"};
/// On this one it sends the storage's client the `Launch` and `Release` of jobs that write.
constexpr Protocol kWritersProtocol{"writers"};
/// On this one it sends the monitor a `JobTable`, and a `Verdict` as each job ends.
constexpr Protocol kNamesProtocol{"job_names"};

/// A frame of a call stack. A calling context is the number of its innermost frame.
struct Frame {
  int64_t parent = -1;
  std::string function;
  std::string file;  ///< A function of a library, such as MPI_Send, has none.
  int64_t line = 0;
  std::string site;  ///< It reads like "MPI_Send at halo.c:12 in exchange".

  void serialize(Archive& archive) { archive(parent, function, file, line, site); }
};

/// All that is known of a job at its launch. docs/reference/machine.md explains its fields.
struct Job {
  uint32_t size() const { return static_cast<uint32_t>(placement.size()); }
  /// Such as "rank 3 of halo", or "rank 3" if the run has no other job.
  std::string nameOf(uint32_t rank) const {
    return concat("rank ", rank, is_only_job ? "" : " of " + name);
  }
  /// Whether the I/O scheduler knows the job.
  bool isScheduled() const { return checkpoints || announces_writes; }
  bool usesStorage() const { return checkpoints || files; }
  /// Only a run can tell whether a node or a GPU is slow.
  bool mayBeImbalanced() const { return is_imbalanced || !slowdowns.empty() || !kernels.empty(); }
  bool isCured(critical::Cause cause) const { return cure == cause; }
  std::string siteOf(uint32_t context) const {
    return context < frames.size() ? frames[context].site : concat("context ", context);
  }

  /// Messages carry the id. A job that starts again after a failure gets a new one, which is its
  /// row in the table of jobs plus a multiple of that table's programs.
  uint32_t id = 0;
  uint32_t row = 0;
  std::string name;
  bool is_only_job = false;
  double start_s = 0;
  std::vector<uint32_t> placement;  ///< Each rank runs on this node.
  /// The members of each communicator. Communicator 0 has all the ranks.
  std::vector<std::vector<uint32_t>> communicators;
  std::vector<Frame> frames;
  std::vector<ParamText> kernels;
  std::string trace;
  bool cut_short = false;
  uint8_t traffic_class = 0;
  ParamText libraries;
  std::vector<uint32_t> gpus;
  uint32_t timeline = 0;
  ParamText io;
  bool checkpoints = false;
  bool files = false;
  bool announces_writes = false;
  std::vector<uint32_t> io_nodes;
  uint32_t targets = 0;  ///< The I/O nodes have this many together, or 0 if the storage is a pipe.
  std::optional<critical::Cause> cure;
  bool has_timeline = false;   ///< Its ranks' operations are kept for a picture.
  bool is_imbalanced = false;  ///< Some rank would compute for another time if it were balanced.
  // The monitor numbers ranks and contexts across jobs. The I/O nodes count as ranks after those.
  uint32_t first_rank = 0;
  uint32_t first_context = 0;
  uint32_t first_io_rank = 0;
  bool may_restart = false;  ///< The batch scheduler must hear of each checkpoint that is saved.
  /// The ranks begin by reading this checkpoint. The first is number 1, and 0 stands for none.
  uint64_t restart_from = 0;
  double earlier_s = 0;  ///< The job ran this long before it failed.
  ParamText slowdowns;   ///< These parameters of `NodeOutages` slow some of its nodes or GPUs.

  void serialize(Archive& archive) {
    archive(id, row, name, is_only_job, start_s, placement, communicators, frames, kernels, trace,
            cut_short, traffic_class, libraries, gpus, timeline, io, checkpoints, files,
            announces_writes, io_nodes, targets, cure, has_timeline, is_imbalanced, first_rank,
            first_context, first_io_rank, may_restart, restart_from, earlier_s, slowdowns);
  }
};

/// Each component of nodes sends this once. No job starts until all have.
struct Register final : MessageOf<Register> {
  static constexpr std::string_view kName = "jobs.register";
  std::vector<uint32_t> nodes;
  uint32_t nics = 0;  ///< Each of the nodes has this many NICs and GPUs.
  uint32_t gpus = 0;
  bool serves_io = false;  ///< They are I/O nodes, and run no ranks.
  uint32_t targets = 0;    ///< Each of the I/O nodes has this many.

  void serialize(Archive& archive) override { archive(nodes, nics, gpus, serves_io, targets); }
};

/// All jobs of the run, of which the monitor needs the names, the frames and the first numbers.
struct JobTable final : MessageOf<JobTable> {
  static constexpr std::string_view kName = "jobs.table";
  std::vector<Job> jobs;
  size_t submitted = 0;  ///< This does not count the I/O nodes.

  void serialize(Archive& archive) override { archive(jobs, submitted); }
};

/// The job starts now.
struct Launch final : MessageOf<Launch> {
  static constexpr std::string_view kName = "jobs.launch";
  Job job;
  /// Unless the job has a trace, these are the programs of the receiver's ranks, in order of rank.
  std::vector<std::string> programs;
  std::vector<critical::Balances> balances;  ///< Each of the receiver's ranks has its own here.

  void serialize(Archive& archive) override { archive(job, programs, balances); }
};

/// A component of nodes says that all its ranks of a job have ended.
struct Exit final : MessageOf<Exit> {
  static constexpr std::string_view kName = "jobs.exit";
  uint32_t job = 0;
  critical::Profile profile;

  void serialize(Archive& archive) override { archive(job, profile); }
};

/// A rank has stored a checkpoint.
struct Saved final : MessageOf<Saved> {
  static constexpr std::string_view kName = "jobs.saved";
  uint32_t job = 0;
  uint64_t checkpoint = 0;
  /// Over all ranks this adds up to 0, unless a message or some other work is under way across
  /// the checkpoint.
  uint64_t imbalance = 0;

  void serialize(Archive& archive) override { archive(job, checkpoint, imbalance); }
};

/// A job has ended by itself, and its critical path is known.
struct Verdict final : MessageOf<Verdict> {
  static constexpr std::string_view kName = "jobs.verdict";
  bool network_matters = false;  ///< Some cure of the packets' waiting would gain enough.

  void serialize(Archive& archive) override { archive(network_matters); }
};

/// The job must give up its nodes.
struct Release final : MessageOf<Release> {
  static constexpr std::string_view kName = "jobs.release";
  uint32_t job = 0;
  /// For all but the first of these, the ranks that are still running are killed.
  enum class Cause : uint8_t { Ended, PastLimit, Failed, Restarts } cause = Cause::Ended;

  bool kills() const { return cause != Cause::Ended; }
  void serialize(Archive& archive) override { archive(job, cause); }
};

}  // namespace orrery::jobs
