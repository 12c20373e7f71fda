#pragma once

#include "launcher/ssh/ssh_settings.hpp"

namespace plaunch {

/// One host whose keys are wanted.
struct KeySearch {
  Route* route = nullptr;
  const SshSettings* settings = nullptr;
  SshNeed need;  // raised where only ssh can judge its key
};

/// Fills in the routes' keys and new names from known_hosts, reading each file once. Throws Error.
void search_known_hosts(std::vector<KeySearch>& searches);

}  // namespace plaunch
