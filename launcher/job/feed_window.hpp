#pragma once

#include <cstdint>
#include <optional>
#include <utility>

namespace plaunch {

/// Paces what a client sends down to the hosts, stdin or preloaded files, to the slowest of them.
class FeedWindow {
 public:
  static constexpr uint64_t kSize = uint64_t{512} * 1024;

  /// True if the client is to be asked for one more piece.
  bool asks() {
    return !has_ended_ && consumed_ && sent_ - *consumed_ < kSize && !std::exchange(is_asking_, true);
  }
  /// False, and not counted, if it was not asked for.
  bool on_piece(uint64_t cost, bool is_last) {
    if (!std::exchange(is_asking_, false)) return false;
    sent_ += cost;
    has_ended_ = is_last;
    return true;
  }
  /// Empty when no host wants more.
  void on_consumed(std::optional<uint64_t> total) { consumed_ = total; }

  bool is_drained() const { return has_ended_ && (!consumed_ || *consumed_ >= sent_); }

 private:
  uint64_t sent_ = 0;
  std::optional<uint64_t> consumed_ = 0;
  bool is_asking_ = false;
  bool has_ended_ = false;
};

}  // namespace plaunch
