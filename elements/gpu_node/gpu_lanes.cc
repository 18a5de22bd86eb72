// SPDX-License-Identifier: BSD-3-Clause
// How a GPU runs the lanes of copies and collectives.
//
// A step starts once its slice has come from every sender and every receiver has a free slot. Its
// stores are posted, so they overlap its loads; its loads, from the host and from its own memory,
// follow one another. When all have ended it flags the slice as ready, and frees the slot.

#include <algorithm>

#include "gpu_node/gpu.h"

namespace orrery::gpu_node {
namespace {

size_t stagedAmong(const std::vector<Peer>& peers) {
  return std::count_if(peers.begin(), peers.end(), [](const Peer& peer) { return peer.staged(); });
}

/// Returns false for a step that only waits for a peer to write the result into place.
bool movesData(const Lane& lane, const Step& step) {
  return step.sends || step.contributes || stagedAmong(lane.from) > 0;
}

bool needsEngine(const Protocol& protocol, const Lane& lane, const Step& step) {
  return protocol.kind == Protocol::Kind::CopyEngine && movesData(lane, step);
}

/// Whether the lane's stores carry their own flags. Through the host, a flag always follows.
bool flagsRideOnData(const Protocol& protocol, const Lane& lane) {
  return protocol.kind == Protocol::Kind::LowLatency && stagedAmong(lane.to) == 0;
}

/// A NIC reads what a GPU has left in its own memory.
bool isWrittenTo(const Peer& peer) { return peer.staged() || !peer.isRemote(); }

Signal signalOf(const Command& command, const Lane& lane, const Step& step, uint32_t credits) {
  Signal signal;
  signal.command = command.mark.id;
  signal.channel = lane.channel;
  signal.credits = credits;
  signal.context = step.context;
  return signal;
}

}  // namespace

Gpu::Inbox& Gpu::inbox(const Command& command, const Lane& lane, const Peer& peer) {
  return inboxes_[command.mark.id][{lane.channel, peer.gpu, peer.remote.peer_rank}];
}

void Gpu::openLanes(Stream& stream) {
  const Command& command = stream.command();
  for (const Lane& lane : command.lanes) {
    const uint64_t slices = std::count_if(lane.steps.begin(), lane.steps.end(),
                                          [](const Step& step) { return step.receives; });
    const auto slots = static_cast<uint32_t>(std::min<uint64_t>(slices, command.protocol.slots));
    stream.lanes.emplace_back().credits_owed = slices - slots;
    stream.lanes_left += lane.steps.empty() ? 0 : 1;
    if (slots == 0) continue;
    for (const Peer& peer : lane.from) {
      transfers_.signal(peer, signalOf(command, lane, lane.steps.front(), slots), now_);
    }
  }
}

void Gpu::takeSignal(Address peer, const Signal& signal, const Moment& complete) {
  Inbox& box = inboxes_[signal.command][{signal.channel, peer, signal.remote.own_rank}];
  box.credits += signal.credits;
  if (signal.credits == 0) box.arrivals.push_back({signal.piece, complete});
  startSteps();
}

void Gpu::startSteps() {
  for (auto& [number, stream] : streams_) {
    for (uint32_t index = 0; index < stream.lanes.size(); ++index) {
      const LaneState& state = stream.lanes[index];
      const Lane& lane = stream.command().lanes[index];
      if (!state.busy && state.next < lane.steps.size() &&
          canStep(stream.command(), lane, lane.steps[state.next])) {
        startStep(stream, index);
      }
    }
  }
}

bool Gpu::canStep(const Command& command, const Lane& lane, const Step& step) {
  const auto has_sent = [&](const Peer& peer) {
    return peer.gpu == kNobody || !inbox(command, lane, peer).arrivals.empty();
  };
  const auto has_room = [&](const Peer& peer) {
    return peer.gpu == kNobody || inbox(command, lane, peer).credits > 0;
  };
  return (!step.receives || std::all_of(lane.from.begin(), lane.from.end(), has_sent)) &&
         (!step.sends || std::all_of(lane.to.begin(), lane.to.end(), has_room)) &&
         (idle_engines_ > 0 || !needsEngine(command.protocol, lane, step));
}

void Gpu::startStep(Stream& stream, uint32_t index) {
  const Command& command = stream.command();
  const Lane& lane = command.lanes[index];
  LaneState& state = stream.lanes[index];
  const Step& step = lane.steps[state.next];
  state.busy = true;
  state.has_engine = needsEngine(command.protocol, lane, step);
  idle_engines_ -= state.has_engine ? 1 : 0;
  Moment start = now_;
  state.piece = {step.offset, step.bytes};
  if (step.contributes) {
    state.piece.checksum = command.checksum;
    state.piece.last_ready = command.ready;
  }

  for (const Peer& peer : lane.from) {
    if (!step.receives || peer.gpu == kNobody) continue;
    std::deque<Arrival>& arrivals = inbox(command, lane, peer).arrivals;
    state.piece.add(arrivals.front().piece);
    start = laterOf(start, arrivals.front().complete);
    arrivals.pop_front();
  }
  state.start = start.time;
  state.load = loadOf(command.protocol, lane, step);
  state.loaded = start.after(state.load.limit, state.load.time);

  const auto begin = [&](Packet::Kind kind, const Peer& peer) {
    Transfers::Transfer transfer = transferOf(command.protocol, peer, step.bytes);
    transfer.kind = kind;
    transfer.owner = tagOf(command.mark.stream, index);
    transfers_.start(transfer, start);
    ++state.transfers;
  };
  for (const Peer& peer : lane.from) {
    if (step.receives && peer.staged()) begin(Packet::Kind::Read, peer);
  }
  for (const Peer& peer : lane.to) {
    if (!step.sends) break;
    if (peer.gpu != kNobody) --inbox(command, lane, peer).credits;
    if (isWrittenTo(peer) && !flagsRideOnData(command.protocol, lane))
      begin(Packet::Kind::Write, peer);
  }
  if (state.transfers == 0) wakeAtEndOfStep(stream, index);
}

void Gpu::endTransfer(uint64_t tag, const Packet& last) {
  Stream& stream = streams_.at(static_cast<uint32_t>(tag >> 32U));
  const auto index = static_cast<uint32_t>(tag);
  LaneState& state = stream.lanes[index];
  if (last.kind == Packet::Kind::Data) {
    state.loaded =
        laterOf(state.loaded, last.tail(now_.time).after(state.load.limit, state.load.time));
  }
  if (--state.transfers == 0) wakeAtEndOfStep(stream, index);
}

void Gpu::wakeAtEndOfStep(Stream& stream, uint32_t index) {
  const Command& command = stream.command();
  const Lane& lane = command.lanes[index];
  LaneState& state = stream.lanes[index];
  const double sync_s = movesData(lane, lane.steps[state.next]) ? command.protocol.step_s : 0;
  state.end =
      laterOf(now_, state.loaded).after(Limit::StepLatency, context_.timeBase().ticks(sync_s));
  state.timer = context_.wakeAt(state.end.time, tagOf(command.mark.stream, index));
}

void Gpu::endStep(Stream& stream, uint32_t index) {
  const Command& command = stream.command();
  const Lane& lane = command.lanes[index];
  LaneState& state = stream.lanes[index];
  const Step& step = lane.steps[state.next];

  Signal ready = signalOf(command, lane, step, 0);
  ready.piece = state.piece;
  for (const Peer& peer : lane.to) {
    if (!step.sends) break;
    if (flagsRideOnData(command.protocol, lane)) {
      Transfers::Transfer transfer = transferOf(command.protocol, peer, step.bytes);
      transfer.signal = ready;
      transfers_.start(transfer, now_);
    } else {
      transfers_.signal(peer, ready, now_);
    }
  }
  if (step.receives && state.credits_owed > 0) {
    --state.credits_owed;
    for (const Peer& peer : lane.from) {
      transfers_.signal(peer, signalOf(command, lane, step, 1), now_);
    }
  }
  if (step.keeps) {
    stream.done.kept.push_back(state.piece);
    stream.done.last_ready = std::max(stream.done.last_ready, state.piece.last_ready);
  }
  if (state.next < command.traced_steps) {
    stream.done.steps.push_back({index, step, state.start, context_.now()});
  }
  idle_engines_ += state.has_engine ? 1 : 0;
  state.busy = false;
  if (++state.next == lane.steps.size()) --stream.lanes_left;
}

Gpu::Load Gpu::loadOf(const Protocol& protocol, const Lane& lane, const Step& step) const {
  if (!movesData(lane, step)) return {};
  const auto bytes = static_cast<double>(step.bytes);
  if (protocol.kind == Protocol::Kind::LowLatency) {
    return {context_.timeBase().ticks(bytes / protocol.rate), Limit::LowLatencyBandwidth};
  }
  const size_t operands =
      (step.contributes ? 1 : 0) + (step.receives ? lane.from.size() - stagedAmong(lane.from) : 0);
  const bool by_threads =
      protocol.kind == Protocol::Kind::Fenced && load_bandwidth_ < memory_bandwidth_;
  const double rate = by_threads ? load_bandwidth_ : memory_bandwidth_;
  return {context_.timeBase().ticks(static_cast<double>(operands) * bytes / rate),
          by_threads ? Limit::LoadBandwidth : Limit::GpuMemoryBandwidth};
}

Transfers::Transfer Gpu::transferOf(const Protocol& protocol, const Peer& peer,
                                    uint64_t bytes) const {
  Transfers::Transfer transfer;
  transfer.peer = peer;
  transfer.bytes = protocol.kind == Protocol::Kind::LowLatency ? 2 * bytes : bytes;
  transfer.payload =
      protocol.kind == Protocol::Kind::CopyEngine ? UINT32_MAX : transfers_.storePayload();
  return transfer;
}

}  // namespace orrery::gpu_node
