#include "orted/probe/gpu_use.hpp"

#include <csignal>

#include "common/sys/folders.hpp"

namespace plaunch {

std::vector<wire::GpuUse> parse_nvidia_use(std::string_view text) {
  constexpr size_t kPciLength = std::string_view("0000:06:00.0").size();
  std::vector<wire::GpuUse> gpus;
  for (const std::string_view line : split(text, '\n')) {
    const auto fields = split(line, ',');
    if (fields.size() != 3 || fields[0].size() < kPciLength) continue;
    const auto percent = to_number<uint32_t>(trimmed(fields[1]));
    const auto mebibytes = to_number<uint64_t>(trimmed(fields[2]));
    // Its PCI domain has eight digits, and the kernel's four.
    if (percent && mebibytes)
      gpus.push_back({lowered(fields[0].substr(fields[0].size() - kPciLength)), *percent, *mebibytes << 20});
  }
  return gpus;
}

std::vector<wire::GpuUse> read_amd_use(const std::string& devices) {
  std::vector<wire::GpuUse> gpus;
  for (const std::string& pci : names_in(devices)) {
    const auto number_in = [&](std::string_view file) {
      return to_number<uint64_t>(trimmed(read_file(formatted("{}/{}/{}", devices, pci, file)).value_or("")));
    };
    if (const auto percent = number_in("gpu_busy_percent"))
      gpus.push_back({pci, static_cast<uint32_t>(*percent), number_in("mem_info_vram_used").value_or(0)});
  }
  return gpus;
}

GpuUseProbe::GpuUseProbe(EventLoop& loop, Reaper& reaper,
                         std::function<void(std::vector<wire::GpuUse>)> on_done)
    : on_done_(std::move(on_done)), timer_(loop) {
  const auto finish_soon = [this] { timer_.soon([this] { finish(); }); };
  try {
    Pipe pipe = make_pipe();
    ProcessSpec spec = helper_program({"nvidia-smi", "--query-gpu=pci.bus_id,utilization.gpu,memory.used",
                                       "--format=csv,noheader,nounits"});
    spec.stdio = {-1, pipe.write.get(), -1};
    output_.emplace(loop, std::move(pipe.read), 16384);
    tool_.emplace(reaper, spec, SIGKILL, [finish_soon](const ProcessEnd&) { finish_soon(); });
    timer_.after(wire::Inspect::kGpuTimeLimit, [this] { finish(); });
  } catch (const Error&) {
    finish_soon();
  }
}

void GpuUseProbe::finish() {
  tool_.reset();
  std::vector<wire::GpuUse> gpus = parse_nvidia_use(output_ ? output_->text() : "");
  if (gpus.empty()) gpus = read_amd_use("/sys/bus/pci/drivers/amdgpu");
  std::exchange(on_done_, nullptr)(std::move(gpus));
}

}  // namespace plaunch
