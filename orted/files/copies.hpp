#pragma once

#include "common/wire/message.hpp"
#include "orted/files/file_work.hpp"

namespace plaunch {

/// One run's copies of folders, to this host and from it.
class Copies {
 public:
  struct Context {
    HostId self{};
    RunId run{};
    std::shared_ptr<const wire::JobDescription> job;
    /// These two are called off the loop, after the work that was there before.
    std::function<std::string()> ranks_folder;
    std::function<std::string()> work_folder;
  };

  Copies(FileWork& files, wire::Outbox& outbox, Context context);

  void begin(const wire::BeginCopy& copy);
  void take(wire::CopyPiece piece);
  void send(wire::Pull pull);
  /// Keeps other jobs from changing the shipped folder, if there is one.
  void hold(FileWork::Done done);
  /// Says no more, and lets go of its files off the loop. False if it never touched any.
  bool close();

 private:
  struct State;

  /// A Refusal that the work throws becomes the fault.
  void run(std::function<void(State&)> work, FileWork::Done done);

  FileWork& files_;
  wire::Outbox& outbox_;
  HostId self_;
  std::shared_ptr<State> state_;  // only the worker touches it
  std::optional<wire::Feed> open_feed_;
  uint64_t pieces_ = 0;
  bool was_used_ = false;
};

}  // namespace plaunch
