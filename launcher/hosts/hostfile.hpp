#pragma once

#include "launcher/hosts/host_table.hpp"

namespace plaunch {

/// `text` has been through decode_text. Throws Error with the file's name, the line and a suggestion.
HostListing parse_hostfile(std::string_view text, const std::string& file_name, bool keeps_mentions = false);
HostListing read_hostfile(const std::string& path, bool keeps_mentions = false);

}  // namespace plaunch
