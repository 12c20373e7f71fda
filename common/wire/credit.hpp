#pragma once

// Flow control for output on one link. The receiver repays in batches of half a window, so a short job
// sends no Credit at all; the sender in turn never needs more than half a window to go on.

#include <algorithm>
#include <deque>
#include <utility>

#include "common/wire/packing.hpp"

namespace plaunch::wire {

/// The window on the controller's link, and between a daemon and its own ranks.
constexpr uint32_t kLocalWindow = 1024 * 1024;
/// Charged for each message, so that a flood of tiny ones is bounded too.
constexpr uint64_t kOutputOverhead = 128;

inline uint64_t cost_of(const Output& output) {
  return (output.unpacked_size != 0 ? output.unpacked_size : output.data.size()) + kOutputOverhead;
}

class CreditSender {
 public:
  explicit CreditSender(uint64_t window = 0) : window_(window), credit_(window) {}

  void grant(uint64_t amount) { credit_ += amount; }

  /// Takes the first of `queue`, or as much of it as may be sent now.
  std::optional<Output> take(std::deque<Output>& queue) {
    Output& first = queue.front();
    if (cost_of(first) <= credit_) {
      credit_ -= cost_of(first);
      Output whole = std::move(first);
      queue.pop_front();
      return whole;
    }
    if (credit_ < window_ / 2 || credit_ <= kOutputOverhead) return std::nullopt;
    unpack_piece(first);
    const size_t size = std::exchange(credit_, 0) - kOutputOverhead;
    Output piece{first.rank, first.stream, true, first.data.substr(0, size), first.host};
    first.data.erase(0, size);
    return piece;
  }

 private:
  uint64_t window_;
  uint64_t credit_;
};

class CreditReceiver {
 public:
  explicit CreditReceiver(uint64_t window = 0) : window_(window) {}

  /// Notes that output of this cost has been passed on; returns the credit to send, when it is due.
  std::optional<Credit> release(uint64_t cost) {
    owed_ += cost;
    if (owed_ < window_ / 2) return std::nullopt;
    return Credit{std::exchange(owed_, 0)};
  }

 private:
  uint64_t window_;
  uint64_t owed_ = 0;
};

}  // namespace plaunch::wire
