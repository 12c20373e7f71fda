#include "launcher/client/diagnosis.hpp"

#include <algorithm>

#include "launcher/client/table.hpp"

namespace plaunch {
namespace {

std::string stack_text(Strings frames) {
  // Inside an MPI call the frames change from one instant to the next, and would keep like ranks apart.
  const auto outermost_call = std::find_if(frames.rbegin(), frames.rend(), [](const std::string& frame) {
    return frame.starts_with("PMPI_") || frame.starts_with("MPI_");
  });
  if (outermost_call != frames.rend()) frames.erase(frames.begin(), outermost_call.base() - 1);
  if (const auto main = std::ranges::find(frames, "main"); main != frames.end())
    frames.erase(main + 1, frames.end());
  std::erase_if(frames, [](const std::string& frame) {
    return frame == "_start" || frame.starts_with("__libc_start");
  });
  frames.erase(std::unique(frames.begin(), frames.end()), frames.end());
  return joined(frames, " < ");
}

std::string describe_running(const std::vector<wire::Inspection>& inspections, const HostNames& names) {
  // A task may have several.
  std::multimap<Rank, std::pair<HostId, const wire::RankState*>> ranks;
  for (const wire::Inspection& inspection : inspections) {
    for (const wire::RankState& state : inspection.ranks)
      ranks.emplace(state.rank, std::pair(inspection.host, &state));
  }
  if (ranks.empty()) return "no rank is running";

  Table table({"rank", "host", "state", "cpu", "memory", "silent for"});
  std::map<std::string, std::vector<Rank>> by_stack;
  for (const auto& [rank, entry] : ranks) {
    const wire::RankState& state = *entry.second;
    table.add({std::to_string(rank), names.of(entry.first), state.state,
               formatted("{:.1f} s", to_seconds(state.cpu_time)), size_text(state.rss),
               formatted("{:.1f} s", to_seconds(state.silent_for))});
    std::vector<Rank>& alike =
        by_stack[state.frames.empty() ? "no stack: " + state.why_no_frames : stack_text(state.frames)];
    if (alike.empty() || alike.back() != rank) alike.push_back(rank);
  }
  std::vector<std::pair<std::string, std::vector<Rank>>> groups(by_stack.begin(), by_stack.end());
  std::ranges::sort(groups, {},
                    [](const auto& group) { return std::pair(group.second.size(), group.second.front()); });
  std::string text =
      formatted("{} running\n{}\nstacks, the rarest first", counted(ranks.size(), "rank"), table.text("  "));
  for (const auto& [stack, members] : groups)
    text += formatted("\n  rank{} {}: {}", members.size() > 1 ? "s" : "", ranges_text(members), stack);
  return text;
}

}  // namespace

std::string describe_processes(const Inspected& answer, const HostNames& names) {
  std::map<Rank, std::string> lines;
  for (const wire::Inspection& inspection : answer.hosts) {
    for (const wire::RankState& state : inspection.ranks)
      lines[state.rank] =
          formatted("rank {} on {} is process {}", state.rank, names.of(inspection.host), state.pid);
  }
  Strings text;
  for (auto& entry : lines) text.push_back(std::move(entry.second));
  return text.empty() ? "every rank has ended already" : joined(text, "\n");
}

std::string describe_exit_codes(const std::vector<Ledger::Entry>& ranks) {
  std::map<std::string, std::vector<Rank>> by_end;
  for (Rank rank = 0; rank < ranks.size(); ++rank) {
    const Ledger::Entry& entry = ranks[rank];
    by_end[entry.state != Ledger::State::ended ? "unknown"
           : entry.signal != 0                 ? signal_name(entry.signal)
                                               : std::to_string(entry.code)]
        .push_back(rank);
  }
  Strings parts;
  for (const auto& [end, members] : by_end)
    parts.push_back(formatted("{} from rank{} {}", end, members.size() > 1 ? "s" : "", ranges_text(members)));
  return parts.empty() ? "" : "exit codes: " + joined(parts, "; ");
}

std::string describe_ranks(const Inspected& answer, const HostNames& names) {
  if (answer.phase == Phase::staging) return "no rank has started; copying files to the hosts";
  if (answer.phase < Phase::running)
    return formatted("no rank has started; waiting for {}",
                     answer.silent.empty() ? "room" : names.of(answer.silent));
  if (answer.phase >= Phase::finishing) return "every rank has ended; delivering their last output";
  return describe_running(answer.hosts, names) +
         (answer.silent.empty() ? "" : formatted("\n{} did not answer", names.of(answer.silent)));
}

}  // namespace plaunch
