#pragma once

#include <functional>

#include "launcher/ssh/ssh_settings.hpp"

namespace plaunch {

/// Where a key that is new goes.
struct KeyFile {
  std::string path;  // empty: nowhere
  bool hashed = false;
};

/// Adds a key that the user's policy accepted to known_hosts. Throws Error.
void remember_key(const Route& route, const KeyFile& known_hosts, const std::string& blob);

/// How each host is reached, decided once on the launching machine.
class Routes {
 public:
  using Note = std::function<void(HostId, const std::string&)>;

  /// Routes for `wanted`, which does not have this machine. Adds the profiles to `options`. Throws Error.
  Routes(const Hosts& hosts, const std::vector<HostId>& wanted, Transport transport, SpawnOptions& options,
         const Note& note);

  const std::vector<Route>& all() const { return routes_; }
  /// By Route::profile.
  std::vector<KeyFile> key_files() const;

 private:
  void resolve_settings(const Hosts& hosts, SpawnOptions& options);
  void look_up_keys();
  void choose_transport(Route& route, const Note& note) const;

  std::vector<Route> routes_;
  std::vector<SshSettings> settings_;  // by Route::profile
};

}  // namespace plaunch
