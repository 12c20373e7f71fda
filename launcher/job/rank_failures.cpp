#include "launcher/job/rank_failures.hpp"

#include <algorithm>

#include "common/values/error.hpp"

namespace plaunch {
namespace {
constexpr uint64_t kLinesInSight = 12;
constexpr size_t kLinesRepeated = 8;
}  // namespace

std::optional<RankFailure> failure_of(const wire::RankExit& exit, HostId host) {
  if (exit.ended_by_plaunch) return std::nullopt;
  RankFailure failure{exit.rank, host, exit.signal != 0 ? exit_status::for_signal(exit.signal) : exit.code,
                      exit.cause, exit.stderr_tail};
  if (failure.status == 0 && exit.mpi_unfinalized)
    return RankFailure{exit.rank, host, 1, "exited without calling MPI_Finalize"};
  if (failure.status == 0) return std::nullopt;
  if (failure.what.empty()) {
    failure.what = exit.signal != 0 ? "was killed by " + signal_name(exit.signal)
                                    : formatted("exited with status {}", exit.code);
  }
  return failure;
}

Strings describe_failures(const std::vector<RankFailure>& failures, std::string_view noun,
                          const Roster& roster) {
  struct Kind {
    std::string_view what;
    std::vector<Rank> ranks;
    std::vector<HostId> hosts;
  };
  std::vector<Kind> kinds;
  std::map<std::string_view, size_t> positions;
  for (const RankFailure& failure : failures) {
    const auto [position, is_new] = positions.try_emplace(failure.what, kinds.size());
    if (is_new) kinds.push_back({failure.what});
    kinds[position->second].ranks.push_back(failure.rank);
    kinds[position->second].hosts.push_back(failure.host);
  }
  Strings lines;
  for (Kind& kind : kinds) {
    std::ranges::sort(kind.hosts);
    kind.hosts.erase(std::unique(kind.hosts.begin(), kind.hosts.end()), kind.hosts.end());
    const bool is_many = kind.ranks.size() > 1;
    const std::string what = is_many && kind.what.starts_with("was ")
                                 ? formatted("were{}", kind.what.substr(3))
                                 : std::string(kind.what);
    lines.push_back(formatted("{}{} {} on {} {}", noun, is_many ? "s" : "", ranges_text(kind.ranks),
                              roster.names_of(kind.hosts), what));
  }
  return lines;
}

void Burial::on_output(const wire::Output& output) {
  // A large block fills the screen whatever its lines, and counting them would slow a fast stream.
  lines_ += output.data.size() > 4096 ? kLinesInSight + 1
                                      : static_cast<uint64_t>(std::ranges::count(output.data, '\n'));
  if (output.stream == Stream::err) last_stderr_at_[output.rank] = lines_;
}

std::string Burial::lines_to_repeat(const RankFailure& failure) const {
  const auto last = last_stderr_at_.find(failure.rank);
  const std::string_view tail = trimmed(failure.stderr_tail);
  if (tail.empty() || last == last_stderr_at_.end() || lines_ - last->second <= kLinesInSight) return {};
  const auto lines = split(tail, '\n');
  std::string text;
  for (size_t i = lines.size() - std::min(lines.size(), kLinesRepeated); i < lines.size(); ++i) {
    text += formatted("\n  [{}] {}", failure.rank, lines[i]);
  }
  return text;
}

}  // namespace plaunch
