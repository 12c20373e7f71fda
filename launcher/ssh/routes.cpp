#include "launcher/ssh/routes.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

#include "common/sys/folders.hpp"
#include "common/sys/sockets.hpp"
#include "launcher/ssh/known_hosts.hpp"
#include "launcher/ssh/ssh_config_outline.hpp"

namespace plaunch {
namespace {

using Trust = KnownKey::Trust;

std::string known_hosts_name(const Route& route) {
  if (!route.key_alias.empty()) return lowered(route.key_alias);
  return route.port == 22 ? route.address : formatted("[{}]:{}", route.address, route.port);
}

bool has_key(const std::vector<KnownKey>& keys, Trust trust) {
  return std::ranges::count(keys, trust, &KnownKey::trust) > 0;
}

void look_up_in(const Strings& files, const std::vector<Route*>& routes) {
  KnownHosts known;
  for (const std::string& file : files) known.add_file(read_file(file).value_or(""));
  Strings names;
  std::unordered_map<std::string, size_t> positions;
  for (const Route* route : routes) {
    for (const std::string& name : {known_hosts_name(*route), route->address}) {
      if (route->key_alias.empty() || name != route->address || name == known_hosts_name(*route)) {
        if (positions.try_emplace(name, names.size()).second) names.push_back(name);
      }
    }
  }
  const auto keys = known.keys_for(names);
  for (Route* route : routes) {
    route->keys = keys[positions.at(known_hosts_name(*route))];
    if (route->port == 22 || !route->key_alias.empty() || has_key(route->keys, Trust::trusted)) continue;
    // For a host that is new on its port, ssh also accepts the key that it knows without the port.
    for (KnownKey key : keys[positions.at(route->address)]) {
      if (key.trust == Trust::trusted) key.trust = Trust::trusted_without_port;
      route->keys.push_back(std::move(key));
    }
  }
}

}  // namespace

Routes::Routes(const Hosts& hosts, const std::vector<HostId>& wanted, Transport transport,
               SpawnOptions& options, const Note& note) {
  for (const HostId id : wanted) {
    routes_.push_back({.host = id,
                       .name = hosts[id].name,
                       .written_user = hosts[id].user,
                       .written_port = hosts[id].port,
                       .transport = transport});
    if (hosts[id].port != 0 && transport == Transport::remote_shell) {
      throw Error(formatted("{} has a port, which --remote-shell has no way to use", hosts[id].name));
    }
  }
  if (routes_.empty() || transport == Transport::remote_shell || transport == Transport::dial) return;
  resolve_settings(hosts, options);
  look_up_keys();
  for (Route& route : routes_) choose_transport(route, note);
}

void Routes::resolve_settings(const Hosts& hosts, SpawnOptions& options) {
  const Account account = own_account();
  const SshConfigOutline outline(options.ssh_arguments, account.home);
  std::unordered_map<std::string, uint32_t> answered;
  for (Route& route : routes_) {
    const auto likeness = outline.of(route.name);
    const std::string group =
        formatted("{} {} {}", route.written_user, route.written_port, likeness.signature);
    if (const auto found = answered.find(group); found != answered.end()) {
      route.profile = found->second;
      route.address = likeness.address;
    } else {
      route.profile = static_cast<uint32_t>(settings_.size());
      const SshSettings& answer = settings_.emplace_back(ask_ssh(hosts[route.host], options, account));
      route.address = answer.address;
      // An answer is shared only if it confirms our reading of the configuration.
      if (answer.address == likeness.address) answered[group] = route.profile;
      options.profiles.push_back(answer.profile);
      // ssh makes its attempts a second apart; Kubernetes relies on this for pods that resolve late.
      options.retry_for = std::max<Millis>(options.retry_for, answer.connection_attempts * 1s);
    }
    const SshSettings& settings = settings_[route.profile];
    route.port = settings.port;
    route.user = settings.user;
    route.key_alias = settings.key_alias;
  }
}

void Routes::look_up_keys() {
  std::map<Strings, std::vector<Route*>> by_files;
  for (Route& route : routes_) {
    Strings files = settings_[route.profile].user_known_hosts;
    std::ranges::copy(settings_[route.profile].global_known_hosts, std::back_inserter(files));
    by_files[files].push_back(&route);
  }
  for (const auto& [files, routes] : by_files) look_up_in(files, routes);
}

void Routes::choose_transport(Route& route, const Note& note) const {
  const SshSettings& settings = settings_[route.profile];
  std::string reason = settings.needs_system_ssh;
  if (reason.empty() && settings.trusts_loopback && is_loopback(route.address))
    reason = "NoHostAuthenticationForLocalhost is set";
  const bool is_certified = has_key(route.keys, Trust::authority);
  if (reason.empty() && is_certified && !has_key(route.keys, Trust::trusted))
    reason = "libssh2 cannot check a host certificate";
  if (!reason.empty() && route.transport == Transport::libssh2 && (settings.head_only || is_certified)) {
    throw Error(formatted("--ssh libssh2 cannot serve {}: {}; use --ssh auto", route.name, reason));
  }
  if (!reason.empty() && route.transport == Transport::automatic) {
    route.transport = Transport::system_ssh;
    note(route.host, formatted("using system ssh: {}", reason));
  }
  // System ssh adds a new key to known_hosts by itself, which only works on this machine.
  const bool learns_key =
      route.transport == Transport::system_ssh && !is_certified && !has_key(route.keys, Trust::trusted) &&
      settings.profile.policy != HostKeyPolicy::strict && settings.user_known_hosts != Strings{"/dev/null"};
  route.head_only = settings.head_only || learns_key || is_loopback(route.address);
}

std::vector<KeyFile> Routes::key_files() const {
  std::vector<KeyFile> files;
  for (const SshSettings& settings : settings_)
    files.push_back({settings.user_known_hosts.empty() ? "" : settings.user_known_hosts.front(),
                     settings.hash_known_hosts});
  return files;
}

void remember_key(const Route& route, const KeyFile& known_hosts, const std::string& blob) {
  const std::string& path = known_hosts.path;
  if (path.empty()) return;
  const std::string action = formatted("cannot add the host key of {} to {}", route.name, path);
  mkdir(folder_of(path).c_str(), 0700);
  const Descriptor file = checked(open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600), action);
  char last = '\n';
  const off_t size = lseek(file.get(), 0, SEEK_END);
  const bool ends_mid_line = size > 0 && pread(file.get(), &last, 1, size - 1) == 1 && last != '\n';
  errno = write_all(file.get(), (ends_mid_line ? "\n" : "") +
                                    KnownHosts::line_for(known_hosts_name(route), blob, known_hosts.hashed));
  if (errno != 0) throw_errno(action);
}

}  // namespace plaunch
