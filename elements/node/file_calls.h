// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <deque>
#include <map>
#include <vector>

#include "contracts/files.h"
#include "program/program.h"

namespace orrery::node {

/// A rank takes these one after another to make a call on a file.
struct FileStep {
  enum class Kind : uint8_t {
    Agree,     ///< The members of the communicator make a small all-reduce.
    Plan,      ///< They learn their rounds of two-phase I/O.
    Announce,  ///< The I/O scheduler learns how much the rank will write.
    Exchange,  ///< The data of a round goes to or from the aggregators.
    Token,     ///< An aggregator waits for its turn at a target, or passes it on.
    Request,   ///< The rank's client of the file system does `action`.
    Flush,     ///< The rank waits until all its requests for the file are answered.
    End
  };

  Kind kind = Kind::End;
  files::Action action = files::Action::Open;
  files::Access access{};
  std::vector<int64_t> peers{};  ///< They are written as for a neighbor_alltoallv.
  uint64_t merged = 1;           ///< The write stands for this many rounds, and more rounds follow.
  bool continues = false;        ///< It begins where the rank's last write to the file ended.

  void serialize(Archive& archive) { archive(kind, action, access, peers, merged, continues); }
};

/// Keeps one rank's open files, and turns each call on a file into steps. It knows no time.
class FileCalls {
 public:
  /// This is the call that the steps belong to.
  struct Current {
    /// The file of a checkpoint has a number that no program can name.
    bool isCheckpoint() const { return file > program::kLargestValue; }

    uint32_t context = 0;
    int64_t communicator = program::kSelf;
    uint32_t member = 0;
    uint32_t members = 1;
    int64_t tag = 0;  ///< The call has `kTags` tags from this one on.
    int64_t request = program::kBlocking;
    uint64_t file = 0;
    bool is_ordered = false;
    bool is_announced = false;
  };
  static constexpr int64_t kTags = 3;
  /// As the current file, it makes a `Flush` wait for all the rank's files.
  static constexpr uint64_t kAllFiles = UINT64_MAX;

  /// `current` must have the rank's place in the communicator. Throws InputError if the call
  /// needs an open file, and has none.
  void begin(const program::Operation& call, const Current& current);
  /// On a file system, each rank writes its checkpoints to one file of its own.
  void beginCheckpoint(const program::Operation& call, uint32_t rank, bool reads);
  /// The current call ends with no further step.
  void skipRest() { steps_.assign(1, {FileStep::Kind::End}); }
  /// The current call takes no step at all, so the metadata server has yet to hear of its file.
  void passOver();
  /// A program ends only once all its data is stored.
  void endProgram() {
    current_.file = kAllFiles;
    add(FileStep::Kind::Flush);
  }

  bool hasSteps() const { return !steps_.empty(); }
  FileStep takeStep();
  const Current& current() const { return current_; }
  /// Until the metadata server has answered, it is what the program asked for.
  const files::Striping& striping() const { return striping_; }
  void noteStriping(const files::Striping& striping);
  /// Puts the rounds of the plan in front of the call's end.
  void follow(const files::Plan& plan);

  void serialize(Archive& archive) { archive(files_, steps_, current_, striping_, action_); }

 private:
  struct File {
    files::Striping striping;
    uint32_t handles = 0;
    bool is_deferred = false;  ///< The metadata server has not been asked yet.
    uint64_t pointer = 0;      ///< The next ordered call begins here.
    uint64_t position = 0;     ///< A call with no offset begins here.
    uint64_t written_to = UINT64_MAX;
  };

  void add(FileStep::Kind kind) { steps_.push_back({kind}); }
  void addAgreement();
  void addRequest(files::Action action) { steps_.push_back({FileStep::Kind::Request, action}); }
  void addTransfer(const files::Access& access, uint64_t merged);
  void addRound(const files::Round& round, uint64_t merged);
  void open(const program::Operation& call);
  void transfer(const program::Operation& call);

  std::map<uint64_t, File> files_;
  std::deque<FileStep> steps_;
  Current current_;
  files::Striping striping_;
  files::Action action_ = files::Action::Write;  ///< It is that of the current transfer.
};

}  // namespace orrery::node
