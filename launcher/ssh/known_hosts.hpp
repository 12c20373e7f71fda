#pragma once

#include <unordered_map>

#include "common/values/route.hpp"

namespace plaunch {

/// OpenSSH's patterns: * and ?, and ! to exclude. True if one matches and none excludes.
bool matches_patterns(std::string_view name, const std::vector<std::string_view>& patterns);

/// The keys that known_hosts files hold for given hosts. libssh2's own reader is not used: it ignores
/// @revoked, and knows no wildcards or @cert-authority.
class KnownHosts {
 public:
  /// Lines that ssh would not understand are passed over, as ssh does.
  void add_file(std::string_view text);

  /// For each of `names`, which are as ssh looks them up: "host" or "[host]:port".
  std::vector<std::vector<KnownKey>> keys_for(const Strings& names) const;

  /// A line for a newly accepted key.
  static std::string line_for(const std::string& name, std::string_view blob, bool hashed);

 private:
  struct Patterned {
    std::string patterns;
    KnownKey key;
  };
  struct Hashed {
    std::string salt;
    std::string digest;
    KnownKey key;
  };

  void add_line(std::string_view line);

  std::unordered_multimap<std::string, KnownKey> plain_;
  std::vector<Patterned> patterned_;
  std::vector<Hashed> hashed_;
};

}  // namespace plaunch
