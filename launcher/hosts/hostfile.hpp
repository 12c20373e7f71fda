#pragma once

#include "launcher/hosts/host_table.hpp"

namespace plaunch {

/// `text` has been through decode_text. Throws Error with the file's name, the line and a suggestion.
HostListing parse_hostfile(std::string_view text, const std::string& file_name);
HostListing read_hostfile(const std::string& path);

}  // namespace plaunch
