#pragma once

#include <functional>

#include "orted/probe/host_facts.hpp"

namespace plaunch {

/// One of the job's programs as it will run on this host.
struct ProgramSetup {
  Environment environment;  // before each rank's own variables
  std::string directory;
  std::string path;
  wire::ProgramCheck check;
  std::string address;  // on the job's interface, if it names one

  void start_in(const std::string& folder) { environment["PWD"] = directory = folder; }
};

/// This blocks on a file system that hangs.
std::vector<ProgramSetup> set_up_programs(const wire::JobDescription& job, const HostFacts& facts);

}  // namespace plaunch
