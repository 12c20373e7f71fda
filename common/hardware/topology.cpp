#include "common/hardware/topology.hpp"

#include <hwloc.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <memory>

#include "common/hardware/cgroup_limits.hpp"
#include "common/hardware/gpu_drivers.hpp"
#include "common/static/unread_files.hpp"
#include "common/sys/blocking.hpp"
#include "common/sys/descriptor.hpp"
#include "common/values/environment.hpp"

namespace plaunch {
namespace {

using Bitmap = std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)>;

/// hwloc's plug-ins cost 3 ms and cannot load into a static copy; only a variable turns them off.
class PluginsOff {
 public:
  PluginsOff() {
    if (const char* value = getenv(kHwlocPluginsVariable)) saved_ = value;
    if (saved_ != "") setenv(kHwlocPluginsVariable, "", 1);
  }
  PluginsOff(const PluginsOff&) = delete;
  ~PluginsOff() {
    if (!saved_) unsetenv(kHwlocPluginsVariable);
    if (saved_ && !saved_->empty()) setenv(kHwlocPluginsVariable, saved_->c_str(), 1);
  }

 private:
  std::optional<std::string> saved_;
};

std::optional<GpuVendor> gpu_vendor_of(const hwloc_obj& device) {
  const auto& pci = device.attr->pcidev;
  const bool is_display = pci.class_id >> 8 == 0x03;
  const bool is_vga = pci.class_id == 0x0300;
  const bool is_accelerator = pci.class_id == 0x1200;
  if (pci.vendor_id == 0x10de && is_display) return GpuVendor::nvidia;
  // The ATI chips that drive servers' consoles, such as the ES1000, have ids in this range.
  const bool is_console_chip = is_vga && pci.device_id >= 0x3000 && pci.device_id < 0x6000;
  if (pci.vendor_id == 0x1002 && (is_display || is_accelerator) && !is_console_chip) return GpuVendor::amd;
  const bool is_integrated = pci.bus == 0;
  if (pci.vendor_id == 0x8086 && is_display && !is_integrated) return GpuVendor::intel;
  return std::nullopt;
}

hwloc_obj_t pci_device_above(hwloc_obj_t object) {
  while (object != nullptr && object->type != HWLOC_OBJ_PCI_DEVICE) object = object->parent;
  return object;
}

/// Empty if the card says that all its ports are down.
std::optional<uint32_t> active_port_of(hwloc_obj_t card) {
  constexpr std::string_view kActive = "4";
  for (uint32_t port = 1;; ++port) {
    const char* state = hwloc_obj_get_info_by_name(card, formatted("Port{}State", port).c_str());
    if (state == nullptr) return port == 1 ? std::optional(port) : std::nullopt;
    if (state == kActive) return port;
  }
}

/// The number of steps from `from` up to the first object that also holds `to`.
unsigned steps_to_common_ancestor(hwloc_obj_t from, hwloc_obj_t to) {
  unsigned steps = 0;
  for (; from != nullptr; from = from->parent, ++steps) {
    for (hwloc_obj_t above = to; above != nullptr; above = above->parent) {
      if (above == from) return steps;
    }
  }
  return steps;
}

class Topology {
 public:
  explicit Topology(bool with_devices) {
    const PluginsOff plugins_off;
    if (hwloc_topology_init(&handle_) != 0) throw_errno("cannot start hwloc");
    hwloc_topology_set_all_types_filter(handle_, HWLOC_TYPE_FILTER_KEEP_NONE);
    for (const hwloc_obj_type_t type : {HWLOC_OBJ_PACKAGE, HWLOC_OBJ_CORE}) {
      hwloc_topology_set_type_filter(handle_, type, HWLOC_TYPE_FILTER_KEEP_ALL);
    }
    // Memory and devices hang from groups; without them their locality would widen.
    hwloc_topology_set_type_filter(handle_, HWLOC_OBJ_GROUP, HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
    if (with_devices) {
      hwloc_topology_set_io_types_filter(handle_, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
      for (const hwloc_obj_type_t type : {HWLOC_OBJ_DIE, HWLOC_OBJ_L3CACHE, HWLOC_OBJ_L2CACHE})
        hwloc_topology_set_type_filter(handle_, type, HWLOC_TYPE_FILTER_KEEP_ALL);
    }
  }
  Topology(const Topology&) = delete;
  ~Topology() { hwloc_topology_destroy(handle_); }

  Inventory of_this_machine() {
    // This back end moves the process across every CPU, and adds nothing that Linux does not tell.
    hwloc_topology_set_components(handle_, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
#if HWLOC_API_VERSION >= 0x00020800
    // Unused, and they cost several files for each CPU.
    hwloc_topology_set_flags(handle_, HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS | HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS);
#endif
    if (hwloc_topology_load(handle_) != 0) throw_errno("hwloc cannot read this machine");
    const Bitmap allowed(hwloc_bitmap_alloc(), hwloc_bitmap_free);
    if (hwloc_get_cpubind(handle_, allowed.get(), HWLOC_CPUBIND_THREAD) != 0)
      hwloc_bitmap_fill(allowed.get());
    return inventory(allowed.get());
  }

  std::optional<Inventory> of_xml(const std::string& xml) {
    if (hwloc_topology_set_xmlbuffer(handle_, xml.c_str(), static_cast<int>(xml.size() + 1)) != 0 ||
        hwloc_topology_load(handle_) != 0) {
      return std::nullopt;
    }
    return inventory(hwloc_topology_get_allowed_cpuset(handle_));
  }

 private:
  std::vector<hwloc_obj_t> all(hwloc_obj_type_t type) const {
    std::vector<hwloc_obj_t> objects;
    for (hwloc_obj_t next = nullptr; (next = hwloc_get_next_obj_by_type(handle_, type, next)) != nullptr;) {
      objects.push_back(next);
    }
    return objects;
  }

  Inventory inventory(hwloc_const_bitmap_t allowed) {
    const std::vector<hwloc_obj_t> nodes = all(HWLOC_OBJ_NUMANODE);
    for (hwloc_obj_t node : nodes) result_.memory += node->attr->numanode.local_memory;
    hwloc_obj_t previous_core = nullptr;
    for (hwloc_obj_t thread : all(HWLOC_OBJ_PU)) {
      if (hwloc_bitmap_isset(allowed, thread->os_index) == 0) continue;
      hwloc_obj_t core = hwloc_get_ancestor_obj_by_type(handle_, HWLOC_OBJ_CORE, thread);
      if (core == nullptr || core != previous_core) result_.cores.push_back(core_around(thread, nodes));
      result_.cores.back().cpus.push_back(thread->os_index);
      previous_core = core;
    }
    add_devices();
    return std::move(result_);
  }

  Core core_around(hwloc_obj_t thread, const std::vector<hwloc_obj_t>& nodes) const {
    Core core;
    const auto number_of = [&](hwloc_obj_type_t type, uint32_t otherwise) {
      hwloc_obj_t above = hwloc_get_ancestor_obj_by_type(handle_, type, thread);
      return above != nullptr ? above->logical_index : otherwise;
    };
    core.package = number_of(HWLOC_OBJ_PACKAGE, 0);
    core.l3cache = number_of(HWLOC_OBJ_L3CACHE, core.package);
    core.l2cache = number_of(HWLOC_OBJ_L2CACHE, static_cast<uint32_t>(result_.cores.size()));
    const auto node = std::ranges::find_if(nodes, [&](hwloc_obj_t candidate) {
      return hwloc_bitmap_isset(candidate->cpuset, thread->os_index) != 0;
    });
    if (node != nodes.end()) core.numa = (*node)->os_index;
    return core;
  }

  std::vector<uint32_t> cores_near(hwloc_obj_t device) const {
    hwloc_const_bitmap_t near = hwloc_get_non_io_ancestor_obj(handle_, device)->cpuset;
    std::vector<uint32_t> cores;
    for (uint32_t i = 0; i < result_.cores.size(); ++i) {
      if (hwloc_bitmap_isset(near, result_.cores[i].cpus.front()) != 0) cores.push_back(i);
    }
    return cores;
  }

  void add_devices() {
    std::vector<hwloc_obj_t> cards;
    std::map<hwloc_obj_t, std::string> uuids;
    std::map<hwloc_obj_t, uint32_t> parts;
    for (hwloc_obj_t device : all(HWLOC_OBJ_OS_DEVICE)) {
      const std::string_view name = device->name != nullptr ? device->name : "";
      const bool is_card = device->attr->osdev.type == HWLOC_OBJ_OSDEV_OPENFABRICS;
      if (const auto port = is_card ? active_port_of(device) : std::nullopt) {
        cards.push_back(device);
        result_.nics.push_back({std::string(name), cores_near(device), *port});
      }
      // AMD's partitions are rsmi0, rsmi1 and so on, and the tiles of Intel's ze0 are ze0.0 and ze0.1.
      if (name.starts_with("rsmi") || (name.starts_with("ze") && contains(name, ".")))
        ++parts[pci_device_above(device)];
      if (const char* uuid = hwloc_obj_get_info_by_name(device, "NVIDIAUUID"))
        uuids[pci_device_above(device)] = uuid;
    }
    std::map<std::string, hwloc_obj_t> by_address;
    for (hwloc_obj_t device : all(HWLOC_OBJ_PCI_DEVICE)) {
      const auto& pci = device->attr->pcidev;
      if (!gpu_vendor_of(*device)) continue;
      by_address[formatted("{:04x}:{:02x}:{:02x}.{:x}", pci.domain, pci.bus, pci.dev, pci.func)] = device;
    }
    std::map<hwloc_obj_t, unsigned> card_uses;
    for (const auto& entry : by_address) {
      hwloc_obj_t device = entry.second;
      Gpu gpu{.vendor = *gpu_vendor_of(*device), .uuid = uuids[device], .pci = entry.first};
      gpu.near_cores = cores_near(device);
      // GPUs that are equally near to several cards take them in turn.
      const auto card = std::ranges::min_element(cards, {}, [&](hwloc_obj_t candidate) {
        return std::pair(steps_to_common_ancestor(device, candidate), card_uses[candidate]);
      });
      if (card != cards.end()) {
        gpu.nic = (*card)->name;
        ++card_uses[*card];
      }
      result_.gpus.insert(result_.gpus.end(), std::max(parts[device], 1U), gpu);
    }
  }

  hwloc_topology_t handle_ = nullptr;
  Inventory result_;
};

void number_gpus(std::vector<Gpu>& gpus) {
  std::map<GpuVendor, unsigned> next;
  std::map<std::string, uint32_t> next_part;
  for (Gpu& gpu : gpus) {
    gpu.id = std::to_string(next[gpu.vendor]++);
    if (!gpu.pci.empty()) gpu.part = next_part[gpu.pci]++;
  }
}

}  // namespace

Inventory probe_this_machine(bool with_devices) {
  const char* xml = getenv("HWLOC_XMLFILE");
  const Blocking blocking(xml != nullptr ? xml : "/sys, where hwloc reads the hardware,");
  const CachesHidden hidden(!with_devices);
  Inventory inventory = Topology(with_devices).of_this_machine();
  if (inventory.memory == 0)
    inventory.memory = static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES) * getpagesize());
  const CgroupLimits limits = read_cgroup_limits();
  inventory.memory = std::min(inventory.memory, limits.memory.value_or(inventory.memory));
  inventory.cpu_quota = limits.cpus;
  if (with_devices) inventory.gpus = usable_gpus(inventory.gpus, "");
  number_gpus(inventory.gpus);
  return inventory;
}

Inventory read_topology_file(const std::string& path) {
  constexpr size_t kLargestFile = size_t{64} << 20;
  const auto xml = read_file(path, kLargestFile);
  if (!xml) throw_errno(formatted("cannot read the topology {}", path));
  if (xml->size() > kLargestFile)
    throw Error(formatted("the topology {} is larger than the limit of 64 MiB", path));
  auto inventory = Topology(true).of_xml(*xml);
  if (!inventory || inventory->cores.empty()) {
    throw Error(formatted("{} is not an hwloc XML topology; make one with: lstopo --of xml FILE", path));
  }
  number_gpus(inventory->gpus);
  return std::move(*inventory);
}

}  // namespace plaunch
