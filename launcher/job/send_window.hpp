#pragma once

#include <map>
#include <set>

#include "common/wire/job_messages.hpp"

namespace plaunch {

/// Flow control for data that goes down to several hosts: the slowest of them sets the pace.
class SendWindow {
 public:
  static constexpr uint64_t kSize = uint64_t{512} * 1024;

  SendWindow() = default;
  explicit SendWindow(const std::vector<HostId>& receivers) {
    for (const HostId host : receivers) positions_[host] = totals_.insert(0);
  }

  void on_sent(uint64_t amount) { sent_ += amount; }
  void on_consumed(const wire::Consumed& consumed) {
    const auto position = positions_.find(consumed.host);
    if (position == positions_.end()) return;
    totals_.erase(position->second);
    position->second = totals_.insert(consumed.total);
  }

  bool has_room() const { return slowest() != wire::Consumed::kWantsNoMore && sent_ - slowest() < kSize; }
  bool is_drained() const { return slowest() >= sent_; }

 private:
  uint64_t slowest() const { return totals_.empty() ? wire::Consumed::kWantsNoMore : *totals_.begin(); }

  uint64_t sent_ = 0;
  std::multiset<uint64_t> totals_;
  std::map<HostId, std::multiset<uint64_t>::iterator> positions_;
};

}  // namespace plaunch
