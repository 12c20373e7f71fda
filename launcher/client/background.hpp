#pragma once

#include <string_view>

namespace plaunch {

/// The one argument of a plaunch that is to be the controller of a pool or a kept tree.
constexpr std::string_view kControllerArgument = "--as-controller";

/// Stdin is a socket, on which a TreeSpec arrives and the first client follows.
[[noreturn]] void serve_in_background();

}  // namespace plaunch
