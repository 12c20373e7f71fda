#pragma once

// A static program cannot load the host's NSS modules. So glibc is kept to the services that it has built
// in, and what only LDAP, SSSD, NIS or mDNS knows is asked of the host's own getent.

#include "common/sys/sockets.hpp"
#include "common/values/route.hpp"

namespace plaunch {

/// Call before any look-up that does not go through this file, as in a library.
void use_only_built_in_name_services();

/// The `hosts` line of an nsswitch.conf.
struct HostServices {
  std::string built_in;  // those that come before the first module, with their actions
  bool has_modules = false;
};
HostServices parse_host_services(std::string_view nsswitch);

/// The lines that getent has for `key`; none if there is no getent. It blocks, and throws Error.
Strings ask_getent(const std::string& database, const std::string& key);

struct Resolution {
  std::vector<SocketAddress> addresses;
  std::string error;  // why there is none
};

/// For an address in digits. It never blocks.
Resolution resolve_digits(const std::string& text, uint16_t port = 0,
                          AddressFamily family = AddressFamily::any);
/// It blocks.
Resolution resolve(const std::string& name, uint16_t port = 0, AddressFamily family = AddressFamily::any);
bool resolves_to_this_machine(const std::string& name);

}  // namespace plaunch
