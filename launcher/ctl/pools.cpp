// start, stop and hosts.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "common/hardware/topology.hpp"
#include "common/sys/account.hpp"
#include "common/sys/folders.hpp"
#include "launcher/cli/option_values.hpp"
#include "launcher/client/controller_link.hpp"
#include "launcher/client/job_description.hpp"
#include "launcher/client/table.hpp"
#include "launcher/client/tree_description.hpp"
#include "launcher/client/watchdog.hpp"
#include "launcher/control/named_socket.hpp"
#include "launcher/ctl/command_line.hpp"
#include "launcher/ctl/commands.hpp"

namespace plaunch::ctl {
namespace {

using namespace protocol;

std::string socket_of(const std::string& pool) { return formatted("{}{}", kPoolSocket, pool); }

HostNames names_in(const PoolStatus& pool) {
  Strings labels;
  for (const PoolHostStatus& host : pool.hosts) labels.push_back(host.declared.label);
  return HostNames(std::move(labels));
}

void wait_until_closed(EventLoop& loop, ControllerLink& pool) {
  std::optional<Error> failure;
  pool.listen({[](Event&&) {},
               [&](const std::optional<Error>& error) {
                 failure = error;
                 loop.stop();
               }});
  loop.run();
  if (failure) throw Error(*failure);
}

TreeSpec describe_pool(const std::string& name, const Options& options, const Environment& environment,
                       Log& log) {
  const std::string user = own_account().name;
  Selection selection = select_hosts_here(options, environment, user);
  for (const std::string& warning : selection.warnings) say(warning);
  choose_hosts(selection, options, true);
  TreeSpec tree = describe_tree_of(selection, options, environment, log);
  tree.lifetime = Lifetime::pool;
  tree.socket_name = socket_of(name);
  if (!options.topology.empty()) tree.topology = read_topology_file(options.topology);
  tree.setup.probe_devices = !tree.topology;
  tree.default_slots = options.placement.default_slots;
  const wire::JobDescription plain_run = describe_job(options, selection, {}, environment, user);
  tree.masks.forwarded = gpu_masks_in(plain_run.forwarded);
  tree.masks.launcher.environment = gpu_masks_in(plain_run.launcher.environment);
  tree.idle = options.idle;
  tree.skip_bad_hosts = options.skip_bad_hosts;
  tree.is_in_allocation = selection.is_in_allocation;
  tree.log_file = options.log_file;
  return tree;
}

std::string describe(const std::string& name, const PoolStatus& pool) {
  const auto of = [](const Amount& amount) { return formatted("{}/{}", amount.free, amount.total); };
  Table table({"host", "slots", "cores", "memory", "gpus", "resources", "state"});
  size_t up = 0;
  for (const PoolHostStatus& host : pool.hosts) {
    const std::string& label = host.declared.label;
    if (host.state != HostState::up) {
      const std::string state = host.declared.slots == 0U ? "unused"
                                : host.state == HostState::down
                                    ? "down: " + printable(fault_text(host.failure->fault))
                                    : "starting";
      table.add({label, "-", "-", "-", "-", "-", state});
      continue;
    }
    ++up;
    Strings resources;
    for (const auto& [resource, amount] : host.resources)
      resources.push_back(formatted("{}={}", resource, of(amount)));
    table.add({label, of(host.slots), of(host.cores),
               formatted("{}/{}", size_text(host.memory.free), size_text(host.memory.total)), of(host.gpus),
               resources.empty() ? "-" : joined(resources, ","), "up"});
  }
  return formatted("pool {}: {}{} of {} up; {} running, {} waiting; amounts are free/total\n{}\n", name,
                   pool.is_ending ? "ending; " : "", up, counted(pool.hosts.size(), "host"),
                   counted(pool.running, "job"), pool.waiting, table.text("  "));
}

}  // namespace

int start_pool(const Strings& arguments) {
  if (arguments.empty() || arguments[0].starts_with('-'))
    throw Error("the pool's NAME comes first, as in plaunch-ctl start lab -hostfile hosts.txt");
  const std::string& name = arguments[0];
  check_pool_name(name);
  const Environment environment = own_environment();
  const Options options = parse_pool_options({arguments.begin() + 1, arguments.end()}, environment);
  for (const std::string& warning : options.warnings) say(warning);
  const Watchdog watchdog("plaunch-ctl", options.spawn.launch_timeout);
  guard_log_file(options, Inputs(options, environment));
  // Here, where a file system that hangs can be named.
  if (!options.log_file.empty() && !is_pipe(options.log_file))
    OpenFile(options.log_file, "the log ", O_CREAT | O_APPEND).close();
  if (call_socket(socket_of(name)).socket) throw Error(name_is_taken(name));

  EventLoop loop;
  Console console(loop);
  Log log(loop, options.look.verbose ? &console : nullptr, {}, Clock::now());
  const auto pool =
      start_controller(loop, describe_pool(name, options, environment, log), "the pool " + name);
  const PoolStatus status =
      ask_pool(loop, *pool, name, {true, options.look.verbose}, [&](const Event& event) {
        if (const auto* record = std::get_if<LogRecord>(&event)) log.write(*record);
        const auto* notice = std::get_if<Notice>(&event);
        if (const auto* trouble = notice != nullptr ? std::get_if<Trouble>(notice) : nullptr)
          say(trouble->detail);
      });
  if (status.is_ending) wait_until_closed(loop, *pool);
  console.drain();
  BadHosts bad;
  for (const PoolHostStatus& host : status.hosts) {
    if (host.failure) bad.hosts.push_back(*host.failure);
  }
  if (status.is_ending)
    throw Error(bad.hosts.empty() ? "the pool was stopped"
                                  : bad_hosts_text(bad, names_in(status), "cannot reach"));
  if (!bad.hosts.empty()) say(bad_hosts_text(bad, names_in(status), "skipping"));
  return 0;
}

int stop_pool(const Strings& arguments) {
  const std::string name = CommandLine(arguments, "NAME", 1, 1).operands[0];
  check_pool_name(name);
  if (const Call call = call_socket(socket_of(name)); !call.socket && !call.stale_path.empty()) {
    unlink(call.stale_path.c_str());
    throw Error(
        formatted("the pool {} was not running: its controller had died; removed its stale socket", name));
  }
  EventLoop loop;
  const auto pool = join_pool(loop, name);
  pool->send(StopPool{});
  wait_until_closed(loop, *pool);
  return 0;
}

int show_hosts(const Strings& arguments) {
  const Strings named = CommandLine(arguments, "NAME", 0, 1).operands;
  for (const std::string& name : named) check_pool_name(name);
  const Strings pools = named.empty() ? socket_names(kPoolSocket) : named;
  if (pools.empty()) say("you have no pool on this machine");
  for (const std::string& name : pools) {
    try {
      EventLoop loop;
      print(describe(name, ask_pool(loop, *join_pool(loop, name), name, {})));
    } catch (const Error& error) {
      if (!named.empty()) throw;
      say(error.what());
    }
  }
  return 0;
}

}  // namespace plaunch::ctl
