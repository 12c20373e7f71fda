#include "orted/start/host_key.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>

#include "common/sys/crypto.hpp"
#include "orted/start/ssh_session.hpp"

namespace plaunch {
namespace {

using Kind = AttemptFailure::Kind;
using Trust = KnownKey::Trust;

constexpr std::string_view kCertificate = "-cert-v01@openssh.com";

bool has_any(const Route& route, Trust trust) {
  return std::ranges::count(route.keys, trust, &KnownKey::trust) > 0;
}

/// Under its name and port, as ssh looks when it chooses an algorithm.
bool knows_type(const Route& route, std::string_view algorithm) {
  std::string type = key_type_of(algorithm);
  if (type.ends_with(kCertificate))
    type = replaced(type, kCertificate, type.starts_with("sk-") ? "@openssh.com" : "");
  return std::ranges::any_of(route.keys, [&](const KnownKey& key) {
    return (key.trust == Trust::trusted || key.trust == Trust::not_for_address) &&
           ssh_key_type(key.blob) == type;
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

AttemptFailure unrecordable_host_key() {
  return {Kind::fatal, "its host key is unknown, and under UserKnownHostsFile none no new key is accepted"};
}

AttemptFailure other_key_for_address() {
  return {Kind::fatal, "its host key differs from the one known for its address, and CheckHostIP is set"};
}

HostKeyVerdict judge_host_key(std::string_view blob, const Route& route, const SshProfile& profile) {
  const auto listed = [&](Trust trust) {
    return std::ranges::any_of(route.keys,
                               [&](const KnownKey& key) { return key.trust == trust && key.blob == blob; });
  };
  if (listed(Trust::revoked)) return {revoked_host_key()};
  if (is_short_rsa_key(blob, profile.least_rsa_bits)) {
    return {AttemptFailure{Kind::fatal, "its RSA host key is shorter than RequiredRSASize"}};
  }
  if (listed(Trust::trusted)) return {{}, !route.new_names.empty()};
  if (listed(Trust::trusted_without_port)) return {};
  // Which of several addresses counts is for ssh to find out.
  if (listed(Trust::not_for_address))
    return {AttemptFailure{Kind::unsupported, other_key_for_address().cause}};
  if (has_any(route, Trust::authority)) {
    return {AttemptFailure{Kind::unsupported, "libssh2 cannot check a host certificate"}};
  }
  if (!has_any(route, Trust::trusted) && !has_any(route, Trust::not_for_address)) {
    if (profile.policy == HostKeyPolicy::strict) return {unknown_host_key()};
    if (profile.new_keys == NewKeys::refused) return {unrecordable_host_key()};
    return {{}, true};
  }
  if (profile.policy == HostKeyPolicy::accept_any) return {};
  if (knows_type(route, ssh_key_type(blob))) return {changed_host_key()};
  return {AttemptFailure{Kind::unsupported,
                         "libssh2 was offered no host key of a type that known_hosts has for it"}};
}

Strings ssh_host_key_order(const Route& route, const SshProfile& profile) {
  Strings algorithms = profile.host_key_algorithms;
  if (profile.keeps_key_order || algorithms.empty() || knows_type(route, algorithms.front()))
    return algorithms;
  std::stable_partition(algorithms.begin(), algorithms.end(), [&](const std::string& name) {
    return knows_type(route, name) || (name.ends_with(kCertificate) && has_any(route, Trust::authority));
  });
  return algorithms;
}

Strings host_key_preference(const Route& route, const SshProfile& profile) {
  Strings algorithms = ssh_host_key_order(route, profile);
  std::erase_if(algorithms, [](const std::string& name) {
    return name.ends_with(kCertificate) || contains(name, "sk-");
  });
  // Past one that libssh2 lacks, the host might show us another key than it shows ssh.
  const auto is_lacking = [](const std::string& name) {
    if (name.starts_with("rsa-sha2-")) return !SshSession::supports_rsa();
    return name != "ssh-ed25519" && name != "ssh-rsa" && !name.starts_with("ecdsa-sha2-nistp");
  };
  algorithms.erase(std::ranges::find_if(algorithms, is_lacking), algorithms.end());
  return algorithms;
}

std::string known_hosts_text(const Route& route) {
  std::string text;
  for (const KnownKey& key : route.keys) {
    if (key.trust == Trust::not_for_address) continue;
    if (key.trust == Trust::revoked) text += "@revoked ";
    if (key.trust == Trust::authority) text += "@cert-authority ";
    text += formatted("* {}\n", ssh_key_text(key.blob));
  }
  return text;
}

std::string_view strictness_for(const Route& route, const SshProfile& profile) {
  const bool takes_new_keys = profile.new_keys != NewKeys::refused;
  if (profile.policy == HostKeyPolicy::accept_any && (takes_new_keys || has_any(route, Trust::trusted)))
    return "no";
  // A key that is to be recorded is left to the head daemon.
  const bool is_forgotten = profile.new_keys == NewKeys::forgotten && route.keys.empty();
  return profile.policy == HostKeyPolicy::accept_new && is_forgotten ? "accept-new" : "yes";
}

}  // namespace plaunch
