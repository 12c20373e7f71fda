#pragma once

#include "common/link/link.hpp"
#include "orted/tree/attempt.hpp"

namespace plaunch {

/// A link to a child, which may be written to from the start, while it still connects.
class ChildLink : public Link {
 public:
  void on_step(std::function<void(Step)> handler) { step_handler_ = std::move(handler); }

  const Arrival& arrival() const { return arrival_; }
  /// Why it closed, should that be before the daemon's hello.
  const AttemptFailure& failure() const { return failure_; }

 protected:
  explicit ChildLink(LinkKind kind) : arrival_{kind} {}

  void report_step(Step step) const {
    if (!muted()) step_handler_(step);
  }
  void learn_key(std::string blob) { arrival_.learned_key = std::move(blob); }
  void fail(AttemptFailure failure) {
    failure_ = std::move(failure);
    report_closed(failure_.cause);
  }

 private:
  std::function<void(Step)> step_handler_;
  Arrival arrival_;
  AttemptFailure failure_;
};

}  // namespace plaunch
