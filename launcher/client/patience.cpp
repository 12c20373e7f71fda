#include "launcher/client/patience.hpp"

#include <algorithm>
#include <utility>

#include "common/values/text.hpp"

namespace plaunch {

std::string Patience::Verdict::text() const {
  return is_overdue ? formatted("got no answer from {} within {}", wait.subject, duration_text(limit))
                    : formatted("still waiting for {} after {}", wait.subject, duration_text(limit));
}

std::vector<Patience::Verdict> Patience::judge(const std::vector<Blocking::Wait>& waits, bool is_urgent,
                                               Instant now) {
  std::vector<Verdict> verdicts;
  const auto before = std::exchange(watches_, {});
  for (const Blocking::Wait& wait : waits) {
    const auto known = before.find(wait.thread);
    Watch& watch = watches_[wait.thread] =
        known != before.end() && known->second.since == wait.since ? known->second : Watch{wait.since};
    // The time for which this process was stopped is nobody's fault.
    watch.waited += std::min<Clock::duration>(now - std::max(judged_at_, wait.since), 5 * kInterval);
    std::optional<Millis> limit;
    if (wait.limit != Blocking::Limit::none)
      limit = launch_timeout_ * (wait.limit == Blocking::Limit::mid_job ? kMidJobFactor : 1);
    if (is_urgent) limit = std::min(limit.value_or(kUrgentLimit), kUrgentLimit);
    if (limit && watch.waited >= *limit) {
      if (!std::exchange(watch.was_overdue, true)) verdicts.push_back({wait, *limit, true});
    } else if (watch.waited >= launch_timeout_ + kInterval && !std::exchange(watch.was_told, true)) {
      verdicts.push_back({wait, launch_timeout_});
    }
  }
  judged_at_ = now;
  return verdicts;
}

}  // namespace plaunch
