#pragma once

#include <deque>
#include <map>
#include <set>

#include "common/wire/message.hpp"
#include "orted/tree/attempt.hpp"

namespace plaunch {

/// Starts one daemon's children. It does no I/O: events and the time come in, and actions go out.
///
/// Only attempts in flight count against the window, and each ends by hello, failure or deadline. A host
/// that fails or stalls gives its share to the next host in it, so no host can hold up another for good.
class Spawner {
 public:
  /// No action may call back into the spawner.
  class Actions {
   public:
    virtual ~Actions() = default;
    virtual void connect(const Route& route, const Attempt& attempt) = 0;
    virtual void disconnect(HostId host) = 0;
    /// `host` said hello, and is now to start `share`.
    virtual void adopt(HostId host, const wire::Lineage& lineage, std::vector<Route> share,
                       bool by_batch_command) = 0;
    virtual void report(wire::TreeUp message) = 0;
  };

  Spawner(Actions& actions, const SpawnOptions& options, DaemonId self)
      : actions_(actions), options_(options), self_(self) {}

  /// Splits the hosts among at most radix new children, besides those that only the head can start.
  void add(std::vector<Route> routes, Instant now);
  void on_step(HostId host, Step step);
  /// It holds until the next step.
  void on_holdup(HostId host, Holdup holdup) { candidates_.at(host).holdup = std::move(holdup); }
  void on_hello(HostId host, const Arrival& arrival, Instant now);
  void on_failure(HostId host, const AttemptFailure& failure, Instant now);
  void on_time(Instant now);
  /// Drops every host that has not said hello.
  void stop();

  Deadline deadline() const;

 private:
  enum class State { queued, in_flight, resting };

  struct Candidate {
    Route route;
    std::vector<Route> share;
    State state = State::queued;
    Attempt attempt;
    Step step = Step::resolve;
    Holdup holdup;
    Deadline began;  // its launch time-out runs from here
    Instant attempt_began;
    Instant retry_at;
    Millis retry_delay{};
    bool overdue = false;
    Deadline wake;
    AttemptFailure last_failure;
    std::string batch_failure;  // why it is tried by SSH, and not by the batch system's command
  };

  bool is_head() const { return !self_; }
  void enqueue(Route route, std::vector<Route> share);
  void fill_window(Instant now);
  void set_state(Candidate& candidate, State state);
  void schedule(Candidate& candidate);
  Instant overdue_at(const Candidate& candidate) const;
  void wake(Candidate& candidate, Instant now);
  Fault time_out_of(const Candidate& candidate, Instant now) const;
  Millis patience_after(AttemptFailure::Kind kind) const;
  bool try_again(Candidate& candidate, const AttemptFailure& failure, Instant now);
  bool fall_back_on_ssh(Candidate& candidate, const std::string& cause, Instant now);
  void pass_share_on(Candidate& candidate);
  void hand_back(Candidate& candidate, bool with_all_untried, Instant now);
  void give_up(Candidate& candidate, Fault fault);
  Candidate remove(Candidate& candidate);
  void note(HostId host, std::string text);

  Actions& actions_;
  const SpawnOptions& options_;
  DaemonId self_;
  std::map<HostId, Candidate> candidates_;
  std::deque<HostId> queue_;
  std::set<std::pair<Instant, HostId>> wakes_;
  size_t in_flight_ = 0;
};

}  // namespace plaunch
