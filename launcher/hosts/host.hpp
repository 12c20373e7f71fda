#pragma once

#include <map>

#include "common/values/inventory.hpp"
#include "common/values/route.hpp"

namespace plaunch {

/// A host as the user or the batch system declared it. It is identified by user, name and port.
struct Host {
  std::string name;
  std::string user;
  uint16_t port = 0;
  std::optional<uint32_t> slots;  // empty: one per core
  bool has_count = false;         // a number was written, as opposed to a bare mention
  std::optional<uint32_t> max_slots;
  std::optional<uint32_t> cores;
  std::optional<uint64_t> memory;
  std::optional<uint32_t> gpus;
  std::optional<GpuVendor> gpu_vendor;
  std::map<std::string, uint32_t> resources;
  std::optional<std::string> granted_gpus;  // a mask, from a batch system that sets none on the host
  bool is_local = false;
  std::string label;  // the name, with user@ or :port where two hosts would otherwise share one
  // How much of it a batch system has granted, where nothing on the host need enforce that.
  std::optional<uint32_t> granted_cores;
  std::optional<uint64_t> granted_memory;
  std::optional<uint32_t> granted_gpu_count;
};

using Hosts = std::vector<Host>;

/// The vendor, if this resource name is one of Kubernetes' names for a GPU.
inline std::optional<GpuVendor> gpu_resource_vendor(std::string_view name) {
  if (name == "nvidia.com/gpu") return GpuVendor::nvidia;
  if (name == "amd.com/gpu") return GpuVendor::amd;
  if (name == "gpu.intel.com/i915" || name == "gpu.intel.com/xe") return GpuVendor::intel;
  return std::nullopt;
}

}  // namespace plaunch
