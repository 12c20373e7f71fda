// logs, wait and attach.

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "common/sys/blocking.hpp"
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
constexpr uint64_t kMostHeld = uint64_t{64} << 20;

void flush(Console& console) {
  console.drain();
  if (console.error() == EPIPE) _exit(exit_status::for_signal(SIGPIPE));
  if (console.error() != 0)
    throw Error(formatted("cannot write the job's output: {}", error_text(console.error())));
}

/// Shows a record's output as its plaunch would have shown it.
class Replay {
 public:
  Replay(const KnownJob& job, OutputOptions options)
      : path_(job.folder + "/output"),
        file_(open_to_read(path_)),
        options_(std::move(options)),
        console_(loop_),
        output_(console_, options_) {}

  void show_what_is_new() {
    for (ssize_t size = 0; (size = read_block()) != 0;) {
      if (size < 0) throw_errno(formatted("cannot read {}", path_));
      entries_.feed({block_.data(), static_cast<size_t>(size)});
      while (auto entry = next()) show(std::move(*entry));
      flush(console_);
    }
  }

  void finish(const std::optional<RecordStatus>& end) {
    if (auto rest = end ? entries_.rest() : std::nullopt) show(std::move(*rest));
    output_.finish();
    // The record could not take this message, or nobody was left to write it.
    if (end && !end->output_is_whole) console_.say(end->error);
    flush(console_);
  }

 private:
  static Descriptor open_to_read(const std::string& path) {
    const Blocking blocking(path);
    return checked(open(path.c_str(), O_RDONLY | O_CLOEXEC), formatted("cannot read {}", path));
  }

  ssize_t read_block() {
    const Blocking blocking(path_);
    return read(file_.get(), block_.data(), block_.size());
  }

  std::optional<RecordEntry> next() {
    try {
      return entries_.next();
    } catch (const Error& error) {
      finish(std::nullopt);
      throw Error(formatted("the rest of {} is damaged: {}", path_, error.what()));
    }
  }

  void show(RecordEntry entry) {
    if (entry.ends_run) return output_.finish();
    if (!entry.rank) return console_.say(entry.data);
    output_.write({*entry.rank, entry.stream, false, std::move(entry.data)}, entry.host, entry.time, 0);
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
  // The job's plaunch does not wait long for its last words to be read, so they are held here.
  Console console(loop);
  uint64_t held = 0;
  console.listen(
      {.written = [&](uint64_t size) { held -= size; }, .failed = [&](Stream, int) { loop.stop(); }});
  std::optional<Ended> end;
  std::optional<Error> failure;
  const auto on_text = [&](Text& text) {
    const size_t size = text.bytes.size();
    if ((held += size) > kMostHeld) {
      failure = Error(formatted("this reader fell {} behind job {}", size_text(kMostHeld), job.id));
      return loop.stop();
    }
    console.write(text.stream, std::move(text.bytes), size);
  };
  const auto on_answer = [&](Answer&& answer) {
    match(
        answer, [](const JobStatus&) {}, [](const Results&) {}, [](const Inspected&) {}, on_text,
        [&](Ended& ended) { end = std::move(ended); });
  };
  // A job that is stopped may go on at any time, and waiting is what was asked for.
  std::optional<Peer<Answer, Query>> peer;
  peer.emplace(loop, job.call().socket, "job " + job.id, std::chrono::years(1),
               Peer<Answer, Query>::Handlers{on_answer, [&](const std::optional<Error>& error) {
                                               if (error) failure = error;
                                               loop.stop();
                                             }});
  peer->send(Follow{wants_output});
  loop.run();
  peer.reset();
  // One who follows the output has had the message with it.
  if (end && !wants_output && !end->error.empty()) console.say(end->error);
  flush(console);
  if (end && !failure) return end->status;
  throw failure.value_or(Error(formatted("lost job {}: its plaunch was killed{}", job.id,
                                         wants_output ? ", or this reader was stopped" : "")));
}

}  // namespace

int show_logs(const Strings& arguments) {
  const CommandLine line(arguments, "JOB", 1, 1, {{"f,follow"}, {"show-ranks", true}});
  const KnownJob job = find_job_and_record(line.operands[0]);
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
  const KnownJob job = find_job_and_record(CommandLine(arguments, "JOB", 1, 1).operands[0]);
  if (!job.record) return follow_foreground_job(job, false);
  const RecordStatus end = wait_for_record(job, [] {});
  if (!end.error.empty()) say(end.error);
  return *end.exit_code;
}

int attach_to_job(const Strings& arguments) {
  const KnownJob job = find_job_and_record(CommandLine(arguments, "JOB", 1, 1).operands[0]);
  // As plaunch does after Ctrl-C, it exits with the status and does not die by the signal.
  std::signal(SIGINT, [](int signal) {
    write_all(STDERR_FILENO, "\nplaunch-ctl: no longer following the job, which was not interrupted\n");
    _exit(exit_status::for_signal(signal));
  });
  return job.record ? follow_record(job, job.record->output) : follow_foreground_job(job, true);
}

}  // namespace plaunch::ctl
