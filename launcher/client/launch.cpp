#include "launcher/client/launch.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <new>

#include "common/hardware/topology.hpp"
#include "common/sys/account.hpp"
#include "common/sys/folders.hpp"
#include "launcher/client/check_table.hpp"
#include "launcher/client/displays.hpp"
#include "launcher/client/dry_run.hpp"
#include "launcher/client/job_description.hpp"
#include "launcher/client/open_file.hpp"
#include "launcher/client/own_signals.hpp"
#include "launcher/client/tree_description.hpp"

namespace plaunch {

Launch::Launch(Options options, Environment environment, Instant began, std::optional<Detachment> detachment)
    : options_(std::move(options)),
      environment_(std::move(environment)),
      began_(began),
      detachment_(std::move(detachment)),
      watchdog_("plaunch", options_.spawn.launch_timeout,
                [this](const Error& error) {
                  try {
                    if (report_) report_->write({error.status(), error.what()});
                  } catch (const Error&) {
                    // The user has been told of the first failure, and the file was emptied.
                  }
                }),
      inputs_(options_, environment_),
      console_(loop_),
      give_up_(loop_) {}

int Launch::run() {
  try {
    open_own_files();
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
  } catch (const std::bad_alloc& error) {
    add_own_failure(Error(text_of(error)));
  }
  now_doing({});
  for (const Error& error : client_ ? client_->finish_files() : std::vector<Error>()) add_own_failure(error);
  watchdog_.on_job_over(*facts_.exit_code, client_ && client_->is_urgent());
  if (const auto failure =
          log_ ? log_->drain(options_.spawn.launch_timeout * Patience::kMidJobFactor) : std::nullopt)
    add_own_failure(Error(*failure));
  // So that the report has the last word on the status.
  if (report_ && !report_->stream()) finish_console();
  write_report();
  finish_console();
  if (client_) client_->close();
  return *facts_.exit_code;
}

void Launch::now_doing(std::string_view doing) {
  if (const auto timeout = options_.end.timeout)
    watchdog_.set_time_limit(began_ + *timeout,
                             doing.empty() ? "" : formatted("{}, still {}", time_out_text(*timeout), doing));
}

void Launch::open_own_files() {
  now_doing("opening its own files");
  guard_log_file(options_, inputs_);
  if (!options_.look.report.empty()) report_ = std::make_unique<ReportFile>(options_.look.report, inputs_);
  log_.emplace(loop_, options_.look.verbose ? &console_ : nullptr, options_.log_file, began_);
  if (!options_.look.pid_file.empty()) write_own_pid();
  now_doing("starting");
}

void Launch::write_own_pid() {
  const std::string& path = options_.look.pid_file;
  const std::string line = formatted("{}\n", getpid());
  if (path == "-" || path == "+") return console_.write(path == "-" ? Stream::out : Stream::err, line);
  inputs_.guard("--report-pid", path);
  OpenFile file(path, "", O_CREAT | O_TRUNC);
  file.write(line);
  file.close();
}

void Launch::select() {
  user_ = own_account().name;
  std::optional<protocol::PoolStatus> pool;
  if (!options_.pool.empty()) {
    link_ = join_pool(loop_, options_.pool);
    now_doing("waiting for the pool to answer");
    pool = ask_pool(loop_, *link_, options_.pool, {});
  }
  now_doing("reading its list of hosts or commands");
  selection_ = pool ? select_in_pool(options_, *pool, own_host_name())
                    : select_hosts_here(options_, environment_, user_);
  queue_ = make_queue(options_, [this](const std::string& warning) { console_.say(warning); });
  if (!options_.topology.empty() && !pool) topology_ = read_topology_file(options_.topology);
  for (const std::string& warning : selection_.warnings) console_.say(warning);
  if (selection_.starts_in_steps() && !options_.spawn.ssh_arguments.empty())
    console_.say(
        formatted("--ssh-args has no effect, since {} starts the daemons; --ssh system would use SSH",
                  selection_.daemon_start.command.front()));
  if (queue_) selection_.request.queued_tasks = queue_->tasks;
  selection_.request.wants_spare_seats = options_.ranks_per_task && selection_.hosts.size() > 1 &&
                                         (options_.retries > 0 || options_.skip_bad_hosts);
  if (!pool)
    choose_hosts(selection_, options_, !options_.look.dry_run && (options_.skip_bad_hosts || options_.keep));
  facts_.names = HostNames(selection_.hosts);
  shipment_ = describe_shipment(options_, environment_);
  if (!options_.files.collected.empty()) CollectedFolder::check_parent(options_.files.collect_to);
}

bool Launch::read_job_log() {
  if (options_.job_log.empty() || options_.look.check) return true;
  task_log_.emplace(loop_, options_.job_log, *queue_, describe_command(options_), inputs_,
                    options_.look.dry_run);
  for (const std::string& other : {options_.look.report, options_.log_file}) {
    if (std::error_code ignored;
        std::filesystem::equivalent(other, options_.job_log, ignored) && !is_pipe(other))
      throw Error(formatted("--joblog needs a file of its own, and {} is also the report or the log", other));
  }
  options_.output.keeps_files = task_log_->is_resumed();
  uint32_t done = 0;
  for (const RankRange range : queue_->done) done += range.last - range.first + 1;
  if (done > 0)
    console_.say(formatted("skipping {} of {}, which {} shows done", done, counted(queue_->tasks, "task"),
                           options_.job_log));
  // A script still wants an id, and the results may not have been collected.
  return done < queue_->tasks || options_.detach || !options_.files.collected.empty();
}

void Launch::show_check() {
  const CheckTable table = describe_check(facts_.run.hosts, selection_.hosts, options_);
  console_.write(options_.look.report == "-" ? Stream::err : Stream::out, escaped(table.text) + "\n");
  if (table.error.empty()) return;
  if (facts_.exit_code == 0) facts_.exit_code = exit_status::kOwnFailure;
  facts_.add_error(table.error);
}

void Launch::dry_run() {
  select();
  read_job_log();
  now_doing("asking ssh or the batch system about its hosts");
  const TreeSpec tree = describe_tree_of(selection_, options_, environment_, *log_);
  now_doing({});
  const Inventory assumed =
      topology_ ? *topology_
                : probe_this_machine(selection_.request.needs_whole_inventory() || options_.look.allocation);
  protocol::Snapshot& run = facts_.run;
  run.hosts = assume_hosts(tree, assumed, describe_job(options_, selection_, shipment_, environment_, user_));
  const std::vector<Survey> surveys = surveys_in(run.hosts, selection_.hosts.size(), true);
  const std::vector<Capacity> capacities = capacities_of(selection_.request, selection_.hosts, surveys);
  for (protocol::HostView& host : run.hosts) host.slots = capacities[host.id].slots;
  console_.say(formatted("dry run: what the hosts do not declare is taken from {}",
                         topology_ ? options_.topology : "this machine"));
  if (shipment_)
    console_.say(
        formatted("{} would be shipped to {}/{}", shipment_->folder, wire::kWorkFolder, shipment_->name));
  if (options_.look.tree) console_.say(describe_tree(run.hosts, facts_.names));
  if (options_.look.allocation) console_.say(describe_allocation(selection_, surveys));
  run.plan = make_plan(selection_.request, selection_.hosts, surveys, selection_.source);
  if (options_.look.bindings) console_.say(describe_bindings(run.plan, selection_.hosts));
  const bool stdout_is_taken = options_.look.report == "-";
  if (!stdout_is_taken)
    console_.write(Stream::out, escaped(describe_map(run.plan, selection_, surveys)) + "\n");
  if (stdout_is_taken && options_.look.map) console_.say(describe_map(run.plan, selection_, surveys));
}

void Launch::real_run() {
  const bool is_plain = options_.pool.empty() && !options_.keep;
  // The daemon starts up while we read the hosts and ask ssh about them.
  std::optional<HeadDaemon> head;
  if (is_plain) head.emplace();
  hold_signals_meant_for_the_ranks();
  select();
  if (!read_job_log()) return;
  TreeSpec tree;
  now_doing("asking ssh or the batch system about its hosts");
  if (options_.pool.empty()) tree = describe_tree_of(selection_, options_, environment_, *log_);
  now_doing("looking for its folder and files");
  protocol::Submit request =
      describe_submission(options_, selection_, std::move(queue_), shipment_, environment_, user_);
  request.topology = topology_;
  Strings files = checked_for_preload(files_to_preload(options_, environment_));
  tree.setup.probe_devices = !topology_ && (selection_.request.needs_whole_inventory() ||
                                            options_.look.check || options_.look.allocation);
  // With no login to begin, we would only wait for the daemon to start up.
  if (is_plain && tree.setup.self && tree.routes.empty() && !tree.setup.probe_devices)
    tree.setup.inventory = probe_this_machine(false);

  // Only now, so that until there is a job to end, Ctrl-C simply ends plaunch.
  client_.emplace(JobClient::Context{loop_, console_, *log_, options_, selection_, inputs_, began_, facts_,
                                     shipment_, task_log_ ? &*task_log_ : nullptr},
                  std::move(request), std::move(files), detachment_ ? &*detachment_ : nullptr, environment_);
  now_doing({});
  watchdog_.watch_only_this_thread();
  if (is_plain) {
    run_on(run_controller_here(loop_, std::move(tree), std::move(*head),
                               describer_of_other_hosts(selection_, options_, environment_)),
           "its controller");
  } else if (options_.pool.empty()) {
    run_on_kept_tree(std::move(tree));
  } else {
    run_on(std::move(link_), "the pool " + options_.pool);
  }
  if (options_.look.check) show_check();
}

void Launch::run_on_kept_tree(TreeSpec tree) {
  tree.lifetime = Lifetime::kept;
  // Daemons in steps are ended by the system, and the tree with them. Others may be out of its reach.
  tree.is_in_allocation = selection_.is_in_allocation && !selection_.starts_in_steps();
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

void Launch::finish_console() {
  // Someone who has asked us to end does not want us to wait on a blocked reader.
  if (client_ && client_->is_urgent()) give_up_.after(1s, [this] { loop_.stop(); });
  console_.drain();
  give_up_.cancel();
  console_.flush_files();
  const int error = console_.error();
  if (error == 0 || facts_.exit_code != 0) return;
  facts_.exit_code = error == EPIPE ? exit_status::for_signal(SIGPIPE) : exit_status::kOwnFailure;
  if (error == EPIPE) return;
  facts_.error = "cannot write its output: " + error_text(error);
  write_all(STDERR_FILENO, formatted("plaunch: {}\n", facts_.error));
}

void Launch::write_report() {
  if (!report_) return;
  if (const auto stream = report_->stream())
    return console_.write(*stream, (console_.is_mid_line(*stream) ? "\n" : "") + report_text(facts_));
  try {
    report_->write(facts_);
  } catch (const Error& error) {
    add_own_failure(error);
  }
}

void Launch::add_own_failure(const Error& error) {
  console_.say(error.what());
  if (facts_.exit_code == 0) facts_.exit_code = error.status();
  facts_.add_error(error.what());
}

}  // namespace plaunch
