#include "launcher/ctl/listing.hpp"

#include <algorithm>

#include "launcher/client/stored_json.hpp"
#include "launcher/client/table.hpp"
#include "launcher/client/wording.hpp"

namespace plaunch::ctl {
namespace {

std::string_view state_name(JobRow::State state) {
  switch (state) {
    case JobRow::State::waiting: return "waiting";
    case JobRow::State::running: return "running";
    case JobRow::State::ended: break;
  }
  return "ended";
}

std::string age_text(int64_t submitted) {
  const int64_t seconds =
      std::max<int64_t>(0, milliseconds_of(std::chrono::system_clock::now()) - submitted) / 1000;
  if (seconds < 120) return formatted("{}s", seconds);
  if (seconds < 7200) return formatted("{}m", seconds / 60);
  return seconds < 172800 ? formatted("{}h", seconds / 3600) : formatted("{}d", seconds / 86400);
}

std::string gpu_text(const wire::GpuUse& use) {
  return formatted("{}% {}", use.percent, size_text(use.memory));
}

std::string ended_state(int code, int signal) {
  return signal != 0 ? "killed by " + signal_name(signal) : formatted("exited with {}", code);
}

void add_ended_rank(const Json& rank, Table& table) {
  const auto number = [&](const char* key) {
    return rank.at(key).is_null() ? 0 : whole_number<int>(rank.at(key));
  };
  const bool has_ended = !rank.at("seconds").is_null();
  Strings gpus;
  for (const Json& gpu : rank.at("gpus")) gpus.push_back(printable(gpu.at("id").get<std::string>()));
  table.add({rank.at("rank").is_null() ? "-" : std::to_string(number("rank")),
             rank.at("host").is_null() ? "-" : printable(rank.at("host").get<std::string>()),
             rank.at("pid").is_null() ? "-" : std::to_string(number("pid")),
             has_ended ? ended_state(number("exit_code"), number("signal")) : "unknown",
             has_ended ? formatted("{:.1f} s", rank.at("seconds").get<double>()) : "-",
             has_ended ? size_text(whole_number<uint64_t>(rank.at("max_rss_bytes"))) : "-",
             or_dash(joined(gpus, ","))});
}

std::string unheard_state(const Ledger::Entry& entry) {
  switch (entry.state) {
    case Ledger::State::ended: return ended_state(entry.code, entry.signal);
    case Ledger::State::lost: return "lost";
    case Ledger::State::never_started: return "never started";
    default: return "no answer";
  }
}

std::optional<JobRow> row_of(const KnownJob& job, JobAnswers answers) {
  JobRow row{job.id};
  if (job.record) {
    row.command = job.record->command;
    row.pool = job.record->pool;
    row.submitted = job.record->submitted;
  }
  if (const auto end = job.end()) {
    row.state = JobRow::State::ended;
    row.exit_code = end->exit_code;
    row.ranks = end->ranks;
    row.remark = end->error;
    return row;
  }
  if (const auto& status = answers.status) {
    const bool waits = !status->progress.has_started && status->progress.phase <= Phase::running;
    row = {job.id,
           waits ? JobRow::State::waiting : JobRow::State::running,
           {},
           status->command,
           status->pool,
           status->progress.ranks,
           status->submitted};
  } else if (!job.record) {
    if (!answers.error) return std::nullopt;
    row.command = trimmed(replaced(read_file(formatted("/proc/{}/cmdline", answers.pid)).value_or(""),
                                   std::string(1, '\0'), " "));
  }
  if (answers.error) row.remark = answers.error->what();
  row.answers = std::move(answers);
  return row;
}

}  // namespace

std::vector<JobRow> list_jobs(const std::vector<KnownJob>& jobs,
                              const std::optional<RankQuestions>& questions) {
  std::vector<JobAnswers> answers = ask_jobs(jobs, questions);
  std::vector<JobRow> rows;
  for (size_t i = 0; i < jobs.size(); ++i) {
    try {
      if (auto row = row_of(jobs[i], std::move(answers[i]))) rows.push_back(std::move(*row));
    } catch (const Error& error) {
      rows.push_back({.id = jobs[i].id, .state = JobRow::State::ended, .remark = error.what()});
    }
  }
  std::ranges::stable_sort(rows, {}, &JobRow::submitted);
  return rows;
}

std::string jobs_table(const std::vector<JobRow>& rows) {
  Table table({"id", "state", "status", "pool", "ranks", "age", "command"});
  for (const JobRow& row : rows) {
    const std::string remark =
        row.remark.empty() ? "" : formatted("  ({})", printable(split(row.remark, '\n').front()));
    table.add({row.id, state_name(row.state), row.exit_code ? std::to_string(*row.exit_code) : "-",
               or_dash(row.pool), row.ranks > 0 ? std::to_string(row.ranks) : "-",
               row.submitted > 0 ? age_text(row.submitted) : "-", printable(row.command) + remark});
  }
  return table.text("") + "\n";
}

std::string jobs_json(const std::vector<JobRow>& rows) {
  std::string text = "[";
  for (const JobRow& row : rows) {
    const Json entry{{"id", row.id},
                     {"state", state_name(row.state)},
                     {"exit_code", row.exit_code ? Json(*row.exit_code) : Json()},
                     {"command", row.command},
                     {"pool", or_null(row.pool)},
                     {"ranks", row.ranks > 0 ? Json(row.ranks) : Json()}};
    text.append(text.size() > 1 ? ",\n " : "").append(dumped(entry));
  }
  return text + "]\n";
}

std::string ranks_table(const JobAnswers& job, bool is_live) {
  const HostNames names(job.status->host_labels);
  const protocol::Snapshot& run = *job.run;
  std::map<Rank, const wire::RankState*> states;
  std::map<std::pair<HostId, std::string>, const wire::GpuUse*> unassigned;
  for (const wire::Inspection& host : job.ranks->hosts) {
    for (const wire::RankState& state : host.ranks) states[state.rank] = &state;
    for (const wire::GpuUse& use : host.gpus) unassigned[{host.host, use.pci}] = &use;
  }
  const auto uses = unassigned;
  Table table(
      {"rank", "host", "pid", "state", "cpu", "memory", "gpus", "silent for", is_live ? "last line" : ""});
  std::map<Rank, Ledger::Entry> shown = run.running;
  for (Rank rank = 0; rank < run.ranks.size() && !is_live; ++rank) {
    if (run.ranks[rank].has_seat()) shown[rank] = run.ranks[rank];
  }
  for (const auto& [rank, entry] : shown) {
    const HostId host = run.plan.host_of(entry.seat);
    Strings gpus;
    for (const Gpu& gpu : entry.binding_in(run.plan).gpus) {
      const auto use = uses.find({host, gpu.pci});
      gpus.push_back(use == uses.end() ? gpu.id : formatted("{} ({})", gpu.id, gpu_text(*use->second)));
      unassigned.erase({host, gpu.pci});
    }
    const auto heard = states.find(rank);
    if (heard == states.end()) {
      table.add({std::to_string(rank), names.of(host), entry.pid != 0 ? std::to_string(entry.pid) : "-",
                 unheard_state(entry), "-", "-", or_dash(joined(gpus, ",")), "-", ""});
      continue;
    }
    const wire::RankState& state = *heard->second;
    table.add({std::to_string(rank), names.of(host), std::to_string(state.pid), state.state,
               formatted("{:.1f} s", to_seconds(state.cpu_time)), size_text(state.rss),
               or_dash(joined(gpus, ",")), formatted("{:.1f} s", to_seconds(state.silent_for)),
               is_live ? printable(state.last_line) : ""});
  }
  std::string text = table.text("") + "\n";
  // A job that was given no GPUs of its own may use any.
  if (unassigned.size() < uses.size()) return text;
  for (const auto& [where, use] : unassigned)
    text += formatted("GPU {} on {}: {}\n", where.second, names.of(where.first), gpu_text(*use));
  return text;
}

std::string ended_ranks_table(std::string_view report, std::string_view file) {
  return read_json(report, file, [](const Json& parsed) {
    Table table({"rank", "host", "pid", "state", "time", "memory", "gpus"});
    for (const Json& rank : parsed.at("ranks")) add_ended_rank(rank, table);
    return table.text("") + "\n";
  });
}

}  // namespace plaunch::ctl
