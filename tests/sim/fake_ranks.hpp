#pragma once

#include "orted/ranks/line_assembler.hpp"
#include "tests/sim/stage.hpp"

namespace plaunch::sim {

/// Stands in for HostJob: ranks that write lines in random pieces, read stdin, meet in fences and exit.
class FakeRanks {
 public:
  FakeRanks(Stage& stage, wire::Outbox& outbox, HostId self, const wire::Lineage& lineage);

  void receive(const wire::Message& message);
  /// As the guardian does when the daemon dies.
  void kill_all();

 private:
  struct Running {
    std::string unwritten;
    uint32_t fences_left = 0;
    bool awaits_input = false;
    bool is_blocked = false;
  };

  void start(const wire::Start& start);
  void later(Micros most, std::function<void()> work);
  void step(Rank rank);
  void wake_all();
  void end(Rank rank, int code, int signal);
  void report_done_if_flushed();

  Stage& stage_;
  wire::Outbox& outbox_;
  HostId self_;
  wire::Lineage lineage_;
  LineAssembler lines_;
  std::map<Rank, Running> running_;
  size_t seats_ = 0;
  size_t in_fence_ = 0;
  uint32_t nodes_ = 0;
  Millis grace_{};
  bool is_dead_ = false;
  bool terminating_ = false;
  bool finishing_ = false;
};

}  // namespace plaunch::sim
