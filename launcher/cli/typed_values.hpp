#pragma once

// The types that cxxopts converts an option's text to. Its own conversions will not do: they take "0x10",
// refuse "yes", and their errors do not show the right form.

#define CXXOPTS_NO_REGEX  // compiling its patterns would slow every start
#include <cxxopts.hpp>
#include <iterator>

#include "common/values/parse.hpp"
#include "launcher/cli/option_table.hpp"
#include "launcher/cli/option_values.hpp"

namespace plaunch::typed {

/// What `parse` makes of the text. cxxopts finds the operator, which throws Error.
template <auto parse>
struct Value {
  decltype(parse("")) value{};

  friend std::istream& operator>>(std::istream& in, Value& target) {
    target.value = parse(std::string(std::istreambuf_iterator<char>(in), {}));
    return in;
  }
};

template <uint32_t least, uint32_t most>
uint32_t parse_count_within(std::string_view text) {
  return parse_count(text, least, most);
}

template <uint32_t least, uint32_t most = kMostRanks>
using Count = Value<parse_count_within<least, most>>;
using Flag = Value<parse_flag>;
using Duration = Value<parse_duration>;
using PositiveDuration = Value<parse_positive_duration>;
using TimeLimit = Value<parse_time_limit>;
using Size = Value<parse_size>;
using NotEmpty = Value<parse_not_empty>;
using Words = Value<parse_words>;
using CpuBounds = Value<parse_cpu_bounds>;
using MemoryBounds = Value<parse_memory_bounds>;
using SshKind = Value<parse_ssh_kind>;
using ShowsAllGpus = Value<parse_gpu_visibility>;
using FaultTolerance = Value<parse_fault_tolerance>;
using VariableSets = Value<parse_rank_variables>;
using FilePattern = Value<parse_file_pattern>;
using OneRank = Value<parse_rank>;
using RankList = Value<parse_rank_list>;
using StdinReader = Value<parse_stdin_target>;

using Use = const OptionUse&;

template <class Type>
auto as(Use use) {
  return use.argument.as<Type>().value;
}

}  // namespace plaunch::typed
