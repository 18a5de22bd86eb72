// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <mpi.h>

#include <cstdint>
#include <string>
#include <vector>

namespace orrery::tools {

/// The type is not asked about for no items, since it may then be null.
int64_t bytesOf(MPI_Count count, MPI_Datatype type);

/// One MPI call of the recorded program, from entry to return. The time between calls is compute.
///
/// Its methods are for after the real call. They do nothing outside a recording, within another
/// MPI call, or on a thread other than the one that initialized MPI.
class Call {
 public:
  /// The folder that `orrery record` has named in the environment, if any.
  static std::string folder();
  static void beginRecording();
  static void endRecording();
  /// Keeps what the program has done, as a trace cut short.
  void abortRecording();

  /// `name` is a string literal.
  explicit Call(const char* name);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  /// Whether there is a result to record. With MPI_ERRORS_RETURN a call may fail. It is then only
  /// counted, and its outputs are undefined.
  bool succeeded(int result);

  /// A send, a receive or a probe. Without a request, it blocks. `bytes` is empty but for a send.
  struct Message {
    const char* operation;
    MPI_Comm communicator;
    int peer;
    int tag;
    std::vector<int64_t> bytes;
  };
  void message(const Message& message, const MPI_Request* request = nullptr);
  void exchange(const Message& send, const Message& receive, const MPI_Request* request = nullptr);
  /// A matched probe takes its message out of matching, so the receive is posted with it.
  void match(const Message& probe, MPI_Message matched);
  void receiveMatched(MPI_Message matched, const MPI_Request* request = nullptr);
  void prepare(const Message& message, MPI_Request request);
  /// Open MPI gives a buffered send a new handle, if the one before is still under way.
  void start(MPI_Request prepared, MPI_Request started);
  void cancel(MPI_Request request);
  /// The program is about to free this request, whether or not it is complete.
  void release(MPI_Request request);
  void forget(MPI_Request request);
  /// If calls on that communicator are not modelled, this one is counted as such.
  bool models(MPI_Comm communicator);
  void collective(const char* operation, MPI_Comm communicator, int root,
                  const std::vector<int64_t>& bytes, const MPI_Request* request = nullptr);
  /// The call has completed the request that had this handle.
  void completed(MPI_Request request, const MPI_Status& status);
  /// `members` has the same group, and may be asked for it while `communicator` is not yet ready.
  void created(MPI_Comm communicator, MPI_Comm members);
  void freed(MPI_Comm communicator);
  /// `operation` is "create" or "open", and `values` follow the file's number in the trace.
  void opened(const char* operation, MPI_File file, MPI_Comm communicator, const std::string& path,
              const std::vector<int64_t>& values);
  void removed(const std::string& path);
  /// If the file was not opened under the recorder, this call is counted as not modelled.
  bool knows(MPI_File file);
  /// A call of all the ranks that opened the file, or else of this rank alone. A read or a write
  /// has its request in front of `values`.
  void onFile(const char* operation, MPI_File file, bool is_collective, std::vector<int64_t> values,
              const MPI_Request* request = nullptr);
  /// Counts the call, and keeps its duration as compute.
  void unmodelled();
  void omit(const std::string& what);

 private:
  const char* name_;
  bool is_recorded_ = false;
  bool is_unmodelled_ = false;
  std::vector<int64_t> completed_;
};

}  // namespace orrery::tools
