#include "launcher/ctl/known_jobs.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <list>

#include "common/sys/account.hpp"
#include "common/sys/folders.hpp"
#include "common/values/overloaded.hpp"
#include "common/values/parse.hpp"
#include "launcher/ctl/command_line.hpp"

namespace plaunch::ctl {
namespace {

using namespace protocol;

constexpr Millis kGreetingPatience = 2s;
constexpr Millis kAnswerPatience = 6s;

std::string socket_of(const std::string& id) { return formatted("{}{}", kJobSocket, id); }

bool listens(const std::string& id) {
  const Call call = try_socket(socket_of(id));
  // A new one is refused for an instant too, between its bind and its listen.
  struct stat info {};
  if (!call.socket && lstat(call.stale_path.c_str(), &info) == 0 && time(nullptr) - info.st_mtime > 10)
    unlink(call.stale_path.c_str());
  return call.socket || call.is_full;
}

bool is_stopped(pid_t pid) {
  return contains(read_file(formatted("/proc/{}/status", pid)).value_or(""), "\nState:\tT");
}

/// By id, with the folder of each one's record if it has one.
std::map<std::string, std::string> jobs_that_start_with(std::string_view start) {
  std::map<std::string, std::string> jobs;
  // The sockets first: a job that ends meanwhile still has its record.
  for (const std::string& id : socket_names(kJobSocket)) {
    if (id.starts_with(start) && listens(id)) jobs[id];
  }
  const std::string records = records_folder(own_environment());
  for (const std::string& id : names_in(records)) {
    const std::string folder = formatted("{}/{}", records, id);
    if (id.starts_with(start) && access((folder + "/job.json").c_str(), F_OK) == 0) jobs[id] = folder;
  }
  return jobs;
}

KnownJob load(const std::string& id, const std::string& folder) {
  return {id, folder, folder.empty() ? std::nullopt : std::optional(read_record_header(folder))};
}

}  // namespace

bool KnownJob::is_elsewhere() const { return record && record->machine != own_host_name(); }

std::optional<RecordStatus> KnownJob::end() const {
  if (!record) return std::nullopt;
  // Before the status is read, since the process writes that and then exits.
  const bool may_run = is_elsewhere() || process_identity(record->pid) == record->process ||
                       is_being_written(folder) || listens(id);
  RecordStatus status;
  try {
    status = read_record_status(folder);
  } catch (const Error& error) {
    // It is rewritten in place, and may have been read half way through that.
    if (!may_run) return RecordStatus{exit_status::kOwnFailure, error.what(), 0, false};
  }
  if (status.exit_code) return status;
  if (may_run) return std::nullopt;
  status.exit_code = exit_status::kOwnFailure;
  status.error = formatted(
      "the job's {} (process {}) was killed, or the machine went down, before the job ended; the daemons "
      "then end the ranks",
      record->pool.empty() ? "controller" : "plaunch", record->pid);
  status.output_is_whole = false;
  return status;
}

Call KnownJob::call() const {
  if (const auto status = end())
    throw Error(formatted("job {} has already ended, with status {}", id, *status->exit_code));
  if (is_elsewhere())
    throw Error(formatted("job {} was started on {}, and may still be running; use plaunch-ctl there", id,
                          record->machine));
  Call call = call_socket(socket_of(id));
  if (call.socket) return call;
  throw Error(
      record && !end()
          ? formatted("job {} runs as process {}, but in another container, or its socket has been removed",
                      id, record->pid)
          : formatted("job {} has just ended", id));
}

std::vector<KnownJob> all_jobs() {
  std::vector<KnownJob> jobs;
  for (const auto& [id, folder] : jobs_that_start_with("")) {
    try {
      if (KnownJob job = load(id, folder); !job.is_elsewhere()) jobs.push_back(std::move(job));
    } catch (const Error& error) {
      say(error.what());
    }
  }
  return jobs;
}

KnownJob find_job(const std::string& start) {
  const auto jobs = start.empty() ? std::map<std::string, std::string>() : jobs_that_start_with(start);
  if (jobs.size() == 1) return load(jobs.begin()->first, jobs.begin()->second);
  if (jobs.empty() && std::ranges::count(socket_names(kPoolSocket), start) > 0)
    throw Error(formatted("{0} is a pool and not a job; see plaunch-ctl hosts {0}", start));
  if (jobs.empty())
    throw Error(
        formatted("you have no job {} on this machine; plaunch-ctl ps lists them", quoted_text(start)));
  constexpr size_t kMostNamed = 6;
  Strings ids;
  for (const auto& entry : jobs) ids.push_back(entry.first);
  if (ids.size() > kMostNamed) ids.resize(kMostNamed);
  throw Error(formatted("{} is ambiguous: it is the start of {} ({}{}); give more of the id",
                        quoted_text(start), counted(jobs.size(), "job"), joined(ids, ", "),
                        jobs.size() > ids.size() ? ", ..." : ""));
}

KnownJob find_job_and_record(const std::string& start) {
  KnownJob job = find_job(start);
  const auto status = job.record ? std::nullopt : ask_jobs({job}, std::nullopt)[0].status;
  return status ? load(job.id, status->record) : job;
}

std::vector<JobAnswers> ask_jobs(const std::vector<KnownJob>& jobs,
                                 const std::optional<RankQuestions>& questions) {
  using JobPeer = Peer<Answer, Query>;
  raise_descriptor_limit();
  EventLoop loop;
  std::vector<JobAnswers> all(jobs.size());
  std::list<JobPeer> peers;
  std::set<size_t> awaited;
  for (size_t index = 0; index < jobs.size(); ++index) {
    JobAnswers& answers = all[index];
    const auto settle = [&, index] {
      if (awaited.erase(index) > 0 && awaited.empty()) loop.stop();
    };
    try {
      Call call = jobs[index].call();
      answers.pid = call.pid;
      if (is_stopped(call.pid))
        throw Error(formatted("job {0} is stopped; plaunch-ctl kill -s CONT {0} resumes it", jobs[index].id));
      JobPeer& peer = peers.emplace_back(loop, std::move(call.socket), "job " + jobs[index].id,
                                         kGreetingPatience, JobPeer::Handlers{});
      const auto on_answer = [&answers, &questions, &peer, settle, results_due = 1](Answer&& answer) mutable {
        match(
            answer, [&](JobStatus& status) { answers.status = std::move(status); },
            [&](Results& results) {
              answers.run = std::move(results.snapshot);
              --results_due;
            },
            [&](Inspected& ranks) {
              answers.ranks = std::move(ranks);
              // A rank that its host did not find has ended, which the first results may not yet show.
              if (answers.ranks->phase == Phase::over) return;
              ++results_due;
              peer.send(AskResults{.only_running = questions->only_running});
            },
            [](const Text&) {}, [&](const Ended&) { settle(); });
        if (answers.status && (!questions || (results_due == 0 && answers.ranks))) settle();
      };
      peer.listen({on_answer, [&answers, settle](const std::optional<Error>& error) {
                     answers.error = error;
                     settle();
                   }});
      awaited.insert(index);
      peer.send(AskStatus{});
      if (questions) peer.send(AskResults{.only_running = questions->only_running});
      if (questions) peer.send(questions->inspect);
    } catch (const Error& error) {
      if (jobs[index].record || listens(jobs[index].id)) answers.error = error;
    }
  }
  Timer patience(loop);
  patience.after(
      kAnswerPatience + (questions && questions->inspect.stacks ? wire::Inspect::kStackTimeLimit : 0ms),
      [&] { loop.stop(); });
  if (!awaited.empty()) loop.run();
  for (const size_t index : awaited)
    all[index].error = Error(formatted("the controller of job {} does not answer", jobs[index].id));
  return all;
}

}  // namespace plaunch::ctl
