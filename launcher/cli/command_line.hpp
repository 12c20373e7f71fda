#pragma once

#include "launcher/cli/dialect.hpp"

namespace plaunch {

/// One program's part of the command line, with its options under their plain long names.
struct Segment {
  Settings settings;
  Strings command;
};

struct CommandLine {
  Dialect dialect = Dialect::plaunch;
  std::vector<Segment> segments;
  Settings defaults;  // from files of options, which the segments' win over
  Strings files_read;
};

/// Reads mpirun's spellings: one dash or two, aliases, two-value options, and ":" between programs. It starts
/// in `dialect`, and again in another if the line names one. Throws Error, naming the nearest option for one
/// that we lack, or else `command`'s help.
CommandLine split_command_line(const Strings& arguments, Dialect dialect,
                               std::string_view command = "plaunch");

}  // namespace plaunch
