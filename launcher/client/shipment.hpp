#pragma once

#include "common/files/file_filter.hpp"
#include "launcher/cli/options.hpp"

namespace plaunch {

/// What --ship copies.
struct Shipment {
  std::string folder;  // without links
  std::string name;    // of its copy in kWorkFolder
  FileFilter filter;
};

/// Empty without --ship. It blocks. Throws Error.
std::optional<Shipment> describe_shipment(const FileOptions& options, const Environment& environment);

}  // namespace plaunch
