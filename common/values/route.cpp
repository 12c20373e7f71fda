#include "common/values/route.hpp"

#include <array>

namespace plaunch {

std::vector<Subtree> split_among_children(std::vector<Route> routes, uint32_t radix) {
  std::vector<Subtree> subtrees;
  std::vector<Route> shared;
  for (Route& route : routes) {
    if (route.head_only) {
      subtrees.push_back({std::move(route)});
    } else {
      shared.push_back(std::move(route));
    }
  }
  const size_t children = std::min<size_t>(radix, shared.size());
  auto first = std::make_move_iterator(shared.begin());
  for (size_t child = 0; child < children; ++child) {
    const size_t size = shared.size() / children + (child < shared.size() % children ? 1 : 0);
    const auto end = first + static_cast<ptrdiff_t>(size);
    subtrees.push_back({*first, {first + 1, end}});
    first = end;
  }
  return subtrees;
}

Strings ssh_with_options(const Route& route, const Strings& overrides, const Strings& ssh_arguments) {
  // For ssh the first setting wins. These keep the link clean and free of any forwarding. Below VERBOSE,
  // OpenSSH 10 does not say why a connection ended.
  Strings arguments{"ssh",
                    "-oBatchMode=yes",
                    "-oClearAllForwardings=yes",
                    "-oRemoteCommand=none",
                    "-oPermitLocalCommand=no",
                    "-oLogLevel=VERBOSE"};
  arguments.insert(arguments.end(), overrides.begin(), overrides.end());
  if (!route.written_user.empty()) arguments.insert(arguments.end(), {"-l", route.written_user});
  if (route.written_port != 0) arguments.insert(arguments.end(), {"-p", std::to_string(route.written_port)});
  arguments.insert(arguments.end(), ssh_arguments.begin(), ssh_arguments.end());
  arguments.insert(arguments.end(), {"-T", "-a", "-x"});
  return arguments;
}

std::string key_type_of(std::string_view algorithm) {
  return replaced(replaced(replaced(algorithm, "rsa-sha2-256", "ssh-rsa"), "rsa-sha2-512", "ssh-rsa"),
                  "webauthn-", "");
}

std::string_view name_of(LinkKind kind) {
  constexpr std::array<std::string_view, 4> kNames{"local", "libssh2", "command", "dial"};
  return kNames.at(static_cast<size_t>(kind));
}

std::string_view name_of(Step step) {
  constexpr std::array<std::string_view, 8> kNames{
      "resolving its name", "connecting",          "exchanging keys",      "checking its host key",
      "logging in",         "starting the daemon", "uploading the daemon", "waiting for the daemon's hello"};
  return kNames.at(static_cast<size_t>(step));
}

}  // namespace plaunch
