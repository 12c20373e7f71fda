#include "launcher/placement/machine.hpp"

#include <algorithm>
#include <utility>

#include "common/values/parse.hpp"

namespace plaunch {
namespace {

/// In the order in which the vendor's runtime applies them, each counting within the one before.
std::vector<std::string_view> mask_variables_of(GpuVendor vendor, const Environment& masks) {
  if (vendor == GpuVendor::nvidia) return {"CUDA_VISIBLE_DEVICES"};
  if (vendor == GpuVendor::intel) return {"ZE_AFFINITY_MASK"};
  const std::string_view second =
      masks.contains("HIP_VISIBLE_DEVICES") ? "HIP_VISIBLE_DEVICES" : "CUDA_VISIBLE_DEVICES";
  // Slurm gives every vendor's variable the same list, which means those devices and not a list within a
  // list.
  if (masks.contains("ROCR_VISIBLE_DEVICES") &&
      value_of(masks, second) == value_of(masks, "ROCR_VISIBLE_DEVICES"))
    return {"ROCR_VISIBLE_DEVICES"};
  return {"ROCR_VISIBLE_DEVICES", second};
}

GpuVendor vendor_of(const Host& host, const Survey& survey) {
  if (host.gpu_vendor) return *host.gpu_vendor;
  const auto& detected = survey.inventory->gpus;
  if (!detected.empty()) return std::ranges::min(detected, {}, &Gpu::vendor).vendor;
  if (survey.gpu_masks.contains("CUDA_VISIBLE_DEVICES")) return GpuVendor::nvidia;
  if (survey.gpu_masks.contains("ROCR_VISIBLE_DEVICES") || survey.gpu_masks.contains("HIP_VISIBLE_DEVICES"))
    return GpuVendor::amd;
  return survey.gpu_masks.contains("ZE_AFFINITY_MASK") ? GpuVendor::intel : GpuVendor::nvidia;
}

std::optional<Gpu> gpu_for_token(std::string_view token, const std::vector<Gpu>& visible, GpuVendor vendor,
                                 bool believe_any) {
  const Gpu unknown{.vendor = vendor, .id = std::string(token)};
  // Intel writes "1.0" for a tile of card 1.
  const size_t dot = token.find('.');
  if (const auto index = to_number<size_t>(token.substr(0, dot))) {
    const bool is_tile = dot != std::string_view::npos;
    std::vector<Gpu> counted = visible;
    std::erase_if(counted, [&](const Gpu& gpu) { return is_tile && gpu.part > 0; });
    if (*index >= counted.size()) return believe_any ? std::optional(unknown) : std::nullopt;
    Gpu gpu = counted[*index];
    if (is_tile) gpu.id = token;
    if (is_tile) gpu.part = to_number<uint32_t>(token.substr(dot + 1)).value_or(0);
    return gpu;
  }
  if (!token.starts_with("GPU-") && !token.starts_with("MIG-")) return std::nullopt;
  const auto named =
      std::ranges::find_if(visible, [&](const Gpu& gpu) { return gpu.uuid.starts_with(token); });
  if (named == visible.end()) {
    const bool is_elsewhere = token.starts_with("GPU-") &&
                              std::ranges::any_of(visible, [](const Gpu& gpu) { return !gpu.uuid.empty(); });
    return is_elsewhere || (visible.empty() && !believe_any) ? std::nullopt : std::optional(unknown);
  }
  Gpu gpu = *named;
  gpu.id = token;
  return gpu;
}

std::vector<Gpu> apply_mask(std::string_view mask, const std::vector<Gpu>& visible, GpuVendor vendor,
                            bool believe_any) {
  std::vector<Gpu> pool;
  for (const std::string_view token : split(mask, ',')) {
    auto gpu = gpu_for_token(trimmed(token), visible, vendor, believe_any);
    if (!gpu) break;  // as CUDA does at an invalid entry
    if (std::ranges::count(pool, gpu->id, &Gpu::id) == 0) pool.push_back(std::move(*gpu));
  }
  return pool;
}

std::vector<Gpu> gpu_pool(const Host& host, const Survey& survey, bool believe_masks) {
  const GpuVendor vendor = vendor_of(host, survey);
  std::vector<Gpu> pool = survey.inventory->gpus;
  std::erase_if(pool, [&](const Gpu& gpu) { return gpu.vendor != vendor; });
  while (pool.size() < host.gpus.value_or(0))
    pool.push_back({.vendor = vendor, .id = std::to_string(pool.size())});
  bool believe_any = pool.empty() && (believe_masks || host.granted_gpus);
  if (host.granted_gpus) {
    pool = apply_mask(*host.granted_gpus, pool, vendor, believe_any);
  } else {
    for (const std::string_view variable : mask_variables_of(vendor, survey.gpu_masks)) {
      const auto mask = survey.gpu_masks.find(variable);
      if (mask == survey.gpu_masks.end() || (vendor == GpuVendor::intel && mask->second.empty())) continue;
      pool = apply_mask(mask->second, pool, vendor, std::exchange(believe_any, false));
    }
  }
  if (host.gpus && pool.size() > *host.gpus) pool.resize(*host.gpus);
  if (!host.gpus && host.granted_gpu_count && pool.size() > *host.granted_gpu_count)
    pool.resize(*host.granted_gpu_count);
  return pool;
}

/// The mask that leaves the host fewer GPUs than it has, if there is one.
std::string hiding_mask(const Host& host, const Survey& survey, size_t left) {
  const GpuVendor vendor = vendor_of(host, survey);
  if (survey.gpu_masks.empty() ||
      gpu_pool(host, {survey.inventory, {}, survey.is_assumed}, false).size() <= left)
    return {};
  for (const std::string_view variable : mask_variables_of(vendor, survey.gpu_masks)) {
    if (survey.gpu_masks.contains(variable))
      return formatted("{}={}", variable, value_of(survey.gpu_masks, variable));
  }
  return {};
}

uint32_t part_number(const Core& core, uint32_t position, Level level) {
  switch (level) {
    case Level::host: return 0;
    case Level::package: return core.package;
    case Level::numa: return core.numa;
    case Level::l3cache: return core.l3cache;
    case Level::l2cache: return core.l2cache;
    case Level::whole_core: return core.thread_of.value_or(position);
    case Level::core:
    case Level::hwthread: break;
  }
  return position;
}

/// From each NUMA node in turn, so that every GPU keeps some cores near it.
void keep_only(Inventory& inventory, uint32_t count) {
  std::vector<uint32_t> kept;
  const auto nodes = parts_of(inventory, Level::numa);
  for (size_t turn = 0; kept.size() < count; ++turn) {
    for (const auto& node : nodes) {
      if (turn < node.size() && kept.size() < count) kept.push_back(node[turn]);
    }
  }
  std::ranges::sort(kept);
  keep_cores(inventory, kept);
}

}  // namespace

void keep_cores(Inventory& inventory, const std::vector<uint32_t>& kept) {
  std::vector<Core> all = std::exchange(inventory.cores, {});
  for (const uint32_t core : kept) inventory.cores.push_back(std::move(all[core]));
  const auto renumber = [&](std::vector<uint32_t>& cores) {
    for (const uint32_t core : std::exchange(cores, {})) {
      const auto position = std::ranges::lower_bound(kept, core);
      if (position != kept.end() && *position == core)
        cores.push_back(static_cast<uint32_t>(position - kept.begin()));
    }
  };
  for (Gpu& gpu : inventory.gpus) renumber(gpu.near_cores);
  for (Nic& nic : inventory.nics) renumber(nic.near_cores);
}

bool must_believe_masks(const std::vector<Survey>& surveys) {
  return std::ranges::none_of(
      surveys, [](const Survey& survey) { return survey.inventory && !survey.inventory->gpus.empty(); });
}

Machine make_machine(const Host& host, const Survey& survey, const PlacementRequest& request,
                     bool believe_masks) {
  Machine machine{*survey.inventory};
  Inventory& usable = machine.usable;
  usable.gpus = gpu_pool(host, survey, believe_masks);
  usable.memory = 0;  // so that hosts that differ by a few pages share one binding
  if (host.cores && *host.cores < usable.cores.size()) keep_only(usable, *host.cores);
  if (host.cores && *host.cores > usable.cores.size() && survey.is_assumed) {
    usable.cores.clear();
    for (uint32_t cpu = 0; cpu < *host.cores; ++cpu) usable.cores.push_back({.cpus = {cpu}, .l2cache = cpu});
  }
  const size_t found_cores = usable.cores.size();
  const uint32_t granted_cores =
      std::min(host.granted_cores.value_or(UINT32_MAX), usable.cpu_quota.value_or(UINT32_MAX));
  const bool is_partly_granted = !host.cores && granted_cores < found_cores;
  // A request that names parts of the host means the real ones.
  const bool names_places = !request.pins.empty() || request.spread_over != Level::host ||
                            !request.cpu_set.empty() || request.bind_rule != BindRule::own ||
                            (request.binding_requested && request.bind_to != BindTo::none);
  if (is_partly_granted && !names_places) keep_only(usable, std::max(granted_cores, 1U));
  const size_t whole_cores = usable.cores.size();
  if (request.use_hwthreads) usable = split_into_threads(usable);

  Capacity& capacity = machine.capacity;
  capacity.host = &host;
  capacity.cores = static_cast<uint32_t>(usable.cores.size());
  if (host.cores > whole_cores)
    capacity.cores = static_cast<uint32_t>(*host.cores * usable.cores.size() / whole_cores);
  capacity.has_unnamed_cores = is_partly_granted;
  if (is_partly_granted) {
    const size_t counted_cores = request.oversubscribe ? found_cores : std::max(granted_cores, 1U);
    capacity.cores = static_cast<uint32_t>(counted_cores * usable.cores.size() / whole_cores);
    // A quota is one of hardware threads.
    if (!request.oversubscribe)
      capacity.cores = std::min(capacity.cores, usable.cpu_quota.value_or(UINT32_MAX));
  }
  uint32_t slot_cores = capacity.cores;
  if (!request.cpu_set.empty()) {
    capacity.cores = std::min(capacity.cores, static_cast<uint32_t>(request.cpu_set.size()));
    // Under Open MPI, ranks that were asked for may share the set.
    if (request.bind_rule == BindRule::own || request.programs.empty() || !request.programs.front().count)
      slot_cores = capacity.cores;
  }
  capacity.memory =
      host.memory.value_or(std::min(survey.inventory->memory, host.granted_memory.value_or(UINT64_MAX)));
  capacity.idle_gpus = capacity.gpus = static_cast<uint32_t>(usable.gpus.size());
  capacity.gpu_mask = hiding_mask(host, survey, usable.gpus.size());
  const size_t default_slots = request.has_slot_per_whole_core
                                   ? std::max<size_t>(1, slot_cores * whole_cores / usable.cores.size())
                                   : slot_cores;
  capacity.slots = host.slots.value_or(request.default_slots.value_or(default_slots));
  capacity.most_ranks =
      request.oversubscribe && capacity.slots > 0 ? host.max_slots.value_or(kMostRanks) : capacity.slots;
  return machine;
}

Inventory split_into_threads(const Inventory& inventory) {
  Inventory result = inventory;
  result.cores.clear();
  std::vector<uint32_t> first_thread;
  for (const Core& core : inventory.cores) {
    first_thread.push_back(static_cast<uint32_t>(result.cores.size()));
    for (const uint32_t cpu : core.cpus) {
      Core& thread = result.cores.emplace_back(core);
      thread.cpus = {cpu};
      thread.thread_of = core.thread_of.value_or(first_thread.size() - 1);
    }
  }
  const auto renumber = [&](std::vector<uint32_t>& cores) {
    for (const uint32_t core : std::exchange(cores, {})) {
      for (uint32_t thread = 0; thread < inventory.cores[core].cpus.size(); ++thread)
        cores.push_back(first_thread[core] + thread);
    }
  };
  for (Gpu& gpu : result.gpus) renumber(gpu.near_cores);
  for (Nic& nic : result.nics) renumber(nic.near_cores);
  return result;
}

std::vector<CoreSet> parts_of(const Inventory& inventory, Level level) {
  std::vector<CoreSet> parts;
  std::map<uint32_t, size_t> positions;
  for (uint32_t i = 0; i < inventory.cores.size(); ++i) {
    const auto [position, is_new] =
        positions.try_emplace(part_number(inventory.cores[i], i, level), parts.size());
    if (is_new) parts.emplace_back();
    parts[position->second].push_back(i);
  }
  return parts;
}

}  // namespace plaunch
