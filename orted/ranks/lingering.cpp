#include "orted/ranks/lingering.hpp"

#include <algorithm>
#include <utility>

namespace plaunch {

Lingering::Lingering(Millis grace, Clock::duration time_held, Instant now)
    : limit_(std::max(grace, kIdleLimit)),
      began_(now),
      looked_at_(now),
      worked_at_(now),
      time_held_(time_held) {}

bool Lingering::goes_on(const std::vector<Leftover>& leftovers, Clock::duration time_held, Instant now) {
  const Clock::duration held = time_held - std::exchange(time_held_, time_held);
  uncounted_ += held;
  if (held > 0s) worked_at_ = now;
  looked_at_ = now;
  const std::map<pid_t, Seen> before = std::exchange(seen_, {});
  for (const Leftover& process : leftovers) {
    const auto earlier = before.find(process.pid);
    const bool is_known = earlier != before.end();
    Seen& seen = seen_[process.pid] = {process.name, process.progress};
    if (is_known) seen.worked_at = earlier->second.worked_at;
    if (process.is_the_ranks || process.is_busy || (is_known && earlier->second.progress != process.progress))
      seen.worked_at = worked_at_ = now;
  }
  return now - worked_at_ < kIdleLimit && now - began_ - uncounted_ < limit_;
}

Strings Lingering::still_working() const {
  // Even a sleep is busy as it starts, so the first half of the time does not count.
  const Instant since = std::max(began_ + (looked_at_ - began_) / 2, looked_at_ - kIdleLimit);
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
    // Nothing follows a sleep; whatever waits for it is judged by itself.
    const bool has_nothing_to_do = process.name == "sleep";
    leftovers.push_back({process.pid, name_of(process), process.state == 'R' || process.state == 'D',
                         static_cast<uint64_t>(process.cpu_time.count()) + bytes_written_by(process.pid),
                         sessions.contains(process.session) && !has_nothing_to_do});
  }
  return leftovers;
}

}  // namespace plaunch
