#include "launcher/client/tree_description.hpp"

#include <sys/resource.h>
#include <sys/stat.h>

#include "common/sys/account.hpp"
#include "common/sys/crypto.hpp"
#include "common/sys/folders.hpp"
#include "common/wire/greeting.hpp"
#include "launcher/control/head_daemon.hpp"
#include "launcher/control/named_socket.hpp"

namespace plaunch {

void choose_hosts(Selection& selection, const Options& options, bool all_with_slots) {
  if (!options.look.check && !all_with_slots) {
    for (const HostId host : hosts_that_may_be_needed(selection.request, selection.hosts))
      selection.chosen.push_back({host});
  } else {
    // --check tries even a host that takes no ranks.
    for (size_t host = 0; host < selection.hosts.size(); ++host) {
      if (options.look.check || selection.hosts[host].slots != 0U)
        selection.chosen.push_back({host_at(host)});
    }
  }
  if (selection.chosen.empty() && !options.look.dry_run)
    throw Error(formatted("no host of {} can take a rank: all have slots=0", selection.source));
}

TreeSpec describe_tree_of(const Selection& selection, const Options& options, const Environment& environment,
                          Log& log) {
  TreeSpec tree{.hosts = selection.hosts, .setup = {.is_head = true, .options = options.spawn}};
  SpawnOptions& spawn = tree.setup.options;
  spawn.installed_daemon = installed_daemon_path();
  spawn.report_steps = spawn.report_steps || !options.log_file.empty();
  if (selection.daemon_start.way == DaemonStart::Way::remote_command)
    spawn.remote_shell = selection.daemon_start.command;
  const Transport transport = selection.starts_in_steps()  ? Transport::dial
                              : spawn.remote_shell.empty() ? options.transport
                                                           : Transport::remote_shell;
  std::vector<HostId> remote;
  Hosts in_steps;
  for (const protocol::HostChoice& choice : selection.chosen) {
    const Host& host = selection.hosts[choice.id];
    if (host.is_local) tree.setup.self = choice.id;
    if (!host.is_local) remote.push_back(choice.id);
    if (selection.starts_in_steps()) in_steps.push_back(host);
  }
  const Routes routes(selection.hosts, remote, transport, spawn, [&](HostId host, const std::string& text) {
    log.note(formatted("{}: {}", selection.hosts[host].label, text));
  });
  log.note(formatted("found the routes to {}", counted(remote.size(), "host")));
  tree.routes = routes.all();
  tree.key_files = routes.key_files();
  if (selection.starts_in_steps() && !options.look.dry_run)
    tree.setup.slurm_steps =
        selection.allocation->system->plan_steps(*selection.allocation, in_steps, environment);
  return tree;
}

std::string kept_tree_socket(TreeSpec tree, std::string_view allocation_id) {
  // Each job brings its own declarations of the hosts.
  tree.hosts.clear();
  tree.setup.options.report_steps = false;
  // Keys that the first launch learned must not make the second look different; a revocation must.
  const auto& profiles = tree.setup.options.profiles;
  for (Route& route : tree.routes) {
    route.new_names.clear();
    if (profiles.contains(route.profile) && profiles.at(route.profile).policy != HostKeyPolicy::strict)
      std::erase_if(route.keys, [](const KnownKey& key) { return key.trust != KnownKey::Trust::revoked; });
  }
  const auto daemon = status_of(tree.setup.options.installed_daemon);
  // The head daemon keeps the CPUs, niceness and hard limits of the plaunch that started it.
  std::string inherited = std::to_string(getpriority(PRIO_PROCESS, 0));
  for (int resource = 0; resource < RLIMIT_NLIMITS; ++resource) {
    rlimit limit{};
    if (getrlimit(resource, &limit) == 0) inherited += formatted(" {}", limit.rlim_max);
  }
  const std::string status = read_file("/proc/self/status").value_or("");
  const std::string identity = formatted(
      "{} {} {} {} {} {} {}", wire::source_id(), inherited, daemon ? daemon->st_mtime : 0, own_host_name(),
      allocation_id, value_after(status, "Cpus_allowed:").value_or(""), wire::to_frame(tree));
  return formatted("{}{}", kKeptTreeSocket, to_hex(sha256(identity).substr(0, 12)));
}

}  // namespace plaunch
