#include "launcher/client/launch.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <numeric>

#include "common/hardware/topology.hpp"
#include "common/sys/crypto.hpp"
#include "common/sys/sockets.hpp"
#include "launcher/client/displays.hpp"
#include "launcher/client/dry_run.hpp"
#include "launcher/client/job_description.hpp"
#include "launcher/client/kept_tree.hpp"
#include "launcher/client/own_signals.hpp"
#include "launcher/client/watchdog.hpp"

namespace plaunch {

Launch::Launch(Options options, Environment environment, Instant began)
    : options_(std::move(options)),
      environment_(std::move(environment)),
      began_(began),
      console_(loop_),
      log_(console_, options_.look.verbose, began),
      input_(loop_),
      give_up_(loop_) {}

int Launch::run() {
  try {
    const std::string& report = options_.look.report;
    // First, so that a long job does not end in a report that cannot be written.
    if (!report.empty() && report != "-") {
      report_file_ = checked(open(report.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666),
                             formatted("cannot write the report {}", report));
    }
    for (const std::string& warning : options_.warnings) console_.say(warning);
    facts_.is_dry_run = options_.look.dry_run;
    options_.look.dry_run ? dry_run() : real_run();
  } catch (const Error& error) {
    facts_.exit_code = error.status();
    facts_.error = error.what();
    console_.say(error.what());
  }
  write_report();
  // Someone who has asked us to end does not want us to wait on a blocked reader.
  if (ending_signal_ != 0 || (runner_ && runner_->job().is_in_a_hurry()))
    give_up_.after(1s, [this] { loop_.stop(); });
  console_.drain();
  if (const int error = console_.error(); error != 0 && facts_.exit_code == 0) {
    if (error == EPIPE) return exit_status::for_signal(SIGPIPE);
    write_all(STDERR_FILENO, formatted("plaunch: cannot write its output: {}\n", error_text(error)));
    return exit_status::kOwnFailure;
  }
  return facts_.exit_code;
}

void Launch::select() {
  user_ = own_account().name;
  const bool names_hosts =
      !options_.hostfile.empty() || !options_.default_hostfile.empty() || !options_.rankfile.empty() ||
      std::ranges::any_of(options_.programs,
                          [](const ProgramOptions& program) { return !program.host_lists.empty(); });
  selection_ = select_hosts(
      options_, environment_,
      {own_host_name(), user_, names_hosts ? own_addresses() : Strings(), resolves_to_this_machine});
  if (selection_.uses_srun && !options_.spawn.ssh_arguments.empty()) {
    console_.say("--ssh-args has no effect, since srun starts the daemons; --ssh system would use SSH");
  }
  queue_ = make_queue(options_);
  if (queue_) selection_.request.queued_tasks = queue_->tasks;
  if (!options_.topology.empty()) topology_ = read_topology_file(options_.topology);
}

// A hostfile may be a pipe, or on a file system that hangs.
void Launch::select_in_time() {
  if (!options_.end.timeout) return select();
  const Watchdog watchdog(*time_limit(), [this] {
    const ReportFacts facts{
        exit_status::kTimeout,
        formatted("the job reached its --timeout of {}, still reading its list of hosts or commands",
                  duration_text(*options_.end.timeout))};
    write_all(STDERR_FILENO, formatted("plaunch: {}\n", facts.error));
    if (!options_.look.report.empty())
      write_all(report_file_ ? report_file_.get() : STDOUT_FILENO, report_text(facts));
    _exit(facts.exit_code);
  });
  select();
}

Deadline Launch::time_limit() const {
  return options_.end.timeout ? Deadline(began_ + *options_.end.timeout) : std::nullopt;
}

void Launch::find_routes(const std::vector<HostId>& wanted) {
  spawn_ = options_.spawn;
  spawn_.installed_daemon = installed_daemon_path();
  if (spawn_.remote_shell.empty() && selection_.allocation && options_.transport == Transport::automatic) {
    spawn_.remote_shell = selection_.allocation->remote_shell;
  }
  const Transport transport = selection_.uses_srun          ? Transport::dial
                              : spawn_.remote_shell.empty() ? options_.transport
                                                            : Transport::remote_shell;
  std::vector<HostId> remote = wanted;
  std::erase_if(remote, [&](HostId host) { return selection_.hosts[host].is_local; });
  routes_.emplace(selection_.hosts, remote, transport, spawn_, [&](HostId host, const std::string& text) {
    log_.note(formatted("{}: {}", selection_.hosts[host].label, text));
  });
  log_.note(formatted("found the routes to {}", counted(remote.size(), "host")));
}

void Launch::dry_run() {
  select_in_time();
  const std::vector<HostId> wanted = hosts_that_may_be_needed(selection_.request, selection_.hosts);
  find_routes(wanted);
  const Inventory assumed =
      topology_ ? *topology_
                : probe_this_machine(selection_.request.wants_devices() || options_.look.allocation);
  const Roster& roster = dry_roster_.emplace(selection_.hosts, wanted);
  assume_ready(*dry_roster_, routes_->all(), spawn_.radix);
  const std::vector<Survey> surveys =
      assume_surveys(roster, assumed, describe_job(options_, selection_, environment_, user_));
  facts_.roster = &roster;
  facts_.capacities = capacities_of(selection_.request, selection_.hosts, surveys);
  console_.say(formatted("dry run: what the hosts do not declare is taken from {}",
                         topology_ ? options_.topology : "this machine"));
  if (options_.look.tree) console_.say(describe_tree(roster));
  if (options_.look.allocation) console_.say(describe_allocation(selection_, surveys));
  dry_plan_ = make_plan(selection_.request, selection_.hosts, surveys, selection_.source);
  facts_.plan = &dry_plan_;
  if (options_.look.bindings) console_.say(describe_bindings(dry_plan_, selection_.hosts));
  const bool stdout_is_taken = options_.look.report == "-";
  if (!stdout_is_taken) console_.write(Stream::out, describe_map(dry_plan_, selection_, surveys) + "\n");
  if (stdout_is_taken && options_.look.map) console_.say(describe_map(dry_plan_, selection_, surveys));
}

void Launch::real_run() {
  // The daemon starts up while we read the hosts and ask ssh about them.
  if (!options_.keep) early_head_ = HeadDaemon::start();
  hold_signals_meant_for_the_ranks();
  select_in_time();
  std::vector<HostId> wanted(selection_.hosts.size());
  std::iota(wanted.begin(), wanted.end(), 0);
  if (options_.look.check) {
    // Every host is tried, even one that takes no ranks.
  } else if (options_.skip_bad_hosts || options_.keep) {
    std::erase_if(wanted, [&](HostId host) { return selection_.hosts[host].slots == 0U; });
  } else {
    wanted = hosts_that_may_be_needed(selection_.request, selection_.hosts);
  }
  if (wanted.empty())
    throw Error(formatted("no host of {} can take a rank: all have slots=0", selection_.source));

  for (uint32_t restart = 0;; ++restart) {
    const std::string earlier_error = facts_.error;
    find_routes(wanted);
    run_once(make_spec(wanted, restart));
    // A restart that finds too few hosts makes sense only beside the failure that took them.
    if (restart > 0 && !runner_->job().started_at())
      facts_.error = formatted("{}\n{}", earlier_error, facts_.error);
    const Outcome& outcome = runner_->job().outcome();
    if (!outcome.may_restart || restart == options_.end.restarts) break;
    const std::vector<HostId> dropped = options_.skip_bad_hosts ? outcome.lost_hosts : std::vector<HostId>();
    for (const HostId host : dropped) std::erase(wanted, host);
    if (wanted.empty() || !wait_to_restart(outcome)) break;
    console_.say(formatted("starting the job again ({} of {}){}", restart + 1,
                           counted(options_.end.restarts, "restart"),
                           dropped.empty() ? "" : ", without " + runner_->job().roster().names_of(dropped)));
    if (!input_.rewind()) console_.say("stdin is not a file, so what the last run read of it is gone");
  }
  if (options_.look.check)
    console_.write(options_.look.report == "-" ? Stream::err : Stream::out,
                   describe_check(runner_->job().roster()) + "\n");
}

bool Launch::wait_to_restart(const Outcome& outcome) {
  if (ending_signal_ != 0) return false;
  const Instant now = Clock::now();
  const Instant restart_at = std::max(now, outcome.lost_ranks_end_by.value_or(now));
  if (has_passed(time_limit(), restart_at)) {
    console_.say("--timeout leaves no time to start the job again");
    return false;
  }
  if (restart_at == now) return true;
  // They may still be writing a checkpoint, or holding a GPU or a port that the next run needs.
  console_.say(formatted("waiting {} for the ranks that are out of reach to end",
                         duration_text(std::chrono::ceil<std::chrono::seconds>(restart_at - now))));
  Timer timer(loop_);
  timer.at(restart_at, [this] { loop_.stop(); });
  console_.listen({.failed = [this](Stream, int) { loop_.stop(); }});
  loop_.run();
  console_.listen({});
  if (ending_signal_ != 0) {
    const std::string line = formatted("got {}; not starting the job again", signal_name(ending_signal_));
    console_.say(line);
    facts_.error += "\n" + line;
  }
  return ending_signal_ == 0 && console_.error() == 0;
}

JobSpec Launch::make_spec(const std::vector<HostId>& wanted, uint32_t restart) {
  wire::Setup setup{
      .is_head = true, .output_window = wire::kLocalWindow, .options = spawn_, .share = routes_->all()};
  Hosts used;
  for (const HostId host : wanted) {
    if (selection_.hosts[host].is_local) setup.self = host;
    if (selection_.uses_srun) used.push_back(selection_.hosts[host]);
  }
  if (selection_.uses_srun) setup.slurm_steps = plan_slurm_steps(*selection_.allocation, used, environment_);
  JobSpec spec{
      .contacted = wanted,
      .prepare = describe_job(options_, selection_, environment_, user_),
      .heartbeat_timeout = spawn_.heartbeat_timeout,
      .end = options_.end,
      .ends_at = time_limit(),
      .stdin_target =
          queue_ ? StdinTarget{StdinTarget::Kind::none} : options_.stdin_target.value_or(StdinTarget()),
      .queue = queue_,
      .skip_bad_hosts = options_.skip_bad_hosts,
      .check_only = options_.look.check,
      .apply_binding = !topology_,
      .binding_required = selection_.request.binding_requested || !selection_.request.pins.empty(),
      .keep_for = options_.keep.value_or(0ms),
      .keep_socket = options_.keep
                         ? keep_socket_for(setup, selection_.allocation ? selection_.allocation->job_id : "")
                         : ""};
  spec.setup = std::move(setup);
  if (job_id_.empty()) job_id_ = to_hex(random_bytes(6));
  spec.prepare.job_id = job_id_;
  spec.prepare.pmix_namespace = "plaunch-" + to_hex(random_bytes(16));
  spec.prepare.restart = restart;
  return spec;
}

void Launch::run_once(JobSpec spec) {
  const Instant attempt_began = runner_ ? Clock::now() : began_;

  // Only now, so that until there is a job to end, Ctrl-C simply ends plaunch.
  if (!signals_) signals_.emplace(loop_, signals_to_watch(), [this](int signal) { on_signal(signal); });
  const Surroundings around{loop_, console_, log_, input_, options_, selection_, topology_, *routes_};
  const auto run_on = [&](std::unique_ptr<HeadDaemon> head, JobSpec for_head) {
    PreloadSource files(files_to_preload(options_, environment_));
    facts_ = {};
    runner_.emplace(around, std::move(head), std::move(for_head), std::move(files));
    job_is_live_ = true;
    only_ranks_are_stopped_ = false;
    if (ending_signal_ != 0) runner_->on_signal(ending_signal_);
    runner_->run();
    job_is_live_ = false;
  };
  auto kept = options_.keep ? HeadDaemon::join(spec.keep_socket) : nullptr;
  const bool tries_kept_tree = kept != nullptr;
  if (tries_kept_tree) {
    log_.note("trying the kept tree");
    JobSpec warm = spec;
    warm.setup.reset();
    run_on(std::move(kept), std::move(warm));
  }
  if (!tries_kept_tree || runner_->job().outcome().tree_is_stale) {
    if (tries_kept_tree) log_.note("the kept tree is busy or broken; starting a new one");
    run_on(early_head_ ? std::move(early_head_) : HeadDaemon::start(), std::move(spec));
  }

  const Job& job = runner_->job();
  const Instant ended = Clock::now();
  const Instant started = job.started_at().value_or(ended);
  log_.note("the job is over");
  facts_ = {.exit_code = job.outcome().status,
            .error = job.outcome().error,
            .roster = &job.roster(),
            .plan = &job.plan(),
            .ledger = &job.ledger(),
            .binding_applied = !topology_,
            .spawn_seconds = to_seconds(started - attempt_began),
            .run_seconds = to_seconds(ended - started)};
  if (!options_.look.report.empty())
    facts_.capacities = capacities_of(selection_.request, selection_.hosts, runner_->surveys());
}

void Launch::on_signal(int signal) {
  if (ends_the_job(signal)) ending_signal_ = signal;
  if (ends_the_job(signal) && !job_is_live_) loop_.stop();
  const auto tell_job = [this](int number) {
    if (job_is_live_) runner_->on_signal(number);
  };
  if (signal == SIGCONT || (signal == SIGTSTP && only_ranks_are_stopped_)) {
    only_ranks_are_stopped_ = false;
    tell_job(SIGCONT);
  } else if (signal != SIGTSTP) {
    tell_job(signal);
  } else if (!stop_until_continued([&] { tell_job(SIGTSTP); }) && job_is_live_ &&
             runner_->job().phase() < Job::Phase::ending) {
    only_ranks_are_stopped_ = true;
    console_.say("there is no shell to return to, so only the ranks are stopped; Ctrl-Z resumes them");
  }
}

void Launch::write_report() {
  if (options_.look.report == "-")
    console_.write(Stream::out, (console_.is_mid_line(Stream::out) ? "\n" : "") + report_text(facts_));
  const int error = report_file_ ? write_all(report_file_.get(), report_text(facts_)) : 0;
  if (error == 0) return;
  console_.say(formatted("cannot write the report {}: {}", options_.look.report, error_text(error)));
  if (facts_.exit_code == 0) facts_.exit_code = exit_status::kOwnFailure;
}

}  // namespace plaunch
