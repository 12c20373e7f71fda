#pragma once

#include "launcher/batch/job_request.hpp"

namespace plaunch::submit {

/// Completes a request from what `plaunch --display-request` printed. Throws Error.
JobRequest with_needs(JobRequest request, std::string_view needs);

/// A script that runs `command` in `folder`. No word of either can become a directive or a command.
std::string job_script(std::string_view mark, const Directives& directives, std::string_view folder,
                       const Strings& command);

}  // namespace plaunch::submit
