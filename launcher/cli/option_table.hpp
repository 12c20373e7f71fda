#pragma once

#include <span>

#include "launcher/cli/options.hpp"

namespace cxxopts {
class KeyValue;
}

namespace plaunch {

/// One use of an option: its value, and where that goes.
struct OptionUse {
  Options& all;
  ProgramOptions& program;
  const Environment& environment;
  const cxxopts::KeyValue& argument;
};

struct OptionSpec {
  enum class Scope : uint8_t { job, program };

  std::string_view group;
  std::string_view name;
  std::string_view aliases;     // separated by blanks
  std::string_view value_name;  // empty for a flag; "K V" for a pair, which may also be written K=V
  std::string_view help;
  void (*apply)(const OptionUse&);
  Scope scope = Scope::job;

  bool is_flag() const { return value_name.empty(); }
  bool is_pair() const { return value_name == "K V"; }
};

struct Setting {
  std::string name;
  std::string value;
  std::string spelling;  // as the user gave it, for errors
};

std::span<const OptionSpec> option_table();
/// By name or alias, without dashes.
const OptionSpec* find_option(std::string_view name);

}  // namespace plaunch
