#pragma once

#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace plaunch {

struct Core {
  std::vector<uint32_t> cpus;  // OS indexes of the hardware threads that we may use
  uint32_t numa = 0;
  uint32_t package = 0;
  // Where the caches were not looked for, or there are none, these number its package and itself.
  uint32_t l3cache = 0;
  uint32_t l2cache = 0;
  std::optional<uint32_t> thread_of;  // for a hardware thread that counts as a core, the real one

  auto operator<=>(const Core&) const = default;
};

enum class GpuVendor : uint8_t { nvidia, amd, intel };

struct Gpu {
  GpuVendor vendor = GpuVendor::nvidia;
  std::string id;    // the token for the vendor's visibility variable
  std::string uuid;  // empty when unknown, as are the next three
  std::string pci;
  std::string nic;                   // the nearest InfiniBand card
  std::vector<uint32_t> near_cores;  // positions in Inventory::cores
  uint32_t part = 0;                 // which partition or tile of its PCI device it is

  auto operator<=>(const Gpu&) const = default;
};

struct Nic {
  std::string name;
  std::vector<uint32_t> near_cores;
  uint32_t port = 1;  // the first that is active

  auto operator<=>(const Nic&) const = default;
};

/// What a host has, within the set that its daemon is allowed to use. GPUs are in the vendor's order.
struct Inventory {
  std::vector<Core> cores;
  uint64_t memory = 0;
  std::vector<Gpu> gpus;
  std::vector<Nic> nics;
  std::optional<uint32_t> cpu_quota;  // how many of its CPUs may be busy at once, whichever they are

  auto operator<=>(const Inventory&) const = default;
};

}  // namespace plaunch
