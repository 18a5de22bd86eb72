// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What the collection server stores. docs/formats.md gives the same layouts in bytes.

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "contracts/monitor.h"
#include "core/archive.h"

namespace orrery::genz_monitor {

using monitor::Role;

/// A reading of one device's clock, or a length of time, in picoseconds.
using Stamp = int64_t;
constexpr double kSecondsPerStamp = 1e-12;

/// Switch N is device 2N, and the NIC of node N is device 2N + 1. A node has its NIC's clock.
using DeviceId = uint32_t;
constexpr DeviceId switchId(uint32_t number) { return 2 * number; }
constexpr DeviceId nicId(uint32_t node) { return (2 * node) + 1; }
constexpr bool isNic(DeviceId device) { return device % 2 == 1; }
constexpr uint32_t numberOf(DeviceId device) { return device / 2; }
constexpr uint16_t kNetworkPort = 0;
constexpr uint16_t kHostPort = 1;

/// A port, as one number that sorts by device.
using PortId = uint64_t;
constexpr PortId portId(DeviceId device, uint16_t port) { return (PortId{device} << 16U) | port; }
constexpr DeviceId deviceOf(PortId port) { return static_cast<DeviceId>(port >> 16U); }

/// What a NIC or a switch logs of one marked packet. Small fields saturate; counts and tags wrap.
struct Record {
  enum Flag : uint8_t {
    Acknowledges = 1,
    MarkedBySwitch = 2,
    First = 4,
    Last = 8,
    Unanswered = 16,  ///< A NIC delivered it to a call, and sent no acknowledgement.
  };
  bool has(Flag flag) const { return (flags & flag) != 0; }

  Stamp arrival;
  Stamp departure;
  uint32_t source;
  uint32_t destination;
  uint32_t credit_stall_ns;
  uint32_t output_wait_ns;
  uint32_t byte_time_fs;  ///< How long the outgoing link took for each of the packet's bytes.
  uint16_t in_port;
  uint16_t out_port;
  uint16_t in_count;
  uint16_t out_count;
  uint8_t tag;
  uint8_t flags;
  uint8_t queue_position;
  uint8_t lost_arbitrations;
};
static_assert(sizeof(Record) == 48);

struct Entry {
  /// Whether this is the start of an acknowledgement, whose input is that of its request.
  bool answers() const {
    return isNic(device) && record.has(Record::Acknowledges) && !record.has(Record::Last);
  }
  /// Whether a NIC got the packet from the network, and did not send it.
  bool isDelivery() const { return isNic(device) && record.out_port == kHostPort; }
  PortId input() const { return portId(device, record.in_port); }
  PortId output() const { return portId(device, record.out_port); }

  DeviceId device;
  uint32_t unused;
  Record record;
};

/// With blame, a record also has this: the calling contexts whose packets were ahead, and how much
/// of the wait each caused. Unused places have no time.
struct Ahead {
  struct Part {
    uint32_t context;
    uint32_t wait_ns;
  };
  std::array<Part, 4> parts;
};
static_assert(sizeof(Ahead) == 32);

/// What a drainer reports about its device, besides the records.
struct Device {
  DeviceId id;
  uint32_t pipeline_ns;
  /// The marked packets that its ports counted, each way, up to their latest records.
  uint64_t entered;
  uint64_t left;
  uint64_t dropped;
};

/// The next hop from a port.
struct Link {
  PortId from;
  PortId to;
  uint32_t latency_ns;
  uint32_t kind;  ///< It is 0 for a host link, 1 for a local and 2 for a global one.
};

/// What the profiler logs of one end of a tracked command.
struct Call {
  Stamp begin;  ///< When the program made the call, or when the NIC delivered the message.
  Stamp end;    ///< When the command was issued, or when a call took the message.
  uint64_t bytes;
  uint32_t node;
  uint32_t rank;
  uint32_t peer;
  uint32_t context;
  uint32_t count;  ///< This many tracked commands went that way between node and NIC before.
  Role role;
  uint8_t is_receive;
  uint16_t unused;
};
static_assert(sizeof(Entry) == 56 && sizeof(Device) == 32 && sizeof(Link) == 24 &&
              sizeof(Call) == 48);

struct Log {
  static constexpr std::string_view kFileName = "genz-monitor.bin";

  /// Reads all that is whole, and says in `damage` what is not. Throws InputError if no record is
  /// visibly damaged, and yet the log lacks `stored_checksum`, which may be empty.
  static Log read(const std::string& path, std::string_view stored_checksum);
  std::string bytes() const;
  /// It does not depend on the order in which the records reached the server.
  std::string checksum() const;
  void serialize(Archive& archive) { archive(count_bits, devices, links, calls, entries, aheads); }

  uint32_t count_bits = 16;
  std::vector<Device> devices;
  std::vector<Link> links;
  std::vector<Call> calls;
  std::vector<Entry> entries;
  std::vector<Ahead> aheads;  ///< With blame each entry has one, unless the log is damaged.
  std::string damage;
};

}  // namespace orrery::genz_monitor
