#include "launcher/job/host_rests.hpp"

#include <utility>

namespace plaunch {

void HostRests::add_seat(HostId host) {
  if (hosts_[host].seats++ == 0) streaks_.insert(0);
}

void HostRests::remove(HostId host) {
  const auto found = hosts_.find(host);
  if (found == hosts_.end()) return;
  set_streak(host, found->second, 0, false);
  streaks_.erase(streaks_.find(0));
  hosts_.erase(found);
}

void HostRests::set_streak(HostId host, Record& record, uint32_t streak, bool is_good) {
  streaks_.erase(streaks_.find(std::exchange(record.streak, streak)));
  streaks_.insert(streak);
  if (std::exchange(record.is_good, is_good)) --good_;
  if (is_good) ++good_;
  if (streak >= limit_of(record)) failing_.insert(host);
  if (streak == 0) failing_.erase(host);
}

bool HostRests::admits(HostId host, bool is_last_resort) const {
  if (!failing_.contains(host)) return true;
  const Record& record = hosts_.at(host);
  return !is_held(record) || record.may_try_one || (is_last_resort && !record.is_rested);
}

bool HostRests::has_other_than(HostId host) const {
  if (hosts_.size() > failing_.size() + 1) return true;
  return std::ranges::any_of(
      hosts_, [&](const auto& other) { return other.first != host && !is_held(other.second); });
}

void HostRests::on_start(HostId host) {
  if (!failing_.contains(host)) return;
  Record& record = hosts_.at(host);
  if (std::exchange(record.may_try_one, false) && is_held(record))
    record.pause = std::min(record.pause * 2, kLongestPause);
}

void HostRests::on_success(HostId host) {
  const auto found = hosts_.find(host);
  if (found == hosts_.end() || found->second.is_good) return;
  set_streak(host, found->second, 0, true);
  found->second = {.seats = found->second.seats, .is_good = true};
}

void HostRests::on_failure(HostId host, Rank task, const Fault* fault, Instant now) {
  const auto found = hosts_.find(host);
  if (found == hosts_.end()) return;
  Record& record = found->second;
  set_streak(host, record, record.streak + 1, false);
  record.failed.push_back(task);
  if (fault != nullptr) record.last_fault = *fault;
  record.may_try_one = false;
  record.try_at = now + record.pause;
}

void HostRests::on_time(Instant now) {
  for (const HostId host : failing_) {
    Record& record = hosts_.at(host);
    if (!has_passed(record.try_at, now)) continue;
    record.try_at.reset();
    record.may_try_one = true;
  }
}

std::vector<HostRests::Verdict> HostRests::take_verdicts() {
  std::vector<Verdict> verdicts;
  if (good_ == 0) return verdicts;
  for (const HostId host : failing_) {
    Record& record = hosts_.at(host);
    if (record.failed.empty() || !record.last_fault) continue;
    std::erase_if(record.failed, [&](Rank task) { return !blamed_.emplace(host, task).second; });
    verdicts.push_back({{host, record.streak, *record.last_fault},
                        !std::exchange(record.is_rested, true),
                        std::exchange(record.failed, {})});
  }
  return verdicts;
}

Deadline HostRests::deadline() const {
  Deadline soonest;
  for (const HostId host : failing_) soonest = earliest({soonest, hosts_.at(host).try_at});
  return soonest;
}

}  // namespace plaunch
