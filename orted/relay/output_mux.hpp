#pragma once

#include <deque>
#include <functional>
#include <map>

#include "common/wire/credit.hpp"
#include "orted/relay/branch.hpp"

namespace plaunch {

/// Merges the output of several sources onto the link to the parent, taking them in turn. A source is
/// repaid only when its output has gone on, so at most one window of each ever waits here.
class OutputMux {
 public:
  struct Actions {
    std::function<void(wire::Output)> forward;
    std::function<void(Branch source, wire::Credit)> repay;
  };

  /// `window` is that of the link to the parent.
  OutputMux(uint64_t window, Actions actions) : actions_(std::move(actions)), upward_(window) {}

  void add_source(Branch source, uint64_t window);
  /// Nothing more will come from it; what it has sent is still delivered.
  void close_source(Branch source);
  void push(Branch source, wire::Output output);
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
  std::map<Branch, Source> sources_;
  std::deque<Branch> turns_;
  uint64_t waiting_ = 0;
  wire::Output last_sent_;  // without its data
};

}  // namespace plaunch
