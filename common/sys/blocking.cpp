#include "common/sys/blocking.hpp"

#include <map>
#include <mutex>
#include <utility>

#include <algorithm>
#include <cerrno>

namespace plaunch {

namespace {

struct Waits {
  std::mutex mutex;
  std::map<std::thread::id, Blocking::Wait> by_thread;
};

/// Never destroyed, since a thread may still be stuck when the process exits.
Waits& waits() {
  static auto* const all = new Waits;
  return *all;
}

/// It keeps errno, which a caller reads after the wait has ended.
void replace_own_wait(std::optional<Blocking::Wait> wait) {
  const int saved = errno;
  const std::lock_guard lock(waits().mutex);
  waits().by_thread.erase(std::this_thread::get_id());
  if (wait) waits().by_thread.emplace(std::this_thread::get_id(), std::move(*wait));
  errno = saved;
}

}  // namespace

Blocking::Blocking(std::string subject, Limit limit) : outer_(wait_of(std::this_thread::get_id())) {
  replace_own_wait(Wait{std::move(subject), Clock::now(), outer_ ? std::max(limit, outer_->limit) : limit,
                        std::this_thread::get_id()});
}

Blocking::~Blocking() {
  // An inner wait that has ended is progress.
  if (outer_) outer_->since = Clock::now();
  replace_own_wait(std::move(outer_));
}

std::optional<Blocking::Wait> Blocking::wait_of(std::thread::id thread) {
  const std::lock_guard lock(waits().mutex);
  const auto found = waits().by_thread.find(thread);
  return found == waits().by_thread.end() ? std::nullopt : std::optional(found->second);
}

std::vector<Blocking::Wait> Blocking::all_waits() {
  const std::lock_guard lock(waits().mutex);
  std::vector<Wait> all;
  for (const auto& entry : waits().by_thread) all.push_back(entry.second);
  return all;
}

}  // namespace plaunch
