// kill and rm.

#include <cctype>
#include <csignal>
#include <filesystem>

#include "common/sys/blocking.hpp"
#include "common/values/parse.hpp"
#include "launcher/cli/option_values.hpp"
#include "launcher/ctl/command_line.hpp"
#include "launcher/ctl/commands.hpp"
#include "launcher/ctl/known_jobs.hpp"

namespace plaunch::ctl {
namespace {

/// One job's error does not spare the others.
int for_each_job(const Strings& starts, const std::function<void(const KnownJob&)>& act) {
  int status = 0;
  for (const std::string& start : starts) {
    try {
      act(find_job(start));
    } catch (const Error& error) {
      say(error.what());
      status = error.status();
    }
  }
  return status;
}

}  // namespace

int signal_job(const Strings& arguments) {
  Strings words = arguments;
  // kill(1)'s own spellings: -9 and -TERM.
  for (std::string& word : words) {
    if (word.size() > 1 && word[0] == '-' && (std::isdigit(word[1]) != 0 || std::isupper(word[1]) != 0))
      word = "--signal=" + word.substr(1);
  }
  const CommandLine line(words, "JOB", 1, SIZE_MAX, {{"s,signal", true}});
  const auto named = line.options.find("signal");
  const int signal =
      named == line.options.end() ? SIGTERM : at_place("-s", [&] { return parse_signal(named->second); });
  return for_each_job(line.operands, [&](const KnownJob& job) {
    const Call call = job.call();
    if (call.pid <= 0)
      throw Error(formatted("job {} runs in another container; use plaunch-ctl there", job.id));
    if (kill(call.pid, signal) != 0) throw_errno(formatted("cannot signal job {}", job.id));
    // A stopped plaunch could not act on it, and a shell's kill does the same.
    if (signal == SIGTERM || signal == SIGHUP || signal == SIGINT) kill(call.pid, SIGCONT);
  });
}

int remove_record(const Strings& arguments) {
  return for_each_job(CommandLine(arguments, "JOB", 1, SIZE_MAX).operands, [](const KnownJob& job) {
    if (!job.end()) {
      if (job.is_elsewhere()) job.call();
      throw Error(formatted("job {0} is still running; end it first with plaunch-ctl kill {0}", job.id));
    }
    std::error_code error;
    const Blocking blocking(job.folder);
    std::filesystem::remove_all(job.folder, error);
    if (error) throw Error(formatted("cannot remove {}: {}", job.folder, error_text(error.value())));
  });
}

}  // namespace plaunch::ctl
