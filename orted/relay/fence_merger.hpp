#pragma once

#include <map>

#include "common/wire/mpi_messages.hpp"

namespace plaunch {

/// Joins the fence contributions of a subtree, so that one message goes up in place of many.
class FenceMerger {
 public:
  FenceMerger() = default;
  explicit FenceMerger(uint32_t nodes_below) : nodes_below_(nodes_below) {}

  bool has_room_for(const wire::Fence& fence) const {
    return held_ + fence.data.size() <= wire::kMostFenceData;
  }

  /// Returns what is ready to go up or, in the head daemon, what is complete.
  std::optional<wire::Fence> add(const wire::Fence& fence) {
    const auto entry = open_.try_emplace(fence.key, wire::Fence{fence.key, 0}).first;
    entry->second.nodes_in += fence.nodes_in;
    held_ += fence.data.size();
    entry->second.data += fence.data;
    if (entry->second.nodes_in < nodes_below_) return std::nullopt;
    held_ -= entry->second.data.size();
    return std::move(open_.extract(entry).mapped());
  }

 private:
  uint32_t nodes_below_ = 0;
  size_t held_ = 0;
  std::map<std::string, wire::Fence> open_;
};

}  // namespace plaunch
