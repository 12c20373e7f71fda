#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

#include "common/values/text.hpp"

// How to run eu-stack, gdb and py-spy, and how to read what they print.
namespace plaunch {

/// The commands that can take the stack of a process that runs `program`; the best first.
std::vector<Strings> stack_commands(pid_t pid, std::string_view program);

/// The function names of the first thread, innermost first.
Strings parse_stack(std::string_view output);

/// Why a tool printed no stack, in the same words for ranks that have the same cause.
std::string why_no_stack(std::string_view output, bool is_behind_wrapper);

}  // namespace plaunch
