#pragma once

// The one place where facts become sentences.

#include "launcher/control/protocol.hpp"

namespace plaunch {

/// The labels of a tree's hosts.
class HostNames {
 public:
  HostNames() = default;
  explicit HostNames(Strings labels) : labels_(std::move(labels)) {}
  explicit HostNames(const Hosts& hosts);

  /// The head daemon is "this machine".
  std::string of(DaemonId daemon) const { return daemon ? labels_.at(*daemon) : "this machine"; }
  /// Folded, as "n[1-3]".
  std::string of(const std::vector<HostId>& hosts) const;
  const Strings& labels() const { return labels_; }

 private:
  Strings labels_;
};

/// A rank's fault completes "rank N on HOST ...", and a host's "HOST ...". A link's stands alone.
std::string fault_text(const Fault& fault, bool is_of_many = false);

/// One line for each cause, with like failures folded. Each starts with `verb`, as "cannot reach".
std::string bad_hosts_text(const BadHosts& bad, const HostNames& names, std::string_view verb);

std::string time_out_text(Millis timeout);
std::string name_is_taken(std::string_view pool);

/// For a Python job that has failed while each rank saw only its own GPUs; else empty.
std::string advice_on_gpu_visibility(const protocol::Submit& job);

/// A rank's or a user's text, for one line of a table: without control characters and escape sequences.
std::string printable(std::string_view text);

/// What one job's user is told. An empty text is nothing to tell.
class Wording {
 public:
  Wording(const HostNames& names, const JobSpec& spec, std::string pool)
      : names_(names), spec_(spec), pool_(std::move(pool)) {}

  /// So that the ranks of this run's spawned worlds are called that.
  void on_spawned(Spawned world) { spawned_.push_back(std::move(world)); }
  void on_restart() { spawned_.clear(); }

  std::string of(const Failure& failure) const;
  std::string of(const JobNotice& notice) const;
  std::string of(const protocol::Notice& notice) const;
  /// Empty when there is nothing to show any more.
  std::string of(const protocol::Progress& progress) const;
  /// A line for each cause.
  Strings later_losses(const Outcome& outcome) const;
  std::string last_words(const RankFailure& failure) const;

 private:
  std::string_view noun() const { return spec_.queue ? "task" : "rank"; }
  std::string of_cause(const Cause& cause) const;
  std::string of_loss(const wire::HostLost& lost) const;
  std::string of_spawn(const SpawnFailed& failed) const;
  std::string of_problem(const ProgramProblem& problem) const;
  std::string of_rest(const HostRested& rest) const;
  std::string of_wait(const protocol::Waiting& waiting) const;
  Strings of_ranks(const std::vector<RankFailure>& failures) const;

  const HostNames& names_;
  const JobSpec& spec_;
  std::string pool_;
  std::vector<Spawned> spawned_;
};

}  // namespace plaunch
