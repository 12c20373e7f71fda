#include "orted/start/inner_ssh.hpp"

#include <algorithm>
#include <csignal>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>

#include "orted/start/host_key.hpp"

namespace plaunch {
namespace {

/// For ssh the first setting wins, so the host's own files can neither widen the trust nor break the link.
constexpr std::string_view kFixedSettings =
    R"(IgnoreUnknown KnownHostsCommand,RequiredRSASize,StdinNull,SessionType,ForkAfterAuthentication,GSSAPI*,UseKeychain
GlobalKnownHostsFile /dev/null
KnownHostsCommand none
UpdateHostKeys no
VerifyHostKeyDNS no
CheckHostIP no
NoHostAuthenticationForLocalhost no
GSSAPIKeyExchange no
GSSAPIDelegateCredentials no
CanonicalizeHostname no
ControlPath none
StdinNull no
SessionType default
ForkAfterAuthentication no
ConnectTimeout 3
)";
/// These may name keys that only this host has.
constexpr std::string_view kOwnFiles = "Include ~/.ssh/config /etc/ssh/ssh_config\n";

constexpr std::string_view kInquiry = R"(for kind in kex cipher mac key sig key-sig; do ssh -Q $kind; done
ssh -G -T -F /dev/null -oSetEnv=A=%% localhost
printf %s "$1" | ssh -G -T -F /dev/stdin localhost >/dev/null && echo takes own files)";

constexpr size_t kLongestAnswer = size_t{64} * 1024;

std::string in_quotes(std::string_view value) {
  return formatted("\"{}\"", replaced(replaced(value, "\\", "\\\\"), "\"", "\\\""));
}

std::string without_tokens(std::string_view value) { return replaced(value, "%", "%%"); }

}  // namespace

void InnerSshInquiry::ask(HostId host, Callback then) {
  if (!process_) {
    Pipe out = make_pipe();
    ProcessSpec spec = helper_program(
        {"/bin/sh", "-c", std::string(kInquiry), "sh", formatted("{}{}", kFixedSettings, kOwnFiles)});
    spec.stdio = {-1, out.write.get(), -1};
    process_.emplace(reaper_, spec, SIGTERM, [this](const ProcessEnd&) {
      answer_.emplace(output_->text());
      for (const auto& entry : std::exchange(waiting_, {})) entry.second();
    });
    output_.emplace(loop_, std::move(out.read), kLongestAnswer);
  }
  waiting_[host] = std::move(then);
}

InnerSsh::InnerSsh(std::string_view answer) {
  for (const std::string_view line : split(answer, '\n')) {
    if (!contains(line, " ")) algorithms_.emplace(line);
    expands_variables_ |= line == "setenv A=%";
    takes_own_files_ |= line == "takes own files";
  }
}

std::string InnerSsh::those_known(const Strings& algorithms) const {
  Strings known;
  std::ranges::copy_if(algorithms, std::back_inserter(known),
                       [&](const std::string& name) { return algorithms_.contains(name); });
  // With none left, ssh is to refuse the list rather than fall back on its own.
  return joined(known.empty() ? algorithms : known, ",");
}

std::string InnerSsh::configuration(const Route& route, const SshProfile& profile,
                                    const std::string& known_hosts) const {
  std::string text(kFixedSettings);
  const auto set = [&](std::string_view keyword, std::string_view value) {
    if (!value.empty()) text += formatted("{} {}\n", keyword, in_quotes(value));
  };
  set("HostName", without_tokens(route.address));
  set("AddressFamily", profile.family == AddressFamily::any    ? "any"
                       : profile.family == AddressFamily::ipv4 ? "inet"
                                                               : "inet6");
  set("HostKeyAlias", route.key_alias.empty() ? route.address : route.key_alias);
  set("UserKnownHostsFile", known_hosts);
  set("StrictHostKeyChecking", strictness_for(route, profile));
  set("RequiredRSASize", std::to_string(profile.least_rsa_bits));
  set("KexAlgorithms", those_known(profile.key_exchanges));
  set("Ciphers", those_known(profile.ciphers));
  set("MACs", those_known(profile.macs));
  set("HostKeyAlgorithms", those_known(ssh_host_key_order(route, profile)));
  set("CASignatureAlgorithms", those_known(profile.authority_algorithms));
  set("PubkeyAcceptedKeyTypes",
      those_known(profile.user_key_algorithms));  // the name that every release knows
  set("IdentitiesOnly", profile.identities_only ? "yes" : "");
  set("IdentityAgent", without_tokens(profile.agent_socket));
  for (const std::string& file : profile.identity_files) set("IdentityFile", without_tokens(file));
  if (profile.identity_files.empty()) set("IdentityFile", "none");
  for (const std::string& file : profile.certificate_files) set("CertificateFile", without_tokens(file));
  for (const auto& [keyword, value] : profile.login_settings) set(keyword, value);
  Strings variables;
  for (const auto& [name, value] : profile.environment)
    variables.push_back(
        in_quotes(formatted("{}={}", name, expands_variables_ ? without_tokens(value) : value)));
  if (!variables.empty()) text += formatted("SetEnv {}\n", joined(variables, " "));
  if (takes_own_files_) text += kOwnFiles;
  return text;
}

}  // namespace plaunch
