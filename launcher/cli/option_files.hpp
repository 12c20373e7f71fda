#pragma once

#include "launcher/cli/command_line.hpp"

namespace plaunch {

/// Puts what is in the line's app file, tune files and tools file in their place, adds the dialect's own
/// files of options as defaults, and hands each setting to the other programs that it reaches. It blocks, and
/// throws Error.
void add_option_files(CommandLine& line, const Environment& environment);

/// A line of such a file, without its comment, and with those that a backslash joins to it.
struct FileLine {
  std::string text;
  std::string place;  // "FILE:LINE"
};
std::vector<FileLine> lines_of(std::string_view text, const std::string& path);

/// Whether a file that the user did not name is there for them to read. It blocks.
bool is_there_to_read(const std::string& path);

}  // namespace plaunch
