#pragma once

// A job is known by its socket while its plaunch runs, and by its record if it was detached.

#include "launcher/client/peer.hpp"
#include "launcher/client/record.hpp"
#include "launcher/control/named_socket.hpp"

namespace plaunch::ctl {

struct KnownJob {
  std::string id;
  std::string folder;  // of its record, if it has one
  std::optional<RecordHeader> record;

  bool is_elsewhere() const;
  /// How a job with a record has ended; empty if it may still be running. Throws Error.
  std::optional<RecordStatus> end() const;
  /// Throws Error, saying why, unless the job runs on this machine and its socket answers.
  Call call() const;
};

/// This user's jobs on this machine. A record that cannot be read is warned of.
std::vector<KnownJob> all_jobs();
/// By its id or a unique start of one, also among other machines' records. Throws Error.
KnownJob find_job(const std::string& start);

/// The same, and also finds the record of a running job that was detached under another XDG_STATE_HOME.
KnownJob find_job_and_record(const std::string& start);

/// What a job's plaunch has answered; a part is empty if it has not.
struct JobAnswers {
  std::optional<protocol::JobStatus> status;
  std::optional<protocol::Snapshot> run;
  std::optional<Inspected> ranks;
  std::optional<Error> error;  // why not, unless it has just ended
  pid_t pid = 0;
};

struct RankQuestions {
  wire::Inspect inspect;
  bool only_running = false;
};

/// Asks all the jobs at once for their status and, with `questions`, about their ranks.
std::vector<JobAnswers> ask_jobs(const std::vector<KnownJob>& jobs,
                                 const std::optional<RankQuestions>& questions);

}  // namespace plaunch::ctl
