#pragma once

#include <algorithm>
#include <unordered_map>

#include "launcher/job/facts.hpp"

namespace plaunch {

/// Tells whether other ranks' output has pushed a rank's last stderr lines out of sight.
class StderrSight {
 public:
  void on_output(const wire::Output& output) {
    // A large block fills the screen whatever its lines, and counting them would slow a fast stream.
    lines_ += output.data.size() > 4096 ? kLinesInSight + 1
                                        : static_cast<uint64_t>(std::ranges::count(output.data, '\n'));
    if (output.stream == Stream::err) last_stderr_at_[output.rank] = lines_;
  }

  bool has_scrolled_away(const RankFailure& failure) const {
    const auto last = last_stderr_at_.find(failure.rank);
    return !trimmed(failure.stderr_tail).empty() && last != last_stderr_at_.end() &&
           lines_ - last->second > kLinesInSight;
  }

 private:
  static constexpr uint64_t kLinesInSight = 12;

  uint64_t lines_ = 0;
  std::unordered_map<Rank, uint64_t> last_stderr_at_;
};

}  // namespace plaunch
