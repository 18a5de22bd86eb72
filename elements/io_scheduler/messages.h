// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What applications, the storage and the scheduler say to each other.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "contracts/transit.h"
#include "core/element.h"
#include "core/time.h"
#include "io_scheduler/pattern.h"

namespace orrery::io {

// The scheduler, the storage and an io_convergence are the servers of these protocols.
constexpr Protocol kSchedulerProtocol{"io_schedule"};
constexpr Protocol kStorageProtocol{"io_transfers"};
constexpr Protocol kGrantsProtocol{"io_grants"};
constexpr Protocol kChunksProtocol{"io_chunks"};
constexpr Protocol kConvergenceProtocol{"io_convergence"};

/// An io_client speaks for many jobs on one link, so each message says which of them it is about.
/// The scheduler and the storage know a job by the number of its port plus this.
struct OfJob {
  uint32_t client = 0;
};

// Between an application and the scheduler. None of these is sent for a transfer.

/// What a job knows in advance of its own run.
struct Outlook {
  bool periodic = true;
  bool exact = true;       ///< Every instance will be as declared.
  bool counted = false;    ///< It leaves after a number of instances.
  uint64_t instances = 0;  ///< It is that number, or 0 if the number is not known.
  Time until = TimeBase::kLatest;
};

/// To the scheduler: a job wants its processors.
struct Join final : MessageOf<Join>, OfJob {
  static constexpr std::string_view kName = "io.join";
  Job job;
  Outlook outlook;
  void serialize(Archive& archive) override { archive(client, job, outlook); }
};

/// From the scheduler: the job may start.
struct Admit final : MessageOf<Admit>, OfJob {
  static constexpr std::string_view kName = "io.admit";
  Platform platform;
  void serialize(Archive& archive) override { archive(client, platform); }
};

/// The scheduler sends this empty before it makes a pattern, and gets it back filled in.
struct Poll final : MessageOf<Poll>, OfJob {
  static constexpr std::string_view kName = "io.poll";
  Time ready = 0;       ///< The job expects to start its next transfer then.
  bool ending = false;  ///< It has run for as long as it had to.
  void serialize(Archive& archive) override { archive(client, ready, ending); }
};

/// From the scheduler: a job's part of a new pattern, which is `phase` into its period at `since`.
/// An empty table means that the job has no part in it.
struct Assign final : MessageOf<Assign>, OfJob {
  static constexpr std::string_view kName = "io.assign";
  Table table;
  double period = 0;
  double phase = 0;
  Time since = 0;
  void serialize(Archive& archive) override { archive(client, table, period, phase, since); }
};

/// To the scheduler: the job has ended.
struct Leave final : MessageOf<Leave>, OfJob {
  static constexpr std::string_view kName = "io.leave";
  Score achieved;  ///< The efficiency is the job's own.
  Score planned;
  bool steady = false;  ///< `achieved` is of the steady state, and not of its whole run.
  void serialize(Archive& archive) override { archive(client, achieved, planned, steady); }
};

// Between an application and an io_convergence.

/// The sums over a job's completed instances.
struct Totals {
  uint64_t instances = 0;
  double work = 0;          ///< They computed for this many seconds.
  double solo_seconds = 0;  ///< They would have taken this long alone.
  double bytes = 0;
  Time time = 0;  ///< The last of them ended then.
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
  Totals totals;
  void serialize(Archive& archive) override { archive(totals); }
};

/// To an endless job: the run is over. All before `warm` was its warm-up, unless its `whole` life
/// is to be measured.
struct Stop final : MessageOf<Stop> {
  static constexpr std::string_view kName = "io.stop";
  /// A job with fewer instances than this says nothing about its spread.
  static constexpr uint64_t kLeastInstances = 8;
  Totals warm;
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
struct JobState {
  double processors = 0;
  double bandwidth = 0;  ///< Its processors can move at most this many bytes a second.
  double work = 0;       ///< It has computed for this many seconds so far.
  double solo_efficiency = 0;
  Time admitted = 0;
  Time last_served = 0;  ///< Its last transfer ended then.
};

/// To the storage: move a volume. An application has one transfer at a time.
struct Transfer final : MessageOf<Transfer>, OfJob {
  static constexpr std::string_view kName = "io.transfer";
  double bytes = 0;
  JobState job_state;
  Pacing pacing;
  /// If it is set, the data comes from I/O nodes in chunks of this job, and moves only once it has
  /// come.
  std::optional<uint32_t> chunks_of;
  double planned_bandwidth = 0;  ///< The scheduler takes the file system to have this bandwidth.
  void serialize(Archive& archive) override {
    archive(client, bytes, job_state, pacing, chunks_of, planned_bandwidth);
  }
};

/// To the storage: new pacing for the transfer, if it has not ended meanwhile.
struct Repace final : MessageOf<Repace>, OfJob {
  static constexpr std::string_view kName = "io.repace";
  Pacing pacing;
  void serialize(Archive& archive) override { archive(client, pacing); }
};

/// From the storage: the transfer has ended, or has outlasted its slots and needs `Repace`.
struct Moved final : MessageOf<Moved>, OfJob {
  static constexpr std::string_view kName = "io.moved";
  Time time = 0;
  bool complete = true;
  void serialize(Archive& archive) override { archive(client, time, complete); }
};

// Between the storage and an online scheduler.

struct Request {
  uint32_t application = 0;
  bool started = false;  ///< Some of its volume has been moved.
  Time asked = 0;
  JobState job_state;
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

// Between the I/O nodes and the storage.

/// An I/O node holds a chunk of a job's checkpoint. The storage returns this once it is stored.
struct Store final : MessageOf<Store> {
  static constexpr std::string_view kName = "io.store";
  uint32_t job = 0;
  uint64_t bytes = 0;
  uint32_t ticket = 0;
  endpoint::Transit wait;  ///< The storage fills in how long the chunk waited, and for whom.
  Time denied = 0;         ///< The policy, and not the bandwidth, caused this much of that wait.
  /// If it is set, the chunk is then only free to go on to its target, and a `Stored` follows. The
  /// number tells the job's pairs of a rank and a target apart.
  std::optional<uint64_t> stream;

  void serialize(Archive& archive) override { archive(job, bytes, ticket, wait, denied, stream); }
};

/// An I/O node says that a chunk has reached its target, or a burst buffer in front of that.
struct Stored final : MessageOf<Stored> {
  static constexpr std::string_view kName = "io.stored";
  uint32_t job = 0;

  void serialize(Archive& archive) override { archive(job); }
};

/// The io_client tells the storage that a job was killed, so that its data is not to be stored.
struct Discard final : MessageOf<Discard> {
  static constexpr std::string_view kName = "io.discard";
  uint32_t job = 0;

  void serialize(Archive& archive) override { archive(job); }
};

}  // namespace orrery::io
