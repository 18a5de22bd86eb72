// SPDX-License-Identifier: BSD-3-Clause
#include "io_scheduler/server.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "contracts/profile.h"

namespace orrery::io {
namespace {

using files::Action;
using Body = files::Request::Body;

double rateOf(const Params& params, const char* name) {
  return params.has(name) ? params.number(name) : INFINITY;
}

std::array<uint64_t, 3> streamOf(const Visit& visit) {
  return {visit.job, visit.body.rank, visit.body.file};
}

void noteWait(Body& body, files::Limit limit, Time ticks) {
  body.waits[limit] += ticks;
  body.transit.transmission += ticks;
}

}  // namespace

std::vector<Param> ServerFigures::params() {
  return ofPart(
             "storage",
             {Param::quantity("bandwidth_per_io_node", "B/s", "5GB/s",
                              "An I/O node moves this much to and from its targets. By default the "
                              "whole file system has this bandwidth times the number of I/O nodes.")
                  .atLeast("1B/s"),
              Param::quantity("target_bandwidth", "B/s", "",
                              "A target writes one stream at this rate. By default only its I/O "
                              "node limits it.")
                  .atLeast("1B/s"),
              Param::quantity("target_read_bandwidth", "B/s", "",
                              "A target reads one stream at this rate. By default it reads as fast "
                              "as it writes.")
                  .atLeast("1B/s"),
              Param::quantity("seek_time", "s", "0s",
                              "A target takes this long to change from one stream to another. A "
                              "stream is one rank's requests for one file.")
                  .atMost("1s"),
              Param::quantity("target_cache", "B", "256MiB",
                              "The streams of a target share this cache, so it seeks once for each "
                              "share of it, and at most once for each request.")
                  .atLeast("1B"),
              Param::quantity(
                  "lock_time", "s", "0s",
                  "A target takes this long to revoke a lock, for each range of a file that a node "
                  "writes after another node has written to that file there.")
                  .atMost("1s")}) +
         std::vector{
             Param::quantity(
                 "buffer_per_io_node", "B", "0B",
                 "Each I/O node has a burst buffer of this size, which drains into its targets."),
             Param::quantity("buffer_bandwidth_per_io_node", "B/s", "",
                             "An I/O node's burst buffer takes writes in at this rate. By default "
                             "only the network limits it.")
                 .atLeast("1B/s")};
}

ServerFigures::ServerFigures(const Params& params, const TimeBase& clock)
    : clock(clock),
      bandwidth(params.number("bandwidth_per_io_node")),
      write_bandwidth(rateOf(params, "target_bandwidth")),
      read_bandwidth(rateOf(params, params.has("target_read_bandwidth") ? "target_read_bandwidth"
                                                                        : "target_bandwidth")),
      seek_s(params.number("seek_time")),
      cache_bytes(params.number("target_cache")),
      lock_s(params.number("lock_time")),
      buffer_bytes(params.number("buffer_per_io_node")),
      buffer_bandwidth(rateOf(params, "buffer_bandwidth_per_io_node")) {}

void Rivals::Share::blame(Time wait, endpoint::Transit& transit) const {
  transit.add({0, 0, critical::part(wait, foreign, all), {}, largest});
}

Rivals::Share Rivals::enter(uint32_t job, uint64_t work) {
  Share found;
  uint64_t most = 0;
  for (const auto& [other, own] : work_) {
    found.all += own;
    if (other == job) continue;
    found.foreign += own;
    if (own > most) std::tie(found.largest, most) = std::pair(other, own);
  }
  work_[job] += work;
  return found;
}

void Rivals::leave(uint32_t job, uint64_t work) {
  work_.at(job) -= work;
  if (work_.at(job) == 0) work_.erase(job);
}

void Server::take(const Visit& visit, Time now, Alarms& alarms) {
  const uint32_t handle = held_.add({visit, now});
  if (visit.body.action == Action::Read) return serve(handle, now, alarms);
  carry(handle, now, alarms);
  if (figures_->buffer_bytes == 0) return;
  outside_buffer_.push_back(handle);
  fillBuffer(now, alarms);
}

std::optional<Visit> Server::step(const Alarm& alarm, Alarms& alarms) {
  if (alarm.kind == Alarm::Kind::Answer) {
    drop(alarm.subject);
    Visit visit = held_[alarm.subject].visit;
    if (isVoid(held_[alarm.subject]) && visit.body.action == Action::Read) visit.body.bytes = 0;
    return visit;
  }
  const bool is_own = alarm.kind == Alarm::Kind::Server;
  Stage& stage = is_own ? own_ : targets_.at(alarm.subject).stage;
  if (!stage.queue.takeAlarm(alarm.time)) return std::nullopt;
  while (const auto done = stage.queue.pop(alarm.time))
    is_own ? endCarrying(*done, alarm.time, alarms) : endService(*done, alarm.time, alarms);
  setAlarm(stage, alarm.kind, alarm.subject, alarms);
  return std::nullopt;
}

void Server::abandon(uint32_t job, Time now, Alarms& alarms) {
  if (!abandoned_.insert(job).second) return;
  const auto is_void = [&](uint32_t handle) { return isVoid(held_[handle]); };
  own_.queue.skip(now, is_void);
  setAlarm(own_, Alarm::Kind::Server, 0, alarms);
  for (auto& [number, target] : targets_) {
    target.stage.queue.skip(now, is_void);
    setAlarm(target.stage, Alarm::Kind::Target, number, alarms);
  }
}

void Server::reportTargets(Results& results) const {
  results.sortRows("file_targets", {});
  for (const auto& [number, target] : targets_)
    results.row("file_targets",
                {{"target", number}, {"busy_s", figures_->clock.seconds(target.busy)}});
}

bool Server::isVoid(const Held& held) const {
  return held.visit.body.coarseness > 0 && !held.is_buffered &&
         abandoned_.count(held.visit.job) != 0;
}

void Server::drop(uint32_t handle) {
  if (--held_[handle].uses == 0) held_.remove(handle);
}

/// Requests of the real size are all in one lane, so they are served in order of arrival.
void Server::enter(Stage& stage, uint32_t handle, Time work, Time now) {
  Held& held = held_[handle];
  const Visit& visit = held.visit;
  const uint64_t lane =
      visit.body.coarseness == 0 ? 0 : (uint64_t{visit.job} << 8U) | visit.body.coarseness;
  held.queued = now;
  held.work = isVoid(held) ? 0 : work;
  held.rivals = stage.rivals.enter(visit.job, 1);
  stage.queue.push(now, lane, handle, held.work);
}

Time Server::leave(Stage& stage, uint32_t handle, Time now) {
  Held& held = held_[handle];
  const Time whole = now - held.queued;
  stage.rivals.leave(held.visit.job, 1);
  held.rivals.blame(whole - std::min(whole, held.work), held.visit.body.transit);
  return whole;
}

void Server::setAlarm(Stage& stage, Alarm::Kind kind, uint32_t subject, Alarms& alarms) const {
  if (const auto time = stage.queue.nextAlarm(figures_->clock))
    alarms.push_back({*time, kind, subject});
}

void Server::carry(uint32_t handle, Time now, Alarms& alarms) {
  Body& body = held_[handle].visit.body;
  body.carrying = figures_->ticks(body.bytes, figures_->bandwidth);
  enter(own_, handle, body.carrying, now);
  setAlarm(own_, Alarm::Kind::Server, 0, alarms);
}

void Server::endCarrying(uint32_t handle, Time now, Alarms& alarms) {
  Body& body = held_[handle].visit.body;
  noteWait(body, files::Servers, leave(own_, handle, now));
  if (body.action == Action::Write) return serve(handle, now, alarms);
  alarms.push_back({now, Alarm::Kind::Answer, handle});
  drop(handle);
}

/// A write that is larger than the whole buffer waits for its target, and lets no later one pass.
void Server::fillBuffer(Time now, Alarms& alarms) {
  for (; !outside_buffer_.empty(); outside_buffer_.pop_front()) {
    Held& held = held_[outside_buffer_.front()];
    Body& body = held.visit.body;
    if (static_cast<double>(level_ + body.bytes) > figures_->buffer_bytes) {
      // The real requests that a coarse one stands for would fill the buffer.
      if (body.parts > 1) totals_.peak_level = static_cast<uint64_t>(figures_->buffer_bytes);
      return;
    }
    level_ += body.bytes;
    totals_.peak_level = std::max(totals_.peak_level, level_);
    held.is_buffered = true;
    buffer_free_ = figures_->clock.later(std::max(buffer_free_, now),
                                         figures_->ticks(body.bytes, figures_->buffer_bandwidth));
    // It has waited for the draining, whose limit is the stage that holds most of the requests.
    const bool targets_hold_most = 2 * own_.queue.size() < held_.size();
    body.waits[files::Servers] = buffer_free_ - now;
    body.waits[targets_hold_most ? files::Targets : files::Servers] += now - held.arrived;
    alarms.push_back({buffer_free_, Alarm::Kind::Answer, outside_buffer_.front()});
  }
}

/// A burst buffer drains each file in order and as one client, so its writes neither seek nor lock.
void Server::serve(uint32_t handle, Time now, Alarms& alarms) {
  const ServerFigures& figures = *figures_;
  Held& held = held_[handle];
  const Visit& visit = held.visit;
  Body& body = held.visit.body;
  Target& target = targets_[body.target];
  const bool writes = body.action == Action::Write;
  ++target.streams[streamOf(visit)];
  if (!writes || figures.buffer_bytes == 0) {
    const auto others = static_cast<double>(target.streams.size() - 1);
    const double seeks = std::min(static_cast<double>(body.bytes) * others / figures.cache_bytes,
                                  static_cast<double>(body.parts));
    held.seeking = figures.clock.ticks(seeks * figures.seek_s);
  }
  if (writes && figures.lock_s > 0 && figures.buffer_bytes == 0) {
    uint32_t& holder =
        target.lock_holders.try_emplace({visit.job, body.file}, visit.client).first->second;
    if (std::exchange(holder, visit.client) != visit.client) {
      totals_.revocations += body.extents;
      held.locking = figures.clock.ticks(static_cast<double>(body.extents) * figures.lock_s);
    }
  }
  const Time moving =
      figures.ticks(body.bytes, writes ? figures.write_bandwidth : figures.read_bandwidth);
  body.service = figures.clock.later(figures.clock.later(moving, held.seeking), held.locking);
  enter(target.stage, handle, body.service, now);
  setAlarm(target.stage, Alarm::Kind::Target, body.target, alarms);
}

void Server::endService(uint32_t handle, Time now, Alarms& alarms) {
  Held& held = held_[handle];
  Body& body = held.visit.body;
  Target& target = targets_.at(body.target);
  if (--target.streams.at(streamOf(held.visit)) == 0) target.streams.erase(streamOf(held.visit));
  // The requests that it waited behind are taken to have spent their time as it does.
  const Time whole = leave(target.stage, handle, now);
  const Time of_seeks = critical::part(whole, held.seeking, body.service);
  const Time of_locks = critical::part(whole, held.locking, body.service);
  noteWait(body, files::Seeks, of_seeks);
  noteWait(body, files::Locks, of_locks);
  noteWait(body, files::Targets, whole - of_seeks - of_locks);
  if (!isVoid(held)) {
    (body.action == Action::Read ? totals_.read : totals_.stored) += body.bytes;
    totals_.busy += body.service;
    target.busy += body.service;
    totals_.seeking += held.seeking;
    totals_.locking += held.locking;
  }
  if (body.action == Action::Read) return carry(handle, now, alarms);
  if (held.is_buffered) {
    level_ -= body.bytes;
  } else {
    const auto waiting = std::find(outside_buffer_.begin(), outside_buffer_.end(), handle);
    if (waiting != outside_buffer_.end()) outside_buffer_.erase(waiting);
    alarms.push_back({now, Alarm::Kind::Answer, handle});
  }
  drop(handle);
  fillBuffer(now, alarms);
}

}  // namespace orrery::io
