// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "core/model.h"
#include "core/params.h"

namespace orrery::workload {

/// Cuts the checkpoints of one component's ranks into writes. A rank stripes its writes over all
/// I/O nodes, and keeps a few in flight; each is acknowledged once it is stored.
class Checkpoints {
 public:
  struct Write {
    uint32_t io_node;
    uint32_t peer;  ///< That node's rank in the monitor's logs.
    uint32_t context;
    uint64_t bytes;
  };

  static std::vector<Param> params();
  /// Declares that a parameter has no effect on a job without checkpoints.
  static Param needingIoNodes(Param param);
  /// Opens the port "checkpoints".
  Checkpoints(Context& context, const Params& params, size_t ranks);

  uint32_t client() const { return client_; }
  void enter(uint32_t rank, uint32_t context, uint64_t bytes);
  /// The client has said that they may write. Returns the ranks.
  std::vector<uint32_t> proceed();
  std::optional<Write> next(uint32_t rank);
  void acknowledge(uint32_t rank) { --writers_.at(rank).in_flight; }
  /// If all that the rank wrote is stored: how long it had waited for the others.
  std::optional<Time> leave(uint32_t rank);
  /// All ranks have ended.
  void end();

  void serialize(Archive& archive) { archive(writers_, entered_, bytes_); }

 private:
  struct Writer {
    uint32_t context = 0;
    uint64_t left = 0;
    uint64_t writes = 0;
    uint32_t in_flight = 0;
    Time entered = 0;
    Time started = 0;
  };

  Context& context_;
  Port port_;
  size_t ranks_;
  std::vector<uint32_t> io_nodes_;
  uint32_t client_;
  uint32_t first_io_rank_;
  uint64_t write_size_;
  uint32_t most_in_flight_;

  std::map<uint32_t, Writer> writers_;
  /// Ranks in the next checkpoint, and their bytes.
  size_t entered_ = 0;
  uint64_t bytes_ = 0;
};

}  // namespace orrery::workload
