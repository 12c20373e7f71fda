#pragma once

#include "launcher/client/selection.hpp"
#include "launcher/job/job_spec.hpp"

namespace plaunch {

/// The queue, if the options ask for one. Throws Error.
std::optional<QueueSpec> make_queue(const Options& options);

/// What the daemons are told of the job, from the options and from this process. Throws Error.
wire::Prepare describe_job(const Options& options, const Selection& selection, const Environment& environment,
                           const std::string& user);

/// The files named by --preload and --preload-binary. Throws Error.
Strings files_to_preload(const Options& options, const Environment& environment);

}  // namespace plaunch
