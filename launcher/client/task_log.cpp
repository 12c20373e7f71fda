#include "launcher/client/task_log.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/values/error.hpp"

namespace plaunch {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kVersion = 1;
constexpr std::string_view kLineStart = "{\"version\":";

/// JSON has no room for bytes that are not UTF-8.
std::string key_of(std::string_view command) { return escaped(trimmed(command)); }

}  // namespace

TaskLog::TaskLog(const QueueSpec& queue, const std::string& program) {
  commands_.reserve(queue.tasks);
  for (Rank task = 0; task < queue.tasks; ++task) {
    if (task == 0 || !queue.commands.empty()) {
      commands_.push_back(
          &*tasks_.try_emplace(key_of(queue.commands.empty() ? program : queue.commands[task])).first);
    } else {
      commands_.push_back(commands_.front());
    }
    tasks_.at(commands_.back()->first).push_back(task);
  }
}

std::vector<RankRange> TaskLog::done_in(std::string_view text, const std::string& name) const {
  std::vector<bool> is_done(commands_.size());
  size_t number = 0;
  for (const std::string_view written : split(text, '\n')) {
    ++number;
    const std::string_view line = trimmed(written);
    const Json entry = Json::parse(line, nullptr, false);
    if (entry.is_discarded() && (line.starts_with(kLineStart) || kLineStart.starts_with(line))) continue;
    try {
      if (entry.at("version") > kVersion && entry.contains("command"))
        throw Error(formatted("{}:{}: a newer plaunch wrote this job log; use that version", name, number));
      const auto tasks = tasks_.find(entry.at("command").get<std::string>());
      const auto occurrence = entry.at("occurrence").get<size_t>();
      if (entry.at("exit_code") == 0 && tasks != tasks_.end() && occurrence > 0 &&
          occurrence <= tasks->second.size())
        is_done[tasks->second[occurrence - 1]] = true;
    } catch (const Json::exception&) {
      throw Error(formatted("{}:{}: this is no line of a job log; give --joblog another file", name, number));
    }
  }
  std::vector<RankRange> done;
  for (Rank task = 0; task < is_done.size(); ++task) {
    if (!is_done[task]) continue;
    if (done.empty() || done.back().last + 1 != task) done.push_back({task});
    done.back().last = task;
  }
  return done;
}

std::string TaskLog::line_for(const TaskEnded& end, const std::string& host, int64_t milliseconds) const {
  const auto& [command, tasks] = *commands_.at(end.task);
  const Json entry{{"version", kVersion},
                   {"task", end.task},
                   {"command", command},
                   {"occurrence", std::ranges::lower_bound(tasks, end.task) - tasks.begin() + 1},
                   {"exit_code", end.status},
                   {"host", escaped(host)},
                   {"try", end.tries},
                   {"seconds", to_seconds(end.run_time)},
                   {"end", static_cast<double>(milliseconds) / 1000}};
  return entry.dump() + "\n";
}

}  // namespace plaunch
