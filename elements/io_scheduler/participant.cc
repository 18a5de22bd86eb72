// SPDX-License-Identifier: BSD-3-Clause
#include "io_scheduler/participant.h"

namespace orrery::io {
namespace {

/// A transfer that is this many ticks late is late by rounding alone.
constexpr Time kGrace = 4;
/// With fewer ticks in a cycle, rounding would show in the results.
constexpr Time kLeastCycle = 1000;

}  // namespace

Param Participant::overrun() {
  return Param::choice("overrun", {"spill", "wait"}, "spill",
                       "With spill, a transfer that misses its slots takes bandwidth that no slot "
                       "is using. With wait, it waits for the job's next slots.");
}

std::vector<PortInfo> Participant::ports() {
  return {{"storage", "It leads to an orrery.io_storage, with a latency of one tick.",
           kStorageProtocol.client()},
          {"scheduler", "It leads to an orrery.io_scheduler.", kSchedulerProtocol.client()}};
}

std::vector<MeasureInfo> Participant::statistics() {
  return {{"io_time", "s", "A transfer ends this long after its compute has."}};
}

std::vector<MeasureInfo> Participant::metrics() {
  return {
      {"io_instances", "instances", "All jobs together completed this many instances."},
      {"io_paced_instances", "instances", "This many instances were completed under a pattern."},
      {"io_late_instances", "instances",
       "In this many instances, the compute ended after the first slot had begun."},
      {"io_jobs_too_fast", "jobs",
       "This many jobs ran faster than they could alone. The run fails if any did."}};
}

Participant::Participant(const Links& links, uint32_t client, std::string label,
                         const Params& params)
    : context_(links.context),
      clock_(links.context.timeBase()),
      storage_(links.storage),
      scheduler_(links.scheduler),
      client_(client),
      label_(std::move(label)),
      spills_(params.text("overrun") == "spill"),
      io_time_(links.io_time) {}

void Participant::hear(Port port, MessagePtr message) {
  if (state_.ended != 0) return;
  if (port == storage_) return onMoved(message->as<Moved>());
  if (const auto* admit = message->is<Admit>()) return onAdmit(admit->platform);
  if (const auto* assigned = message->is<Assign>()) return onAssign(*assigned);
  auto& poll = message->as<Poll>();
  poll.ready = state_.writing ? clock_.later(context_.now(), clock_.ticks(cycle())) : state_.ready;
  poll.ending = isEnding(context_.now());
  context_.send(scheduler_, std::move(message), 0);
}

void Participant::join(const Job& job, const Outlook& outlook) {
  auto join = make<Join>();
  join->job = state_.job = job;
  join->outlook = outlook;
  state_.periodic = outlook.periodic;
  context_.send(scheduler_, std::move(join), 0);
}

void Participant::onAdmit(const Platform& platform) {
  state_.platform = platform;
  if (clock_.ticks(cycle()) < kLeastCycle) {
    throw InputError("its cycle of ", cycle(), " s is too short for a time base of ",
                     clock_.seconds(1), " s; choose a finer --timebase");
  }
  onAdmitted();
}

void Participant::begin(Time time) {
  const Job& job = state_.job;
  state_.job_state = {job.processors,
                      job.processors * state_.platform.processor_bandwidth,
                      0,
                      job.compute / cycle(),
                      time,
                      time};
  state_.done.time = time;
}

void Participant::account(const Job& instance) {
  state_.job_state.work += instance.compute;
  const Platform& platform = state_.platform;
  double& level = state_.solo_level;
  level = std::max(0.0, level - platform.bandwidth * instance.compute);
  const double transfer = platform.soloTransfer(instance, level);
  level = std::max(0.0, level + instance.volume - platform.bandwidth * transfer);
  ++state_.begun.instances;
  state_.begun.work += instance.compute;
  state_.begun.solo_seconds += instance.compute + transfer;
  state_.begun.bytes += instance.volume;
}

void Participant::write(double bytes, std::optional<uint32_t> chunks_of) {
  auto transfer = make<Transfer>();
  transfer->bytes = bytes;
  transfer->job_state = state_.job_state;
  transfer->chunks_of = chunks_of;
  transfer->planned_bandwidth = state_.platform.bandwidth;
  if (timetable_) transfer->pacing = takeTurn(state_.ready);
  state_.writing = true;
  context_.send(storage_, std::move(transfer), 0);
}

bool Participant::abandonTransfer() {
  if (!std::exchange(state_.writing, false)) return false;
  Totals& begun = state_.begun;
  const Totals& done = state_.done;
  const double alone = begun.solo_seconds - done.solo_seconds - (begun.work - done.work);
  const double missing = alone - clock_.seconds(context_.now() - state_.ready);
  if (missing > 0) {
    begun.solo_seconds -= missing;
    begun.bytes -= (begun.bytes - done.bytes) * missing / alone;
  }
  return true;
}

Pacing Participant::takeTurn(Time ready) {
  const auto is_late = [&](Timetable::Turn turn) {
    return ready > timetable_->start(turn) + kGrace;
  };
  if (!state_.due) {
    state_.due = timetable_->firstOpen(ready);
    if (is_late(*state_.due)) ++*state_.due;
  }
  Timetable::Turn& due = *state_.due;
  while (timetable_->start(due + 1) <= ready + kGrace) ++due;
  const bool late = is_late(due);
  state_.late += late ? 1 : 0;
  state_.in_use = late && timetable_->end(due) <= ready ? due + 1 : due;
  return {timetable_->slots(state_.in_use), late && spills_};
}

void Participant::repace(bool unpaced) {
  auto repace = make<Repace>();
  if (timetable_) repace->pacing = {timetable_->slots(state_.in_use), unpaced};
  context_.send(storage_, std::move(repace), 0);
}

/// A transfer from the old pattern ends in the new one's slots and in any spare bandwidth.
/// The job's next transfer waits for a whole turn.
void Participant::onAssign(const Assign& assigned) {
  countOffered(context_.now());
  timetable_.reset();
  if (!assigned.table.empty()) timetable_.emplace(clock_, assigned);
  state_.due.reset();
  if (!state_.writing) return;
  if (timetable_) state_.in_use = timetable_->firstOpen(context_.now());
  repace(true);
}

void Participant::onMoved(const Moved& moved) {
  if (!moved.complete) {
    while (timetable_ && timetable_->end(state_.in_use) <= moved.time) ++state_.in_use;
    return repace(spills_ || !state_.due);
  }
  state_.writing = false;
  state_.job_state.last_served = moved.time;
  io_time_.add(clock_.seconds(moved.time - state_.ready));
  if (state_.due) state_.due = (spills_ ? *state_.due : state_.in_use) + 1;
  state_.paced += timetable_ ? 1 : 0;
  state_.done = state_.begun;
  state_.done.time = moved.time;
  onWritten(moved.time);
}

void Participant::leave(Time time) {
  state_.ended = time;
  countOffered(context_.now());
  auto leave = make<Leave>();
  leave->achieved = achieved();
  leave->steady = isMeasured();
  const double rate =
      state_.offered_seconds > 0 ? state_.offered / state_.offered_seconds : 1 / cycle();
  leave->planned = {rate * state_.job.compute, 1 / (rate * cycle())};
  context_.send(scheduler_, std::move(leave), 0);
}

void Participant::countOffered(Time now) {
  if (timetable_) {
    const double seconds = clock_.seconds(now - state_.offered_until);
    state_.offered_seconds += seconds;
    state_.offered += seconds * static_cast<double>(timetable_->turnsPerPeriod()) /
                      clock_.seconds(timetable_->period());
  }
  state_.offered_until = now;
}

Score Participant::achieved() const {
  if (!state_.measured) {
    const double elapsed = clock_.seconds(state_.ended - admitted());
    return {state_.begun.work / elapsed, elapsed / state_.begun.solo_seconds};
  }
  const auto& [from, to] = *state_.measured;
  const double elapsed = clock_.seconds(to.time - from.time);
  // Alone, the job might not have filled the burst buffer yet, but in the long run it would.
  const double solo = std::max(to.solo_seconds - from.solo_seconds,
                               (to.bytes - from.bytes) / state_.platform.bandwidth);
  return {(to.work - from.work) / elapsed, elapsed / solo};
}

void Participant::check(Results& results) const {
  if (state_.ended == 0) return;
  const Time rounding = 4 * kGrace * state_.begun.instances;
  const double elapsed = clock_.seconds(state_.ended - admitted() + rounding);
  results.mustBeZero("io_jobs_too_fast", elapsed < 0.999 * state_.begun.solo_seconds ? 1 : 0,
                     "a job ran faster than it could alone");
}

void Participant::report(Results& results, Time arrival, Time origin) const {
  if (state_.ended == 0) return;
  results.sum("io_instances", state_.done.instances);
  results.sum("io_paced_instances", state_.paced);
  results.sum("io_late_instances", state_.late);
  results.row("io_jobs", {{"job", label_},
                          {"processors", state_.job.processors},
                          {"compute_s", state_.job.compute},
                          {"volume_gb", state_.job.volume / 1e9},
                          {"periodic", state_.periodic},
                          {"arrived_s", clock_.seconds(arrival - origin)},
                          {"started_s", clock_.seconds(state_.job_state.admitted - origin)},
                          {"ended_s", clock_.seconds(state_.ended - origin)},
                          {"instances", state_.done.instances},
                          {"late_instances", state_.late},
                          {"solo_efficiency", state_.job_state.solo_efficiency},
                          {"efficiency", achieved().efficiency},
                          {"dilation", achieved().dilation}});
}

}  // namespace orrery::io
