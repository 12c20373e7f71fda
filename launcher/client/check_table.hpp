#pragma once

#include "launcher/cli/options.hpp"
#include "launcher/client/wording.hpp"

namespace plaunch {

/// What --check makes of the hosts.
struct CheckTable {
  std::string text;
  std::string error;  // what fails it, other than hosts that are down
};

CheckTable describe_check(const std::vector<protocol::HostView>& views, const Hosts& hosts,
                          const Options& options);

}  // namespace plaunch
