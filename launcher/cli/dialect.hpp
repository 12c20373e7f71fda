#pragma once

#include "launcher/cli/option_table.hpp"

namespace plaunch {

/// One program's part of the command line, with its options under their plain long names.
struct Segment {
  std::vector<Setting> settings;
  Strings command;
};

/// Reads mpirun's spellings: one dash or two, aliases, two-value options, and ":" between programs.
/// Throws Error, naming the nearest option for one that we lack, or else `command`'s help.
std::vector<Segment> split_command_line(const Strings& arguments, std::string_view command = "plaunch");

}  // namespace plaunch
