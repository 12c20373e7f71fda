#pragma once

#include <sys/stat.h>

#include <optional>

#include "common/values/text.hpp"

namespace plaunch {

/// The entries of a folder, sorted; none if it cannot be read.
Strings names_in(const std::string& folder);
/// Makes the folder and those above it. Throws Error.
void make_folders(const std::string& path);
/// Removes what it can, and follows no links.
void remove_tree(const std::string& path);
bool is_folder(const std::string& path);
/// Follows links. Empty, with errno set, on failure.
std::optional<struct stat> status_of(const std::string& path);
/// A FIFO, terminal or the like, whose other end may take its time.
bool is_pipe(const std::string& path);
/// Empty if `path` is not a symbolic link that can be read.
std::string link_target(const std::string& path);
std::string base_name(const std::string& path);
std::string folder_of(const std::string& path);

}  // namespace plaunch
