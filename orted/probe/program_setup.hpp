#pragma once

#include <functional>

#include "orted/probe/host_facts.hpp"

namespace plaunch {

/// One of the job's programs as it will run on this host.
struct ProgramSetup {
  Environment environment;  // before each rank's own variables
  std::string directory;
  std::string path;
  std::string own_name;  // its argv[0]
  wire::ProgramCheck check;
  std::string address;  // on the job's interface, if it names one

  void start_in(const std::string& folder) { environment["PWD"] = directory = folder; }
};

/// With this host's home in place of a leading ~. `home` is the login's $HOME.
std::string in_home(const std::string& path, const std::string& home);

/// This blocks on a file system that hangs.
std::vector<ProgramSetup> set_up_programs(const wire::JobDescription& job, const HostFacts& facts);

}  // namespace plaunch
