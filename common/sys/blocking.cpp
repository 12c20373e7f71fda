#include "common/sys/blocking.hpp"

#include <map>
#include <mutex>
#include <utility>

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

/// Returns the one before. It keeps errno, which a caller reads after the wait has ended.
std::optional<Blocking::Wait> replace_own_wait(std::optional<Blocking::Wait> wait) {
  const int saved = errno;
  const std::lock_guard lock(waits().mutex);
  auto before = waits().by_thread.extract(std::this_thread::get_id());
  if (wait) waits().by_thread.emplace(std::this_thread::get_id(), std::move(*wait));
  errno = saved;
  return before ? std::optional(std::move(before.mapped())) : std::nullopt;
}

}  // namespace

Blocking::Blocking(std::string subject, Limit limit)
    : outer_(replace_own_wait(Wait{std::move(subject), Clock::now(), limit})) {}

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

std::optional<Blocking::Wait> Blocking::longest_wait() {
  const std::lock_guard lock(waits().mutex);
  std::optional<Wait> longest;
  for (const auto& entry : waits().by_thread) {
    if (!longest || entry.second.since < longest->since) longest = entry.second;
  }
  return longest;
}

}  // namespace plaunch
