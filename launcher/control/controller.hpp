#pragma once

#include "common/wire/pulse.hpp"
#include "launcher/control/published_names.hpp"
#include "launcher/control/submission.hpp"

namespace plaunch {

/// A connection to the controller. It carries at most one job.
enum ClientId : uint64_t {};
/// The one that started the controller.
constexpr ClientId kFirstClient{1};

/// Owns one tree, its roster and leases, and the jobs on it. It does no I/O: events and the time come in, and
/// actions go out. The same code serves a plain run, a kept tree and a pool; they differ in when it ends.
///
///   phase     leaves on                                                            for
///   starting  (a pool) every host is up, or bad and to be skipped                  serving
///             (a pool) a host is bad and not to be skipped, or none is up          closing
///   serving   its one job needs no more hosts; idle too long; stopped; or broken   closing
///   closing   no job needs more hosts                                              leaving
///   leaving   every job has ended, and the head daemon has hung up or is overdue   gone
class Controller : private Submission::Actions {
 public:
  /// No action may call back into the controller.
  class Actions {
   public:
    virtual ~Actions() = default;
    /// A failure is told later, by `on_head_closed`.
    virtual void start_head() = 0;
    virtual void to_head(const wire::Down& message) = 0;
    /// It then ends its ranks and the tree.
    virtual void hang_up_on_head() = 0;
    virtual void to_client(ClientId client, protocol::Event event) = 0;
    virtual void log(const protocol::LogRecord& record) = 0;
    virtual void remember_key(const Route& route, const std::string& blob) = 0;
    /// For listed hosts that the tree was not told how to reach. Answered later by `on_routes`.
    virtual void find_routes(const std::vector<HostId>& hosts) = 0;
    /// For a kept tree: takes its socket. False if another tree has it.
    virtual bool listen() = 0;
    virtual void stop_listening() = 0;
    virtual void exit() = 0;
  };

  Controller(Actions& actions, TreeSpec tree);

  void from_client(ClientId client, protocol::Request request, Instant now);
  void on_client_gone(ClientId client, Instant now);
  void from_head(wire::Up message, Instant now);
  /// `found` is a tree of just those hosts, or why there is none.
  void on_routes(const std::vector<HostId>& hosts, std::variant<TreeSpec, Fault> found, Instant now);
  void heard_head() { head_silence_.heard(); }
  void on_head_closed(const Fault& fault, Instant now);
  /// Ends the jobs, and then the tree.
  void stop(PoolEnded why, Instant now);
  /// Tells every client with a job.
  void report_trouble(const std::string& detail);
  void on_time(Instant now);

  Deadline deadline() const;
  const TreeSpec& tree() const { return tree_; }
  const Commons& commons() const { return commons_; }
  size_t jobs() const { return jobs_.size(); }

 private:
  enum class Phase { starting, serving, closing, leaving, gone };
  enum class Head { none, live, parting };

  struct Entry {
    Entry(ClientId owner, Submission::Actions& actions, Commons& commons, Ticket ticket,
          protocol::Submit request, Instant now)
        : client(owner), job(actions, commons, ticket, std::move(request), now) {}

    std::optional<ClientId> client;  // empty once it has been told the end, or is gone
    Submission job;
  };

  void to_tree(wire::ToJob message) override;
  void to_client(Ticket job, protocol::Event event) override;
  RunId new_run(Ticket job) override;
  RunId add_run(Ticket job) override;
  bool want(const std::vector<HostId>& hosts) override;

  void add_hosts(const std::vector<HostId>& hosts);
  std::vector<HostId> pool_hosts() const;
  size_t host_count() const { return tree_.routes.size() + (tree_.setup.self ? 1 : 0); }
  bool has_absent_hosts() const;
  void submit(ClientId client, protocol::Submit&& request);
  void from_tree(wire::TreeUp message);
  void from_job(wire::FromJob message);
  /// False if it is for the job itself.
  bool serves(RunId run, Submission& job, wire::MpiRequest& request);
  std::optional<Rendezvous::World> find_world(const std::string& name_space) const;
  void forget_runs(Ticket job, bool with_errands);
  void log(protocol::Level level, std::string text, std::optional<Fault> fault = {}, std::string origin = {});
  std::string name_of(DaemonId daemon) const;
  template <class Event>
  void each_job(const Event& event);
  protocol::PoolStatus status() const;
  bool is_sound() const;
  void decline_untried_job();
  void close();
  void drop_head();

  void settle();
  void settle_pool();
  void retire_jobs();
  void on_job_ended(const Submission& job);

  Actions& actions_;
  TreeSpec tree_;
  Commons commons_;
  PublishedNames names_;
  Rendezvous rendezvous_;
  Phase phase_;
  Head head_ = Head::none;
  bool head_has_spoken_ = false;
  std::map<Ticket, Entry> jobs_;
  std::map<ClientId, Ticket> tickets_;
  std::map<RunId, Ticket> runs_;
  std::set<ClientId> log_readers_;
  std::optional<ClientId> starter_;  // of a pool, until it is up
  uint64_t last_ticket_ = 0;
  uint64_t last_run_ = 0;
  Instant now_;  // of the event being handled

  wire::Pulse pulse_;
  wire::Silence head_silence_;
  Deadline idle_until_;
  Deadline answer_by_;  // for a kept tree's hosts
  Deadline rebuild_at_;
  Deadline leave_by_;
};

}  // namespace plaunch
