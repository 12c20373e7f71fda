#include "orted/probe/batch_job.hpp"

#include <algorithm>

#include "common/sys/descriptor.hpp"
#include "common/sys/process.hpp"
#include "common/values/error.hpp"

namespace plaunch {

void attach_to_batch_job(const BatchStart& batch, pid_t leader) {
  constexpr Millis kPatience = 10s;
  Strings command = batch.attach_command;
  command.push_back(std::to_string(leader));
  const Captured result = run_captured(helper_program(command), kPatience);
  // The daemon's reaper may have taken its status, so its words count too.
  const std::string_view said = last_line(result.err);
  if (!said.empty()) throw Error(std::string(said));
  if (!result.succeeded) throw Error(command.front() + " failed");
}

Environment recorded_gpu_masks(const BatchStart& batch) {
  const auto text = read_file(batch.masks_file);
  Environment masks;
  for (const std::string_view name : kGpuMaskVariables) {
    if (const auto mask = text ? value_after(*text, formatted("{}=", name)) : std::nullopt)
      masks.emplace(name, *mask);
  }
  return masks;
}

bool is_host_variable(const BatchStart& batch, std::string_view name) {
  return is_gpu_mask(name) || std::ranges::any_of(batch.host_variables, [&](std::string_view listed) {
           return listed.ends_with('_') ? name.starts_with(listed) : name == listed;
         });
}

}  // namespace plaunch
