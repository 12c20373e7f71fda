#pragma once

#include <memory>
#include <optional>
#include <string>

namespace plaunch {

std::string random_bytes(size_t count);
std::string to_hex(std::string_view bytes);
std::string to_base64(std::string_view bytes);
std::optional<std::string> from_base64(std::string_view text);
std::string sha256(std::string_view bytes);

/// The same for bytes that come in pieces.
class Sha256 {
 public:
  Sha256();
  void add(std::string_view bytes);
  std::string finish();

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// Takes one length-prefixed string off the front of SSH wire data.
std::optional<std::string_view> take_ssh_string(std::string_view& data);
/// "ssh-ed25519" for a public key in SSH's wire form; empty if it is not one.
std::string ssh_key_type(std::string_view blob);
/// "ssh-ed25519 AAAA...", as in known_hosts.
std::string ssh_key_text(std::string_view blob);

}  // namespace plaunch
