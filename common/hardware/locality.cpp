#include "common/hardware/locality.hpp"

#include <hwloc.h>

#include <algorithm>
#include <memory>

#include "common/sys/descriptor.hpp"

namespace plaunch {
namespace {

constexpr std::pair<hwloc_obj_type_t, std::string_view> kParts[] = {
    {HWLOC_OBJ_NUMANODE, "NM"}, {HWLOC_OBJ_PACKAGE, "SK"}, {HWLOC_OBJ_L3CACHE, "L3"},
    {HWLOC_OBJ_L2CACHE, "L2"},  {HWLOC_OBJ_L1CACHE, "L1"}, {HWLOC_OBJ_CORE, "CR"},
    {HWLOC_OBJ_PU, "HT"}};

std::string locality_of(hwloc_topology_t machine, const std::vector<uint32_t>& cpus) {
  Strings parts;
  for (const auto& [type, name] : kParts) {
    std::vector<uint32_t> touched;
    for (hwloc_obj_t part = nullptr; (part = hwloc_get_next_obj_by_type(machine, type, part)) != nullptr;) {
      if (std::ranges::any_of(cpus, [&](uint32_t cpu) { return hwloc_bitmap_isset(part->cpuset, cpu) != 0; }))
        touched.push_back(part->logical_index);
    }
    if (!touched.empty()) parts.push_back(std::string(name) + ranges_text(touched));
  }
  return joined(parts, ":");
}

}  // namespace

Strings localities_of(const std::vector<std::vector<uint32_t>>& cpu_sets, const char* synthetic) {
  Strings localities(cpu_sets.size());
  if (std::ranges::all_of(cpu_sets, [](const auto& cpus) { return cpus.empty(); })) return localities;
  hwloc_topology_t machine = nullptr;
  if (hwloc_topology_init(&machine) != 0) throw_errno("cannot start hwloc");
  const std::unique_ptr<hwloc_topology, decltype(&hwloc_topology_destroy)> owner(machine,
                                                                                 hwloc_topology_destroy);
  hwloc_topology_set_components(machine, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
  if (synthetic != nullptr) hwloc_topology_set_synthetic(machine, synthetic);
  if (hwloc_topology_load(machine) != 0) throw_errno("hwloc cannot read this machine's caches");
  for (size_t i = 0; i < cpu_sets.size(); ++i) localities[i] = locality_of(machine, cpu_sets[i]);
  return localities;
}

}  // namespace plaunch
