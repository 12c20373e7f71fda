#pragma once

#include <deque>
#include <functional>
#include <unordered_map>

#include "common/wire/credit.hpp"

namespace plaunch {

/// Merges the output of several sources onto the link to the parent, taking them in turn. A source is
/// repaid only when its output has gone on, so at most one window of each ever waits here.
class OutputMux {
 public:
  struct Actions {
    std::function<void(wire::Output)> forward;
    std::function<void(HostId source, wire::Credit)> repay;
  };

  explicit OutputMux(Actions actions) : actions_(std::move(actions)) {}

  /// Starts afresh with a new link to the parent.
  void open(uint64_t window) { upward_ = wire::CreditSender(window); }
  void add_source(HostId source, uint64_t window) { sources_[source].credit = wire::CreditReceiver(window); }
  /// Nothing more will come from it; what it has sent is still delivered.
  void close_source(HostId source);
  void push(HostId source, wire::Output output);
  void grant(uint64_t credit);

  bool empty() const { return waiting_ == 0; }
  uint64_t waiting_bytes() const { return waiting_; }

 private:
  struct Source {
    std::deque<wire::Output> queue;
    wire::CreditReceiver credit;
    bool has_turn = false;
    bool mid_line = false;  // it keeps its turn until the rest of the line has gone
    bool closed = false;
  };

  void pump();

  Actions actions_;
  wire::CreditSender upward_;
  std::unordered_map<HostId, Source> sources_;
  std::deque<HostId> turns_;
  uint64_t waiting_ = 0;
  wire::Output last_sent_;  // without its data
};

}  // namespace plaunch
