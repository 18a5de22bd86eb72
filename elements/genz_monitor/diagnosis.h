// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/params.h"
#include "genz_monitor/paths.h"

namespace orrery::genz_monitor {

/// The words for ranks, contexts and devices.
class Names {
 public:
  static std::vector<Param> params();
  explicit Names(const Params& params);
  struct Job {
    std::string name;
    uint32_t first_rank = 0;
    uint32_t first_context = 0;

    void serialize(Archive& archive) { archive(name, first_rank, first_context); }
  };

  void setSite(uint32_t context, const std::string& site);
  /// The jobs may come in any order.
  void setJob(uint32_t number, Job job);
  const std::vector<Job>& jobs() const { return jobs_; }
  void serialize(Archive& archive) { archive(sites_, jobs_); }

  std::string rank(uint32_t rank) const;
  std::string site(uint32_t context) const;
  static std::string device(DeviceId device);
  /// The jobs are numbered in order. Traffic of no job has the number `jobCount()`.
  size_t jobCount() const { return jobs_.size(); }
  size_t jobOf(uint32_t context) const;
  std::string job(size_t number) const;

 private:
  std::vector<std::string> sites_;
  std::vector<Job> jobs_;
};

constexpr double nanoseconds(Stamp time) { return static_cast<double>(time) / 1000; }

/// Where a packet waited in one device, in nanoseconds.
struct Waits {
  Waits(const Paths& paths, const Entry& entry);
  double total() const { return queue + credits + output; }

  double queue = 0;    ///< It waited behind other packets in its buffer, or commands in its NIC.
  double credits = 0;  ///< It waited for room in the next buffer.
  double output = 0;   ///< It waited for a switch's busy link.
};

/// The waits of a path's packet, without its acknowledgement's, in nanoseconds.
double networkDelay(const Paths& paths, const Path& path);

/// Who is to blame for the waiting that the paths show.
struct Diagnosis {
  struct Culprit {
    Link link{};
    uint64_t packets = 0;
    double blame_ns = 0;          ///< This sums the waits at it, and those that it caused upstream.
    double wait_ns = 0;           ///< Packets waited this long in the device that feeds this link.
    double speed = 1;             ///< This is its speed over that of the median link of its kind.
    uint32_t context = kMissing;  ///< Of the calls that used it, this one's packets waited most.
    bool isDegraded() const { return speed < 0.6; }
  };
  /// One reason for waiting, summed over the paths.
  struct Cause {
    std::string name;
    double nanoseconds = 0;
    uint32_t context = kMissing;
    uint32_t rank = kMissing;
    double variance = 0;  ///< Another sample of as many paths would give a sum with this variance.
  };

  explicit Diagnosis(const Paths& paths);
  /// Returns a text such as "switch 10, port 2, which serves rank 42".
  std::string describe(const Link& link, const Names& names) const;
  /// It names the likely cause and the number of paths, or says that those are too few.
  std::string statement(const Names& names) const;

  /// Links that are degraded come first, and then the most blamed.
  std::vector<Culprit> culprits;
  /// These are injection, network, receiver and rendezvous, in that order.
  std::vector<Cause> causes;
  std::map<uint32_t, uint32_t> rank_of_node;
  size_t path_count = 0;

 private:
  std::string likelyCause(const Cause& main, const Names& names) const;
};

}  // namespace orrery::genz_monitor
