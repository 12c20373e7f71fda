#include "common/sys/name_service.hpp"

#include <netdb.h>
#include <nss.h>

#include <algorithm>
#include <cstring>

#include "common/sys/blocking.hpp"
#include "common/sys/process.hpp"

namespace plaunch {
namespace {

constexpr Millis kGetentLimit = 30s;

const HostServices& host_services() {
  static const HostServices services = [] {
    HostServices found = parse_host_services(read_file("/etc/nsswitch.conf").value_or(""));
    __nss_configure_lookup("hosts", found.built_in.empty() ? "files" : found.built_in.c_str());
    for (const char* database : {"passwd", "group", "services", "protocols"})
      __nss_configure_lookup(database, "files");
    return found;
  }();
  return services;
}

Resolution look_up(const std::string& name, uint16_t port, AddressFamily family, int flags) {
  addrinfo hints{.ai_flags = flags | AI_NUMERICSERV, .ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
  if (family != AddressFamily::any) hints.ai_family = family == AddressFamily::ipv4 ? AF_INET : AF_INET6;
  addrinfo* list = nullptr;
  if (const int error = getaddrinfo(name.c_str(), std::to_string(port).c_str(), &hints, &list); error != 0)
    return {.error = error == EAI_SYSTEM ? error_text(errno) : lowered(gai_strerror(error))};
  Resolution found;
  for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
    SocketAddress& address = found.addresses.emplace_back();
    address.size = entry->ai_addrlen;
    std::memcpy(&address.storage, entry->ai_addr, entry->ai_addrlen);
  }
  freeaddrinfo(list);
  return found;
}

Resolution look_up_by_getent(const std::string& name, uint16_t port, AddressFamily family) {
  Resolution found;
  // "10.0.0.1  STREAM n1", and the same for other kinds of socket
  for (const std::string& line : ask_getent("ahosts", name)) {
    const auto fields = words(line);
    if (fields.size() < 2 || fields[1] != "STREAM") continue;
    std::ranges::copy(resolve_digits(std::string(fields[0]), port, family).addresses,
                      std::back_inserter(found.addresses));
  }
  if (found.addresses.empty()) found.error = lowered(gai_strerror(EAI_NONAME));
  return found;
}

}  // namespace

void use_only_built_in_name_services() { host_services(); }

HostServices parse_host_services(std::string_view nsswitch) {
  std::string_view list = "files dns";
  for (std::string_view line : split(nsswitch, '\n')) {
    line = line.substr(0, line.find('#'));
    const size_t colon = line.find(':');
    if (colon != std::string_view::npos && trimmed(line.substr(0, colon)) == "hosts")
      list = trimmed(line.substr(colon + 1));
  }
  for (std::string_view rest = list; !rest.empty();) {
    const bool is_action = rest.starts_with('[');
    const std::string_view word = rest.substr(
        0, is_action ? std::min(rest.find(']'), rest.size() - 1) + 1 : rest.find_first_of(" \t["));
    if (!is_action && word != "files" && word != "dns")
      return {std::string(trimmed(list.substr(0, list.size() - rest.size()))), true};
    rest = trimmed(rest.substr(word.size()));
  }
  return {std::string(list)};
}

Strings ask_getent(const std::string& database, const std::string& key) {
  ProcessSpec spec = helper_program({"getent", "--", database, key});
  // The system's own comes first, since only it is sure to match the system's modules.
  const auto path = find_program("getent", "/usr/bin:/bin:" + value_of(spec.environment, "PATH"));
  if (!path) return {};
  spec.path = *path;
  const Captured answer = run_captured(std::move(spec), kGetentLimit);
  Strings lines;
  for (const std::string_view line : split(answer.out, '\n')) {
    if (!line.empty()) lines.emplace_back(line);
  }
  return lines;
}

Resolution resolve_digits(const std::string& text, uint16_t port, AddressFamily family) {
  return look_up(text, port, family, AI_NUMERICHOST);
}

Resolution resolve(const std::string& name, uint16_t port, AddressFamily family) {
  const Blocking blocking("the name service, about " + name);
  const HostServices& services = host_services();
  Resolution found = look_up(name, port, family, services.built_in.empty() ? AI_NUMERICHOST : 0);
  if (!found.addresses.empty() || !services.has_modules) return found;
  try {
    return look_up_by_getent(name, port, family);
  } catch (const Error& error) {
    return {.error = error.what()};
  }
}

bool resolves_to_this_machine(const std::string& name) {
  const Resolution found = resolve(name);
  if (found.addresses.empty()) return false;
  const std::string address = found.addresses.front().host();
  return is_loopback(address) || std::ranges::count(own_addresses(), address) > 0;
}

}  // namespace plaunch
