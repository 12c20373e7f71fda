#include "orted/process/descendants.hpp"

#include <dirent.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <map>
#include <memory>

#include "common/sys/descriptor.hpp"
#include "common/values/text.hpp"

namespace plaunch {
namespace {

std::optional<rlim_t> lock_limit_of(pid_t pid) {
  rlimit limit{};
  if (prlimit(pid, RLIMIT_LOCKS, nullptr, &limit) == 0) return limit.rlim_cur;
  if (kill(pid, 0) != 0) return std::nullopt;
  // A setuid or setgid program, such as ssh-agent: ours to signal, but not to ask.
  const std::string limits = read_file(formatted("/proc/{}/limits", pid)).value_or("");
  const auto values = words(value_after(limits, "Max file locks").value_or(""));
  if (values.empty()) return std::nullopt;
  return to_number<rlim_t>(values[0]).value_or(RLIM_INFINITY);
}

bool has_children() {
  siginfo_t info{};
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

}  // namespace

std::optional<Descendant> parse_stat(std::string_view stat, pid_t pid, RankSerial serial) {
  const size_t name_start = stat.find('(');
  const size_t name_end = stat.rfind(')');
  if (name_end == std::string::npos || name_start > name_end) return std::nullopt;
  const auto fields = words(stat.substr(name_end + 1));
  // As numbered in proc(5).
  if (fields.size() <= 33 - 3) return std::nullopt;
  const auto field = [&](size_t number) { return to_number<uint64_t>(fields[number - 3]).value_or(0); };
  return Descendant{
      .pid = pid,
      .parent = static_cast<pid_t>(field(4)),
      .group = static_cast<pid_t>(field(5)),
      .session = static_cast<pid_t>(field(6)),
      .serial = serial,
      .state = fields[0].front(),
      .name = std::string(stat.substr(name_start + 1, name_end - name_start - 1)),
      .threads = static_cast<uint32_t>(field(20)),
      .cpu_time = Millis((field(14) + field(15)) * 1000 / static_cast<uint64_t>(sysconf(_SC_CLK_TCK))),
      .rss = field(24) * static_cast<uint64_t>(getpagesize()),
      .ignored_signals = field(33)};
}

std::pair<int, rlim_t> mark_for(RankSerial serial) {
  const rlim_t own = lock_limit_of(0).value_or(0);
  return {RLIMIT_LOCKS, own - std::min<rlim_t>(own, serial)};
}

// Orphans fall to the main thread, and other threads start our own children.
bool may_have_orphans() { return read_file(formatted("/proc/self/task/{}/children", getpid()), 0) != ""; }

uint64_t bytes_written_by(pid_t pid) {
  const std::string counters = read_file(formatted("/proc/{}/io", pid)).value_or("");
  return to_number<uint64_t>(value_after(counters, "wchar:").value_or("")).value_or(0);
}

std::string name_of(const Descendant& process) { return formatted("{} (pid {})", process.name, process.pid); }

std::vector<Descendant> find_descendants(const RankFilter& is_wanted,
                                         const std::map<pid_t, RankSerial>& sessions) {
  std::vector<Descendant> found;
  if (!has_children()) return found;
  const rlim_t own = lock_limit_of(0).value_or(0);
  std::multimap<pid_t, Descendant> by_parent;
  const std::unique_ptr<DIR, int (*)(DIR*)> processes(opendir("/proc"), closedir);
  for (const dirent* entry = nullptr; processes && (entry = readdir(processes.get())) != nullptr;) {
    const auto pid = to_number<pid_t>(entry->d_name);
    // This fails for other users' processes, which we could not signal either.
    const auto limit = pid ? lock_limit_of(*pid) : std::nullopt;
    if (!limit) continue;
    if (auto process = parse_stat(read_file(formatted("/proc/{}/stat", *pid)).value_or(""), *pid,
                                  own - std::min(own, *limit)))
      by_parent.emplace(process->parent, std::move(*process));
  }
  for (auto [child, end] = by_parent.equal_range(getpid()); child != end; ++child) {
    Descendant& process = child->second;
    if (const auto rank = sessions.find(process.session); rank != sessions.end())
      process.serial = rank->second;
    // With a limit of zero nothing can be marked, and a helper would look like a rank's orphan.
    const bool is_of_a_rank = process.serial > kHelperSerial || (process.serial == 0 && own > 0);
    if (is_of_a_rank && (!is_wanted || is_wanted(process.serial))) found.push_back(process);
  }
  for (size_t i = 0; i < found.size(); ++i) {
    // A launcher inside a rank marks its own ranks afresh; they still count as the outer rank's.
    for (auto [child, end] = by_parent.equal_range(found[i].pid); child != end; ++child) {
      child->second.serial = found[i].serial;
      found.push_back(child->second);
    }
  }
  return found;
}

}  // namespace plaunch
