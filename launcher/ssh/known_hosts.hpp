#pragma once

#include "common/values/route.hpp"
#include "launcher/ssh/patterns.hpp"

namespace plaunch {

/// The keys that known_hosts files hold for given hosts. libssh2's own reader is not used: it ignores
/// @revoked, and knows no wildcards or @cert-authority.
class KnownHosts {
 public:
  /// A name that has more gets only one more, which shows that its list is cut short.
  static constexpr size_t kMostKeys = 256;
  /// How often a name may be tried against a hashed line or a pattern.
  static constexpr uint64_t kMostTries = 20'000'000;

  /// Lines that ssh would not understand are passed over, as ssh does.
  void add_file(std::string_view text);

  /// For each of `names`, which are as ssh looks them up: "host" or "[host]:port". Throws Error rather than
  /// make more than `most_tries`.
  std::vector<std::vector<KnownKey>> keys_for(const Strings& names, uint64_t most_tries = kMostTries) const;

  /// A line for a newly accepted key.
  static std::string line_for(const std::string& name, std::string_view blob, bool hashed);

 private:
  struct Hashed {
    std::string salt;
    std::string digest;
    KnownKey key;
  };

  void add_line(std::string_view line);

  PatternIndex index_;
  std::vector<KnownKey> indexed_keys_;
  std::vector<Hashed> hashed_;
};

}  // namespace plaunch
