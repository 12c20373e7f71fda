#include "orted/ranks/lingering.hpp"

#include <algorithm>
#include <utility>

namespace plaunch {
namespace {

// A slow reader must not use up the grace time, and yet a child that writes without end must reach it.
constexpr Millis kCountedPartOfAHold = 100ms;

}  // namespace

Lingering::Lingering(Millis grace, Instant now)
    : limit_(std::max(grace, kIdleLimit)), began_(now), looked_at_(now), worked_at_(now) {}

bool Lingering::goes_on(const std::vector<Leftover>& leftovers, Clock::duration held_for, Instant now) {
  const bool is_held = held_for > kCountedPartOfAHold;
  if (is_held) uncounted_ += now - looked_at_;
  looked_at_ = now;
  idle_limit_ = std::ranges::any_of(leftovers, &Leftover::is_in_session) ? kIdleLimitInSession : kIdleLimit;
  const std::map<pid_t, Seen> before = std::exchange(seen_, {});
  for (const Leftover& process : leftovers) {
    const auto earlier = before.find(process.pid);
    const bool is_known = earlier != before.end();
    Seen& seen = seen_[process.pid] = {process.name, process.progress};
    if (is_known) seen.worked_at = earlier->second.worked_at;
    if (process.is_busy || (is_known && earlier->second.progress != process.progress))
      seen.worked_at = worked_at_ = now;
  }
  if (is_held) worked_at_ = now;
  return now - worked_at_ < idle_limit_ && now - began_ - uncounted_ < limit_;
}

Strings Lingering::still_working() const {
  // Even a sleep is busy as it starts, so the first half of the time does not count.
  const Instant since = std::max(began_ + (looked_at_ - began_ - uncounted_) / 2, looked_at_ - idle_limit_);
  Strings names;
  for (const auto& entry : seen_) {
    if (entry.second.worked_at > since) names.push_back(entry.second.name);
  }
  return names;
}

std::vector<Lingering::Leftover> as_leftovers(const std::vector<Descendant>& processes,
                                              const std::set<pid_t>& sessions) {
  std::vector<Lingering::Leftover> leftovers;
  leftovers.reserve(processes.size());
  for (const Descendant& process : processes) {
    leftovers.push_back({process.pid, name_of(process), process.state == 'R' || process.state == 'D',
                         static_cast<uint64_t>(process.cpu_time.count()) + bytes_written_by(process.pid),
                         sessions.contains(process.session)});
  }
  return leftovers;
}

}  // namespace plaunch
