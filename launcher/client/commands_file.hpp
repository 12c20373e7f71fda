#pragma once

#include <string>

#include "common/values/text.hpp"

namespace plaunch {

/// What --commands reads.
struct CommandsFile {
  Strings shell;  // with its arguments, which "-c" and a command follow
  Strings commands;
  Strings warnings;
};

/// `shell`, if given, wins over a #! first line. `name` is for messages. Throws Error.
CommandsFile parse_commands(std::string_view text, const std::string& name, Strings shell);

}  // namespace plaunch
