#include "orted/start/ssh_agent.hpp"

#include <endian.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/time.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "common/sys/blocking.hpp"
#include "common/sys/crypto.hpp"
#include "common/sys/sockets.hpp"

namespace plaunch {
namespace {

constexpr char kListKeys = 11;
constexpr char kKeys = 12;
constexpr char kSign = 13;
constexpr char kSignature = 14;
constexpr uint32_t kWithSha256 = 2;
constexpr uint32_t kWithSha512 = 4;
constexpr size_t kLongestAnswer = size_t{256} * 1024;

std::string ssh_number(size_t number) {
  const uint32_t big_endian = htobe32(static_cast<uint32_t>(number));
  return {reinterpret_cast<const char*>(&big_endian), sizeof big_endian};
}

std::string ssh_string(std::string_view bytes) { return ssh_number(bytes.size()).append(bytes); }

std::string receive(const Descriptor& agent, size_t size) {
  std::string bytes(size, '\0');
  const ssize_t got = size == 0 ? 0 : recv(agent.get(), bytes.data(), size, MSG_WAITALL);
  if (got < 0) throw Error(errno == EAGAIN ? "it does not answer" : error_text(errno));
  if (static_cast<size_t>(got) < size) throw Error("it hung up");
  return bytes;
}

std::string ask(const std::string& socket_path, std::string_view request, Millis patience) {
  const Blocking blocking(socket_path);
  const Descriptor agent = connect_to_path(socket_path);
  const timeval limit{patience.count() / 1000, patience.count() % 1000 * 1000};
  if (!agent || fcntl(agent.get(), F_SETFL, 0) != 0 ||
      setsockopt(agent.get(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit) != 0) {
    throw Error(error_text(errno));
  }
  if (const int error = write_all(agent.get(), ssh_string(request)); error != 0)
    throw Error(error_text(error));
  uint32_t size = 0;
  std::memcpy(&size, receive(agent, sizeof size).data(), sizeof size);
  if (be32toh(size) > kLongestAnswer) throw Error("it is not an ssh-agent");
  return receive(agent, be32toh(size));
}

/// For an RSA key, the request names the hash: it follows a session, a type, three names and a flag.
uint32_t flags_for(std::string_view request) {
  take_ssh_string(request);
  request.remove_prefix(std::min<size_t>(request.size(), 1));
  for (int name = 0; name < 3; ++name) take_ssh_string(request);
  request.remove_prefix(std::min<size_t>(request.size(), 1));
  const auto algorithm = take_ssh_string(request);
  if (algorithm == "rsa-sha2-256") return kWithSha256;
  return algorithm == "rsa-sha2-512" ? kWithSha512 : 0;
}

}  // namespace

Strings parse_agent_keys(std::string_view answer) {
  if (!answer.starts_with(kKeys) || answer.size() < 5) throw Error("it does not list its keys");
  answer.remove_prefix(5);  // with the number of keys
  Strings keys;
  for (auto key = take_ssh_string(answer); key && take_ssh_string(answer); key = take_ssh_string(answer))
    keys.emplace_back(*key);
  return keys;
}

std::string parse_agent_signature(std::string_view answer) {
  if (!answer.starts_with(kSignature)) throw Error("it refused to sign");
  answer.remove_prefix(1);
  std::string_view named = take_ssh_string(answer).value_or("");
  take_ssh_string(named);
  const std::string_view signature = take_ssh_string(named).value_or("");
  if (signature.empty()) throw Error("its signature is damaged");
  return std::string(signature);
}

Strings agent_public_keys(const std::string& socket_path, Millis patience) {
  return parse_agent_keys(ask(socket_path, {&kListKeys, 1}, patience));
}

std::string agent_signature(const std::string& socket_path, std::string_view public_key,
                            std::string_view request, Millis patience) {
  const std::string message =
      kSign + ssh_string(public_key) + ssh_string(request) + ssh_number(flags_for(request));
  return parse_agent_signature(ask(socket_path, message, patience));
}

}  // namespace plaunch
