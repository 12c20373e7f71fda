#pragma once

#include <unordered_map>

#include "launcher/job/facts.hpp"
#include "launcher/job/job_spec.hpp"

namespace plaunch {

/// The text of --joblog: a line of JSON for each end of a task. A task is known by its command, and by which
/// occurrence of that command it is.
class TaskLog {
 public:
  /// `program` is every task's command if the queue has none of its own.
  TaskLog(const QueueSpec& queue, const std::string& program);

  /// The tasks that `text` shows to have exited 0. It passes over torn lines. Throws an Error, which names
  /// the file and line, at anything else that is not of a job log.
  std::vector<RankRange> done_in(std::string_view text, const std::string& name) const;
  std::string line_for(const TaskEnded& end, const std::string& host, int64_t milliseconds) const;

 private:
  std::unordered_map<std::string, std::vector<Rank>> tasks_;   // by their commands, as JSON gives them back
  std::vector<const decltype(tasks_)::value_type*> commands_;  // by task
};

}  // namespace plaunch
