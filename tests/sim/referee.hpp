#pragma once

#include <set>

#include "launcher/control/protocol.hpp"
#include "tests/sim/stage.hpp"

namespace plaunch::sim {

/// Watches all that the controller hears and sends, and keeps its own account of how each job should end. A
/// fault sets a job's status only if it touches that job, so this also checks that jobs are isolated.
class Referee {
 public:
  explicit Referee(Stage& stage) : stage_(stage), jobs_(stage.scenario.jobs.size()) {}

  void on_down(const wire::Down& message);
  void on_up(const wire::Up& message);
  void on_head_lost();
  void on_request(size_t job, const protocol::Request& request);
  void on_event(size_t job, const protocol::Event& event);
  void on_stop();

  /// The job's last run that reached the hosts.
  RunId last_run(size_t job) const { return jobs_[job].run; }

 private:
  struct Account {
    RunId run{};
    std::set<HostId> seats;  // empty before Start
    std::set<HostId> used;
    std::map<Rank, uint32_t> failures;
    uint64_t input_sent = 0;
    std::optional<int> expected;
    bool is_live = false;  // from Prepare to Done
    bool is_submitted = false;
    bool is_over = false;            // but for collecting
    bool may_fail = false;           // before it starts, or by a loss that it may outlive
    bool has_rested_a_host = false;  // and so may have forgiven its first failure
  };

  static void expect(Account& job, int status) { job.expected = job.expected.value_or(status); }
  void on_job_message(size_t job, const wire::JobUp& message);
  void on_hosts_gone(const std::vector<HostId>& hosts);

  Stage& stage_;
  std::vector<Account> jobs_;
  std::map<RunId, size_t> runs_;
};

}  // namespace plaunch::sim
