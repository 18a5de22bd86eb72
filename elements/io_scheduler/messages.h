// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What applications, the storage and the scheduler say to each other.

#include <cstdint>
#include <string>
#include <vector>

#include "core/message.h"
#include "core/time.h"
#include "io_scheduler/pattern.h"

namespace orrery::io {

// Between an application and the scheduler. None of these is sent for a transfer.

/// What a job knows in advance of its own run.
struct Outlook {
  bool periodic = true;
  bool exact = true;       ///< Every instance will be as declared.
  bool counted = false;    ///< It leaves after a number of instances.
  uint64_t instances = 0;  ///< That number, or 0 if it is not known.
  Time until = TimeBase::kLatest;
};

/// To the scheduler: a job wants its processors.
struct Join final : MessageOf<Join> {
  static constexpr std::string_view kName = "io.join";
  Job job;
  Outlook outlook;
  void serialize(Archive& archive) override { archive(job, outlook); }
};

/// From the scheduler: the job may start.
struct Admit final : MessageOf<Admit> {
  static constexpr std::string_view kName = "io.admit";
  Platform platform;
  void serialize(Archive& archive) override { archive(platform); }
};

/// The scheduler sends this empty before it makes a pattern, and gets it back filled in.
struct Poll final : MessageOf<Poll> {
  static constexpr std::string_view kName = "io.poll";
  Time ready = 0;       ///< When the job expects to start its next transfer.
  bool ending = false;  ///< It has run for as long as it had to.
  void serialize(Archive& archive) override { archive(ready, ending); }
};

/// From the scheduler: a job's part of a new pattern, which is `phase` into its period at `since`.
/// An empty table means that the job has no part in it.
struct Assign final : MessageOf<Assign> {
  static constexpr std::string_view kName = "io.assign";
  Table table;
  double period = 0;
  double phase = 0;
  Time since = 0;
  void serialize(Archive& archive) override { archive(table, period, phase, since); }
};

/// To the scheduler: the job has ended.
struct Leave final : MessageOf<Leave> {
  static constexpr std::string_view kName = "io.leave";
  Score achieved;  ///< The efficiency is the job's own.
  Score planned;
  bool steady = false;  ///< `achieved` is of the steady state, and not of its whole run.
  void serialize(Archive& archive) override { archive(achieved, planned, steady); }
};

// Between an application and an io_convergence.

/// The sums over a job's completed instances.
struct Tally {
  uint64_t instances = 0;
  double work = 0;          ///< Seconds computed.
  double solo_seconds = 0;  ///< How long they would have taken alone.
  double bytes = 0;
  Time time = 0;  ///< When the last of them ended.
};

/// From a job: it will not change the set of running jobs again. An endless job sends this when it
/// starts, and any other when it leaves.
struct Steady final : MessageOf<Steady> {
  static constexpr std::string_view kName = "io.steady";
  bool endless = false;
  double processors = 0;
  Platform platform;
  void serialize(Archive& archive) override { archive(endless, processors, platform); }
};

/// An endless job gets this empty at the end of each batch, and sends it back filled in.
struct Sample final : MessageOf<Sample> {
  static constexpr std::string_view kName = "io.sample";
  Tally tally;
  void serialize(Archive& archive) override { archive(tally); }
};

/// To an endless job: the run is over. All before `warm` was its warm-up, unless its `whole` life
/// is to be measured.
struct Stop final : MessageOf<Stop> {
  static constexpr std::string_view kName = "io.stop";
  /// A job with fewer instances than this says nothing about its spread.
  static constexpr uint64_t kLeastInstances = 8;
  Tally warm;
  bool whole = false;
  void serialize(Archive& archive) override { archive(warm, whole); }
};

// Between an application and the storage.

/// How an application limits its own transfer.
struct Pacing {
  struct Slot {
    Time start = 0;
    Time end = 0;
    double bandwidth = 0;
  };
  std::vector<Slot> slots;
  /// It also competes for whatever no slot is using.
  bool unpaced = true;
  void serialize(Archive& archive) { archive(slots, unpaced); }
};

/// What an online policy may know of a job.
struct Standing {
  double processors = 0;
  double bandwidth = 0;  ///< The most that its processors can move.
  double work = 0;       ///< Seconds computed so far.
  double solo_efficiency = 0;
  Time admitted = 0;
  Time last_served = 0;  ///< When its last transfer ended.
};

/// To the storage: move a volume. An application has one transfer at a time.
struct Transfer final : MessageOf<Transfer> {
  static constexpr std::string_view kName = "io.transfer";
  double bytes = 0;
  Standing standing;
  Pacing pacing;
  /// Its data comes in chunks from I/O nodes, and moves only once it has come.
  bool chunked = false;
  void serialize(Archive& archive) override { archive(bytes, standing, pacing, chunked); }
};

/// To the storage: new pacing for the transfer, if it has not ended meanwhile.
struct Repace final : MessageOf<Repace> {
  static constexpr std::string_view kName = "io.repace";
  Pacing pacing;
  void serialize(Archive& archive) override { archive(pacing); }
};

/// From the storage: the transfer has ended, or has outlasted its slots and needs `Repace`.
struct Moved final : MessageOf<Moved> {
  static constexpr std::string_view kName = "io.moved";
  Time time = 0;
  bool complete = true;
  void serialize(Archive& archive) override { archive(time, complete); }
};

// Between the storage and an online scheduler.

struct Request {
  uint32_t application = 0;
  bool started = false;  ///< Some of its volume has been moved.
  Time asked = 0;
  Standing standing;
  double granted = 0;
};

/// The storage sends this whenever a transfer without slots comes or goes, or the bandwidth for
/// such transfers changes, and gets it back with the grants.
struct Backlog final : MessageOf<Backlog> {
  static constexpr std::string_view kName = "io.backlog";
  double bandwidth = 0;
  std::vector<Request> requests;
  void serialize(Archive& archive) override { archive(bandwidth, requests); }
};

/// From a scheduler to a comparison, once its last job has left.
struct Verdict final : MessageOf<Verdict> {
  static constexpr std::string_view kName = "io.verdict";
  struct Content {
    std::string policy;
    std::string label;
    int64_t set = 0;
    Score score;
    double upper_bound = 0;
    double mean_wait = 0;  ///< For processors, in seconds.
    void serialize(Archive& archive) { archive(policy, label, set, score, upper_bound, mean_wait); }
  } content;
  void serialize(Archive& archive) override { archive(content); }
};

}  // namespace orrery::io
