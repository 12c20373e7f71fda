#include "launcher/ssh/ssh_settings.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "launcher/ssh/patterns.hpp"

namespace plaunch {
namespace {

using Degree = SshNeed::Degree;

/// Only system ssh can honour these, and only from the machine that they were written for.
constexpr std::array<std::string_view, 11> kLocalOnly{"ProxyJump",
                                                      "ProxyCommand",
                                                      "ControlPath",
                                                      "KnownHostsCommand",
                                                      "RevokedHostKeys",
                                                      "VerifyHostKeyDNS",
                                                      "BindAddress",
                                                      "BindInterface",
                                                      "PKCS11Provider",
                                                      "GSSAPIKeyExchange",
                                                      "GSSAPIDelegateCredentials"};

/// How system ssh logs in where libssh2 cannot. They are passed on to inner hosts.
constexpr std::array<std::string_view, 6> kLoginSettings{
    "GSSAPIAuthentication", "GSSAPIClientIdentity",    "GSSAPIServerIdentity",
    "GSSAPITrustDns",       "HostbasedAuthentication", "PreferredAuthentications"};

/// Read below, or already applied by `ssh -G` to the address.
constexpr std::string_view kHonoured =
    "addressfamily canonicaldomains canonicalizefallbacklocal canonicalizehostname canonicalizemaxdots "
    "canonicalizepermittedcnames casignaturealgorithms certificatefile checkhostip ciphers "
    "connectionattempts "
    "exitonforwardfailure globalknownhostsfile hashknownhosts host hostkeyalgorithms hostkeyalias hostname "
    "identitiesonly identityagent identityfile ignoreunknown kexalgorithms macs "
    "nohostauthenticationforlocalhost "
    "port pubkeyacceptedalgorithms pubkeyacceptedkeytypes pubkeyauthentication requiredrsasize sendenv "
    "setenv "
    "stricthostkeychecking tag user userknownhostsfile";

/// A link has no prompt, terminal, forwarding or other command, whatever these say.
constexpr std::string_view kOverridden =
    "batchmode challengeresponseauthentication clearallforwardings dynamicforward enableescapecommandline "
    "escapechar forkafterauthentication forwardagent forwardx11 forwardx11timeout forwardx11trusted "
    "gatewayports "
    "kbdinteractiveauthentication kbdinteractivedevices localcommand localforward loglevel logverbose "
    "numberofpasswordprompts obscurekeystroketiming passwordauthentication permitlocalcommand "
    "permitremoteopen "
    "remotecommand remoteforward requesttty sessiontype stdinnull streamlocalbindmask streamlocalbindunlink "
    "tunnel tunneldevice xauthlocation";

/// They change neither where we connect, nor as whom, nor what we trust, unless system ssh serves anyway.
constexpr std::string_view kHarmless =
    "addkeystoagent channeltimeout compression connecttimeout controlmaster controlpersist enablesshkeysign "
    "fingerprinthash gssapikexalgorithms gssapirenewalforcesrekey hostbasedacceptedalgorithms "
    "hostbasedkeytypes "
    "ipqos proxyusefdpass rekeylimit securitykeyprovider serveralivecountmax serveraliveinterval "
    "syslogfacility "
    "tcpkeepalive updatehostkeys versionaddendum visualhostkey warnweakcrypto";

bool is_known_keyword(const std::string& keyword) {
  static const std::set<std::string> kKnown = [] {
    std::set<std::string> known;
    for (const std::string_view list : {kHonoured, kOverridden, kHarmless}) {
      for (const std::string_view name : words(list)) known.emplace(name);
    }
    for (const std::string_view name : kLocalOnly) known.insert(lowered(name));
    for (const std::string_view name : kLoginSettings) known.insert(lowered(name));
    return known;
  }();
  return kKnown.contains(keyword);
}

class Dump {
 public:
  explicit Dump(std::string_view text) {
    for (const std::string_view line : split(text, '\n')) {
      const std::string_view keyword = line.substr(0, line.find(' '));
      if (!line.empty())
        values_[lowered(keyword)].emplace_back(line.substr(std::min(line.size(), keyword.size() + 1)));
    }
  }

  Strings all(const std::string& key) const { return values_.contains(key) ? values_.at(key) : Strings(); }
  std::string one(const std::string& key) const {
    return values_.contains(key) ? values_.at(key).front() : "";
  }
  bool is_on(const std::string& key) const {
    const std::string value = lowered(one(key));
    return !value.empty() && value != "no" && value != "false" && value != "none";
  }
  Strings list(const std::string& key, char separator) const {
    const std::string value = one(key);
    const auto pieces = split(value, separator);
    return value.empty() || lowered(value) == "none" ? Strings() : Strings(pieces.begin(), pieces.end());
  }
  Strings unknown_keywords() const {
    Strings unknown;
    for (const auto& entry : values_) {
      if (!is_known_keyword(entry.first)) unknown.push_back(entry.first);
    }
    return unknown;
  }

 private:
  std::map<std::string, Strings> values_;
};

class SettingsReader {
 public:
  SettingsReader(const Dump& dump, const SshContext& here)
      : dump_(dump),
        here_(here),
        settings_{dump.one("hostname"), to_number<uint16_t>(dump.one("port")).value_or(22), dump.one("user"),
                  dump.one("hostkeyalias")} {}

  SshSettings read() && {
    for (const std::string_view name : kLocalOnly) {
      if (dump_.is_on(lowered(name))) leave_to_ssh(formatted("{} is set", name));
    }
    read_connection();
    read_trust();
    read_identities();
    read_login_methods();
    read_environment();
    return std::move(settings_);
  }

 private:
  void leave_to_ssh(std::string reason) { settings_.need.raise(Degree::only_on_head, std::move(reason)); }

  void read_connection() {
    SshProfile& profile = settings_.profile;
    profile.key_exchanges = dump_.list("kexalgorithms", ',');
    profile.ciphers = dump_.list("ciphers", ',');
    profile.macs = dump_.list("macs", ',');
    if (dump_.one("addressfamily") == "inet") profile.family = AddressFamily::ipv4;
    if (dump_.one("addressfamily") == "inet6") profile.family = AddressFamily::ipv6;
    settings_.connection_attempts = to_number<uint32_t>(dump_.one("connectionattempts")).value_or(1);
    // Only where they are set, since an older ssh does not know them.
    if (dump_.is_on("stdinnull")) profile.overrides.emplace_back("-oStdinNull=no");
    if (dump_.is_on("forkafterauthentication"))
      profile.overrides.emplace_back("-oForkAfterAuthentication=no");
    if (const std::string type = dump_.one("sessiontype"); !type.empty() && type != "default")
      profile.overrides.emplace_back("-oSessionType=default");
  }

  void read_trust() {
    SshProfile& profile = settings_.profile;
    profile.host_key_algorithms = dump_.list("hostkeyalgorithms", ',');
    profile.authority_algorithms = dump_.list("casignaturealgorithms", ',');
    profile.least_rsa_bits = to_number<uint32_t>(dump_.one("requiredrsasize")).value_or(1024);
    const std::string strictness = dump_.one("stricthostkeychecking");
    // ssh turns passwords off for a changed key, and counts that as a forwarding that failed.
    const bool ends_on_change =
        dump_.is_on("exitonforwardfailure") &&
        (dump_.is_on("passwordauthentication") || dump_.is_on("kbdinteractiveauthentication"));
    if (strictness == "accept-new") profile.policy = HostKeyPolicy::accept_new;
    if (strictness == "false")
      profile.policy = ends_on_change ? HostKeyPolicy::accept_new : HostKeyPolicy::accept_any;
    settings_.checks_address = dump_.is_on("checkhostip") && strictness != "false";
    settings_.trusts_loopback = dump_.is_on("nohostauthenticationforlocalhost");
    settings_.hash_known_hosts = dump_.is_on("hashknownhosts");
    settings_.user_known_hosts = known_hosts_paths("UserKnownHostsFile");
    settings_.global_known_hosts = known_hosts_paths("GlobalKnownHostsFile");
    for (std::string& path : settings_.user_known_hosts) path = expand_home(path, here_.account.home);
    if (std::ranges::any_of(settings_.global_known_hosts,
                            [](const std::string& path) { return path.starts_with('~'); }))
      leave_to_ssh("GlobalKnownHostsFile has a ~, which only some releases of ssh expand");
    profile.new_keys = settings_.user_known_hosts.empty()                  ? NewKeys::refused
                       : settings_.user_known_hosts.front() == "/dev/null" ? NewKeys::forgotten
                                                                           : NewKeys::recorded;
  }

  /// ssh prints the paths with blanks between them, and leaves any blank within one bare.
  Strings known_hosts_paths(std::string_view keyword) {
    std::vector<Strings> runs;
    for (const std::string& piece : dump_.list(lowered(keyword), ' ')) {
      if (runs.empty() || piece.starts_with('/') || piece.starts_with("~/")) runs.emplace_back();
      runs.back().push_back(piece);
    }
    Strings paths;
    for (const Strings& run : runs) {
      paths.push_back(joined(run, " "));
      if (run.size() > 1 && (!here_.has_file(paths.back()) || std::ranges::any_of(run, here_.has_file)))
        leave_to_ssh(formatted("{} may name one file or several", keyword));
    }
    return paths;
  }

  std::optional<std::string> token_value(char token) const {
    switch (token) {
      case '%': return "%";
      case 'd': return here_.account.home;
      case 'h': return settings_.address;
      case 'i': return std::to_string(here_.uid);
      case 'L': return here_.host_name.substr(0, here_.host_name.find('.'));
      case 'l': return here_.host_name;
      case 'p': return std::to_string(settings_.port);
      case 'r': return settings_.user;
      case 'u': return here_.account.name;
      case 'k':
        if (!settings_.key_alias.empty()) return settings_.key_alias;
        [[fallthrough]];
      case 'n': return dump_.all("host").empty() ? std::nullopt : std::optional(dump_.one("host"));
      default: return std::nullopt;
    }
  }

  /// The home folder stays as ~, for each daemon to use its own.
  std::string portable(const std::string& path) const {
    return path.starts_with(here_.account.home + "/") ? "~" + path.substr(here_.account.home.size()) : path;
  }

  /// `ssh -G` leaves the tokens and variables in these paths.
  Strings key_paths(std::string_view keyword) {
    Strings paths;
    for (const std::string& written : dump_.all(lowered(keyword))) {
      if (lowered(written) == "none") continue;
      std::string path;
      bool is_understood = !written.starts_with('~') || written.starts_with("~/");
      for (size_t i = 0; i < written.size() && is_understood; ++i) {
        std::optional<std::string> value = written.substr(i, 1);
        if (written[i] == '%') {
          value = token_value(written[++i]);
        } else if (written.compare(i, 2, "${") == 0) {
          const size_t end = std::min(written.find('}', i), written.size());
          const auto variable = here_.environment.find(written.substr(i + 2, end - i - 2));
          const bool is_set = end < written.size() && variable != here_.environment.end();
          value = is_set ? std::optional(variable->second) : std::nullopt;
          i = end;
        }
        is_understood = value.has_value();
        path += value.value_or("");
      }
      if (is_understood && is_writable_in_config(path)) {
        paths.push_back(portable(path));
      } else {
        leave_to_ssh(formatted("only ssh can expand the path in {}", keyword));
      }
    }
    return paths;
  }

  void read_identities() {
    SshProfile& profile = settings_.profile;
    profile.identity_files = key_paths("IdentityFile");
    profile.certificate_files = key_paths("CertificateFile");
    profile.identities_only = dump_.is_on("identitiesonly");
    profile.user_key_algorithms = dump_.list(
        dump_.is_on("pubkeyacceptedkeytypes") ? "pubkeyacceptedkeytypes" : "pubkeyacceptedalgorithms", ',');
    std::string agent = dump_.one("identityagent");
    if (agent == "SSH_AUTH_SOCK" || agent == "$SSH_AUTH_SOCK") return;
    if (agent.starts_with('$')) {
      agent = value_of(here_.environment, agent.substr(1));
      if (agent.empty()) agent = "none";
    }
    if (!is_writable_in_config(agent)) return leave_to_ssh("only ssh can expand the path in IdentityAgent");
    profile.agent_socket = portable(agent);
  }

  void read_login_methods() {
    SshProfile& profile = settings_.profile;
    for (const std::string_view name : kLoginSettings) {
      if (dump_.is_on(lowered(name))) profile.login_settings[std::string(name)] = dump_.one(lowered(name));
    }
    const bool uses_no_keys =
        dump_.one("pubkeyauthentication") == "false" || dump_.one("pubkeyauthentication") == "no";
    if (uses_no_keys) profile.login_settings["PubkeyAuthentication"] = "no";
    const bool prefers_others =
        !dump_.all("preferredauthentications").empty() &&
        std::ranges::count(dump_.list("preferredauthentications", ','), "publickey") == 0;
    if (prefers_others)
      profile.login_settings["PreferredAuthentications"] = dump_.one("preferredauthentications");
    if (uses_no_keys || prefers_others) settings_.need.raise(Degree::only, "logins by key are turned off");
    if (dump_.is_on("hostbasedauthentication"))
      settings_.need.raise(Degree::better, "HostbasedAuthentication is set");
    const bool has_certificate = std::ranges::any_of(profile.identity_files, [&](const std::string& file) {
      return here_.has_file(expand_home(file + "-cert.pub", here_.account.home));
    });
    if (has_certificate || !profile.certificate_files.empty())
      settings_.need.raise(Degree::better, "libssh2 cannot log in with a certificate");
  }

  void read_environment() {
    Environment& sent = settings_.profile.environment;
    for (const std::string& pattern : dump_.all("sendenv")) {
      for (const auto& variable : here_.environment) {
        if (matches_pattern(variable.first, pattern)) sent.insert(variable);
      }
    }
    for (const std::string& entry : dump_.all("setenv")) {
      if (const size_t equals = entry.find('='); equals != std::string::npos)
        sent[entry.substr(0, equals)] = entry.substr(equals + 1);
    }
    for (const auto& [name, value] : sent) {
      if (!is_writable_in_config(name + value))
        leave_to_ssh(formatted("SendEnv or SetEnv has {}, whose value cannot be passed on", name));
    }
  }

  /// An inner daemon gives its ssh a configuration file, which has no way to escape these.
  static bool is_writable_in_config(std::string_view value) {
    return !contains(value, "\n") && !contains(value, "${");
  }

  const Dump& dump_;
  const SshContext& here_;
  SshSettings settings_;
};

}  // namespace

SshSettings parse_ssh_settings(std::string_view dump_text, const SshContext& here,
                               const std::function<std::string()>& bare_dump) {
  const Dump dump(dump_text);
  SshSettings settings = SettingsReader(dump, here).read();
  const Strings unknown = dump.unknown_keywords();
  const Dump bare(unknown.empty() ? "" : bare_dump());
  for (const std::string& keyword : unknown) {
    if (dump.all(keyword) != bare.all(keyword))
      settings.need.raise(Degree::only_on_head, formatted("{} is set, which plaunch does not know", keyword));
  }
  return settings;
}

}  // namespace plaunch
