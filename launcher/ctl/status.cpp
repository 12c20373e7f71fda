// ps, top and stacks.

#include <poll.h>

#include <csignal>

#include "common/sys/signal_mask.hpp"
#include "launcher/client/diagnosis.hpp"
#include "launcher/client/job_description.hpp"
#include "launcher/client/raw_terminal.hpp"
#include "launcher/client/report.hpp"
#include "launcher/ctl/command_line.hpp"
#include "launcher/ctl/commands.hpp"
#include "launcher/ctl/listing.hpp"

namespace plaunch::ctl {
namespace {

constexpr Millis kRefreshInterval = 1s;

/// Throws Error unless the job has ended with a record, or has answered.
JobRow examine(const KnownJob& job, const RankQuestions& questions) {
  std::vector<JobRow> rows = list_jobs({job}, questions);
  if (rows.empty()) throw Error(formatted("job {} has just ended", job.id));
  const JobAnswers& answers = rows[0].answers;
  if (rows[0].exit_code || (answers.status && answers.run && answers.ranks)) return std::move(rows[0]);
  throw Error(rows[0].remark.empty() ? formatted("job {} has just ended", job.id) : rows[0].remark);
}

std::string report_path(const KnownJob& job) { return job.folder + "/report.json"; }

std::string report_of(const KnownJob& job, JobRow row) {
  if (row.exit_code) {
    const std::string path = report_path(job);
    const auto report = read_file(path);
    if (!report && errno != ENOENT) throw_errno(formatted("cannot read {}", path));
    return report.value_or(report_text({row.exit_code, row.remark}));
  }
  ReportFacts facts{
      std::nullopt, {}, HostNames(row.answers.status->host_labels), std::move(*row.answers.run)};
  facts.attempts = row.answers.status->attempts;
  for (const wire::Inspection& host : row.answers.ranks->hosts) {
    for (const wire::RankState& state : host.ranks) {
      if (state.rank < facts.run.ranks.size()) facts.run.ranks[state.rank].pid = state.pid;
    }
  }
  return report_text(facts, true);
}

std::string screen_of(const std::vector<JobRow>& rows) {
  std::string text = jobs_table(rows);
  for (const JobRow& row : rows) {
    const JobAnswers& answers = row.answers;
    if (row.state != JobRow::State::running || !answers.status || !answers.run || !answers.ranks) continue;
    text += (rows.size() > 1 ? formatted("\njob {}\n", row.id) : "\n") + ranks_table(answers, true);
  }
  return text;
}

void draw(const std::string& screen) {
  const wire::Resize window = own_window();
  std::string frame = "\x1b[H";
  const auto lines = split(screen, '\n');
  const size_t room = window.rows > 2 ? window.rows - 1U : 23U;
  for (size_t line = 0; line < std::min(lines.size(), room); ++line)
    frame.append(lines[line]).append("\x1b[K\r\n");
  if (lines.size() > room + 1)
    frame += formatted("... and {} more", counted(lines.size() - room - 1, "line"));
  // Long lines are cut by the terminal, which knows how wide each character is.
  print("\x1b[?7l" + frame + "\x1b[J\x1b[?7h");
}

/// Waits until the next refresh. False if the user has pressed q or Ctrl-C, or sent one of `signals`.
bool goes_on(bool reads_keys, const sigset_t& signals) {
  pollfd keys{reads_keys ? STDIN_FILENO : -1, POLLIN, 0};
  char key = 0;
  if (poll(&keys, 1, static_cast<int>(kRefreshInterval.count())) > 0 && read(STDIN_FILENO, &key, 1) != 1)
    return false;
  const timespec at_once{};
  return key != 'q' && key != '\x03' && sigtimedwait(&signals, nullptr, &at_once) < 0;
}

}  // namespace

int show_jobs(const Strings& arguments) {
  const CommandLine line(arguments, "JOB", 0, 1, {{"json"}});
  const bool wants_json = line.options.contains("json");
  if (line.operands.empty()) {
    const std::vector<JobRow> rows = list_jobs(all_jobs(), std::nullopt);
    print(wants_json ? jobs_json(rows) : jobs_table(rows));
    return 0;
  }
  const KnownJob job = find_job(line.operands[0]);
  JobRow row = examine(job, {});
  if (wants_json) {
    print(report_of(job, std::move(row)));
  } else if (row.exit_code) {
    print(jobs_table({row}) + "\n" + ended_ranks_table(report_of(job, row), report_path(job)));
  } else {
    print(jobs_table({row}) +
          (row.state == JobRow::State::waiting ? "" : "\n" + ranks_table(row.answers, false)));
  }
  return 0;
}

int show_jobs_live(const Strings& arguments) {
  const Strings named = CommandLine(arguments, "JOB", 0, 1).operands;
  const std::optional<KnownJob> only = named.empty() ? std::nullopt : std::optional(find_job(named[0]));
  if (only && !only->end()) only->call();
  const auto look = [&] {
    std::vector<JobRow> rows =
        list_jobs(only ? std::vector{*only} : all_jobs(), RankQuestions{{.gpus = true}, true});
    if (!only) std::erase_if(rows, [](const JobRow& row) { return row.state == JobRow::State::ended; });
    return rows;
  };
  if (isatty(STDOUT_FILENO) == 0) {
    print(screen_of(look()));
    return 0;
  }
  const sigset_t signals = change_signal_mask(SIG_BLOCK, {SIGINT, SIGTERM, SIGHUP});
  const RawTerminal terminal;
  print("\x1b[2J");
  for (bool is_wanted = true; is_wanted;) {
    const std::vector<JobRow> rows = look();
    draw(screen_of(rows));
    is_wanted = !(only && (rows.empty() || rows[0].state == JobRow::State::ended)) &&
                goes_on(terminal.is_raw(), signals);
  }
  return 0;
}

int show_stacks(const Strings& arguments) {
  const KnownJob job = find_job(CommandLine(arguments, "JOB", 1, 1).operands[0]);
  const JobRow row = examine(job, {{.stacks = true}, true});
  if (row.exit_code) job.call();
  print(escaped(describe_ranks(*row.answers.ranks, HostNames(row.answers.status->host_labels))) + "\n");
  return 0;
}

}  // namespace plaunch::ctl
