// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <sst/core/interfaces/simpleNetwork.h>

#include <cstdint>
#include <memory>
#include <string>

#include "core/time.h"
#include "engines/sst/event.h"

namespace orrery::simple_network {

using Request = SST::Interfaces::SimpleNetwork::Request;

/// The destination of an untimed broadcast.
constexpr uint32_t kEveryNode = UINT32_MAX;

/// A request as the payload of an `endpoint::Send`. Within a process the receiver gets the very
/// object that was sent, since callers subclass it.
struct RequestMessage final : MessageOf<RequestMessage> {
  static constexpr std::string_view kName = "simple_network.request";
  std::unique_ptr<Request> request;
  int vn = 0;
  /// It counts the requests between its two nodes on its virtual network.
  uint32_t sequence = 0;
  Time sent = 0;

  void serialize(Archive& archive) override {
    sst::Serializer ser;
    Request* plain = request.get();
    std::string bytes;
    if (!archive.loading()) {
      ser.start_sizing();
      SST_SER(plain);
      bytes.resize(ser.size());
      ser.start_packing(bytes.data(), bytes.size());
      SST_SER(plain);
    }
    archive(bytes, vn, sequence, sent);
    if (archive.loading()) {
      ser.start_unpacking(bytes.data(), bytes.size());
      SST_SER(plain);
      request.reset(plain);
    }
  }
};

}  // namespace orrery::simple_network
