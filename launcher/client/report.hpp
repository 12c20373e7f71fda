#pragma once

#include "launcher/client/wording.hpp"

namespace plaunch {

/// What is known when plaunch ends; after an early failure that is little.
struct ReportFacts {
  std::optional<int> exit_code = 0;  // empty while the job runs
  std::string error;
  HostNames names;
  protocol::Snapshot run;
  bool is_dry_run = false;
  std::vector<protocol::Attempt> attempts;

  void add_error(std::string_view line) { error.append(error.empty() ? "" : "\n").append(line); }
};

/// The JSON of --report, with a line for each host and rank. plaunch-ctl's has each rank's `pid` too.
std::string report_text(const ReportFacts& facts, bool with_pids = false);

}  // namespace plaunch
