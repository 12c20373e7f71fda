#pragma once

#include <map>

#include "common/values/ids.hpp"
#include "common/values/text.hpp"

namespace plaunch {

/// Holds the ranks' stdout for --fold-output.
class FoldedOutput {
 public:
  /// Past this much, what is held is printed and folding starts afresh.
  static constexpr size_t kMostHeld = size_t{256} << 20;

  void add(Rank rank, std::string_view host, std::string_view data);
  bool is_full() const { return held_ >= kMostHeld; }
  /// Each distinct stdout once, under its hosts, in the order of their first ranks. A heading also names the
  /// ranks where a host's did not all write the same.
  std::string take();

 private:
  std::map<std::pair<Rank, std::string>, std::string> texts_;  // a retried task may have run on two hosts
  size_t held_ = 0;
};

}  // namespace plaunch
