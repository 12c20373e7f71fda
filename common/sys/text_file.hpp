#pragma once

#include "common/values/text.hpp"

namespace plaunch {

std::string with_plain_line_ends(std::string_view text);

/// Text as editors save it, made plain: UTF-8, with \n line ends and no byte order mark.
/// Throws Error if it is not text.
std::string decode_text(std::string_view bytes);

/// Reads a file or pipe of at most 64 MiB through decode_text. `role` names it in errors: "the hostfile".
std::string read_text_file(const std::string& path, std::string_view role);

}  // namespace plaunch
