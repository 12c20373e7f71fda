#pragma once

#include "launcher/client/job_client.hpp"
#include "launcher/client/report_file.hpp"
#include "launcher/client/watchdog.hpp"

namespace plaunch {

/// One invocation of plaunch, from parsed options to an exit status.
class Launch {
 public:
  Launch(Options options, Environment environment, Instant began, std::optional<Detachment> detachment);
  int run();

 private:
  /// Says what --timeout would interrupt from here on, until the controller keeps that deadline.
  void now_doing(std::string_view doing);
  void open_own_files();
  void write_own_pid();
  void select();
  /// False if no task is left.
  bool read_job_log();
  void show_check();
  void dry_run();
  void real_run();
  void run_on_kept_tree(TreeSpec tree);
  void run_on(std::unique_ptr<ControllerLink> link, std::string_view name);
  void finish_console();
  void write_report();
  void add_own_failure(const Error& error);

  Options options_;
  Environment environment_;
  Instant began_;
  std::optional<Detachment> detachment_;
  std::unique_ptr<ReportFile> report_;
  Watchdog watchdog_;
  Inputs inputs_;
  EventLoop loop_;
  Console console_;
  std::optional<Log> log_;
  Timer give_up_;

  std::string user_;
  Selection selection_;
  std::optional<QueueSpec> queue_;
  std::optional<TaskLogFile> task_log_;
  std::optional<Shipment> shipment_;
  std::optional<Inventory> topology_;
  std::unique_ptr<ControllerLink> link_;
  std::optional<JobClient> client_;
  ReportFacts facts_;
};

}  // namespace plaunch
