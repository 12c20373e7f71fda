#pragma once

#include "common/wire/job_messages.hpp"
#include "orted/process/reaper.hpp"
#include "orted/process/text_collector.hpp"

namespace plaunch {

/// Reads nvidia-smi's lines of "bus id, percent, MiB". Those that it cannot read are left out.
std::vector<wire::GpuUse> parse_nvidia_use(std::string_view text);
/// From amdgpu's files under `devices`, which is /sys/bus/pci/drivers/amdgpu.
std::vector<wire::GpuUse> read_amd_use(const std::string& devices);

/// Finds out how busy this host's GPUs are, as far as it can tell within a time limit.
class GpuUseProbe {
 public:
  GpuUseProbe(EventLoop& loop, Reaper& reaper, std::function<void(std::vector<wire::GpuUse>)> on_done);

 private:
  void finish();

  std::function<void(std::vector<wire::GpuUse>)> on_done_;
  std::optional<TextCollector> output_;
  std::optional<ChildProcess> tool_;
  Timer timer_;
};

}  // namespace plaunch
