#pragma once

#include "launcher/control/collection.hpp"
#include "launcher/control/examination.hpp"
#include "launcher/control/folder_hold.hpp"
#include "launcher/control/host_history.hpp"
#include "launcher/control/placer.hpp"
#include "launcher/control/rendezvous.hpp"
#include "launcher/job/job.hpp"

namespace plaunch {

/// One client's job, from Submit to Ended, over all its runs. It does no I/O.
///
/// Every run takes one path: its hosts are added to the tree if need be, then it is placed, leased and
/// started.
///
///   stage       leaves on                                         for
///   in_run      the run is over, and may be followed by another   accepting
///               the run is over                                   collecting
///   accepting   the client is ready, and the run is done          pausing, or collecting if there is no time
///   pausing     ranks that were lost must have ended              in_run
///   these two   the job is told to end                            collecting
///   collecting  the client has any files, or is told to end       ended
class Submission : private Job::Actions {
 public:
  /// No action may call back into the submission.
  class Actions {
   public:
    virtual ~Actions() = default;
    virtual void to_tree(wire::ToJob message) = 0;
    virtual void to_client(Ticket job, protocol::Event event) = 0;
    /// The job's earlier runs are over.
    virtual RunId new_run(Ticket job) = 0;
    /// One beside the job's own: for a spawned world, a task of several ranks or an errand.
    virtual RunId add_run(Ticket job) = 0;
    /// Adds those that are not in the tree. True if that begins a new tree.
    virtual bool want(const std::vector<HostId>& hosts) = 0;
  };

  Submission(Actions& actions, Commons& commons, Ticket ticket, protocol::Submit request, Instant now);

  void from_tree(RunId run, wire::JobUp message, Instant now);
  void on_lost(const wire::HostLost& lost, Instant now);
  /// `leaving` is that daemon's host and those below it.
  void on_signalled(const wire::HostSignalled& signalled, const std::vector<HostId>& leaving, Instant now);
  void on_head_lost(const Fault& fault, Millis unaware_for, Instant now);
  /// Tries to place it, or to start more tasks, if anything has changed since the last try.
  void look_for_room(Instant now);
  void on_time(Instant now);

  /// From the client.
  void accept_end(Instant now);
  void on_collected(protocol::Collected answer, Instant now);
  void interrupt(int signal, Instant now);
  void end(int status, Cause cause, Instant now);
  void on_client_gone(Instant now);
  template <class Event>
  void in_job(Instant now, const Event& event) {
    event(*job_);
    settle(now);
  }
  protocol::Progress progress() const;
  protocol::Snapshot snapshot(Instant now, bool only_running = false) const;

  const protocol::Submit& request() const { return request_; }
  RunId run() const { return run_; }
  std::optional<Rendezvous::World> find_world(const std::string& name_space) const;
  Deadline deadline() const;
  /// It waits for hosts, room or seats.
  bool wants_room() const;
  bool has_started() const { return job_->ledger().has_started_any(); }
  /// Its hosts have yet to answer for the first time.
  bool is_untried() const {
    return runs_ == 1 && !job_->has_answers() && !job_->has_failed() &&
           !(examination_ && examination_->has_answers());
  }
  /// Its last run has been told to finish.
  bool needs_no_more_hosts() const;
  /// Its exit status, once nothing more is to be told to its client.
  std::optional<int> status() const { return stage_ == Stage::ended ? std::optional(status_) : std::nullopt; }
  /// Nothing of it is left in the tree.
  bool is_done() const { return job_->is_done() && std::ranges::all_of(errands_, &Errand::is_done); }
  /// Such a run may outlast the job's own.
  bool is_errand(RunId run) const { return std::ranges::count(errands_, run, &Errand::run) > 0; }

 private:
  enum class Stage { in_run, accepting, pausing, collecting, ended };

  void send(RunId world, wire::JobDown message) override { actions_.to_tree({world, std::move(message)}); }
  void tell(JobEvent event) override;
  void log(HostId host, const std::string& text) override;
  std::optional<SeatGrant> lease_seat(Rank seat) override;
  void release_seat(Rank seat) override;
  std::vector<HostId> unsettled_hosts() const override { return placer_->hosts_in(Roster::State::awaited); }
  uint32_t universe() const override { return placer_->universe(); }
  std::pair<RunId, Placement> place_task(Rank seat) override;

  void to_client(protocol::Event event);
  void notify(protocol::Notice notice) { to_client(std::move(notice)); }
  void note(protocol::Level level, std::string text);
  void begin_run(Instant now);
  /// A pool looks after its own hosts.
  void want(const std::vector<HostId>& hosts);
  void choose_hosts(bool retries_bad_hosts);
  void place(Instant now);
  /// Adds what its earlier runs mean for this one, and tells the client.
  void complete(Placement& placement);
  /// False while --check examines the hosts that are up.
  bool has_examined();
  /// Once for each run.
  void on_started();
  /// False unless it now waits for hosts that it had dropped.
  bool tries_dropped_hosts();
  void place_spawns();
  /// False while it waits for hosts.
  bool try_to_spawn(SpawnRequest& spawn);
  /// Once for each, among the chosen from `first` on.
  void tell_of_skipped_hosts(size_t first);
  void release_leases(RunId run);
  void announce_wait(protocol::Waiting waiting);
  bool may_restart() const;
  void end_run(Instant now);
  void pause(Instant now);
  void cancel(int status, Cause cause);
  void conclude();
  void collect();
  Errand::Send sender();
  void settle(Instant now);

  Actions& actions_;
  Commons& commons_;
  Ticket ticket_;
  protocol::Submit request_;
  Deadline ends_at_;
  HostHistory history_;
  size_t first_chosen_;  // spawns added the request's later hosts

  Stage stage_ = Stage::in_run;
  uint32_t runs_ = 0;
  RunId run_{};
  Instant began_;
  std::optional<Placer> placer_;
  std::optional<Job> job_;
  std::optional<Examination> examination_;
  std::optional<Collection> collection_;
  std::list<FolderHold> holds_;
  std::vector<Errand*> errands_;  // the examination, the collection and the holds
  RunId last_started_{};
  std::optional<PoolEnded> stopped_;
  Deadline collected_by_;                   // its next piece, once the controller is stopped
  std::deque<SpawnRequest> spawns_;         // the first waits for hosts
  std::optional<uint64_t> spawn_tried_at_;  // the version of the roster
  std::set<RunId> leasing_worlds_;
  std::set<HostId> skipped_by_spawns_;
  std::optional<uint64_t> tried_at_;  // the version of the commons
  std::vector<HostId> lost_;          // in this run, for a restart to drop
  std::vector<HostId> gone_;          // all that this run has lost, with the hosts below them
  Deadline restart_at_;
  uint64_t unread_ = 0;  // output that the client has not answered for
  int status_ = 0;
  bool holds_lease_ = false;
  bool is_accepted_ = false;
  bool said_waiting_ = false;
  bool has_tried_dropped_hosts_ = false;  // in this restart
  bool has_asked_for_hosts_ = false;      // to collect from
  bool has_client_ = true;
  bool is_standing_aside_ = false;  // in a pool, from Ctrl-Z until it goes on
};

}  // namespace plaunch
