#include <cstdlib>

#include "launcher/ssh/ssh_config_outline.hpp"

using namespace plaunch;

// The input is parted at each \1: the user's file, one that it may include, the system's, and ssh's
// arguments.
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  const auto parts = split({data, size}, '\1');
  const Strings paths{"/h/.ssh/config", "/h/.ssh/a", "/etc/ssh_config"};
  std::vector<SshConfigFile> files;
  Strings arguments;
  for (size_t i = 0; i < parts.size(); ++i) {
    if (i < paths.size()) files.push_back({paths[i], std::string(parts[i])});
    if (i >= paths.size()) arguments.emplace_back(parts[i]);
  }
  SshConfigOutline outline(arguments, files, {"/h"});
  for (const std::string name : {"n1", "N2", "a.b", "10.0.0.1", "::1"}) {
    const auto likeness = outline.of(name);
    const bool is_shared = likeness.signature != "only " + name;
    if (is_shared && (likeness.address.empty() || contains(likeness.address, "%"))) std::abort();
    if (outline.of(name).signature != likeness.signature) std::abort();
  }
  return 0;
}
