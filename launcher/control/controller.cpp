#include "launcher/control/controller.hpp"

#include <csignal>

#include "common/values/error.hpp"
#include "common/values/overloaded.hpp"
#include "launcher/control/snapshots.hpp"

namespace plaunch {
namespace {

using namespace protocol;
using State = Roster::State;
using LogLevel = protocol::Level;

// A kept tree answers in milliseconds; one that does not is cheaper to replace than to wait for.
constexpr Millis kReusePatience = 2s;
constexpr Millis kTreeExitPatience = 5s;
constexpr Millis kRebuildDelay = 1s;
constexpr Millis kLongRebuildDelay = 10s;

/// What the rest of the controller takes for granted.
bool is_well_formed(const Submit& job, const TreeSpec& tree) {
  const auto has_bounds = [](const Demand& demand) { return !demand.least || demand.least <= demand.count; };
  const size_t hosts =
      tree.lifetime == Lifetime::pool ? tree.hosts.size() : std::min(tree.hosts.size(), job.declared.size());
  const std::vector<wire::Program>& programs = job.spec.description.programs;
  const std::optional<QueueSpec>& queue = job.spec.queue;
  std::set<HostId> chosen;
  return std::ranges::all_of(
             job.chosen,
             [&](const HostChoice& host) { return host.id < hosts && chosen.insert(host.id).second; }) &&
         std::ranges::all_of(job.placement.programs, has_bounds) && !job.chosen.empty() &&
         !job.placement.programs.empty() &&
         (job.check_only || programs.size() == job.placement.programs.size()) &&
         std::ranges::none_of(programs,
                              [](const wire::Program& program) { return program.arguments.empty(); }) &&
         queue.has_value() == job.placement.queued_tasks.has_value() &&
         job.placement.ranks_per_task == (queue ? queue->ranks_per_task.value_or(1) : 1) &&
         job.placement.ranks_per_task > 0 && job.placement.earlier.ranks.empty() &&
         (!queue || queue->commands.empty() || queue->commands.size() == queue->tasks);
}

}  // namespace

Controller::Controller(Actions& actions, TreeSpec tree)
    : actions_(actions),
      tree_(std::move(tree)),
      commons_(tree_),
      names_([this](wire::ToJob message) { Controller::to_tree(std::move(message)); }),
      rendezvous_({[this](wire::ToJob message) { Controller::to_tree(std::move(message)); },
                   [this](const std::string& name_space) { return find_world(name_space); }}),
      phase_(commons_.is_pool() ? Phase::starting : Phase::serving) {}

template <class Event>
void Controller::each_job(const Event& event) {
  for (auto& entry : jobs_) event(entry.second.job);
}

void Controller::from_client(ClientId client, Request request, Instant now) {
  now_ = now;
  const auto ticket = tickets_.find(client);
  Submission* const job = ticket == tickets_.end() ? nullptr : &jobs_.at(ticket->second).job;
  const auto with_job = [&](const auto& use) {
    if (job != nullptr) use(*job);
  };
  const auto in_run = [&](const auto& use) { with_job([&](Submission& own) { own.in_job(now, use); }); };
  match(
      request,
      [&](DescribePool asked) {
        if (asked.wants_log) log_readers_.insert(client);
        if (!asked.awaits_start || phase_ != Phase::starting) return actions_.to_client(client, status());
        starter_ = client;
        want(pool_hosts());
      },
      [&](StopPool) { stop({}, now); },
      [&](Submit& submitted) {
        if (job == nullptr) submit(client, std::move(submitted));
      },
      [&](AcceptPlan) { in_run([&](Job& run) { run.release(now); }); },
      [&](AcceptEnd) { with_job([&](Submission& own) { own.accept_end(now); }); },
      [&](Interrupt sent) { with_job([&](Submission& own) { own.interrupt(sent.signal, now); }); },
      [&](wire::Input& input) { in_run([&](Job& run) { run.on_input(std::move(input.data), now); }); },
      [&](NextPiece& next) { in_run([&](Job& run) { run.on_file_piece(std::move(next.piece), now); }); },
      [&](wire::FolderPiece& piece) {
        in_run([&](Job& run) { run.on_shipped_piece(std::move(piece), now); });
      },
      [&](Collected answer) { with_job([&](Submission& own) { own.on_collected(answer, now); }); },
      [&](Written written) { in_run([&](Job& run) { run.on_written(written.cost, now); }); },
      [&](wire::Resize size) { in_run([&](Job& run) { run.on_resize(size); }); },
      [&](GiveUp& why) {
        with_job([&](Submission& own) { own.end(why.status, std::move(why.failure), now); });
      },
      [&](wire::Inspect asked) { in_run([&](Job& run) { run.inspect(asked, now); }); },
      [&](AskProgress) { with_job([&](Submission& own) { actions_.to_client(client, own.progress()); }); },
      [&](AskResults asked) {
        with_job([&](Submission& own) {
          actions_.to_client(client, Results{asked.request, own.snapshot(now, asked.only_running)});
        });
      });
  settle();
}

void Controller::submit(ClientId client, Submit&& request) {
  if (!is_well_formed(request, tree_))
    return actions_.to_client(client, Declined{"the request makes no sense"});
  if (phase_ >= Phase::closing) return actions_.to_client(client, Declined{"it is ending"});
  if (!commons_.is_pool() && !jobs_.empty()) return actions_.to_client(client, Declined{"it is busy"});
  actions_.to_client(client, Accepted{});
  if (tree_.lifetime == Lifetime::kept && head_ == Head::live) answer_by_ = now_ + kReusePatience;
  if (request.spec.description.logs) log_readers_.insert(client);
  idle_until_.reset();
  const Ticket ticket{++last_ticket_};
  tickets_[client] = ticket;
  const std::string name = request.spec.description.job_id;
  jobs_.try_emplace(ticket, client, static_cast<Submission::Actions&>(*this), commons_, ticket,
                    std::move(request), now_);
  if (commons_.is_pool()) actions_.log({LogLevel::info, {}, formatted("job {} was submitted", name)});
}

void Controller::on_client_gone(ClientId client, Instant now) {
  now_ = now;
  log_readers_.erase(client);
  // Nobody was told of this tree, or nobody may be left to end it.
  const bool is_orphaned =
      (client == kFirstClient && (commons_.is_pool() ? phase_ == Phase::starting : last_ticket_ == 0)) ||
      (!commons_.is_pool() && tickets_.contains(client));
  if (starter_ == client) starter_.reset();
  if (const auto ticket = tickets_.extract(client)) {
    Entry& entry = jobs_.at(ticket.mapped());
    entry.client.reset();
    entry.job.on_client_gone(now);
  }
  if (is_orphaned) stop({}, now);
  settle();
}

void Controller::to_tree(wire::ToJob message) {
  if (head_ == Head::live) actions_.to_head(std::move(message));
}

void Controller::to_client(Ticket job, Event event) {
  const auto entry = jobs_.find(job);
  if (entry == jobs_.end() || !entry->second.client) return;
  if (std::holds_alternative<LogRecord>(event) && !log_readers_.contains(*entry->second.client)) return;
  actions_.to_client(*entry->second.client, std::move(event));
}

RunId Controller::new_run(Ticket job) {
  forget_runs(job, false);
  return add_run(job);
}

RunId Controller::add_run(Ticket job) {
  const RunId run{++last_run_};
  runs_[run] = job;
  return run;
}

void Controller::forget_runs(Ticket job, bool with_errands) {
  const auto entry = jobs_.find(job);
  if (entry == jobs_.end()) return;
  names_.forget(entry->second.job.run());
  std::erase_if(runs_, [&](const auto& run) {
    return run.second == job && (with_errands || !entry->second.job.is_errand(run.first));
  });
}

std::vector<HostId> Controller::pool_hosts() const {
  std::vector<HostId> hosts;
  if (tree_.setup.self) hosts.push_back(*tree_.setup.self);
  for (const Route& route : tree_.routes) hosts.push_back(route.host);
  return hosts;
}

bool Controller::want(const std::vector<HostId>& hosts) {
  const bool is_new = head_ == Head::none;
  if (is_new) {
    head_ = Head::live;
    head_silence_ = {};
    head_has_spoken_ = false;
    pulse_.start(tree_.setup.options.heartbeat_timeout, now_);
    actions_.start_head();
    actions_.to_head(wire::TreeDown(tree_.setup));
    if (tree_.setup.self) commons_.roster.want({*tree_.setup.self});
  }
  add_hosts(commons_.roster.want(hosts));
  return is_new;
}

void Controller::add_hosts(const std::vector<HostId>& hosts) {
  wire::AddHosts added;
  std::vector<HostId> unforeseen;
  for (const HostId host : hosts) {
    const auto route = std::ranges::lower_bound(tree_.routes, host, {}, &Route::host);
    const bool has_route = route != tree_.routes.end() && route->host == host;
    if (has_route) added.routes.push_back(*route);
    if (!has_route && host != tree_.setup.self) unforeseen.push_back(host);
  }
  if (!added.routes.empty()) actions_.to_head(wire::TreeDown(std::move(added)));
  if (!unforeseen.empty()) actions_.find_routes(unforeseen);
}

void Controller::on_routes(const std::vector<HostId>& hosts, std::variant<TreeSpec, Fault> found,
                           Instant now) {
  now_ = now;
  match(
      found,
      [&](const TreeSpec& more) {
        const wire::AddHosts added = widen(tree_, more);
        if (head_ == Head::live) actions_.to_head(wire::TreeDown(added));
      },
      [&](const Fault& fault) {
        for (const HostId host : hosts) commons_.roster.on_failed({host, {}, fault}, now);
      });
  settle();
}

void Controller::from_head(wire::Up message, Instant now) {
  now_ = now;
  head_has_spoken_ = true;
  match(
      message, [&](wire::TreeUp& of_tree) { from_tree(std::move(of_tree)); },
      [&](wire::FromJob& of_job) { from_job(std::move(of_job)); });
  settle();
}

void Controller::from_job(wire::FromJob message) {
  const auto run = runs_.find(message.run);
  if (run == runs_.end()) return;
  Submission& job = jobs_.at(run->second).job;
  if (auto* reply = std::get_if<wire::PeerData>(&message.message))
    return rendezvous_.on_reply(std::move(*reply));
  auto* request = std::get_if<wire::MpiRequest>(&message.message);
  if (request != nullptr && serves(message.run, job, *request)) return;
  const bool is_done = std::holds_alternative<wire::Done>(message.message);
  const bool ends_ranks = is_done || std::holds_alternative<wire::Exits>(message.message);
  if (is_done && message.run != job.run()) {
    runs_.erase(run);
    names_.forget(message.run);
  }
  job.from_tree(message.run, std::move(message.message), now_);
  if (ends_ranks) rendezvous_.on_ranks_ended();
}

bool Controller::serves(RunId run, Submission& job, wire::MpiRequest& request) {
  using namespace wire;
  // Each task of a queue is a job to its ranks.
  const PublishedNames::Caller caller{job.request().spec.queue ? run : job.run(), run, request.asker,
                                      request.rank};
  const bool survives_failures = job.request().spec.description.survives_failures;
  const auto fail = [&](Fault::Kind kind, uint64_t limit) {
    const HostFault fault{request.asker.host, {.kind = kind, .limit = limit}};
    job.in_job(now_, [&](Job& own) { own.fail(exit_status::kOwnFailure, fault, now_); });
  };
  bool is_served = true;
  match(
      request.call,
      [&](Meet& call) {
        if (survives_failures)
          job.in_job(now_,
                     [&](Job& own) { own.on_meeting(run, request.asker.host, call.tag == kConnectTag); });
        if (!rendezvous_.meet(run, request.asker, std::move(call), survives_failures))
          fail(Fault::Kind::too_much_fence_data, kMostFenceData);
      },
      [&](const Fetch& call) { rendezvous_.fetch(run, request.asker, call); },
      [&](const Publish& call) {
        if (!names_.publish(caller, call)) fail(Fault::Kind::too_many_names, PublishedNames::kMostBytes);
      },
      [&](Lookup& call) { names_.look_up(caller, std::move(call), now_); },
      [&](const Unpublish& call) { names_.unpublish(caller, call); },
      [&](const Spawn&) { is_served = false; }, [&](const LibraryMessage&) { is_served = false; });
  return is_served;
}

std::optional<Rendezvous::World> Controller::find_world(const std::string& name_space) const {
  for (const auto& entry : jobs_) {
    if (const auto world = entry.second.job.find_world(name_space)) return world;
  }
  return std::nullopt;
}

void Controller::from_tree(wire::TreeUp message) {
  using namespace wire;
  Roster& roster = commons_.roster;
  match(
      message, [](Heartbeat) {}, [](const HandBack&) {},
      [&](const Joined& joined) {
        roster.on_joined(joined);
        if (!tree_.setup.options.report_steps && log_readers_.empty()) return;
        for (const Joined::Group& group : joined.groups) {
          for (const Joined::Member& member : group.members) {
            log(LogLevel::info, formatted("{}: ready, over a {} link that took {:.0f} ms",
                                          name_of(member.host), plaunch::name_of(member.lineage.link),
                                          to_seconds(member.lineage.login_time) * 1000));
          }
        }
      },
      [&](const HostFailed& failed) {
        log(LogLevel::warning, formatted("cannot reach {}", name_of(failed.host)), failed.fault);
        roster.on_failed(failed, now_);
      },
      [&](const HostUnfit& unfit) {
        log(LogLevel::warning, formatted("cannot use {}", name_of(unfit.host)), unfit.fault);
        roster.on_unfit(unfit);
      },
      [&](const HostLost& lost) {
        log(LogLevel::warning, formatted("lost {}", name_of(lost.host)), lost.fault);
        roster.on_lost(lost, now_);
        decline_untried_job();
        each_job([&](Submission& job) { job.on_lost(lost, now_); });
        rendezvous_.on_ranks_ended();
      },
      [&](const HostSignalled& signalled) {
        log(LogLevel::warning, name_of(signalled.host), signalled.fault);
        const std::vector<HostId> leaving = roster.on_signalled(signalled);
        decline_untried_job();
        each_job([&](Submission& job) { job.on_signalled(signalled, leaving, now_); });
      },
      [&](const KeyLearned& key) {
        Route& route = *std::ranges::lower_bound(tree_.routes, key.host, {}, &Route::host);
        route.keys.push_back({KnownKey::Trust::trusted, key.blob});
        actions_.remember_key(route, key.blob);
        route.new_names.clear();
      },
      [&](const HostStep& step) {
        log(LogLevel::info,
            formatted("{}: {} (from {})", name_of(step.host), step.text, name_of(step.parent)), {},
            name_of(step.parent));
      },
      [&](Goodbye) {
        head_ = Head::parting;
        pulse_.stop();
      });
}

void Controller::on_head_closed(const Fault& fault, Instant now) {
  now_ = now;
  const bool is_loss = head_ == Head::live;
  const Millis unaware_for = head_silence_.peer_unaware_for(tree_.setup.options.heartbeat_timeout);
  drop_head();
  if (is_loss) {
    log(LogLevel::warning, "lost the head daemon", fault);
    // One that cannot start, as after an upgrade, must not look like hosts that are still starting.
    const bool never_started = commons_.is_pool() && !head_has_spoken_;
    if (starter_ || never_started) {
      for (const HostId host : pool_hosts()) commons_.roster.on_failed({host, {}, fault}, now);
    }
    commons_.roster.on_head_lost();
    rebuild_at_ = now + (never_started ? kLongRebuildDelay : kRebuildDelay);
    decline_untried_job();
    each_job([&](Submission& job) { job.on_head_lost(fault, unaware_for, now); });
  }
  settle();
}

void Controller::drop_head() {
  if (std::exchange(head_, Head::none) != Head::none) actions_.hang_up_on_head();
  pulse_.stop();
}

void Controller::stop(PoolEnded why, Instant now) {
  now_ = now;
  if (commons_.is_pool() && phase_ < Phase::closing)
    log(LogLevel::info,
        why.by_allocation ? "ending, since the allocation has ended" : "ending, as it was told to");
  close();
  each_job([&](Submission& job) { job.end(exit_status::for_signal(SIGTERM), why, now); });
  settle();
}

void Controller::close() {
  if (phase_ >= Phase::closing) return;
  phase_ = Phase::closing;
  idle_until_.reset();
  // A pool keeps its name while its ranks still hold their room.
  if (!commons_.is_pool()) actions_.stop_listening();
}

void Controller::decline_untried_job() {
  if (!std::exchange(answer_by_, std::nullopt)) return;
  close();
  drop_head();
  for (const auto& entry : std::exchange(tickets_, {}))
    actions_.to_client(entry.first, Declined{"it is broken"});
  runs_.clear();
  jobs_.clear();
}

void Controller::report_trouble(const std::string& detail) {
  actions_.log({LogLevel::warning, {}, detail});
  if (starter_) actions_.to_client(*starter_, Notice(Trouble{detail}));
  for (const auto& entry : tickets_) actions_.to_client(entry.first, Notice(Trouble{detail}));
}

void Controller::log(LogLevel level, std::string text, std::optional<Fault> fault, std::string origin) {
  const LogRecord record{level, std::move(origin), std::move(text), std::move(fault)};
  actions_.log(record);
  for (const ClientId client : log_readers_) actions_.to_client(client, record);
}

std::string Controller::name_of(DaemonId daemon) const {
  return daemon ? tree_.hosts.at(*daemon).label : "this machine";
}

PoolStatus Controller::status() const {
  PoolStatus status{.hosts = view_pool(commons_),
                    .is_ending = phase_ >= Phase::closing,
                    .is_in_allocation = tree_.is_in_allocation};
  for (const auto& entry : jobs_) ++(entry.second.job.has_started() ? status.running : status.waiting);
  return status;
}

bool Controller::is_sound() const {
  return head_ == Head::live && commons_.roster.count(State::up) == host_count();
}

bool Controller::has_absent_hosts() const {
  // Those with no slots are never contacted.
  return commons_.roster.count(State::absent) > commons_.roster.size() - host_count();
}

void Controller::on_time(Instant now) {
  now_ = now;
  if (has_passed(answer_by_, now)) decline_untried_job();
  if (pulse_.beats(now) && head_silence_.too_long_after_beat())
    on_head_closed({.kind = Fault::Kind::no_heartbeat, .span = tree_.setup.options.heartbeat_timeout}, now);
  if (has_passed(idle_until_, now)) {
    log(LogLevel::info, "ending, since it has been idle");
    close();
  }
  if (has_passed(leave_by_, now)) drop_head();
  commons_.leases.on_time(now);
  names_.on_time(now);
  each_job([&](Submission& job) {
    if (has_passed(job.deadline(), now)) job.on_time(now);
  });
  settle();
}

void Controller::settle() {
  if (commons_.is_pool()) settle_pool();
  // In the order of arrival; and again if that lifted a reservation, or ended a run.
  for (std::optional<uint64_t> seen; phase_ != Phase::starting && seen != commons_.version();) {
    seen = commons_.version();
    each_job([&](Submission& job) { job.look_for_room(now_); });
  }
  if (answer_by_ && !jobs_.begin()->second.job.is_untried()) answer_by_.reset();
  retire_jobs();

  const bool needs_hosts =
      std::ranges::any_of(jobs_, [](const auto& entry) { return !entry.second.job.needs_no_more_hosts(); });
  if (tree_.lifetime == Lifetime::job && last_ticket_ > 0 && !needs_hosts) close();
  if (tree_.lifetime == Lifetime::kept && idle_until_ && !is_sound()) close();
  if (phase_ == Phase::serving && commons_.is_pool() && jobs_.empty() && tree_.idle && !idle_until_)
    idle_until_ = now_ + *tree_.idle;
  if (phase_ == Phase::closing && !needs_hosts) {
    phase_ = Phase::leaving;
    if (head_ == Head::live) actions_.to_head(wire::TreeDown(wire::Leave{}));
  }
  if (phase_ != Phase::leaving || !jobs_.empty()) return;
  if (!leave_by_) leave_by_ = now_ + kTreeExitPatience;
  if (head_ != Head::none) return;
  phase_ = Phase::gone;
  actions_.stop_listening();
  actions_.exit();
}

void Controller::settle_pool() {
  Roster& roster = commons_.roster;
  if (phase_ == Phase::starting && starter_ && roster.count(State::awaited) == 0 && !has_absent_hosts()) {
    phase_ = Phase::serving;
    if (roster.count(State::up) == 0 || (roster.count(State::down) > 0 && !tree_.skip_bad_hosts)) {
      close();
      each_job([&](Submission& job) { job.end(exit_status::kOwnFailure, PoolEnded{}, now_); });
    }
    actions_.to_client(*std::exchange(starter_, std::nullopt), status());
  }
  if (phase_ >= Phase::closing || (phase_ == Phase::starting && !starter_)) return;
  if (head_ == Head::none && !has_passed(rebuild_at_, now_)) return;
  rebuild_at_.reset();
  // Those below a lost daemon are logged in to again at once.
  if (has_absent_hosts() || head_ == Head::none) {
    std::vector<HostId> absent = pool_hosts();
    std::erase_if(absent, [&](HostId host) { return roster[host].state != State::absent; });
    want(absent);
  }
  add_hosts(roster.take_retries(now_));
}

void Controller::retire_jobs() {
  for (auto next = jobs_.begin(); next != jobs_.end();) {
    const auto entry = next++;
    Submission& job = entry->second.job;
    if (!job.status()) continue;
    // Only a pool waits for hosts that have not confirmed the end, since others need their room.
    const bool gives_tree_up = !job.is_done() && (!commons_.is_pool() || phase_ >= Phase::closing);
    if (gives_tree_up && !commons_.is_pool()) drop_head();
    if (const auto client = std::exchange(entry->second.client, std::nullopt)) {
      on_job_ended(job);
      tickets_.erase(*client);
      log_readers_.erase(*client);
      actions_.to_client(*client, Ended{*job.status(), !commons_.is_pool() && phase_ >= Phase::closing});
    }
    if (!job.is_done() && !gives_tree_up) continue;
    if (commons_.is_pool())
      actions_.log(
          {LogLevel::info,
           {},
           formatted("job {} ended with status {}", job.request().spec.description.job_id, *job.status())});
    forget_runs(entry->first, true);
    jobs_.erase(entry);
    answer_by_.reset();
  }
}

void Controller::on_job_ended(const Submission& job) {
  if (commons_.is_pool() || phase_ >= Phase::closing) return;
  const Millis keep_for = job.request().keep_for.value_or(0ms);
  if (tree_.lifetime != Lifetime::kept || keep_for == 0ms || !is_sound() || !actions_.listen())
    return close();
  idle_until_ = now_ + keep_for;
}

Deadline Controller::deadline() const {
  if (phase_ == Phase::gone) return std::nullopt;
  Deadline soonest = earliest(
      {pulse_.deadline(), idle_until_, answer_by_, leave_by_, commons_.leases.deadline(), names_.deadline()});
  if (commons_.is_pool() && phase_ < Phase::closing)
    soonest = earliest({soonest, head_ == Head::none ? rebuild_at_ : commons_.roster.next_retry()});
  for (const auto& entry : jobs_) soonest = earliest({soonest, entry.second.job.deadline()});
  return soonest;
}

}  // namespace plaunch
