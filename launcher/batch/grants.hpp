#pragma once

// What the batch systems' readers have in common.

#include <functional>

#include "launcher/hosts/host_names.hpp"
#include "launcher/hosts/host_table.hpp"

namespace plaunch {

/// Hosts in the order of their first mention, with the slots of all their mentions.
class Grants {
 public:
  void add(std::string_view name, uint32_t slots);
  Hosts take() { return table_.take(1).hosts; }

 private:
  RangeBudget budget_;
  HostTable table_;
};

using Fields = std::vector<std::string_view>;

/// Whether the variable is set and not empty.
bool has_value(const Environment& environment, std::string_view variable);
/// Calls `use` with the words of each line of the file that a variable names.
void read_lines(const Environment& environment, std::string_view variable,
                const std::function<void(const Fields&)>& use);
/// From a file that lists a host once for each slot.
Hosts read_slot_lines(const Environment& environment, std::string_view variable);
/// For a system whose slot is a core.
void grant_a_core_per_slot(Hosts& hosts);
/// The number in a variable, if it holds one.
std::optional<uint32_t> number_in(const Environment& environment, std::string_view variable);

/// The path of a batch system's command: on the PATH, or else in `own_folder`. It blocks.
std::optional<std::string> find_command(std::string_view name, const Environment& environment,
                                        const std::string& own_folder = {});
/// What one of its commands printed, or nothing if it failed or took too long.
std::optional<std::string> answer_of(const std::optional<std::string>& command, const Strings& arguments);

}  // namespace plaunch
