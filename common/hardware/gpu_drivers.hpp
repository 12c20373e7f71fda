#pragma once

#include "common/values/inventory.hpp"

namespace plaunch {

/// The GPUs that a program here would get, in its library's order, going by the kernel drivers' files
/// under `root`. A container or batch job sees PCI devices that it may not open, and one AMD device can
/// be several GPUs.
std::vector<Gpu> usable_gpus(const std::vector<Gpu>& on_pci_bus, const std::string& root);

}  // namespace plaunch
