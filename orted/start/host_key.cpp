#include "orted/start/host_key.hpp"

#include <algorithm>
#include <bit>

#include "common/sys/crypto.hpp"

namespace plaunch {
namespace {

using Kind = AttemptFailure::Kind;
using Trust = KnownKey::Trust;

bool knows_type(const Route& route, std::string_view type) {
  return std::ranges::any_of(route.keys, [&](const KnownKey& key) {
    return key.trust < Trust::authority && ssh_key_type(key.blob) == type;
  });
}

bool is_short_rsa_key(std::string_view blob, uint32_t least_bits) {
  if (take_ssh_string(blob) != "ssh-rsa" || !take_ssh_string(blob)) return false;
  std::string_view modulus = take_ssh_string(blob).value_or("");
  while (modulus.starts_with('\0')) modulus.remove_prefix(1);
  return modulus.empty() ||
         modulus.size() * 8 - static_cast<size_t>(std::countl_zero(static_cast<uint8_t>(modulus[0]))) <
             least_bits;
}

}  // namespace

AttemptFailure unknown_host_key() {
  return {Kind::fatal,
          "its host key is unknown; log in once with ssh to accept it, or use "
          "--ssh-args '-o StrictHostKeyChecking=accept-new'"};
}

AttemptFailure changed_host_key() {
  return {Kind::fatal,
          "its host key has changed; if that is expected, remove the old one with ssh-keygen -R"};
}

AttemptFailure revoked_host_key() { return {Kind::fatal, "its host key is revoked in known_hosts"}; }

HostKeyVerdict judge_host_key(std::string_view blob, const Route& route, const SshProfile& profile) {
  const auto listed = [&](Trust trust) {
    return std::ranges::any_of(route.keys,
                               [&](const KnownKey& key) { return key.trust == trust && key.blob == blob; });
  };
  const auto has_any = [&](Trust trust) {
    return std::ranges::count(route.keys, trust, &KnownKey::trust) > 0;
  };
  if (listed(Trust::revoked)) return {revoked_host_key()};
  if (is_short_rsa_key(blob, profile.least_rsa_bits)) {
    return {AttemptFailure{Kind::fatal, "its RSA host key is shorter than RequiredRSASize"}};
  }
  if (listed(Trust::trusted) || listed(Trust::trusted_without_port)) return {};
  if (has_any(Trust::authority)) {
    return {AttemptFailure{Kind::unsupported, "libssh2 cannot check a host certificate"}};
  }
  if (!has_any(Trust::trusted)) {
    return profile.policy == HostKeyPolicy::strict ? HostKeyVerdict{unknown_host_key()}
                                                   : HostKeyVerdict{{}, true};
  }
  if (profile.policy == HostKeyPolicy::accept_any) return {};
  if (knows_type(route, ssh_key_type(blob))) return {changed_host_key()};
  return {AttemptFailure{Kind::unsupported,
                         "libssh2 was offered no host key of a type that known_hosts has for it"}};
}

Strings host_key_preference(const Route& route, const SshProfile& profile) {
  Strings algorithms = profile.host_key_algorithms;
  std::erase_if(algorithms, [](const std::string& name) { return contains(name, "-cert-"); });
  std::stable_partition(algorithms.begin(), algorithms.end(), [&](const std::string& name) {
    return knows_type(route, name.starts_with("rsa-sha2-") ? "ssh-rsa" : name);
  });
  return algorithms;
}

std::string known_hosts_text(const Route& route) {
  std::string text;
  for (const KnownKey& key : route.keys) {
    if (key.trust >= Trust::authority) text += key.trust == Trust::revoked ? "@revoked " : "@cert-authority ";
    text += formatted("* {}\n", ssh_key_text(key.blob));
  }
  return text;
}

}  // namespace plaunch
