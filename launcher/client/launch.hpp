#pragma once

#include "launcher/client/job_client.hpp"

namespace plaunch {

/// One invocation of plaunch, from parsed options to an exit status.
class Launch {
 public:
  Launch(Options options, Environment environment, Instant began, std::optional<Detachment> detachment);
  int run();

 private:
  /// For work that may block, as on a hostfile that is a pipe, under --timeout.
  void in_time(std::string_view doing, const Callback& work);
  void select();
  void dry_run();
  void real_run();
  void run_on_kept_tree(TreeSpec tree);
  void run_on(std::unique_ptr<ControllerLink> link, std::string_view name);
  void write_report();
  void add_own_failure(const std::string& message);

  Options options_;
  Environment environment_;
  Instant began_;
  std::optional<Detachment> detachment_;
  EventLoop loop_;
  Console console_;
  std::optional<Log> log_;
  Timer give_up_;
  Descriptor report_file_;

  std::string user_;
  Selection selection_;
  std::optional<QueueSpec> queue_;
  std::optional<Inventory> topology_;
  std::unique_ptr<ControllerLink> link_;
  std::optional<JobClient> client_;
  ReportFacts facts_;
};

}  // namespace plaunch
