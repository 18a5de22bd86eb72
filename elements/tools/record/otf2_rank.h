// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <otf2/OTF2_Events.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tools/record/trace_writer.h"

namespace orrery::tools {

/// An archive's global definitions, by their references.
struct Definitions {
  struct Frame {
    std::string function;
    std::string file;
    int line = 0;
  };
  struct Group {
    std::vector<int> members;
    bool is_self = false;
    bool uses_world_ranks = false;  ///< Its events name ranks as the world does.
  };

  double nanoseconds_per_tick = 1;
  std::map<uint32_t, std::string> strings;
  std::map<uint32_t, Frame> regions;
  std::map<uint32_t, Frame> lines;
  std::map<uint32_t, std::vector<Frame>> stacks;
  std::map<uint32_t, Group> groups;
  std::map<uint32_t, uint32_t> communicators;  ///< Each has its group here.
  std::map<uint64_t, uint64_t> events;         ///< Each location has this many events.
  std::vector<uint64_t> ranks;                 ///< Each has its location here.
};

/// Makes a rank's program of its OTF2 events. The methods take the events' own fields.
class Otf2Rank {
 public:
  Otf2Rank(Definitions& known, uint32_t rank, TraceWriter& writer)
      : known_(known), rank_(rank), writer_(writer) {}

  /// It is called before each event, and returns false if time runs backward, which means that the
  /// file is damaged.
  bool advanceTo(uint64_t time);
  void finish();

  /// The tracer has used the time up to `end`, so the program did not compute in it.
  void flushBuffer(uint64_t end) { flush_end_ = end; }
  void switchMeasurement(OTF2_MeasurementMode mode);
  void enter(uint32_t region);
  void enterStack(uint32_t stack, uint32_t unwind_distance);
  void leave(uint32_t region);
  void send(uint32_t peer, uint32_t communicator, uint32_t tag, uint64_t bytes);
  void receive(uint32_t peer, uint32_t communicator, uint32_t tag, uint64_t bytes);
  void startSend(uint32_t peer, uint32_t communicator, uint32_t tag, uint64_t bytes,
                 uint64_t request);
  void finishSend(uint64_t request);
  /// A receive or a collective, whose details come only when it is finished.
  void startRequest(uint64_t request);
  void finishReceive(uint32_t peer, uint32_t communicator, uint32_t tag, uint64_t bytes,
                     uint64_t request);
  void cancel(uint64_t request);
  void collective(OTF2_CollectiveOp kind, uint32_t communicator, uint32_t root, uint64_t sent,
                  uint64_t received);
  void finishCollective(OTF2_CollectiveOp kind, uint32_t communicator, uint32_t root, uint64_t sent,
                        uint64_t received, uint64_t request);

 private:
  struct Level {
    int64_t context;
    std::string call;  ///< It is empty unless it is an MPI function.
  };
  struct Request {
    int64_t context = 0;
    int64_t number = 0;
    std::optional<uint64_t> place{};  ///< Its line is here. A send needs no revising.
  };
  struct Communicator {
    int64_t number;
    const Definitions::Group* group;
  };

  void push(int64_t parent, const Definitions::Frame& frame);
  /// Writes the compute time so far, and returns the current context.
  int64_t open();
  std::optional<Communicator> communicator(uint32_t reference);
  static int64_t rankIn(const Communicator& communicator, uint32_t rank);
  /// Each returns a comment if the operation cannot be modelled.
  std::string messageLine(const std::string& name, const Request& request, uint32_t peer,
                          uint32_t reference, std::vector<int64_t> rest);
  std::string collectiveLine(const Request& request, OTF2_CollectiveOp kind, uint32_t reference,
                             uint32_t root, uint64_t sent, uint64_t received);
  void writeSend(const Request& request, uint32_t peer, uint32_t communicator, uint32_t tag,
                 uint64_t bytes);
  std::optional<Request> takeRequest(uint64_t request);
  void writeWait();

  Definitions& known_;
  uint32_t rank_;
  TraceWriter& writer_;

  std::optional<uint64_t> time_;
  uint64_t flush_end_ = 0;
  uint64_t compute_ticks_ = 0;
  std::vector<Level> stack_;
  std::string call_;  ///< The outermost MPI function under way.
  uint64_t call_start_ = 0;
  int call_depth_ = 0;
  bool call_had_events_ = false;
  bool finalized_ = false;
  std::map<uint32_t, int64_t> communicators_;
  std::map<uint64_t, Request> requests_;
  int64_t requests_made_ = 0;
  std::vector<int64_t> completed_;
};

}  // namespace orrery::tools
