// Finds each host's keys as ssh would, in three passes over the hosts:
//
// 1. Under CheckHostIP, their names are resolved.
// 2. The names to look up in each known_hosts file are gathered, and each file is then searched once.
// 3. Each route gets the keys of its name or, if it has none, those of its name without the port. Under
//    CheckHostIP, a key that differs from those known for its address is marked as such.

#include "launcher/ssh/key_search.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "common/sys/blocking.hpp"
#include "common/sys/name_service.hpp"
#include "launcher/ssh/in_parallel.hpp"
#include "launcher/ssh/known_hosts.hpp"

namespace plaunch {
namespace {

using Degree = SshNeed::Degree;
using Trust = KnownKey::Trust;
using Keys = std::vector<KnownKey>;

constexpr size_t kLargestFile = size_t{256} << 20;

std::string with_port(const std::string& name, uint16_t port) {
  return port == 22 ? name : formatted("[{}]:{}", name, port);
}

std::string known_hosts_name(const Route& route) {
  return route.key_alias.empty() ? with_port(route.address, route.port) : lowered(route.key_alias);
}

/// For a host that is new on its port, ssh also accepts the key that it knows without the port.
bool is_tried_without_port(const Route& route) { return route.port != 22 && route.key_alias.empty(); }

bool has_key(const Keys& keys, Trust trust) { return std::ranges::count(keys, trust, &KnownKey::trust) > 0; }

Strings files_of(const SshSettings& settings) {
  Strings files = settings.user_known_hosts;
  files.insert(files.end(), settings.global_known_hosts.begin(), settings.global_known_hosts.end());
  return files;
}

/// The addresses whose keys CheckHostIP would compare.
Strings addresses_to_check(KeySearch& search) {
  const Route& route = *search.route;
  const Resolution found = resolve(route.address, 0, search.settings->profile.family);
  if (found.addresses.empty()) {
    search.need.raise(Degree::only_on_head, "CheckHostIP is set, and its address is not known yet");
    return {};
  }
  Strings addresses;
  for (const SocketAddress& address : found.addresses) {
    const std::string text = address.host();
    const std::string name = with_port(text, route.port);
    if (!is_loopback(text) && name != route.address && name != known_hosts_name(route))
      addresses.push_back(text);
  }
  return addresses;
}

/// The names wanted of each file, and then their keys.
class Findings {
 public:
  void want(const SshSettings& settings, const std::string& name) {
    for (const std::string& path : files_of(settings)) {
      File& file = files_[path];
      if (file.positions.try_emplace(name, file.names.size()).second) file.names.push_back(name);
    }
  }

  void search() {
    for (auto& [path, file] : files_) {
      const std::optional<std::string> text = read_file(path, kLargestFile);
      // ssh passes over a file that it may not open. After any other error, a known host would pass for new.
      if (!text && errno != ENOENT && errno != ENOTDIR && errno != EACCES && errno != EISDIR)
        throw_errno(formatted("cannot read the known hosts in {}", path));
      if (!text) continue;
      try {
        if (text->size() > kLargestFile) throw Error("it is larger than the limit of 256 MiB");
        KnownHosts known;
        known.add_file(*text);
        file.keys = known.keys_for(file.names);
      } catch (const Error& error) {
        file.trouble = formatted("cannot search {}: {}", path, error.what());
      }
    }
  }

  /// Of a file that is beyond a limit.
  std::string trouble(const SshSettings& settings) const {
    for (const std::string& path : files_of(settings)) {
      if (!files_.at(path).trouble.empty()) return files_.at(path).trouble;
    }
    return {};
  }

  Keys keys(KeySearch& search, const std::string& name) const {
    Keys keys;
    for (const std::string& path : files_of(*search.settings)) {
      const File& file = files_.at(path);
      if (file.keys.empty()) continue;
      const Keys& more = file.keys[file.positions.at(name)];
      keys.insert(keys.end(), more.begin(), more.end());
    }
    if (keys.size() <= KnownHosts::kMostKeys) return keys;
    search.need.raise(Degree::only_on_head,
                      formatted("known_hosts has more than {} keys for it", KnownHosts::kMostKeys));
    return {};
  }

 private:
  struct File {
    Strings names;
    std::unordered_map<std::string, size_t> positions;
    std::vector<Keys> keys;
    std::string trouble;
  };

  std::map<std::string, File> files_;
};

/// Under CheckHostIP, a key must also be among those known for the address, if any are.
void narrow_to_address(KeySearch& search, const Keys& of_address, Trust kind) {
  if (!has_key(of_address, Trust::trusted)) return;
  for (KnownKey& key : search.route->keys) {
    if (key.trust == kind && std::ranges::count(of_address, KnownKey{Trust::trusted, key.blob}) == 0)
      key.trust = Trust::not_for_address;
  }
}

void fill_in(KeySearch& search, const Strings& addresses, const Findings& findings) {
  Route& route = *search.route;
  const SshProfile& profile = search.settings->profile;
  route.keys = findings.keys(search, known_hosts_name(route));
  const bool is_new = !has_key(route.keys, Trust::trusted);
  if (is_new && is_tried_without_port(route)) {
    for (KnownKey key : findings.keys(search, route.address)) {
      if (key.trust == Trust::trusted) key.trust = Trust::trusted_without_port;
      route.keys.push_back(std::move(key));
    }
  }
  if (is_new) route.new_names.push_back(known_hosts_name(route));
  for (const std::string& address : addresses) {
    const Keys of_address = findings.keys(search, with_port(address, route.port));
    narrow_to_address(search, of_address, is_new ? Trust::trusted_without_port : Trust::trusted);
    if (is_new && is_tried_without_port(route))
      narrow_to_address(search, findings.keys(search, address), Trust::trusted_without_port);
    if (is_new && profile.policy != HostKeyPolicy::strict && has_key(of_address, Trust::trusted))
      search.need.raise(Degree::only_on_head, "CheckHostIP is set, and only its address has a known key");
    if (of_address.empty() && address == addresses.front())
      route.new_names.push_back(with_port(address, route.port));
  }
  if (profile.new_keys != NewKeys::recorded) route.new_names.clear();
}

}  // namespace

void search_known_hosts(std::vector<KeySearch>& searches) {
  std::vector<size_t> checked;
  for (size_t i = 0; i < searches.size(); ++i) {
    if (searches[i].settings->checks_address && searches[i].need.degree < Degree::only_on_head)
      checked.push_back(i);
  }
  std::vector<Strings> addresses(searches.size());
  in_parallel(checked.size(),
              [&](size_t i) { addresses[checked[i]] = addresses_to_check(searches[checked[i]]); });

  // Where the head daemon's ssh serves, it reads the files by itself.
  const auto is_wanted = [](const KeySearch& search) { return search.need.degree < Degree::only_on_head; };
  Findings findings;
  for (size_t i = 0; i < searches.size(); ++i) {
    if (!is_wanted(searches[i])) continue;
    const Route& route = *searches[i].route;
    const SshSettings& settings = *searches[i].settings;
    findings.want(settings, known_hosts_name(route));
    if (is_tried_without_port(route)) findings.want(settings, route.address);
    for (const std::string& address : addresses[i]) {
      findings.want(settings, with_port(address, route.port));
      if (is_tried_without_port(route)) findings.want(settings, address);
    }
  }
  findings.search();
  for (size_t i = 0; i < searches.size(); ++i) {
    if (!is_wanted(searches[i])) continue;
    const std::string trouble = findings.trouble(*searches[i].settings);
    if (trouble.empty()) {
      fill_in(searches[i], addresses[i], findings);
    } else if (searches[i].route->transport == Transport::system_ssh) {
      searches[i].need.raise(Degree::only_on_head, trouble);
    } else {
      throw Error(trouble + "; list the hosts unhashed in a file of their own, or use --ssh system");
    }
  }
}

}  // namespace plaunch
