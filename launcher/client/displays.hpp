#pragma once

// What the Look options show, as messages for Console::say: a heading, then indented lines.

#include "launcher/client/selection.hpp"
#include "launcher/job/roster.hpp"
#include "launcher/placement/plan.hpp"

namespace plaunch {

std::string describe_allocation(const Selection& selection, const std::vector<Survey>& surveys);
std::string describe_map(const Plan& plan, const Selection& selection, const std::vector<Survey>& surveys);
std::string describe_bindings(const Plan& plan, const Hosts& hosts);
std::string describe_tree(const Roster& roster);
/// The table of --check.
std::string describe_check(const Roster& roster);
/// NAME=VALUE lines, which plaunch-batch reads.
std::string describe_request(const Options& options);

}  // namespace plaunch
