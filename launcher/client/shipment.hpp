#pragma once

#include "common/files/file_filter.hpp"
#include "launcher/cli/options.hpp"

namespace plaunch {

/// What --ship copies.
struct Shipment {
  std::string folder;  // without links
  std::string name;    // of its copy in kWorkFolder
  FileFilter filter;
  int64_t submitted = 0;  // nanoseconds since 1970
};

/// Empty without --ship. It blocks. Throws Error.
std::optional<Shipment> describe_shipment(const Options& job, const Environment& environment);

}  // namespace plaunch
