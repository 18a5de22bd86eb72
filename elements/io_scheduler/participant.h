// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/element.h"
#include "io_scheduler/timetable.h"

namespace orrery::io {

/// A job as the scheduler and the storage know it: it joins, writes now and then, and leaves. Given
/// a table, it paces its transfers. A derived class says when it writes, and how much.
class Participant {
 public:
  /// A component's links, which all its participants share.
  struct Links {
    explicit Links(Context& context)
        : context(context),
          storage(context.port("storage")),
          scheduler(context.port("scheduler")),
          io_time(context.statistic("io_time")) {}

    Context& context;
    Port storage;
    Port scheduler;
    Statistic io_time;
  };

  static Param overrun();
  static std::vector<PortInfo> ports();
  static std::vector<MeasureInfo> statistics();
  static std::vector<MeasureInfo> metrics();

  virtual ~Participant() = default;
  /// Takes a message from the storage or the scheduler.
  void hear(Port port, MessagePtr message);

 protected:
  /// It reads the parameter `overrun`.
  Participant(const Links& links, uint32_t client, std::string label, const Params& params);
  void serializeParticipant(Archive& archive) { archive(state_, timetable_); }

  virtual void onAdmitted() = 0;
  virtual void onWritten(Time time) = 0;
  virtual bool isEnding(Time /*now*/) const { return false; }

  /// `job` is what a pattern will be planned for.
  void join(const Job& job, const Outlook& outlook);
  /// Call it once the job is admitted. Its efficiency counts from `time`.
  void begin(Time time);
  /// Counts an instance with its real compute and volume, which may differ from the declared ones.
  void account(const Job& instance);
  /// Notes when the job's current compute will end.
  void expect(Time ready) { state_.ready = ready; }
  void write(double bytes, std::optional<uint32_t> chunks_of);
  /// Returns whether a transfer was under way. It counts for what the job could have written alone
  /// by now.
  bool abandonTransfer();
  /// The job's figures will cover only the instances between these two totals.
  void measure(const Totals& from, const Totals& to) { state_.measured = Span{from, to}; }
  bool isMeasured() const { return state_.measured.has_value(); }
  void leave(Time time);
  void check(Results& results) const;
  /// The times in its row count from `origin`.
  void report(Results& results, Time arrival, Time origin = 0) const;

  Context& context() const { return context_; }
  const TimeBase& clock() const { return clock_; }
  const Job& profile() const { return state_.job; }
  Time admitted() const { return state_.job_state.admitted; }
  const Platform& platform() const { return state_.platform; }
  const Totals& done() const { return state_.done; }
  const std::optional<Timetable>& timetable() const { return timetable_; }

 private:
  struct Span {
    Totals from;
    Totals to;
  };

  struct State {
    Job job;
    bool periodic = true;
    Platform platform;
    JobState job_state;
    Time ready = 0;
    bool writing = false;
    Time ended = 0;
    Totals done;
    Totals begun;  ///< These include the current instance.
    std::optional<Span> measured;
    uint64_t paced = 0;
    uint64_t late = 0;
    /// The burst buffer would hold this much if the job were alone.
    double solo_level = 0;

    /// The current instance should use this turn. It is unset until the job's first transfer on a
    /// table.
    std::optional<Timetable::Turn> due;
    Timetable::Turn in_use = 0;
    /// The job's tables have offered this many instances in this many seconds, up to this time.
    double offered = 0;
    double offered_seconds = 0;
    Time offered_until = 0;
  };

  template <class Kind>
  std::unique_ptr<Kind> make() const {
    auto message = std::make_unique<Kind>();
    message->client = client_;
    return message;
  }
  double cycle() const { return state_.platform.soloCycle(state_.job); }
  void onAdmit(const Platform& platform);
  void onAssign(const Assign& assigned);
  void onMoved(const Moved& moved);
  Pacing takeTurn(Time ready);
  void repace(bool unpaced);
  void countOffered(Time now);
  Score achieved() const;

  Context& context_;
  const TimeBase clock_;
  const Port storage_;
  const Port scheduler_;
  const uint32_t client_;
  const std::string label_;
  const bool spills_;
  const Statistic io_time_;
  State state_;
  std::optional<Timetable> timetable_;
};

}  // namespace orrery::io
