#pragma once

#include <map>

#include "common/values/text.hpp"

namespace plaunch::ctl {

/// One command's words, as cxxopts reads them.
struct CommandLine {
  struct Option {
    std::string names;  // as "f,follow"
    bool takes_value = false;
  };

  /// `operand` is "JOB" or "NAME", for errors. Throws Error unless there are from `least` to `most` of them.
  CommandLine(const Strings& arguments, std::string_view operand, size_t least, size_t most,
              const std::vector<Option>& known = {});

  Strings operands;
  std::map<std::string, std::string> options;  // those given, by long name
};

/// One of plaunch-ctl's own messages, on stderr.
void say(std::string_view text);

}  // namespace plaunch::ctl
