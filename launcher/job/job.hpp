#pragma once

#include "common/wire/credit.hpp"
#include "common/wire/message.hpp"
#include "common/wire/pulse.hpp"
#include "launcher/job/ledger.hpp"
#include "launcher/job/rank_failures.hpp"
#include "launcher/job/send_window.hpp"

namespace plaunch {

struct Outcome {
  int status = 0;
  std::string error;
  bool may_restart = false;  // it failed after its ranks had started, and our own output still works
  bool tree_is_stale = false;
  bool tree_is_leaving = false;  // it has finished, and its daemons are on their way out
  std::vector<HostId> lost_hosts;
  Deadline lost_ranks_end_by;  // when the daemons that we no longer hear will have ended theirs
};

/// The life of one job, as the launcher sees it. It does no I/O: events and the time come in, actions go out.
///
///   phase       leaves on                                   for
///   spawning    every host is ready or bad                  staging, or finishing if no rank may start
///   staging     every host has the preloaded files          running
///   running     every rank has ended                        finishing
///               a failure, time-out or signal               diagnosing with --stacks, else ending
///   diagnosing  every host has answered, or the limit       ending
///   ending      every rank has ended, or the grace is over  finishing
///   finishing   Done, and all output written                over
class Job {
 public:
  enum class Phase { spawning, staging, running, diagnosing, ending, finishing, over };

  /// No action may call back into the job, except for its const members.
  class World {
   public:
    virtual ~World() = default;
    virtual void send(wire::Message message) = 0;
    /// Answered later by `on_written`, with the output's cost.
    virtual void write(wire::Output output) = 0;
    virtual void say(const std::string& text) = 0;
    /// These two throw Error.
    virtual Plan make_plan(const Roster& roster) = 0;
    virtual std::optional<wire::FilePiece> next_file_piece() = 0;
    /// Answered later by one `on_input`.
    virtual void read_input() = 0;
  };

  Job(World& world, const Hosts& hosts, JobSpec spec, Instant now);

  void on_message(wire::Message message, Instant now);
  void heard_head() { head_silence_.heard(); }
  void on_head_lost(const std::string& cause, Instant now);
  void on_signal(int signal, Instant now);
  /// Empty at the end of input.
  void on_input(std::string data, Instant now);
  void on_written(uint64_t cost, Instant now);
  /// Our own output has failed. An empty message ends the job quietly.
  void on_output_failure(int status, const std::string& message, Instant now);
  void on_time(Instant now);
  Deadline deadline() const;

  Phase phase() const { return phase_; }
  const Outcome& outcome() const { return outcome_; }
  const Roster& roster() const { return roster_; }
  const Plan& plan() const { return plan_; }
  const Ledger& ledger() const { return ledger_; }
  uint32_t restart() const { return spec_.prepare.restart; }
  /// The user, the clock or a broken stream has asked for the end.
  bool is_in_a_hurry() const { return leave_at_.has_value(); }
  size_t failed_tasks() const { return failures_.size(); }
  /// When the ranks were told to start, if they were.
  Deadline started_at() const { return started_at_; }

 private:
  void on_lost(const wire::HostLost& lost, Instant now);
  void fail_by_loss(HostId host, const std::string& cause, const std::string& message);
  void write_off_ranks(Millis unaware_for, Instant now);
  void on_exit(const wire::RankExit& exit, Instant now);
  void on_job_failure(const wire::JobFailure& failure, Instant now);
  void on_rank_failure(RankFailure failure, bool others_can_go_on, Instant now);
  void on_mpi_waiting(const wire::MpiWaiting& waiting, Instant now);
  void check_mpi_start(Instant now);
  void inspect(Instant now);
  void show_inspections();

  void advance(Instant now);
  void place();
  void stage(Instant now);
  void start(Instant now);
  bool set_failure(int status, const std::string& message);
  void end_ranks(Instant now, bool with_stacks);
  void terminate(int signal, Instant now);
  void leave_soon(Instant now);
  void finish();
  void conclude();
  std::string failure_text() const;
  Deadline stall_deadline() const;

  World& world_;
  JobSpec spec_;
  Roster roster_;
  Plan plan_;
  Ledger ledger_;
  Phase phase_ = Phase::spawning;
  Outcome outcome_;
  Deadline started_at_;

  SendWindow window_;  // for the files, then for stdin
  bool source_has_ended_ = false;
  bool awaits_input_ = false;
  wire::CreditReceiver credit_{wire::kLocalWindow};
  uint64_t unwritten_ = 0;
  Instant last_activity_;
  bool is_stopped_ = false;
  Burial burial_;

  bool layout_sent_ = false;
  std::map<uint32_t, bool> mpi_sessions_;  // those that a rank has waited in, and whether through PMIx
  std::optional<std::pair<uint32_t, Rank>> least_mpi_sessions_;  // among the ranks that have ended

  bool has_failed_ = false;
  bool is_announced_ = false;
  bool ends_by_rank_ = false;
  bool was_told_to_end_ = false;
  bool tree_is_sound_ = true;
  bool tree_is_done_ = false;
  bool keeps_tree_ = false;
  std::vector<RankFailure> failures_;
  std::map<std::string, std::vector<HostId>> later_losses_;  // by cause; after another failure had come first
  size_t others_ended_ = 0;  // the ranks that we end, without those in `failures_`
  std::set<HostId> inspections_awaited_;
  std::vector<wire::Inspection> inspections_;

  wire::Pulse pulse_;
  wire::Silence head_silence_;
  Deadline reuse_deadline_;
  Deadline announce_at_;
  Deadline inspection_deadline_;
  Deadline ending_deadline_;
  Deadline leave_at_;
};

}  // namespace plaunch
