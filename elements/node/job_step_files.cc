// SPDX-License-Identifier: BSD-3-Clause
// Carries a job's checkpoints, and the steps of its calls on files, to the parts of the storage.

#include "node/job_step.h"

namespace orrery::node {

uint8_t JobStep::storageClass() const {
  return params_.has("checkpoint_class") ? static_cast<uint8_t>(params_.integer("checkpoint_class"))
                                         : job_.traffic_class;
}

void JobStep::serveFile(uint32_t rank, const FileCalls& calls, const FileStep& step,
                        const Completion& completion, const History& history) {
  const uint32_t event = events_.add(completionOf(rank, completion, history));
  if (step.kind != FileStep::Kind::Plan)
    return files_->start(rank, nicOf(rank, 0), calls, step, event);
  const FileCalls::Current& call = calls.current();
  auto declared = std::make_unique<files::Declare>();
  declared->part = {call.member, job_.placement[rank], event,      call.file,
                    step.action, call.is_ordered,      step.access};
  declared->job = job_.id;
  declared->communicator = call.communicator;
  declared->sequence = call.tag;
  declared->members = call.members;
  if (call.member == 0) {
    declared->hints = mpi_.io_hints;
    declared->hints.merges_rounds = hardware_.has_flows;
    const files::Striping& striping = declared->striping = calls.striping();
    for (uint64_t stripe = 0; stripe < striping.count; ++stripe)
      declared->servers.push_back(
          job_.io_nodes[striping.targetOf(stripe, job_.targets) % job_.io_nodes.size()]);
    declared->site = job_.siteOf(call.context) + (job_.is_only_job ? "" : " of " + job_.name);
  }
  context_.send(hardware_.files.value_or(0), std::move(declared), 0);
}

void JobStep::followPlan(const files::Plan& plan) {
  rankOf(events_[plan.ticket].rank).fileCalls().follow(plan);
  endFileStep(plan.ticket, {});
}

void JobStep::wakeFileClient(uint32_t tag) {
  const std::optional<FileClient::Ended> ended = files_->wake(tag);
  if (!ended) return;
  if (ended->striping) rankOf(ended->rank).fileCalls().noteStriping(*ended->striping);
  endFileStep(ended->event, ended->transit);
}

void JobStep::endFileStep(uint32_t event, const endpoint::Transit& transit) {
  const uint32_t context = events_[event].completion.context;
  attribution_.noteCulprits(transit, context);
  attribution_.storage(historyOf(event), now(), transit, context);
  run(event);
}

void JobStep::tellClient(uint64_t bytes, bool ended, bool is_optional) {
  auto ready = std::make_unique<storage::Ready>();
  ready->job = job_.id;
  ready->ranks = static_cast<uint32_t>(ranks_.size());
  ready->bytes = bytes;
  ready->ended = ended;
  ready->is_optional = is_optional;
  ready->entered = std::exchange(entered_, {});
  context_.send(hardware_.checkpoints.value_or(0), std::move(ready), 0);
}

void JobStep::beginCheckpoint(const storage::Proceed& proceed) {
  const critical::Latest& entered = proceed.entered;
  for (Rank& rank : ranks_) {
    Checkpoints::Writer& writer = checkpoints_.writer(rank.number());
    writer.started = now();
    // With files, the rank has only announced what it will write.
    if (files_ || proceed.skips) writer.left = 0;
    if (proceed.skips) rank.skipCheckpoint();
    History& history = historyOf(writer.event);
    if (entered.history) history.join(*entered.history);
    rank.path().reach(history);
  }
  for (const Rank& rank : ranks_) write(rank.number());
}

/// Sends as much of a rank's checkpoint as may be in flight, or ends the call if all is stored.
void JobStep::write(uint32_t rank) {
  while (const auto next = checkpoints_.next(rank)) {
    const Command command{next->bytes, next->context, now(), now() + mpi_.send_overhead, {}};
    schedule(command.ready,
             {Event::Kind::Write, rank, command, nullptr, tracks(rank), next->stripe});
  }
  const Checkpoints::Writer& writer = checkpoints_.writer(rank);
  if (writer.left > 0 || writer.in_flight > 0) return;
  attribution_.storage(historyOf(writer.event), now(), writer.stored, writer.context);
  run(writer.event, writer.started - writer.entered);
}

}  // namespace orrery::node
