#pragma once

// What the Look options show, as messages for Console::say: a heading, then indented lines.

#include "launcher/client/selection.hpp"
#include "launcher/client/wording.hpp"
#include "launcher/placement/plan.hpp"

namespace plaunch {

/// By HostId, for `count` hosts. They point into `hosts`.
std::vector<Survey> surveys_in(const std::vector<protocol::HostView>& hosts, size_t count,
                               bool is_assumed = false);

std::string describe_allocation(const Selection& selection, const std::vector<Survey>& surveys);
std::string describe_map(const Plan& plan, const Selection& selection, const std::vector<Survey>& surveys);
std::string describe_bindings(const Plan& plan, const Hosts& hosts);
std::string describe_tree(const std::vector<protocol::HostView>& hosts, const HostNames& names);
/// NAME=VALUE lines, which plaunch-batch reads.
std::string describe_request(const Options& options);

}  // namespace plaunch
