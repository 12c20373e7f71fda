#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <array>
#include <functional>

#include "common/sys/descriptor.hpp"
#include "common/values/environment.hpp"

namespace plaunch {

/// A process starts in a session of its own, with default signals and only these three descriptors.
struct ProcessSpec {
  std::string path;  // without a slash, it is looked for on the PATH of `environment`
  Strings arguments;
  Environment environment;
  std::array<int, 3> stdio{-1, -1, -1};  // -1 is /dev/null
  std::string directory;
  std::vector<uint32_t> cpus;
  bool cpus_required = false;
  std::vector<std::pair<int, rlim_t>> soft_limits;
  std::optional<mode_t> umask;
  bool owns_terminal = false;  // its stdin becomes its controlling terminal
  bool dies_with_parent = false;
  bool traceable = false;  // by our other children, which Yama would otherwise forbid
};

/// Blocks until the program runs. Throws Error, with status 126 or 127 where the program is at fault.
pid_t start_process(const ProcessSpec& spec);

/// Looks for `name` as a shell would. Returns the path or, failing that, one that exists but cannot be run.
std::optional<std::string> find_program(const std::string& name, std::string_view search_path,
                                        const std::string& directory = ".");
/// Where a shell would look for `name`, in order.
Strings places_of(const std::string& name, std::string_view search_path);
bool is_executable_file(const std::string& path);

/// A helper program, with this process's environment and so its PATH.
ProcessSpec helper_program(Strings arguments);

struct Captured {
  bool succeeded = false;
  std::string out;
  std::string err;
};

/// Runs a helper to its end. Throws Error if it cannot start or outlasts `limit`.
Captured run_captured(ProcessSpec spec, Millis limit);

/// "exited with status 3", "was killed by SIGKILL".
std::string wait_status_text(int status);
std::string own_executable_path();

}  // namespace plaunch
