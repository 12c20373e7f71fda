#include "launcher/ssh/ssh_settings.hpp"

#include <algorithm>
#include <cstdlib>

#include "orted/start/inner_ssh.hpp"

using namespace plaunch;

// The input is both the output of `ssh -G` and what an inner host's ssh says of itself.
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const SshContext here{{"me", "/h", "/bin/sh"},
                        1,
                        "a.b",
                        {{"A", "x\"y"}, {"B", "1\nInclude /x"}},
                        [](const std::string& path) { return path.size() % 2 == 0; }};
  const SshSettings settings =
      parse_ssh_settings({data, size}, here, [] { return std::string("novel no\n"); });
  if (settings.need.reason.empty() != (settings.need.degree == SshNeed::Degree::none)) std::abort();
  if (settings.need.degree == SshNeed::Degree::only_on_head) return 0;
  // No value may begin a line of its own in an inner host's configuration.
  const Route route{.address = settings.address, .key_alias = settings.key_alias};
  const std::string text = InnerSsh({data, size}).configuration(route, settings.profile, "/k");
  if (std::ranges::count(split(text, '\n'), "Include /x\"") > 0) std::abort();
  return 0;
}
