#include "launcher/ssh/routes.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "common/sys/blocking.hpp"
#include "common/sys/folders.hpp"
#include "common/sys/sockets.hpp"
#include "launcher/ssh/in_parallel.hpp"
#include "launcher/ssh/key_search.hpp"
#include "launcher/ssh/known_hosts.hpp"
#include "launcher/ssh/ssh_program.hpp"

namespace plaunch {
namespace {

using Degree = SshNeed::Degree;
using Trust = KnownKey::Trust;

/// The settings of each route, from as few questions to ssh as is certain.
class Inquiry {
 public:
  Inquiry(const std::vector<Route>& routes, const SpawnOptions& options)
      : routes_(routes), ssh_(options), answers_(routes.size()) {
    SshProgram::Answer first = ssh_.ask(routes.front());
    const auto files = SshProgram::configuration_of(first);
    for (size_t i = 0; files && i < files->size(); ++i)
      lines_ += static_cast<uint64_t>(std::ranges::count((*files)[i].text, '\n'));
    SshConfigOutline outline(options.ssh_arguments, files, ssh_.homes());
    std::unordered_map<std::string, size_t> groups;
    for (size_t i = 0; i < routes.size(); ++i) {
      SshConfigOutline::Likeness& likeness = likenesses_.emplace_back(outline.of(routes[i].name));
      if (routes[i].written_port != 0) likeness.port.reset();
      const std::string group = formatted("{} {} {}", routes[i].written_user, routes[i].written_port,
                                          std::exchange(likeness.signature, {}));
      representatives_.push_back(groups.try_emplace(group, i).first->second);
    }
    keep(0, std::move(first.settings));
    ask_representatives();
    // An answer is shared only if it confirms our reading of the configuration.
    for (size_t i = 0; i < routes.size(); ++i) {
      const SshConfigOutline::Likeness& expected = likenesses_[representatives_[i]];
      const SshSettings& answer = settings_of(i);
      if (answer.address != expected.address || answer.port != expected.port.value_or(answer.port))
        representatives_[i] = i;
    }
    ask_representatives();
  }

  const SshSettings& settings_of(size_t i) const { return *answers_[representatives_[i]]; }

  void apply(size_t i, Route& route) const {
    const SshSettings& settings = settings_of(i);
    const bool is_own = representatives_[i] == i;
    route.address = is_own ? settings.address : likenesses_[i].address;
    route.port = is_own ? settings.port : likenesses_[i].port.value_or(settings.port);
    route.user = settings.user;
    route.key_alias = settings.key_alias;
  }

 private:
  void keep(size_t i, SshSettings settings) {
    settings.profile.keeps_key_order = likenesses_[i].may_order_keys;
    answers_[i] = std::make_unique<SshSettings>(std::move(settings));
  }

  void ask_representatives() {
    std::vector<size_t> due;
    for (size_t i = 0; i < routes_.size(); ++i) {
      if (representatives_[i] == i && !answers_[i]) due.push_back(i);
    }
    if (due.size() * lines_ > Routes::kMostLinesRead) {
      throw Error(
          formatted("the SSH configuration treats {} hosts each in its own way, and ssh would read its {} "
                    "lines for each, which is above the limit of {} lines in all; let the hosts differ only "
                    "in HostName and Port",
                    due.size(), lines_, Routes::kMostLinesRead));
    }
    in_parallel(due.size(), [&](size_t i) { keep(due[i], ssh_.ask(routes_[due[i]]).settings); });
  }

  const std::vector<Route>& routes_;
  SshProgram ssh_;
  uint64_t lines_ = 0;
  // By route.
  std::vector<SshConfigOutline::Likeness> likenesses_;
  std::vector<size_t> representatives_;  // the route about which ssh is asked in its place
  std::vector<std::unique_ptr<SshSettings>> answers_;
};

bool has_key(const Route& route, Trust trust) {
  return std::ranges::count(route.keys, trust, &KnownKey::trust) > 0;
}

/// ssh refuses a host whose certificate a revoked key has signed, even if it knows the host's own key.
bool may_have_revoked_certificate(const Route& route) {
  return std::ranges::any_of(route.keys, [&](const KnownKey& key) {
    return key.trust == Trust::revoked &&
           std::ranges::count(route.keys, KnownKey{Trust::trusted, key.blob}) == 0;
  });
}

void choose_transport(KeySearch& search, const Routes::Note& note) {
  Route& route = *search.route;
  const SshSettings& settings = *search.settings;
  const SshProfile& profile = settings.profile;
  SshNeed& need = search.need;
  if (settings.trusts_loopback && is_loopback(route.address))
    need.raise(Degree::better, "NoHostAuthenticationForLocalhost is set");
  const bool is_certified = has_key(route, Trust::authority);
  const bool is_known = has_key(route, Trust::trusted);
  if (is_certified)
    need.raise(is_known ? Degree::better : Degree::only, "libssh2 cannot check a host certificate");
  if (profile.policy != HostKeyPolicy::accept_any && may_have_revoked_certificate(route))
    need.raise(Degree::better, "libssh2 cannot tell whether a revoked key has certified it");

  if (need.degree >= Degree::only && route.transport == Transport::libssh2)
    throw Error(formatted("--ssh libssh2 cannot serve {}: {}; use --ssh auto", route.name, need.reason));
  if (need.degree > Degree::none && route.transport == Transport::automatic) {
    route.transport = Transport::system_ssh;
    note(route.host, formatted("using system ssh: {}", need.reason));
  }
  // System ssh adds a new key to known_hosts by itself, which only works on this machine.
  const bool learns_key = route.transport == Transport::system_ssh && !is_certified && !is_known &&
                          profile.policy != HostKeyPolicy::strict && profile.new_keys == NewKeys::recorded;
  route.head_only = need.degree == Degree::only_on_head || learns_key || is_loopback(route.address);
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
  if (routes_.empty() || transport == Transport::remote_shell || transport == Transport::dial ||
      transport == Transport::batch_command)
    return;

  const Inquiry inquiry(routes_, options);
  std::map<std::pair<SshProfile, KeyFile>, uint32_t> numbers;
  std::unordered_map<const SshSettings*, uint32_t> numbered;
  std::vector<KeySearch> searches;
  for (size_t i = 0; i < routes_.size(); ++i) {
    const SshSettings& settings = inquiry.settings_of(i);
    if (!numbered.contains(&settings)) {
      const KeyFile file{settings.user_known_hosts.empty() ? "" : settings.user_known_hosts.front(),
                         settings.hash_known_hosts};
      const auto [entry, is_new] = numbers.try_emplace({settings.profile, file}, numbers.size());
      numbered[&settings] = entry->second;
      options.profiles[entry->second] = settings.profile;
      if (is_new) key_files_.push_back(file);
      // ssh makes its attempts a second apart; Kubernetes relies on this for pods that resolve late.
      options.retry_for = std::max<Millis>(options.retry_for, settings.connection_attempts * 1s);
    }
    routes_[i].profile = numbered[&settings];
    inquiry.apply(i, routes_[i]);
    searches.push_back({&routes_[i], &settings, settings.need});
  }
  search_known_hosts(searches);
  for (KeySearch& search : searches) choose_transport(search, note);
}

void remember_key(const Route& route, const KeyFile& known_hosts, const std::string& blob) {
  const std::string& path = known_hosts.path;
  if (route.new_names.empty()) return;
  const Blocking blocking(path);
  const std::string action = formatted("cannot add the host key of {} to {}", route.name, path);
  if (folder_of(path).ends_with("/.ssh") && mkdir(folder_of(path).c_str(), 0700) != 0 && errno != EEXIST)
    throw_errno(action);
  Descriptor file = checked(open(path.c_str(), O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600), action);
  struct stat info {};
  char last = '\n';
  if (fstat(file.get(), &info) != 0 ||
      (info.st_size > 0 && pread(file.get(), &last, 1, info.st_size - 1) < 0))
    throw_errno(action);
  std::string text = last == '\n' ? "" : "\n";
  for (const std::string& name : route.new_names)
    text += KnownHosts::line_for(name, blob, known_hosts.hashed);
  errno = write_all(file.get(), text);
  // NFS reports a full disk only on closing.
  if (errno != 0 || close(file.release()) != 0) throw_errno(action);
}

}  // namespace plaunch
