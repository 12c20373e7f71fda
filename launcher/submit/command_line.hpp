#pragma once

#include "launcher/batch/batch_system.hpp"

namespace plaunch::submit {

/// plaunch-batch's arguments.
struct CommandLine {
  const BatchSystem* system = nullptr;    // null: whichever is installed
  JobRequest request{.name = "plaunch"};  // without what plaunch's arguments tell
  bool help = false;
  bool wait = false;
  bool print = false;
  Strings submit_arguments;
  Strings plaunch_arguments;
};

/// Throws Error.
CommandLine parse_command_line(const Strings& arguments);
std::string_view usage();

}  // namespace plaunch::submit
