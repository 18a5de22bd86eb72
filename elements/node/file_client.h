// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "contracts/endpoint.h"
#include "contracts/job.h"
#include "core/pool.h"
#include "node/file_calls.h"

namespace orrery::node {

/// The file system's client on each of one job's nodes, in the manner of Lustre's. It cuts reads
/// and writes into requests for the targets, and copies their data at the node's own limit. A write
/// returns once its last request has left, so a few are stored while the rank goes on.
///
/// Over flows, a large call has fewer and larger requests. The first and the last are the smallest,
/// because those do not overlap with others.
class FileClient {
 public:
  /// The client's wake-ups have this bit in their tags.
  static constexpr uint32_t kOwnTag = 1U << 31U;
  /// Over flows, a call has about this many requests, or 8 for each of its targets.
  static constexpr uint64_t kMostRequests = 42;

  struct Ended {
    uint32_t event = 0;
    uint32_t rank = 0;
    endpoint::Transit transit{};                ///< It says what the step's time was spent on.
    std::optional<files::Striping> striping{};  ///< The metadata server has given it.
  };

  static std::vector<Param> params();
  FileClient(Context& context, const Params& params, const jobs::Job& job, bool has_flows,
             uint8_t traffic_class);

  /// Starts a `Request` or a `Flush`, whose end `wake` will return with `event`.
  void start(uint32_t rank, Port nic, const FileCalls& calls, const FileStep& step, uint32_t event);
  void takeAnswer(const files::Request::Body& body, const endpoint::Transit& way_back);
  std::optional<Ended> wake(uint32_t tag);
  void stop();

  files::Usage usage() const;
  void report(Results& results) const;
  void serialize(Archive& archive) { archive(calls_, pending_, nodes_, ranks_, usage_, totals_); }

 private:
  using Body = files::Request::Body;

  /// This much of a call is still to be sent to one target.
  struct Share {
    uint32_t target = 0;
    uint64_t bytes = 0;
    uint64_t extents = 0;
  };
  struct Call {
    Body body;  ///< Each of its requests starts as a copy of this.
    Port nic = 0;
    uint32_t event = 0;
    Time began = 0;
    Time copying = 0;
    std::deque<Share> shares{};  ///< They take turns, and the first is next.
    uint64_t in_stripe = 0;      ///< The first has sent this much in its turn.
    uint64_t bytes = 0;
    uint64_t unsent = 0;
    uint64_t unanswered = 0;
    uint64_t largest = 0;  ///< No request has more bytes.
    uint64_t behind = 0;   ///< It may return with this many bytes unanswered.
    bool is_copying = false;
    bool has_returned = false;

    void serialize(Archive& archive) {
      archive(body, nic, event, began, copying, shares, in_stripe, bytes, unsent, unanswered,
              largest, behind, is_copying, has_returned);
    }
  };
  struct Pending {
    enum class Kind : uint8_t { Copied, Ended } kind = Kind::Ended;
    Body body{};
    Ended ended{};
    Timer timer{};
  };
  /// Only so many requests may be in flight, and the calls wait for that in order.
  struct Window {
    uint32_t used = 0;
    std::deque<uint32_t> waiting;

    void serialize(Archive& archive) { archive(used, waiting); }
  };
  struct Node {
    Port nic = 0;
    Time free = 0;  ///< The client has copied all its data by then.
    Window metadata;
    std::map<uint32_t, Window> targets;

    void serialize(Archive& archive) { archive(nic, free, metadata, targets); }
  };
  struct Flush {
    uint32_t event = 0;
    Time began = 0;
    uint64_t file = 0;
  };
  struct RankState {
    /// Each file has the count of its reads and writes that are not wholly answered here, if any.
    std::map<uint64_t, uint32_t> transfers;
    std::optional<Flush> flush;
    // These two are sums over the answers since one of its steps last ended.
    files::Waits answers{};
    endpoint::Transit transit{};
    files::Waits waited{};

    bool isFlushed(uint64_t file) const {
      return file == FileCalls::kAllFiles ? transfers.empty() : transfers.count(file) == 0;
    }
    void serialize(Archive& archive) { archive(transfers, flush, answers, transit, waited); }
  };
  struct Totals {
    uint64_t written = 0;
    uint64_t read = 0;
  };

  Node& nodeOf(uint32_t rank) { return nodes_[job_.placement[rank]]; }
  void divide(Call& call, const FileStep& step) const;
  Body cut(Call& call) const;
  void askMetadata(uint32_t handle);
  void advance(uint32_t handle);
  void copy(const Body& body);
  void send(const Body& body) { send(body, calls_[body.call].nic); }
  void send(const Body& body, Port nic);
  void settle(const Body& body);
  void returnIfDone(uint32_t handle);
  void end(uint32_t rank, uint32_t event, Time began, Time copying);
  void schedule(Time time, const Pending& pending);

  Context& context_;
  const jobs::Job& job_;
  const double bandwidth_;
  const uint64_t request_bytes_;
  const uint32_t requests_in_flight_;
  const uint32_t metadata_in_flight_;
  const bool has_flows_;
  const uint8_t traffic_class_;
  Pool<Call> calls_;
  Pool<Pending> pending_;
  std::map<uint32_t, Node> nodes_;
  std::map<uint32_t, RankState> ranks_;
  files::Usage usage_;  ///< It lacks the ranks' waits.
  Totals totals_;
};

}  // namespace orrery::node
