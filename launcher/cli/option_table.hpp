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

/// What a command line is for. Each is a bit, so that an option can suit several.
enum Purpose : uint8_t { kPlainJob = 1, kJobInPool = 2, kPoolStart = 4 };
constexpr uint8_t kAnyJob = kPlainJob | kJobInPool;

struct OptionSpec {
  /// The programs of a job cannot differ in an option of the `job`, but can each add to a `list`.
  enum class Scope : uint8_t { job, program, list };

  std::string_view group;  // empty for an inner option
  std::string_view name;
  std::string_view aliases;     // separated by blanks
  std::string_view value_name;  // empty for a flag; "K V" for a pair, which may also be written K=V
  std::string_view help;
  void (*apply)(const OptionUse&);
  Scope scope = Scope::job;
  uint8_t purposes = kAnyJob;

  bool suits(uint8_t purpose) const { return (purposes & purpose) != 0; }
  bool is_flag() const { return value_name.empty(); }
  bool is_inner() const { return group.empty(); }
};

struct Setting {
  /// Whether a program's option is also for the other programs.
  enum class Reach : uint8_t { own, all };

  std::string name;
  std::string value;
  std::string spelling;   // as the user gave it, for errors
  std::string warning{};  // given only if the setting is used
  Reach reach = Reach::own;
};

std::span<const OptionSpec> option_table();
/// Options that only other launchers' spellings lead to.
std::span<const OptionSpec> inner_option_table();
/// By name or alias, without dashes. It may be an inner one.
const OptionSpec* find_option(std::string_view name);

}  // namespace plaunch
