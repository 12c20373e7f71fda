#pragma once

#include <optional>
#include <string>

namespace plaunch {

struct Account {
  std::string name;
  std::string home;
  std::string shell;
};

/// This user, from the password database as ssh would take it, else from the environment. Throws Error.
Account own_account();
std::string own_host_name();
/// Replaces a leading "~/" with `home`.
std::string expand_home(const std::string& path, const std::string& home);
bool is_private_folder(const std::string& path);
/// Makes the folder if need be; true if it is then ours alone.
bool make_private_folder(const std::string& path);

}  // namespace plaunch
