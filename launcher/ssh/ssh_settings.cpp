#include "launcher/ssh/ssh_settings.hpp"

#include <unistd.h>

#include <algorithm>

#include "common/sys/process.hpp"

namespace plaunch {
namespace {

constexpr std::string_view kDefaults = R"(port 22
identityfile ~/.ssh/id_rsa
identityfile ~/.ssh/id_ecdsa
identityfile ~/.ssh/id_ed25519
kexalgorithms curve25519-sha256,ecdh-sha2-nistp256,diffie-hellman-group14-sha256
ciphers aes128-ctr,aes256-ctr,aes128-gcm@openssh.com,chacha20-poly1305@openssh.com
macs hmac-sha2-256,hmac-sha2-256-etm@openssh.com,hmac-sha2-512
hostkeyalgorithms ssh-ed25519,ecdsa-sha2-nistp256,ecdsa-sha2-nistp384,ecdsa-sha2-nistp521,rsa-sha2-512,rsa-sha2-256
pubkeyacceptedalgorithms ssh-ed25519,ecdsa-sha2-nistp256,ecdsa-sha2-nistp384,ecdsa-sha2-nistp521,rsa-sha2-512,rsa-sha2-256
userknownhostsfile ~/.ssh/known_hosts
globalknownhostsfile /etc/ssh/ssh_known_hosts
)";

class Dump {
 public:
  explicit Dump(std::string_view text) {
    for (const std::string_view line : split(text, '\n')) {
      const size_t blank = line.find(' ');
      if (blank != std::string_view::npos)
        values_[lowered(line.substr(0, blank))].emplace_back(line.substr(blank + 1));
    }
  }

  Strings all(const std::string& key) const { return values_.contains(key) ? values_.at(key) : Strings(); }
  std::string one(const std::string& key) const {
    return values_.contains(key) ? values_.at(key).front() : "";
  }
  bool is_on(const std::string& key) const {
    const std::string value = one(key);
    return !value.empty() && value != "no" && value != "false" && value != "none";
  }
  Strings list(const std::string& key, char separator) const {
    const std::string value = one(key);
    const auto pieces = split(value, separator);
    return is_on(key) ? Strings(pieces.begin(), pieces.end()) : Strings();
  }

 private:
  std::map<std::string, Strings> values_;
};

/// Settings that only system ssh can honour, and only from the machine that they were written for.
std::string local_only_feature(const Dump& dump) {
  for (const char* name : {"ProxyJump", "ProxyCommand", "ControlPath", "KnownHostsCommand", "RevokedHostKeys",
                           "VerifyHostKeyDNS", "BindAddress", "BindInterface", "PKCS11Provider",
                           "GSSAPIKeyExchange", "GSSAPIDelegateCredentials"}) {
    if (dump.is_on(lowered(name))) return formatted("{} is set", name);
  }
  // ssh then also refuses a key that differs from the one known for the address.
  if (dump.is_on("checkhostip") && dump.one("stricthostkeychecking") != "false") return "CheckHostIP is set";
  return {};
}

std::string login_feature(const Dump& dump, const SshProfile& profile, const std::string& home) {
  if (dump.is_on("hostbasedauthentication")) return "HostbasedAuthentication is set";
  const bool prefers_others =
      dump.is_on("preferredauthentications") && !contains(dump.one("preferredauthentications"), "publickey");
  if (dump.one("pubkeyauthentication") == "false" || prefers_others) return "logins by key are turned off";
  const bool has_certificate = std::ranges::any_of(profile.identity_files, [&](const std::string& file) {
    return access(expand_home(file + "-cert.pub", home).c_str(), R_OK) == 0;
  });
  return has_certificate || dump.is_on("certificatefile") ? "libssh2 cannot log in with a certificate" : "";
}

SshProfile profile_from(const Dump& dump, const SshSettings& settings, const Account& account) {
  SshProfile profile;
  const auto expanded = [&](std::string path) {
    // The home folder stays as ~, for each daemon to use its own.
    if (path.starts_with(account.home + "/")) path = "~" + path.substr(account.home.size());
    const std::pair<std::string_view, std::string> tokens[] = {{"%d", "~"},
                                                               {"%u", account.name},
                                                               {"%r", settings.user},
                                                               {"%h", settings.address},
                                                               {"%n", dump.one("host")},
                                                               {"%p", std::to_string(settings.port)}};
    for (const auto& [token, value] : tokens) path = replaced(path, token, value);
    return path;
  };
  for (const std::string& file : dump.all("identityfile")) profile.identity_files.push_back(expanded(file));
  profile.identities_only = dump.is_on("identitiesonly");
  const std::string agent = dump.one("identityagent");
  profile.agent_socket = agent.starts_with('$')     ? value_of(own_environment(), agent.substr(1))
                         : agent == "SSH_AUTH_SOCK" ? ""
                                                    : expanded(agent);
  profile.key_exchanges = dump.list("kexalgorithms", ',');
  profile.ciphers = dump.list("ciphers", ',');
  profile.macs = dump.list("macs", ',');
  profile.host_key_algorithms = dump.list("hostkeyalgorithms", ',');
  profile.user_key_algorithms = dump.list(
      dump.is_on("pubkeyacceptedkeytypes") ? "pubkeyacceptedkeytypes" : "pubkeyacceptedalgorithms", ',');
  profile.authority_algorithms = dump.list("casignaturealgorithms", ',');
  profile.least_rsa_bits = to_number<uint32_t>(dump.one("requiredrsasize")).value_or(1024);
  const std::string strictness = dump.one("stricthostkeychecking");
  if (strictness == "accept-new") profile.policy = HostKeyPolicy::accept_new;
  if (strictness == "false") profile.policy = HostKeyPolicy::accept_any;
  if (dump.one("addressfamily") == "inet") profile.family = AddressFamily::ipv4;
  if (dump.one("addressfamily") == "inet6") profile.family = AddressFamily::ipv6;
  return profile;
}

/// ssh prints the paths with blanks between them, and leaves any blank within one bare.
Strings known_hosts_paths(const Dump& dump, const std::string& key, const std::string& home) {
  Strings paths;
  for (const std::string& piece : dump.list(key, ' ')) {
    const std::string path = expand_home(piece, home);
    const bool continues =
        !paths.empty() && !path.starts_with('/') && access(paths.back().c_str(), F_OK) != 0;
    continues ? void(paths.back() += " " + piece) : paths.push_back(path);
  }
  return paths;
}

}  // namespace

SshSettings parse_ssh_settings(std::string_view dump_text, const Account& account) {
  const Dump dump(dump_text);
  SshSettings settings{dump.one("hostname"), to_number<uint16_t>(dump.one("port")).value_or(22),
                       dump.one("user"), dump.one("hostkeyalias")};
  settings.profile = profile_from(dump, settings, account);
  settings.user_known_hosts = known_hosts_paths(dump, "userknownhostsfile", account.home);
  settings.global_known_hosts = known_hosts_paths(dump, "globalknownhostsfile", account.home);
  settings.hash_known_hosts = dump.is_on("hashknownhosts");
  settings.trusts_loopback = dump.is_on("nohostauthenticationforlocalhost");
  settings.connection_attempts = to_number<uint32_t>(dump.one("connectionattempts")).value_or(1);
  settings.needs_system_ssh = local_only_feature(dump);
  settings.head_only = !settings.needs_system_ssh.empty();
  if (!settings.head_only) settings.needs_system_ssh = login_feature(dump, settings.profile, account.home);
  return settings;
}

SshSettings ask_ssh(const Host& host, const SpawnOptions& options, const Account& account) {
  if (!is_executable_file(find_program("ssh", value_of(own_environment(), "PATH")).value_or(""))) {
    if (!options.ssh_arguments.empty()) throw Error("--ssh-args needs ssh, which is not installed");
    const std::string port = host.port != 0 ? formatted("port {}\n", host.port) : "";
    return parse_ssh_settings(formatted("hostname {}\nuser {}\n{}{}", lowered(host.name),
                                        host.user.empty() ? account.name : host.user, port, kDefaults),
                              account);
  }
  Strings arguments{"ssh", "-G"};
  if (!host.user.empty()) arguments.insert(arguments.end(), {"-l", host.user});
  if (host.port != 0) arguments.insert(arguments.end(), {"-p", std::to_string(host.port)});
  arguments.insert(arguments.end(), options.ssh_arguments.begin(), options.ssh_arguments.end());
  arguments.insert(arguments.end(), {"-T", "--", host.name});
  const Captured answer = run_captured(helper_program(arguments), options.launch_timeout);
  if (!answer.succeeded) {
    throw Error(formatted("ssh rejects its configuration or --ssh-args for {}: {}", host.name,
                          trimmed(split(trimmed(answer.err), '\n').front())));
  }
  if (const std::string asked = Dump(answer.out).one("host");
      !asked.empty() && lowered(asked) != lowered(host.name)) {
    throw Error(formatted("--ssh-args has the word '{}', which is not an option of ssh", asked));
  }
  return parse_ssh_settings(answer.out, account);
}

}  // namespace plaunch
