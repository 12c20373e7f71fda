#include "common/hardware/gpu_drivers.hpp"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "common/sys/descriptor.hpp"
#include "common/sys/folders.hpp"
#include "common/values/text.hpp"

namespace plaunch {
namespace {

// This honours a device cgroup, and unlike open it does not wake the GPU.
bool may_open(const std::string& path) { return access(path.c_str(), R_OK | W_OK) == 0; }

Gpu as_on_bus(const std::vector<Gpu>& on_pci_bus, const std::string& pci, GpuVendor vendor) {
  const auto found = std::ranges::find(on_pci_bus, pci, &Gpu::pci);
  return found != on_pci_bus.end() ? *found : Gpu{.vendor = vendor, .pci = pci};
}

void add_nvidia(const std::vector<Gpu>& on_pci_bus, const std::string& root, std::vector<Gpu>& usable) {
  const std::string folder = root + "/proc/driver/nvidia/gpus";
  const Strings addresses = names_in(folder);
  for (const std::string& pci : addresses) {
    const std::string facts = read_file(formatted("{}/{}/information", folder, pci)).value_or("");
    if (!may_open(formatted("{}/dev/nvidia{}", root, value_after(facts, "Device Minor:").value_or("0"))))
      continue;
    usable.push_back(as_on_bus(on_pci_bus, pci, GpuVendor::nvidia));
    usable.back().uuid = value_after(facts, "GPU UUID:").value_or("");
  }
  if (!addresses.empty()) return;
  // Some sandboxes hide the driver's folder but pass the devices.
  for (const std::string& name : names_in(root + "/dev")) {
    if (name.starts_with("nvidia") && to_number<unsigned>(name.substr(6)) &&
        may_open(formatted("{}/dev/{}", root, name))) {
      usable.push_back({.vendor = GpuVendor::nvidia});
    }
  }
}

void add_amd(const std::vector<Gpu>& on_pci_bus, const std::string& root, std::vector<Gpu>& usable) {
  const std::string folder = root + "/sys/class/kfd/kfd/topology/nodes";
  const size_t nodes = names_in(folder).size();
  for (size_t node = 0; node < nodes; ++node) {
    const std::string facts = read_file(formatted("{}/{}/properties", folder, node)).value_or("");
    const auto fact = [&](std::string_view key) {
      return to_number<uint64_t>(value_after(facts, key).value_or("")).value_or(0);
    };
    if (fact("simd_count ") == 0 ||
        !may_open(formatted("{}/dev/dri/renderD{}", root, fact("drm_render_minor ")))) {
      continue;
    }
    // The partitions of one device differ in the function bits.
    const uint64_t location = fact("location_id ");
    const std::string pci =
        formatted("{:04x}:{:02x}:{:02x}.0", fact("domain "), location >> 8, location >> 3 & 0x1f);
    usable.push_back(as_on_bus(on_pci_bus, pci, GpuVendor::amd));
    if (const uint64_t id = fact("unique_id ")) usable.back().uuid = formatted("GPU-{:016x}", id);
  }
}

/// The xe driver lists tiles. i915 lists only GTs, and gives the discrete cards that have tiles one for each.
size_t tiles_of(const std::string& device) {
  const auto count = [](const std::string& folder, std::string_view start) {
    return static_cast<size_t>(std::ranges::count_if(names_in(folder), [&](const std::string& name) {
      return name.starts_with(start) && to_number<unsigned>(name.substr(start.size()));
    }));
  };
  size_t tiles = count(device, "tile");
  for (const std::string& card : names_in(device + "/drm"))
    tiles = std::max(tiles, count(formatted("{}/drm/{}/gt", device, card), "gt"));
  return std::max<size_t>(tiles, 1);
}

void add_intel(const std::vector<Gpu>& on_pci_bus, const std::string& root, std::vector<Gpu>& usable) {
  std::set<std::string> seen;
  for (const Gpu& gpu : on_pci_bus) {
    if (gpu.vendor != GpuVendor::intel || !seen.insert(gpu.pci).second) continue;
    const std::string device = formatted("{}/sys/bus/pci/devices/{}", root, gpu.pci);
    for (const std::string& name : names_in(device + "/drm")) {
      if (name.starts_with("renderD") && may_open(formatted("{}/dev/dri/{}", root, name)))
        usable.insert(usable.end(), tiles_of(device), gpu);
    }
  }
}

}  // namespace

std::vector<Gpu> usable_gpus(const std::vector<Gpu>& on_pci_bus, const std::string& root) {
  std::vector<Gpu> usable;
  add_nvidia(on_pci_bus, root, usable);
  add_amd(on_pci_bus, root, usable);
  add_intel(on_pci_bus, root, usable);
  return usable;
}

}  // namespace plaunch
