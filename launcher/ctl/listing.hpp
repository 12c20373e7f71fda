#pragma once

// What ps and top show.

#include "launcher/ctl/known_jobs.hpp"

namespace plaunch::ctl {

/// One job, from whichever of its record and its plaunch can tell.
struct JobRow {
  enum class State : uint8_t { waiting, running, ended };

  std::string id;
  State state = State::running;
  std::optional<int> exit_code;
  std::string command;
  std::string pool;
  uint64_t ranks = 0;
  int64_t submitted = 0;
  std::string remark;  // why it failed, or why little is known
  JobAnswers answers;
};

/// The oldest first. A foreground job that has ended meanwhile is left out.
std::vector<JobRow> list_jobs(const std::vector<KnownJob>& jobs,
                              const std::optional<RankQuestions>& questions);

std::string jobs_table(const std::vector<JobRow>& rows);
std::string jobs_json(const std::vector<JobRow>& rows);
/// For a job that has answered about its ranks.
std::string ranks_table(const JobAnswers& job, bool is_live);
/// From a record's report. Throws Error, naming `file`, if that is damaged.
std::string ended_ranks_table(std::string_view report, std::string_view file);

}  // namespace plaunch::ctl
