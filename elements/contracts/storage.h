// SPDX-License-Identifier: BSD-3-Clause
#pragma once

// What ranks say to the storage's client and to the I/O nodes as they write a checkpoint.

#include "contracts/history.h"
#include "contracts/monitor.h"
#include "contracts/transit.h"
#include "core/element.h"

namespace orrery::storage {

/// The nodes are the client.
constexpr Protocol kProtocol{"checkpoints"};

/// Some ranks of a job have entered a checkpoint of `bytes` in all, or have ended.
struct Ready final : MessageOf<Ready> {
  static constexpr std::string_view kName = "storage.ready";
  uint32_t job = 0;
  uint32_t ranks = 0;
  uint64_t bytes = 0;
  bool ended = false;
  bool is_optional = false;  ///< It is a checkpoint, and may be left out if it comes too soon.
  critical::Latest entered;

  void serialize(Archive& archive) override {
    archive(job, ranks, bytes, ended, is_optional, entered);
  }
};

/// Every rank of the job is in the checkpoint, and the storage expects their data.
struct Proceed final : MessageOf<Proceed> {
  static constexpr std::string_view kName = "storage.proceed";
  uint32_t job = 0;
  critical::Latest entered;
  bool skips = false;  ///< The checkpoint comes too soon, so the ranks write nothing.

  void serialize(Archive& archive) override { archive(job, entered, skips); }
};

/// Each write carries this much besides its data, and so does its acknowledgement. It is assumed.
constexpr uint64_t kWriteHeaderBytes = 64;

/// The payload of a message to an I/O node. It comes back once the data is stored.
struct Write final : MessageOf<Write> {
  static constexpr std::string_view kName = "storage.write";
  struct Request {
    uint64_t bytes = 0;
    uint32_t rank = 0;  ///< The writer has this number within its job.
    uint8_t traffic_class = 0;
    monitor::Call call;  ///< It is the writer's call, as the monitor numbers it.
    bool is_only_job = false;
    /// The I/O node fills in the write's transit, with the time that it was held for the storage.
    endpoint::Transit transit{};
  } request;

  void serialize(Archive& archive) override { archive(request); }
};

}  // namespace orrery::storage
