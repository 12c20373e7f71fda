#include "launcher/client/launch.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "common/hardware/topology.hpp"
#include "common/sys/account.hpp"
#include "launcher/client/displays.hpp"
#include "launcher/client/dry_run.hpp"
#include "launcher/client/job_description.hpp"
#include "launcher/client/own_signals.hpp"
#include "launcher/client/tree_description.hpp"
#include "launcher/client/watchdog.hpp"

namespace plaunch {

Launch::Launch(Options options, Environment environment, Instant began, std::optional<Detachment> detachment)
    : options_(std::move(options)),
      environment_(std::move(environment)),
      began_(began),
      detachment_(std::move(detachment)),
      console_(loop_),
      give_up_(loop_) {}

int Launch::run() {
  try {
    const std::string& report = options_.look.report;
    // First, so that a long job does not end in a report that cannot be written.
    if (!report.empty() && report != "-") {
      report_file_ = checked(open(report.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666),
                             formatted("cannot write the report {}", report));
    }
    log_.emplace(loop_, options_.look.verbose ? &console_ : nullptr, options_.log_file, began_);
    console_.listen({.saying = [this](std::string_view text, bool is_news) {
      if (is_news) log_->write({protocol::Level::warning, {}, std::string(text)});
    }});
    for (const std::string& warning : options_.warnings) console_.say(warning);
    facts_.is_dry_run = options_.look.dry_run;
    if (options_.look.dry_run) dry_run();
    if (!options_.look.dry_run) real_run();
  } catch (const Error& error) {
    facts_.exit_code = error.status();
    facts_.error = error.what();
    console_.say(error.what());
  }
  if (const auto failure = log_ ? log_->drain() : std::nullopt) add_own_failure(*failure);
  write_report();
  // Someone who has asked us to end does not want us to wait on a blocked reader.
  if (client_ && client_->is_urgent()) give_up_.after(1s, [this] { loop_.stop(); });
  console_.drain();
  give_up_.cancel();
  if (const int error = console_.error(); error != 0 && facts_.exit_code == 0) {
    facts_.exit_code = error == EPIPE ? exit_status::for_signal(SIGPIPE) : exit_status::kOwnFailure;
    if (error != EPIPE)
      write_all(STDERR_FILENO, formatted("plaunch: cannot write its output: {}\n", error_text(error)));
  }
  if (client_) client_->close();
  return *facts_.exit_code;
}

void Launch::in_time(std::string_view doing, const Callback& work) {
  if (!options_.end.timeout) return work();
  const Watchdog watchdog(began_ + *options_.end.timeout, [this, doing] {
    const ReportFacts facts{exit_status::kTimeout, formatted("the job reached its --timeout of {}, still {}",
                                                             duration_text(*options_.end.timeout), doing)};
    write_all(STDERR_FILENO, formatted("plaunch: {}\n", facts.error));
    if (!options_.look.report.empty())
      write_all(report_file_ ? report_file_.get() : STDOUT_FILENO, report_text(facts));
    _exit(exit_status::kTimeout);
  });
  work();
}

void Launch::select() {
  user_ = own_account().name;
  std::optional<protocol::PoolStatus> pool;
  if (!options_.pool.empty()) {
    link_ = join_pool(loop_, options_.pool);
    in_time("waiting for the pool to answer", [&] { pool = ask_pool(loop_, *link_, options_.pool, {}); });
  }
  in_time("reading its list of hosts or commands", [&] {
    selection_ = pool ? select_in_pool(options_, *pool, own_host_name())
                      : select_hosts_here(options_, environment_, user_);
    queue_ = make_queue(options_);
    if (!options_.topology.empty() && !pool) topology_ = read_topology_file(options_.topology);
  });
  for (const std::string& warning : selection_.warnings) console_.say(warning);
  if (selection_.uses_srun && !options_.spawn.ssh_arguments.empty())
    console_.say("--ssh-args has no effect, since srun starts the daemons; --ssh system would use SSH");
  if (queue_) selection_.request.queued_tasks = queue_->tasks;
  if (!pool)
    choose_hosts(selection_, options_, !options_.look.dry_run && (options_.skip_bad_hosts || options_.keep));
  facts_.names = HostNames(selection_.hosts);
}

void Launch::dry_run() {
  select();
  const TreeSpec tree = describe_tree_of(selection_, options_, environment_, *log_);
  const Inventory assumed =
      topology_ ? *topology_
                : probe_this_machine(selection_.request.wants_devices() || options_.look.allocation);
  protocol::Snapshot& run = facts_.run;
  run.hosts = assume_hosts(tree, assumed, describe_job(options_, selection_, environment_, user_));
  const std::vector<Survey> surveys = surveys_in(run.hosts, selection_.hosts.size(), true);
  const std::vector<Capacity> capacities = capacities_of(selection_.request, selection_.hosts, surveys);
  for (protocol::HostView& host : run.hosts) host.slots = capacities[host.id].slots;
  console_.say(formatted("dry run: what the hosts do not declare is taken from {}",
                         topology_ ? options_.topology : "this machine"));
  if (options_.look.tree) console_.say(describe_tree(run.hosts, facts_.names));
  if (options_.look.allocation) console_.say(describe_allocation(selection_, surveys));
  run.plan = make_plan(selection_.request, selection_.hosts, surveys, selection_.source);
  if (options_.look.bindings) console_.say(describe_bindings(run.plan, selection_.hosts));
  const bool stdout_is_taken = options_.look.report == "-";
  if (!stdout_is_taken) console_.write(Stream::out, describe_map(run.plan, selection_, surveys) + "\n");
  if (stdout_is_taken && options_.look.map) console_.say(describe_map(run.plan, selection_, surveys));
}

void Launch::real_run() {
  const bool is_plain = options_.pool.empty() && !options_.keep;
  // The daemon starts up while we read the hosts and ask ssh about them.
  std::optional<HeadDaemon> head;
  if (is_plain) head.emplace();
  hold_signals_meant_for_the_ranks();
  select();
  TreeSpec tree;
  if (options_.pool.empty())
    in_time("asking ssh or the batch system about its hosts",
            [&] { tree = describe_tree_of(selection_, options_, environment_, *log_); });
  protocol::Submit request =
      describe_submission(options_, selection_, std::move(queue_), environment_, user_);
  request.topology = topology_;
  Strings files;
  in_time("looking for the files to preload",
          [&] { files = checked_for_preload(files_to_preload(options_, environment_)); });

  // Only now, so that until there is a job to end, Ctrl-C simply ends plaunch.
  client_.emplace(JobClient::Context{loop_, console_, *log_, options_, selection_, began_, facts_},
                  std::move(request), std::move(files), detachment_ ? &*detachment_ : nullptr, environment_);
  if (is_plain) {
    tree.setup.probe_devices =
        !topology_ && (selection_.request.wants_devices() || options_.look.check || options_.look.allocation);
    run_on(run_controller_here(loop_, std::move(tree), std::move(*head)), "its controller");
  } else if (options_.pool.empty()) {
    run_on_kept_tree(std::move(tree));
  } else {
    run_on(std::move(link_), "the pool " + options_.pool);
  }
  if (options_.look.check)
    console_.write(options_.look.report == "-" ? Stream::err : Stream::out,
                   describe_check(facts_.run.hosts, facts_.names) + "\n");
}

void Launch::run_on_kept_tree(TreeSpec tree) {
  tree.lifetime = Lifetime::kept;
  // A later job may want them.
  tree.setup.probe_devices = true;
  tree.socket_name = kept_tree_socket(tree, selection_.allocation ? selection_.allocation->job_id : "");
  if ((link_ = join_kept_tree(loop_, tree.socket_name))) {
    log_->note("trying the kept tree");
    if (!client_->run(*link_)) return;
    log_->note("the kept tree is busy or broken; starting a new one");
  }
  run_on(start_controller(loop_, tree, "the controller of the kept tree"), "the new tree");
}

void Launch::run_on(std::unique_ptr<ControllerLink> link, std::string_view name) {
  link_ = std::move(link);
  if (const auto why_not = client_->run(*link_))
    throw Error(formatted("{} did not take the job: {}", name, *why_not));
}

void Launch::write_report() {
  if (options_.look.report == "-")
    console_.write(Stream::out, (console_.is_mid_line(Stream::out) ? "\n" : "") + report_text(facts_));
  if (const int error = report_file_ ? write_all(report_file_.get(), report_text(facts_)) : 0)
    add_own_failure(formatted("cannot write the report {}: {}", options_.look.report, error_text(error)));
}

void Launch::add_own_failure(const std::string& message) {
  console_.say(message);
  if (facts_.exit_code != 0) return;
  facts_.exit_code = exit_status::kOwnFailure;
  facts_.error = message;
}

}  // namespace plaunch
