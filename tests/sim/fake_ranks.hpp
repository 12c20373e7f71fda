#pragma once

#include "orted/ranks/line_assembler.hpp"
#include "tests/sim/fake_folder.hpp"
#include "tests/sim/stage.hpp"

namespace plaunch::sim {

/// Stands in for HostJob: ranks that write lines in random pieces, read stdin, meet in fences and exit.
class FakeRanks final : wire::Outbox {
 public:
  FakeRanks(Stage& stage, RunId run, HostId self, std::function<void(wire::JobUp)> send);

  void receive(const wire::JobDown& message);
  /// As the guardian does when the daemon dies.
  void kill_all();
  void mark_unknowable() {
    for (auto& entry : running_) entry.second.use->is_unknowable = true;
  }

 private:
  struct Running {
    std::list<Use>::iterator use;
    std::string unwritten;
    uint32_t fences_left = 0;
    bool awaits_input = false;
    bool is_blocked = false;
  };

  void send(wire::JobUp message) override { send_(std::move(message)); }
  void report_ready();
  void take(const wire::CopyPiece& copied);
  void start(const wire::Task& task);
  void later(Micros most, std::function<void()> work);
  void step(Rank rank);
  void wake_all();
  void end_all(int signal);
  void end(Rank rank, int code, int signal);
  void report_done_if_flushed();

  Stage& stage_;
  RunId run_;
  HostId self_;
  std::function<void(wire::JobUp)> send_;
  RunTruth& truth_;
  const JobShape* shape_ = nullptr;
  wire::JobDescription job_;
  wire::Start start_;
  LineAssembler lines_;
  std::map<Rank, Running> running_;
  uint64_t staged_ = 0;
  FakeFolder folder_;
  std::optional<uint64_t> copied_;  // pieces, while it wants more
  size_t in_fence_ = 0;
  bool is_dead_ = false;
  bool terminating_ = false;
  bool finishing_ = false;
};

}  // namespace plaunch::sim
