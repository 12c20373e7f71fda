#pragma once

#include "orted/files/copies.hpp"
#include "orted/files/job_folder.hpp"
#include "orted/probe/job_port.hpp"
#include "orted/ranks/health_check.hpp"

namespace plaunch {

/// Finds out whether this host can run a job, and tells the controller.
class Preparation {
 public:
  struct Context {
    EventLoop& loop;
    Reaper& reaper;
    const HostFacts& facts;
    FileWork& files;
    wire::Outbox& outbox;
    std::shared_ptr<const wire::JobDescription> job;
    std::shared_ptr<JobFolder> stage;
    bool may_be_first_host = true;
  };

  /// Answers Prepare.
  explicit Preparation(Context context);

  /// Answers Recheck.
  void check_again(Copies& copies);
  void examine(const wire::Examine& request);
  /// The ranks are about to start.
  void hand_over_port() {
    if (port_) port_->hand_over();
  }
  /// Says no more.
  void cancel();

  const std::vector<ProgramSetup>& programs() const { return programs_; }
  /// Gives the first program's folder, to work that runs off the loop.
  std::function<std::string()> folder_finder() const;

 private:
  void set_up(Callback then);
  void check_health(std::function<void(std::optional<Fault>)> then);
  void report_ready(bool is_final);
  void drop_connections();
  void fail(Fault fault);

  Context context_;
  std::vector<ProgramSetup> programs_;
  std::shared_ptr<std::string> folder_ = std::make_shared<std::string>();  // only the worker touches it
  std::optional<JobPort> port_;
  std::optional<Watched> listener_;  // under --check
  std::optional<HealthCheck> health_;
  bool is_cancelled_ = false;
};

}  // namespace plaunch
