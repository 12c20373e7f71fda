#pragma once

#include "launcher/job/ledger.hpp"
#include "launcher/job/roster.hpp"

namespace plaunch {

/// What is known when plaunch ends; after an early failure that is little.
struct ReportFacts {
  int exit_code = 0;
  std::string error;
  const Roster* roster = nullptr;
  std::vector<Capacity> capacities;
  const Plan* plan = nullptr;
  const Ledger* ledger = nullptr;  // null in a dry run, which has no results or times
  bool is_dry_run = false;
  bool binding_applied = true;
  double spawn_seconds = 0;
  double run_seconds = 0;
};

/// The JSON of --report, with a line for each host and rank.
std::string report_text(const ReportFacts& facts);

}  // namespace plaunch
