#pragma once

#include <sys/types.h>

#include "common/values/route.hpp"

namespace plaunch {

/// Puts the session of `leader`, which SSH started, into the batch job. It blocks, and throws Error.
void attach_to_batch_job(const BatchStart& batch, pid_t leader);

/// The GPU masks that the batch system has written down for the job on this host. It blocks.
Environment recorded_gpu_masks(const BatchStart& batch);

/// Whether the batch system gives this variable a value of its own on each host.
bool is_host_variable(const BatchStart& batch, std::string_view name);

}  // namespace plaunch
