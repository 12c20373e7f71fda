#include "orted/start/identities.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "common/sys/account.hpp"
#include "common/sys/blocking.hpp"
#include "common/sys/crypto.hpp"
#include "common/sys/descriptor.hpp"
#include "common/values/environment.hpp"
#include "orted/start/ed25519_key.hpp"
#include "orted/start/ssh_agent.hpp"
#include "orted/start/ssh_session.hpp"

namespace plaunch {
namespace {

constexpr size_t kLargestKeyFile = size_t{1} << 20;

struct KeyFile {
  std::string path;
  std::string text;  // empty if only the public half is here
  std::string public_key;
  std::string type;
  std::string seed;  // of an Ed25519 key
  bool locked = false;
  std::string problem;
};

void read_openssh_header(KeyFile& key) {
  std::string base64;
  for (const std::string_view line : split(key.text, '\n')) {
    if (!line.starts_with("-----")) base64 += trimmed(line);
  }
  const std::string decoded = from_base64(base64).value_or("");
  std::string_view rest = decoded;
  rest.remove_prefix(std::min(rest.size(), sizeof "openssh-key-v1"));
  key.locked = take_ssh_string(rest) != "none";
  take_ssh_string(rest);                                 // the key derivation
  take_ssh_string(rest);                                 // and its options
  rest.remove_prefix(std::min<size_t>(rest.size(), 4));  // the number of keys
  key.public_key = take_ssh_string(rest).value_or("");
  std::string_view secret = take_ssh_string(rest).value_or("");
  // It starts with one number twice, by which ssh knows that it is whole, or has the right passphrase.
  if (secret.size() < 8 || (!key.locked && secret.substr(0, 4) != secret.substr(4, 4))) {
    key.problem = formatted("{} is damaged: it does not hold a whole key", key.path);
    return;
  }
  secret.remove_prefix(8);
  // The public key once more, and then the seed with the public half.
  if (!key.locked && take_ssh_string(secret) == "ssh-ed25519" && take_ssh_string(secret))
    key.seed = take_ssh_string(secret).value_or("").substr(0, Ed25519Key::kSeedSize);
}

KeyFile read_key_file(const std::string& path) {
  const Blocking blocking(path);
  KeyFile key{path};
  if (auto text = read_file(path, kLargestKeyFile)) {
    key.text = std::move(*text);
  } else if (errno != ENOENT && errno != ENOTDIR) {
    key.problem = formatted("cannot read {}: {}", path, error_text(errno));
  }
  const bool is_private = contains(key.text, "PRIVATE KEY-----");
  if (contains(key.text, "BEGIN OPENSSH PRIVATE KEY")) {
    read_openssh_header(key);
  } else {
    key.locked = is_private && contains(key.text, "ENCRYPTED");
    const std::string line =
        is_private || key.text.empty() ? read_file(path + ".pub", kLargestKeyFile).value_or("") : key.text;
    if (const auto fields = words(line); fields.size() >= 2)
      key.public_key = from_base64(fields[1]).value_or("");
  }
  key.type = contains(key.text, "BEGIN RSA") ? "ssh-rsa" : ssh_key_type(key.public_key);
  // ssh ignores a private key of the user's own that others can read, and leaves another's to its owner.
  struct stat info {};
  if (is_private && stat(path.c_str(), &info) == 0 && info.st_uid == getuid() && (info.st_mode & 0077) != 0)
    key.problem = formatted("{} is ignored, since others may read it: run chmod 600 on it", path);
  if (!is_private || !key.problem.empty()) key.text.clear();
  return key;
}

bool is_permitted(const std::string& type, const SshProfile& profile) {
  return std::ranges::any_of(profile.user_key_algorithms, [&](const std::string& algorithm) {
    return type == algorithm || type == key_type_of(algorithm);
  });
}

bool can_offer(const std::string& type, const SshProfile& profile) {
  if (type == "ssh-rsa") {
    return SshSession::supports_rsa() &&
           std::ranges::any_of(profile.user_key_algorithms, [](const std::string& name) {
             return name == "rsa-sha2-256" || name == "rsa-sha2-512";
           });
  }
  return (type == "ssh-ed25519" || type.starts_with("ecdsa-sha2-")) && !contains(type, "@") &&
         is_permitted(type, profile);
}

std::string agent_socket_of(const SshProfile& profile, const std::string& home) {
  if (profile.agent_socket == "none") return {};
  if (profile.agent_socket.empty()) return value_of(own_environment(), "SSH_AUTH_SOCK");
  return expand_home(profile.agent_socket, home);
}

}  // namespace

Identities find_identities(const SshProfile& profile, Millis agent_patience) {
  const std::string home = own_account().home;
  Identities found{.agent_socket = agent_socket_of(profile, home),
                   .agent_patience = agent_patience,
                   .why_none = "there is no key to log in with"};
  const auto offer = [&](const std::string& type, Identity identity) {
    if (can_offer(type, profile)) {
      found.usable.push_back(std::move(identity));
    } else {
      found.why_none = formatted("libssh2 {} cannot log in with a key of type {}", libssh2_version(0),
                                 type.empty() ? "unknown" : type);
      // A security key wants a touch for each host, so it stays the last resort.
      if ((type.empty() || is_permitted(type, profile)) && !type.starts_with("sk-"))
        found.why_not_all = found.why_none;
    }
  };

  std::vector<KeyFile> files;
  for (const std::string& path : profile.identity_files)
    files.push_back(read_key_file(expand_home(path, home)));
  Strings in_agent;
  try {
    if (!found.agent_socket.empty()) in_agent = agent_public_keys(found.agent_socket, agent_patience);
  } catch (const Error& error) {
    found.advice = formatted("cannot use the agent at {}: {}", found.agent_socket, error.what());
  }

  const auto is_configured = [&](const std::string& key) {
    return std::ranges::count(files, key, &KeyFile::public_key) > 0;
  };
  std::stable_partition(in_agent.begin(), in_agent.end(), is_configured);
  for (const std::string& key : in_agent) {
    if (!profile.identities_only || is_configured(key)) offer(ssh_key_type(key), {key, {}});
  }
  for (KeyFile& file : files) {
    if (!file.problem.empty()) found.advice = file.problem;
    if (file.text.empty() || std::ranges::count(in_agent, file.public_key) > 0) continue;
    if (file.locked) {
      found.advice = formatted("{} is locked with a passphrase: run ssh-add first", file.path);
    } else {
      offer(file.type, {file.public_key, std::move(file.text),
                        file.seed.empty() ? nullptr : std::make_shared<Ed25519Key>(file.seed)});
    }
  }
  return found;
}

}  // namespace plaunch
