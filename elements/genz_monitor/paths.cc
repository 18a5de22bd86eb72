// SPDX-License-Identifier: BSD-3-Clause
#include "genz_monitor/paths.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

namespace orrery::genz_monitor {
namespace {

constexpr Stamp kNanosecond = 1000;

bool isSamePacket(const Record& a, const Record& b) {
  const auto header = [](const Record& record) {
    return std::tuple(record.source, record.destination, record.tag,
                      record.flags & (Record::Acknowledges | Record::MarkedBySwitch));
  };
  return header(a) == header(b);
}

}  // namespace

const char* nameOf(Path::Status status) {
  constexpr std::array kNames{"complete", "partial", "ambiguous", "from-switch", "fragment"};
  return kNames.at(static_cast<size_t>(status));
}

Paths::Paths(const Log& log)
    : log_(log),
      next_(log.entries.size(), kMissing),
      receives_(log.entries.size(), kMissing),
      is_reached_(log.entries.size()),
      is_doubtful_(log.entries.size()) {
  for (const Link& link : log.links) links_[link.from] = link;
  for (const Device& device : log.devices) devices_[device.id] = device;
  Lanes inputs;
  Lanes outputs;
  for (uint32_t index = 0; index < log.entries.size(); ++index) {
    const Entry& entry = log.entries[index];
    const Record& record = entry.record;
    if (!record.has(Record::First) && !entry.answers()) {
      inputs[entry.input()].marks.push_back({record.arrival, index, record.in_count});
    }
    if (!record.has(Record::Last)) {
      outputs[entry.output()].marks.push_back({record.departure, index, record.out_count});
    }
  }
  unwrap(inputs, &Device::entered);
  unwrap(outputs, &Device::left);
  joinLinks(outputs, inputs);
  joinAnswers(inputs);
  steps_.reserve(log.entries.size());
  joinCalls(outputs, inputs);
  // The other paths are sorted, so that their order does not depend on how the records came.
  std::vector<std::tuple<PortId, Stamp, uint32_t>> starts;
  for (uint32_t index = 0; index < log.entries.size(); ++index) {
    const Entry& entry = log.entries[index];
    if (!is_reached_[index]) starts.emplace_back(entry.output(), entry.record.departure, index);
  }
  std::sort(starts.begin(), starts.end());
  for (const auto& [port, time, index] : starts) {
    const bool is_first = log.entries[index].record.has(Record::First);
    follow({is_first ? Path::Status::FromSwitch : Path::Status::Fragment}, index);
  }
}

/// Takes each gap in a port's counts to be as small as it can be. That could fall short only by
/// whole wraps, so it is exact if the device's total leaves less than one wrap unexplained.
void Paths::unwrap(Lanes& lanes, uint64_t Device::* total) const {
  const uint32_t mask = (1U << log_.count_bits) - 1;
  std::unordered_map<DeviceId, uint64_t> explained;
  for (auto& [port, lane] : lanes) {
    std::vector<Mark>& marks = lane.marks;
    std::stable_sort(marks.begin(), marks.end(),
                     [](const Mark& a, const Mark& b) { return a.time < b.time; });
    uint32_t next = 0;
    for (Mark& mark : marks) {
      mark.count = next + ((mark.count - next) & mask);
      next = mark.count + 1;
    }
    explained[deviceOf(port)] += next;
  }
  for (auto& [port, lane] : lanes) {
    const auto device = devices_.find(deviceOf(port));
    lane.is_certain =
        device != devices_.end() && device->second.*total - explained[deviceOf(port)] <= mask;
  }
}

template <class Join>
bool Paths::pair(const Lane& left, const Lane& right, const Join& join) {
  if (!left.is_certain || !right.is_certain) return false;
  auto other = right.marks.begin();
  for (const Mark& mark : left.marks) {
    while (other != right.marks.end() && other->count < mark.count) ++other;
    if (other != right.marks.end() && other->count == mark.count) join(mark.item, (other++)->item);
  }
  return true;
}

void Paths::joinLinks(const Lanes& outputs, const Lanes& inputs) {
  Differences differences;
  std::vector<Link> links = log_.links;
  std::sort(links.begin(), links.end(),
            [](const Link& a, const Link& b) { return a.from < b.from; });
  for (const Link& link : links) {
    const auto output = outputs.find(link.from);
    const auto input = inputs.find(link.to);
    if (output == outputs.end() || input == inputs.end()) continue;
    bool is_first = true;
    const bool is_certain = pair(output->second, input->second, [&](uint32_t from, uint32_t to) {
      const Record& sent = log_.entries[from].record;
      const Record& seen = log_.entries[to].record;
      if (!isSamePacket(sent, seen) || is_reached_[to]) return;
      next_[from] = to;
      is_reached_[to] = true;
      if (!std::exchange(is_first, false)) return;
      const Stamp ahead = seen.arrival - sent.departure - (link.latency_ns * kNanosecond);
      differences[deviceOf(link.from)][deviceOf(link.to)] = ahead;
      differences[deviceOf(link.to)][deviceOf(link.from)] = -ahead;
    });
    if (is_certain) continue;
    for (const Mark& mark : output->second.marks) is_doubtful_[mark.item] = true;
  }
  alignClocks(differences);
}

/// An acknowledgement's first record repeats the arrival of its request, on the same clock.
void Paths::joinAnswers(const Lanes& inputs) {
  for (uint32_t index = 0; index < log_.entries.size(); ++index) {
    const Entry& answer = log_.entries[index];
    const auto input = answer.answers() ? inputs.find(answer.input()) : inputs.end();
    if (input == inputs.end()) continue;
    const std::vector<Mark>& marks = input->second.marks;
    const auto mark = std::partition_point(marks.begin(), marks.end(), [&](const Mark& other) {
      return other.time < answer.record.arrival;
    });
    if (mark == marks.end() || mark->time != answer.record.arrival) continue;
    const Entry& request = log_.entries[mark->item];
    if (!request.isDelivery() || request.record.in_count != answer.record.in_count) continue;
    next_[mark->item] = index;
    is_reached_[index] = true;
  }
}

/// A node and its NIC are joined like the ends of a link. Software keeps its counts in full.
void Paths::joinCalls(const Lanes& outputs, const Lanes& inputs) {
  std::map<PortId, Lane> sends;
  std::map<PortId, Lane> receives;
  for (uint32_t index = 0; index < log_.calls.size(); ++index) {
    const Call& call = log_.calls[index];
    (call.is_receive != 0 ? receives : sends)[portId(nicId(call.node), kHostPort)].marks.push_back(
        {call.begin, index, call.count});
  }
  const auto byCount = [](const Mark& a, const Mark& b) { return a.count < b.count; };
  for (auto& [port, lane] : receives) {
    std::sort(lane.marks.begin(), lane.marks.end(), byCount);
    const auto output = outputs.find(port);
    if (output == outputs.end()) continue;
    pair(output->second, lane, [&](uint32_t entry, uint32_t call) { receives_[entry] = call; });
  }
  std::vector<uint32_t> starts(log_.calls.size(), kMissing);
  for (auto& [port, lane] : sends) {
    std::sort(lane.marks.begin(), lane.marks.end(), byCount);
    const auto input = inputs.find(port);
    const bool is_certain =
        input == inputs.end() || pair(lane, input->second, [&](uint32_t call, uint32_t entry) {
          if (!is_reached_[entry]) starts[call] = entry;
          is_reached_[entry] = true;
        });
    for (const Mark& mark : lane.marks) {
      follow({is_certain ? Path::Status::Partial : Path::Status::Ambiguous, mark.item},
             starts[mark.item]);
    }
  }
}

void Paths::follow(Path path, uint32_t entry) {
  path.first_step = static_cast<uint32_t>(steps_.size());
  for (; entry != kMissing; entry = next_[entry]) {
    steps_.push_back(entry);
    ++path.steps;
    if (receives_[entry] != kMissing) path.receive = receives_[entry];
  }
  if (path.status == Path::Status::Partial && path.steps > 0) {
    if (is_doubtful_[steps_.back()]) path.status = Path::Status::Ambiguous;
    const Record& last = log_.entries[steps_.back()].record;
    const bool has_ended = last.has(Record::Last) || last.has(Record::Unanswered);
    // On Merlin's networks no receiving call is logged, so a path ends at the receiving NIC.
    const bool needs_call = last.has(Record::Acknowledges) || last.has(Record::Unanswered);
    if (has_ended && (path.receive != kMissing || !needs_call))
      path.status = Path::Status::Complete;
  }
  paths_.push_back(path);
}

void Paths::alignClocks(const Differences& differences) {
  for (const auto& [root, unused] : differences) {
    if (!offsets_.try_emplace(root, 0).second) continue;
    std::vector<DeviceId> queue{root};
    for (size_t done = 0; done < queue.size(); ++done) {
      const Stamp offset = offsets_[queue[done]];
      for (const auto& [neighbour, ahead] : differences.at(queue[done])) {
        if (offsets_.try_emplace(neighbour, offset + ahead).second) queue.push_back(neighbour);
      }
    }
  }
}

size_t Paths::count(Path::Status status) const {
  return std::count_if(paths_.begin(), paths_.end(),
                       [&](const Path& path) { return path.status == status; });
}

const Link* Paths::linkFrom(PortId port) const {
  const auto found = links_.find(port);
  return found == links_.end() ? nullptr : &found->second;
}

Stamp Paths::pipelineOf(DeviceId device) const {
  const auto found = devices_.find(device);
  return found == devices_.end() ? 0 : found->second.pipeline_ns * kNanosecond;
}

Stamp Paths::aligned(DeviceId device, Stamp reading) const {
  const auto found = offsets_.find(device);
  return reading - (found == offsets_.end() ? 0 : found->second);
}

}  // namespace orrery::genz_monitor
