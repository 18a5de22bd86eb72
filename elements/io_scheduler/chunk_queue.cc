// SPDX-License-Identifier: BSD-3-Clause
#include "io_scheduler/chunk_queue.h"

#include <algorithm>

namespace orrery::io {
namespace {

std::unique_ptr<Store> answerTo(uint32_t job, uint32_t ticket) {
  auto answer = std::make_unique<Store>();
  answer->job = job;
  answer->ticket = ticket;
  return answer;
}

}  // namespace

void ChunkQueue::dismiss(Context& context, Port server, uint32_t job, uint32_t ticket) {
  context.send(server, answerTo(job, ticket), 0);
}

void ChunkQueue::hold(Time now, Port server, const Store& store) {
  const auto bytes = static_cast<double>(store.bytes);
  to_come_ -= bytes;
  unstored_ += store.stream ? 1 : 0;
  uint64_t& turn = turns_[store.stream.value_or(0)];
  if (!held_.empty()) turn = std::max(turn, held_.begin()->first.first);
  held_[{turn++, arrivals_++}] = {server, store.ticket, bytes, now, lost_s_, denied_s_};
}

void ChunkQueue::releaseFirst(Context& context) {
  const TimeBase& clock = context.timeBase();
  const Held& held = held_.begin()->second;
  unreleased_ -= held.bytes;
  auto answer = answerTo(job_, held.ticket);
  answer->wait = {context.now() - held.since, 0, clock.ticks(lost_s_ - held.lost_s), {}, rival_};
  answer->denied = clock.ticks(denied_s_ - held.denied_s);
  context.send(held.server, std::move(answer), 0);
  held_.erase(held_.begin());
}

void ChunkQueue::dismissAll(Context& context) const {
  for (const auto& [place, held] : held_) dismiss(context, held.server, job_, held.ticket);
}

}  // namespace orrery::io
