#pragma once

#include "launcher/client/job_runner.hpp"
#include "launcher/client/report.hpp"

namespace plaunch {

/// One invocation of plaunch, from parsed options to an exit status.
class Launch {
 public:
  Launch(Options options, Environment environment, Instant began);
  int run();

 private:
  void select();
  void select_in_time();
  Deadline time_limit() const;
  void find_routes(const std::vector<HostId>& wanted);
  void dry_run();
  void real_run();
  /// False if the job is not to start again after all.
  bool wait_to_restart(const Outcome& outcome);
  JobSpec make_spec(const std::vector<HostId>& wanted, uint32_t restart);
  void run_once(JobSpec spec);
  void on_signal(int signal);
  void write_report();

  Options options_;
  Environment environment_;
  Instant began_;
  EventLoop loop_;
  std::optional<SignalWatch> signals_;
  Console console_;
  StepLog log_;
  StdinReader input_;
  Timer give_up_;
  Descriptor report_file_;

  std::string user_;
  std::string job_id_;
  Selection selection_;
  std::optional<QueueSpec> queue_;
  std::optional<Inventory> topology_;
  SpawnOptions spawn_;
  std::optional<Routes> routes_;
  std::unique_ptr<HeadDaemon> early_head_;
  std::optional<JobRunner> runner_;
  bool job_is_live_ = false;
  bool only_ranks_are_stopped_ = false;
  int ending_signal_ = 0;  // it may come when one run is over and the next has not begun
  std::optional<Roster> dry_roster_;
  Plan dry_plan_;
  ReportFacts facts_;
};

}  // namespace plaunch
