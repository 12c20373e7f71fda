#include "launcher/client/tree_description.hpp"

#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>

#include "common/sys/account.hpp"
#include "common/sys/crypto.hpp"
#include "common/sys/folders.hpp"
#include "common/wire/greeting.hpp"
#include "launcher/control/head_daemon.hpp"
#include "launcher/control/named_socket.hpp"

namespace plaunch {
namespace {

using Tell = std::function<void(const std::string&)>;

void add_routes(TreeSpec& tree, const std::vector<HostId>& remote, Transport transport,
                const Routes::Note& note) {
  const Routes routes(tree.hosts, remote, transport, tree.setup.options, note);
  tree.routes = routes.all();
  tree.key_files = routes.key_files();
}

/// By the batch system's remote command, each with the route by SSH to fall back on.
void add_batch_routes(TreeSpec& tree, const std::vector<HostId>& remote, const DaemonStart& start,
                      const Tell& tell) {
  const std::string name = base_name(start.details.remote_command.front());
  const auto needs_ssh = [&](HostId id) {
    const Host& host = tree.hosts[id];
    return host.port != 0 || (!host.user.empty() && host.user != own_account().name);
  };
  const Routes::Note unsaid = [](HostId, const std::string&) {};
  if (!remote.empty()) tell(formatted("daemons start inside the job, by {}", name));
  try {
    add_routes(tree, remote, Transport::automatic, unsaid);
  } catch (const Error& error) {
    if (std::ranges::any_of(remote, needs_ssh)) throw;
    tell(formatted("SSH cannot stand in for {}: {}", name, error.what()));
    add_routes(tree, remote, Transport::batch_command, unsaid);
  }
  for (Route& route : tree.routes) {
    if (needs_ssh(route.host)) {
      tell(formatted("{}: using SSH, since {} takes no user or port", tree.hosts[route.host].label, name));
      continue;
    }
    route.tries_batch_command = route.transport != Transport::batch_command;
    route.head_only = route.head_only || start.only_from_this_host;
  }
}

TreeSpec describe_tree(const Selection& selection, const Options& options, const Environment& environment,
                       const Tell& tell) {
  TreeSpec tree{.hosts = selection.hosts, .setup = {.is_head = true, .options = options.spawn}};
  SpawnOptions& spawn = tree.setup.options;
  spawn.installed_daemon = installed_daemon_path();
  spawn.report_steps = spawn.report_steps || !options.log_file.empty();
  spawn.batch = selection.daemon_start.details;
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
  if (!remote.empty() && !selection.daemon_start.why_ssh.empty())
    tell("daemons start by SSH, since " + selection.daemon_start.why_ssh);
  if (selection.daemon_start.way == DaemonStart::Way::remote_command) {
    add_batch_routes(tree, remote, selection.daemon_start, tell);
  } else {
    add_routes(tree, remote, transport, [&](HostId host, const std::string& text) {
      tell(formatted("{}: {}", selection.hosts[host].label, text));
    });
  }
  tell(formatted("found the routes to {}", counted(remote.size(), "host")));
  if (selection.starts_in_steps() && !options.look.dry_run)
    tree.setup.slurm_steps = selection.allocation->system->plan_steps(in_steps, environment);
  return tree;
}

}  // namespace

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
  return describe_tree(selection, options, environment, [&](const std::string& text) { log.note(text); });
}

HostDescriber describer_of_other_hosts(const Selection& selection, const Options& options,
                                       const Environment& environment) {
  return [&](const std::vector<HostId>& hosts) {
    Selection others = selection;
    others.chosen.clear();
    for (const HostId host : hosts) others.chosen.push_back({host});
    return [others = std::move(others), options, environment] {
      return describe_tree(others, options, environment, [](const std::string&) {});
    };
  };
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
