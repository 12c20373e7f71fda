#pragma once

#include <functional>
#include "launcher/client/selection.hpp"
#include "launcher/client/shipment.hpp"
#include "launcher/control/protocol.hpp"

namespace plaunch {

/// As the shell names it, since the path through a symbolic link is the one that other hosts share.
std::string working_directory(const Environment& environment);

/// The queue, if the options ask for one. The shell of a commands file becomes their program, and a warning
/// about the file goes to `warn`. Throws Error.
std::optional<QueueSpec> make_queue(Options& options, const std::function<void(const std::string&)>& warn);

/// What the daemons are told of the job, from the options and from this process. Throws Error.
wire::JobDescription describe_job(const Options& options, const Selection& selection,
                                  const std::optional<Shipment>& shipment, const Environment& environment,
                                  const std::string& user);

/// What the controller is asked to do, on the chosen hosts. Throws Error.
protocol::Submit describe_submission(const Options& options, const Selection& selection,
                                     std::optional<QueueSpec> queue, const std::optional<Shipment>& shipment,
                                     const Environment& environment, const std::string& user);

/// The programs and their arguments as a shell would take them, for plaunch-ctl ps.
std::string describe_command(const Options& options);

/// The size of the terminal that plaunch runs in, or a usual one.
wire::Resize own_window();

/// The files named by --preload and --preload-binary. Throws Error.
Strings files_to_preload(const Options& options, const Environment& environment);

}  // namespace plaunch
