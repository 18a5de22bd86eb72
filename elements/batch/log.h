// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// The jobs that the scheduler is to run, with their owners and the limits on those.

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "batch/request.h"
#include "core/params.h"

namespace orrery::batch {

struct QueuedJob {
  std::string name;
  uint32_t line = 0;  ///< The job stands in this line of the user's file.
  uint32_t request = 0;
  uint32_t owner = 0;
  Time submit = 0;
  Time begin = 0;  ///< It starts no sooner than this.
  Time limit = kNever;
  /// It runs this long. With `kNever` it is a program, whose time comes from the machine.
  Time runtime = kNever;
  /// Its owner cancelled it at this time, before it had run. If its turn comes sooner, it leaves.
  Time cancelled = kNever;
  Time logged_start = kNever;
  Time logged_runtime = kNever;  ///< A program is compared with this time from the log.
  bool succeeds = true;

  bool isProgram() const { return runtime == kNever; }
};

/// A limit counts these.
enum Counted : uint8_t { Jobs, Cores, Nodes, Gpus };
using Usage = std::array<int64_t, Gpus + 1>;

/// An owner is a user in one account, partition and QOS.
struct Owner {
  std::string user;
  std::string account;
  std::string partition;
  std::string qos;
  uint32_t partition_nodes = 0;  ///< This is the number of the partition's set of nodes.
  int64_t tier = 0;
  double priority = 0;
  uint32_t association = 0;
  std::vector<uint32_t> limits;
  /// A core, a byte, a GPU and a node cost this much of the owner's share each second.
  std::array<double, 4> billing{1, 0, 0, 0};
  bool bills_largest = false;
};

/// An association is an account, or a user in an account.
struct Association {
  uint32_t parent = 0;           ///< Number 0 is the root, and its own parent.
  std::optional<double> shares;  ///< A user with none has the fair share of the account.
  bool is_user = false;
};

struct Dependency {
  enum class On : uint8_t { Start, End, Success, Failure };
  uint32_t job = 0;
  uint32_t other = 0;
  On on = On::End;
  Time delay = 0;
  bool is_alternative = false;  ///< One of a job's alternatives is enough.
};

struct Submission;

struct Log {
  static std::vector<Param> params();
  /// The first jobs run `programs`. Without the parameter `log` there are no others, and each waits
  /// for the nodes that it names.
  Log(const Params& params, const std::vector<Submission>& programs, const TimeBase& time_base);

  std::vector<QueuedJob> jobs;
  std::vector<Request> requests;
  /// Each request has a part of the priority here, and any reason why its jobs are refused.
  std::vector<double> request_priorities;
  std::vector<std::string> refusals;
  std::vector<std::vector<uint32_t>> node_sets;
  std::vector<Owner> owners;
  std::vector<Association> associations{{}};
  std::vector<Usage> limits;
  std::vector<Dependency> dependencies;
};

}  // namespace orrery::batch
