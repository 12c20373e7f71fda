#include "orted/start/ssh_agent.hpp"

namespace plaunch {
namespace {
std::string_view blob_of(const libssh2_agent_publickey* key) {
  return {reinterpret_cast<const char*>(key->blob), key->blob_len};
}
}  // namespace

SshAgent::SshAgent(SshSession& session, const std::string& socket_path)
    : agent_(libssh2_agent_init(session.get())) {
  if (agent_ == nullptr) return;
  libssh2_agent_set_identity_path(agent_, socket_path.c_str());
  if (libssh2_agent_connect(agent_) != 0 || libssh2_agent_list_identities(agent_) != 0) return;
  for (libssh2_agent_publickey* key = nullptr; libssh2_agent_get_identity(agent_, &key, key) == 0;) {
    keys_.push_back(key);
  }
}

SshAgent::~SshAgent() {
  if (agent_ != nullptr) libssh2_agent_free(agent_);
}

Strings SshAgent::public_keys() const {
  Strings blobs;
  for (const auto* key : keys_) blobs.emplace_back(blob_of(key));
  return blobs;
}

int SshAgent::log_in(const std::string& user, std::string_view public_key) {
  for (auto* key : keys_) {
    if (blob_of(key) == public_key) return libssh2_agent_userauth(agent_, user.c_str(), key);
  }
  return LIBSSH2_ERROR_AGENT_PROTOCOL;
}

}  // namespace plaunch
