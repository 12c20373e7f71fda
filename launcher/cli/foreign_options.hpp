#pragma once

#include <optional>
#include <string>

namespace plaunch {

/// For an option of srun or torchrun that we lack: whose it is, and what comes nearest.
std::optional<std::string> advice_for_foreign_option(std::string_view name);

}  // namespace plaunch
