#pragma once

#include "launcher/placement/fit.hpp"

namespace plaunch {

/// Names what is short, and tells a shortage from fragmentation. `source` is where the hosts came from.
std::string explain_refusal(const FitProblem& problem, Fit::Verdict verdict, const std::string& source);

}  // namespace plaunch
