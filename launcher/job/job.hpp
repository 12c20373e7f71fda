#pragma once

#include "common/wire/credit.hpp"
#include "common/wire/message.hpp"
#include "launcher/job/copy.hpp"
#include "launcher/job/ending.hpp"
#include "launcher/job/failure_log.hpp"
#include "launcher/job/feed_window.hpp"
#include "launcher/job/host_rests.hpp"
#include "launcher/job/inspections.hpp"
#include "launcher/job/mpi_start.hpp"
#include "launcher/job/output_merger.hpp"
#include "launcher/job/spawned_world.hpp"
#include "launcher/job/start_checks.hpp"
#include "launcher/job/start_messages.hpp"
#include "launcher/job/task_worlds.hpp"

namespace plaunch {

/// One run of a job, as the controller sees it. It does no I/O: events and the time come in, actions go out.
///
///   phase       leaves on                                   for
///   waiting     a placement                                 preparing
///   preparing   every host of the plan has answered         staging
///   staging     the folder is shipped and carried           preparing again, if it is checked twice
///               every host has the preloaded files too      running
///   these three a failure, or the loss of a planned host    finishing
///   running     every rank has ended                        finishing
///               a failure, time-out or signal               diagnosing with --stacks, else ending
///   diagnosing  every host has answered, or the limit       ending
///   ending      every rank has ended, or the grace is over  finishing
///   finishing   Done, and all output written                over
///
/// A job that ends urgently may be over before its hosts are done. It then drops their output until they are.
/// The ranks of the worlds that it spawns join its plan and its ledger, and so count as its own.
class Job {
 public:
  /// No action may call back into the job, except for its const members.
  class Actions {
   public:
    virtual ~Actions() = default;
    virtual void send(RunId world, wire::JobDown message) = 0;
    /// Output is answered later by `on_written`, with its cost.
    virtual void tell(JobEvent event) = 0;
    virtual void log(HostId host, const std::string& text) = 0;
    /// A rank or task starts only in a seat that is granted, and gives it back when it ends.
    virtual std::optional<SeatGrant> lease_seat(Rank seat) = 0;
    virtual void release_seat(Rank seat) = 0;
    /// The hosts that its placement waits for.
    virtual std::vector<HostId> unsettled_hosts() const = 0;
    /// The slots that it may use.
    virtual uint32_t universe() const = 0;
    /// A new run, for a task of several ranks in the seats from this one on.
    virtual std::pair<RunId, Placement> place_task(Rank seat) = 0;
  };

  /// `ends_at` is from --timeout, over all restarts.
  Job(Actions& actions, RunId run, const JobSpec& spec, Deadline ends_at, bool skips_bad_hosts = false);
  Job(const Job&) = delete;

  /// Prepares every host as it joins, which saves a new tree a round trip.
  void prepare_everywhere();
  /// With `is_held`, no rank starts before `release`.
  void place(Placement placement, bool is_held, Instant now);
  void release(Instant now);
  /// Ends it without a failure, and without having started a rank.
  void withdraw(Instant now);
  void fail(int status, Cause cause, Instant now);
  /// The same, for when whoever asked does not want to wait on a blocked reader.
  void fail_urgently(int status, Cause cause, Instant now);

  void on_message(RunId world, wire::JobUp message, Instant now);
  /// Empty if the caller has ended, or the job is ending.
  std::optional<SpawnRequest> read_spawn(RunId world, const wire::MpiRequest& request);
  void spawn(RunId world, SpawnRequest request, Placement placement);
  void refuse_spawn(const SpawnRequest& request, Cause cause);
  /// A world's ranks on that host wait for others. It tells a job that survives failures how far they are.
  void on_meeting(RunId world, HostId host, bool connects);
  /// A `spare_is_news` where the tree is the job's own.
  void on_lost(const wire::HostLost& lost, bool spare_is_news, Instant now);
  /// Their daemons have been told to end. False unless it is a queue that goes on without them.
  bool outlives(const std::vector<HostId>& leaving);
  void on_head_lost(const Fault& fault, Millis unaware_for, Instant now);
  void on_signal(int signal, Instant now);
  /// Empty at the end of input.
  void on_input(std::string data, Instant now);
  /// Empty after the last.
  void on_file_piece(std::optional<wire::FilePiece> piece, Instant now);
  void on_shipped_piece(wire::FolderPiece piece, Instant now);
  void on_written(uint64_t cost, Instant now);
  void on_resize(wire::Resize size);
  void on_seats_freed(Instant now);
  void inspect(const wire::Inspect& request, Instant now);
  void on_time(Instant now);
  Deadline deadline() const;

  Phase phase() const { return phase_; }
  /// Nothing of it is left in the tree.
  bool is_done() const { return tree_ == InTree::done && worlds_.empty() && tasks_.empty(); }
  bool is_prepared() const { return tree_ != InTree::not_yet; }
  /// Every host of its plan has answered once.
  bool has_answers() const { return phase_ > Phase::preparing || staged_ != Staged::nothing; }
  /// None of its processes is left, though their output may still be on its way.
  bool is_swept() const;
  /// It has ranks or tasks there, has had, or is about to.
  bool depends_on(HostId host) const;
  bool has_failed() const { return failures_.has_failed(); }
  bool is_urgent() const { return ending_.is_urgent(); }
  /// It ended because a host of its plan was lost before any rank started.
  bool needs_another_place() const { return lost_its_place_ && !has_failed(); }
  /// Or because these hosts cannot run it, and are to be skipped.
  const std::vector<Unfit>& unfit() const { return unfit_; }
  /// Hosts that it was to carry files from, and that could not read them.
  const std::vector<HostId>& failed_sources() const { return failed_sources_; }
  Outcome outcome() const;
  const Placement& placement() const { return placement_; }
  const Ledger& ledger() const { return ledger_; }
  size_t failed_ranks() const { return failures_.failed_ranks(); }
  std::vector<HostId> awaited_hosts() const;
  std::optional<Copying> copying() const {
    return copy_ && phase_ == Phase::staging ? std::optional(copy_->progress()) : std::nullopt;
  }
  /// When the ranks were told to start, if they were.
  Deadline started_at() const { return started_at_; }
  /// When the daemons that we no longer hear will have ended their ranks, if any had some.
  Deadline lost_ranks_end_by() const { return lost_ranks_end_by_; }
  /// All that it has had.
  const std::vector<Spawned>& spawned() const { return spawned_; }
  /// Among those that have started and are not done.
  std::optional<WorldPlace> find_world(const std::string& name_space) const;
  std::vector<Resident> residents() const;

 private:
  enum class InTree : uint8_t { not_yet, prepared, swept, done };
  /// The last step of staging that has begun.
  enum class Staged : uint8_t { nothing, copies, rechecked };

  bool has_ranks() const { return phase_ >= Phase::running && phase_ <= Phase::ending; }
  bool is_running() const { return phase_ == Phase::running; }
  /// A queue in a pool, before it has had a seat.
  bool awaits_first_seat() const { return is_running() && !ledger_.has_started_any(); }
  void notify(JobNotice notice) { actions_.tell(std::move(notice)); }
  void send(wire::JobDown message);
  void send_to(RunId world, wire::JobDown message);
  void send_to_all(const wire::JobDown& message, Instant now);
  void prepare(std::optional<std::vector<HostId>> hosts);
  void on_output(RunId world, wire::Output output, Instant now);
  void on_library_message(Rank rank, HostId host, const wire::LibraryMessage& message, Instant now);
  void on_started(size_t hosts);
  void on_exit(const wire::RankExit& exit, Instant now);
  void on_failure(const wire::JobFailure& failure, Instant now);
  void on_rank_failure(RankFailure failure, bool others_can_go_on, Instant now);
  void check_mpi_start(const MpiStart& start, Rank first_rank, Instant now);
  void on_ending_signal(int signal, Instant now);
  void write_off_ranks(Millis unaware_for, Instant now);

  /// These two are false unless the job goes on.
  bool survives(wire::RankExit exit, Instant now);
  bool survives(const wire::HostLost& lost, const std::set<HostId>& gone, Instant now);
  void announce_deaths(const std::vector<Rank>& ranks, Instant now);
  void check_mpi_start_without(const std::vector<Rank>& lost, Instant now);
  void end_orphans(const std::vector<Rank>& dead);
  /// The first rank of its world.
  Rank leader_of(Rank rank) const;
  void fail_if_none_survived();

  /// True for a message that concerns only that world.
  bool handles(RunId run, SpawnedWorld& world, const wire::JobUp& message);
  void advance_worlds();
  void start_world(RunId run, SpawnedWorld& world);
  void finish_world(RunId run, SpawnedWorld& world);
  void forget_world(RunId run);
  void lose_in_worlds(const wire::HostLost& lost, const std::set<HostId>& gone);
  bool has_first_world_on(HostId host) const;
  void begin_inspection(const wire::Inspect& request, Instant now);

  void check_hosts(Instant now);
  bool gives_up_unfit_hosts(Instant now);
  void stage(Instant now);
  void begin_copy(wire::Feed feed);
  HostId source() const { return placement_.carries_from.at(sources_begun_ - 1); }
  void on_carried_piece(wire::Pulled pulled, Instant now);
  /// Some of these have a part in a copy.
  bool copies_with(const std::set<HostId>& hosts) const;

  void start_tasks(Instant now);
  void on_task_message(RunId world, Rank task, wire::JobUp message, Instant now);
  void on_task_end(const wire::RankExit& exit, HostId host, Instant now);
  void end_task_worlds(Instant now);
  void heed_rests();
  /// False unless the queue goes on.
  bool queue_survives(const wire::HostLost& lost, const std::vector<HostId>& gone, Instant now);

  void advance(Instant now);
  void start(Instant now);
  void end_ranks(Instant now, bool with_stacks);
  void terminate(int signal, Instant now);
  void make_urgent(Instant now);
  void cut_sweep_short(Instant now);
  void finish(Instant now);
  void leave(Instant now);
  Deadline stall_deadline() const;

  Actions& actions_;
  RunId run_;  // of its first world
  const JobSpec& spec_;
  bool skips_bad_hosts_;
  Phase phase_ = Phase::waiting;
  InTree tree_ = InTree::not_yet;
  Placement placement_;
  Ledger ledger_;
  StartChecks checks_;
  std::vector<Unfit> unfit_;
  Staged staged_ = Staged::nothing;
  std::optional<Copy> copy_;
  size_t sources_begun_ = 0;  // of those that it carries from
  std::vector<HostId> failed_sources_;
  FeedWindow files_;
  FeedWindow input_;
  MpiStart mpi_;
  Inspections inspections_;
  Ending ending_;
  FailureLog failures_;
  OutputMerger output_;
  HostRests rests_;
  TaskWorlds tasks_;
  std::set<std::string> topics_;          // of the library's messages
  std::set<std::string> unserved_keys_;   // of spawns
  std::map<RunId, SpawnedWorld> worlds_;  // until they are done
  std::vector<Spawned> spawned_;
  uint32_t spawns_asked_ = 0;
  size_t first_nodes_ = 0;                                         // the plan's later ones are spawned
  std::vector<std::variant<RankFailure, wire::HostLost>> deaths_;  // that it has survived
  std::set<Rank> worlds_with_finishers_;                           // by their leaders
  bool has_survivor_ = false;  // a rank finished in a dead one's world, or after a death

  size_t hosts_to_confirm_ = 0;
  Instant last_activity_;
  Deadline ends_at_;
  Deadline started_at_;
  Deadline lost_ranks_end_by_;
  bool is_held_ = false;
  bool is_stopped_ = false;
  bool was_signalled_ = false;
  bool was_announced_ = false;
  bool were_ranks_told_ = false;
  bool sweep_timed_out_ = false;
  bool lost_its_place_ = false;
};

}  // namespace plaunch
