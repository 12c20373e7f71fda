// logs, wait and attach.

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "common/values/overloaded.hpp"
#include "common/values/parse.hpp"
#include "launcher/cli/option_values.hpp"
#include "launcher/ctl/command_line.hpp"
#include "launcher/ctl/commands.hpp"
#include "launcher/ctl/known_jobs.hpp"

namespace plaunch::ctl {
namespace {

constexpr Millis kPollInterval = 50ms;
constexpr size_t kBlockSize = size_t{1} << 20;

/// Shows a record's output as its plaunch would have shown it.
class Replay {
 public:
  Replay(const KnownJob& job, OutputOptions options)
      : path_(job.folder + "/output"),
        file_(checked(open(path_.c_str(), O_RDONLY | O_CLOEXEC), formatted("cannot read {}", path_))),
        options_(std::move(options)),
        console_(loop_),
        output_(console_, options_) {}

  void show_what_is_new() {
    for (ssize_t size = 0; (size = read(file_.get(), block_.data(), block_.size())) != 0;) {
      if (size < 0) throw_errno(formatted("cannot read {}", path_));
      entries_.feed({block_.data(), static_cast<size_t>(size)});
      while (auto entry = next()) show(std::move(*entry));
      flush();
    }
  }

  void finish(const std::optional<RecordStatus>& end) {
    if (auto rest = end ? entries_.rest() : std::nullopt) show(std::move(*rest));
    output_.finish();
    // The record could not take this message, or nobody was left to write it.
    if (end && !end->output_is_whole) console_.say(end->error);
    flush();
  }

 private:
  std::optional<RecordEntry> next() {
    try {
      return entries_.next();
    } catch (const Error& error) {
      finish(std::nullopt);
      throw Error(formatted("the rest of {} is damaged: {}", path_, error.what()));
    }
  }

  void show(RecordEntry entry) {
    if (!entry.rank) return console_.say(entry.data);
    output_.write({*entry.rank, entry.stream, false, std::move(entry.data)}, entry.host, entry.time, 0);
  }

  void flush() {
    console_.drain();
    if (console_.error() == EPIPE) _exit(exit_status::for_signal(SIGPIPE));
    if (console_.error() != 0)
      throw Error(formatted("cannot write the job's output: {}", error_text(console_.error())));
  }

  std::string path_;
  Descriptor file_;
  OutputOptions options_;
  EventLoop loop_;
  Console console_;
  RankOutput output_;
  EntryReader entries_;
  std::string block_ = std::string(kBlockSize, '\0');
};

/// Calls `meanwhile` now and then, and once more after the end.
RecordStatus wait_for_record(const KnownJob& job, const Callback& meanwhile) {
  for (;; std::this_thread::sleep_for(kPollInterval)) {
    const std::optional<RecordStatus> end = job.end();
    meanwhile();
    if (end) return *end;
    // Only there can a job that was killed be told from one that runs.
    if (job.is_elsewhere()) job.call();
  }
}

int follow_record(const KnownJob& job, OutputOptions options) {
  Replay replay(job, std::move(options));
  const RecordStatus end = wait_for_record(job, [&] { replay.show_what_is_new(); });
  replay.finish(end);
  return *end.exit_code;
}

int follow_foreground_job(const KnownJob& job, bool wants_output) {
  using namespace protocol;
  EventLoop loop;
  std::optional<int> status;
  std::optional<Error> failure;
  const auto on_answer = [&](Answer&& answer) {
    match(
        answer, [](const JobStatus&) {}, [](const Results&) {}, [](const Inspected&) {},
        [](const Text& text) {
          if (text.stream == Stream::out) return print(text.bytes);
          write_all(STDERR_FILENO, text.bytes);
        },
        [&](Ended ended) { status = ended.status; });
  };
  // A job that is stopped may go on at any time, and waiting is what was asked for.
  Peer<Answer, Query> peer(loop, job.call().socket, "job " + job.id, std::chrono::years(1),
                           {on_answer, [&](const std::optional<Error>& error) {
                              failure = error;
                              loop.stop();
                            }});
  peer.send(Follow{wants_output});
  loop.run();
  if (status) return *status;
  throw failure.value_or(Error(formatted("lost job {}: its plaunch was killed{}", job.id,
                                         wants_output ? ", or this reader fell too far behind it" : "")));
}

}  // namespace

int show_logs(const Strings& arguments) {
  const CommandLine line(arguments, "JOB", 1, 1, {{"f,follow"}, {"show-ranks", true}});
  const KnownJob job = find_job(line.operands[0]);
  if (!job.record)
    throw Error(formatted(
        "job {0} is not detached, so its output is not kept; plaunch-ctl attach {0} follows it", job.id));
  OutputOptions options = job.record->output;
  if (const auto list = line.options.find("show-ranks"); list != line.options.end())
    options.shown_ranks = at_place("--show-ranks", [&] { return parse_rank_list(list->second); });
  if (line.options.contains("follow")) {
    follow_record(job, std::move(options));
    return 0;
  }
  Replay replay(job, std::move(options));
  const std::optional<RecordStatus> end = job.end();
  replay.show_what_is_new();
  replay.finish(end);
  return 0;
}

int wait_for_job(const Strings& arguments) {
  const KnownJob job = find_job(CommandLine(arguments, "JOB", 1, 1).operands[0]);
  if (!job.record) return follow_foreground_job(job, false);
  const RecordStatus end = wait_for_record(job, [] {});
  if (!end.error.empty()) say(end.error);
  return *end.exit_code;
}

int attach_to_job(const Strings& arguments) {
  const KnownJob job = find_job(CommandLine(arguments, "JOB", 1, 1).operands[0]);
  // As plaunch does after Ctrl-C, it exits with the status and does not die by the signal.
  std::signal(SIGINT, [](int signal) { _exit(exit_status::for_signal(signal)); });
  return job.record ? follow_record(job, job.record->output) : follow_foreground_job(job, true);
}

}  // namespace plaunch::ctl
