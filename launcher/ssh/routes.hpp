#pragma once

#include <functional>

#include "launcher/hosts/host.hpp"

namespace plaunch {

/// Where a key that is new goes.
struct KeyFile {
  std::string path;  // empty: nowhere
  bool hashed = false;

  auto operator<=>(const KeyFile&) const = default;
};

/// Adds a key that the user's policy accepted to known_hosts, under the route's new names. Throws Error.
void remember_key(const Route& route, const KeyFile& known_hosts, const std::string& blob);

/// How each host is reached, decided once on the launching machine.
class Routes {
 public:
  using Note = std::function<void(HostId, const std::string&)>;

  /// Each `ssh -G` reads the whole configuration. This bounds the lines of them all.
  static constexpr uint64_t kMostLinesRead = 50'000'000;

  /// Routes for `wanted`, which does not have this machine. Adds the profiles to `options`. Throws Error.
  Routes(const Hosts& hosts, const std::vector<HostId>& wanted, Transport transport, SpawnOptions& options,
         const Note& note);

  const std::vector<Route>& all() const { return routes_; }
  /// By Route::profile.
  const std::vector<KeyFile>& key_files() const { return key_files_; }

 private:
  std::vector<Route> routes_;
  std::vector<KeyFile> key_files_;
};

}  // namespace plaunch
