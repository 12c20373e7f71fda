#pragma once

#include <functional>
#include <map>

#include "common/wire/credit.hpp"

namespace plaunch {

/// Passes the output of a job's worlds to its one client, in whole lines, and gives each world its credit
/// back.
class OutputMerger {
 public:
  /// For output that came by no world's credit.
  static constexpr RunId kNoWorld{UINT64_MAX};

  struct Handlers {
    std::function<void(wire::Output)> output;
    std::function<void(RunId, wire::Credit)> credit;
  };

  explicit OutputMerger(Handlers handlers) : handlers_(std::move(handlers)) {}

  void add(RunId world, wire::Output output);
  /// The rest of a line that this world has begun may never come.
  void stop_waiting_for(RunId world);
  void stop_waiting_for_all();
  void on_written(uint64_t cost);
  /// Repays all that has not been written.
  void drop();
  uint64_t unwritten() const { return unwritten_; }

 private:
  void pass_on(RunId world, wire::Output output);
  void release_held();

  Handlers handlers_;
  std::optional<RunId> mid_line_;
  std::deque<std::pair<RunId, wire::Output>> held_;
  std::deque<std::pair<RunId, uint64_t>> owed_;
  std::map<RunId, wire::CreditReceiver> credits_;
  uint64_t unwritten_ = 0;
};

}  // namespace plaunch
