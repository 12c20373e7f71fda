#pragma once

#include "orted/probe/host_facts.hpp"

namespace plaunch {

/// One of the job's programs as it will run on this host.
struct ProgramSetup {
  Environment environment;  // before each rank's own variables
  std::string directory;
  std::string path;
  wire::ProgramCheck check;
};

std::vector<ProgramSetup> set_up_programs(const wire::Prepare& job, Origin origin);

}  // namespace plaunch
