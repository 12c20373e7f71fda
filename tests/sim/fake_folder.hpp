#pragma once

#include "common/wire/file_messages.hpp"

namespace plaunch::sim {

/// Stands in for FolderReader: a list in two pieces, and then more pieces than a window holds.
class FakeFolder {
 public:
  std::optional<wire::FolderPiece> next() {
    if (sent_ == kPieces) return std::nullopt;
    ++sent_;
    return wire::FolderPiece{.ends_list = sent_ == 2, .is_last = sent_ == kPieces};
  }

 private:
  static constexpr uint32_t kPieces = 20;
  uint32_t sent_ = 0;
};

}  // namespace plaunch::sim
