#include "launcher/placement/gpu_assignment.hpp"

#include <algorithm>
#include <numeric>

#include "common/values/error.hpp"

namespace plaunch {
namespace {

std::vector<uint32_t> order_of_use(const std::vector<Gpu>& pool, const PlacementRequest& request) {
  if (request.gpu_bind == GpuBind::map) return request.gpu_map;
  std::vector<uint32_t> order(pool.size());
  std::iota(order.begin(), order.end(), 0);
  return order;
}

/// With `closest`, a rank's several GPUs come from one neighbourhood if any still has that many.
std::vector<uint32_t> take(std::vector<uint32_t>& unused, size_t count, const std::vector<Gpu>& pool,
                           const PlacementRequest& request) {
  if (unused.size() < count)
    throw Error(formatted("--gpu-bind map: lists {}, which is too few for the ranks there",
                          counted(request.gpu_map.size(), "GPU")));
  std::vector<uint32_t> taken(unused.begin(), unused.begin() + static_cast<ptrdiff_t>(count));
  for (size_t i = 0; i < unused.size() && count > 1 && request.gpu_bind == GpuBind::closest; ++i) {
    std::vector<uint32_t> neighbours;
    std::ranges::copy_if(unused, std::back_inserter(neighbours),
                         [&](uint32_t gpu) { return pool[gpu].near_cores == pool[unused[i]].near_cores; });
    if (neighbours.size() < count) continue;
    taken.assign(neighbours.begin(), neighbours.begin() + static_cast<ptrdiff_t>(count));
    break;
  }
  for (const uint32_t gpu : taken) {
    if (gpu >= pool.size())
      throw Error(formatted("--gpu-bind map: names GPU {}, but there are only {}", gpu, pool.size()));
    if (std::erase(unused, gpu) > 1)
      throw Error(formatted("--gpu-bind map: names GPU {} twice; use --ranks-per-gpu to share one", gpu));
  }
  return taken;
}

void hide_all(Binding& binding) {
  // To Intel's runtime an empty mask means no mask, so it gets a device that cannot exist.
  binding.environment = {
      {"CUDA_VISIBLE_DEVICES", ""}, {"ROCR_VISIBLE_DEVICES", ""}, {"ZE_AFFINITY_MASK", "65535"}};
  binding.unset = {"HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"};
}

void show(Binding& binding, const std::vector<Gpu>& visible) {
  Strings ids;
  Strings positions;
  for (const Gpu& gpu : visible) {
    positions.push_back(std::to_string(ids.size()));
    ids.push_back(gpu.id);
  }
  const std::string mask = joined(ids, ",");
  Environment& environment = binding.environment;
  switch (binding.gpus.front().vendor) {
    case GpuVendor::nvidia:
      // CUDA would otherwise number the fastest first.
      overlay(environment, {{"CUDA_VISIBLE_DEVICES", mask}, {"CUDA_DEVICE_ORDER", "PCI_BUS_ID"}});
      break;
    case GpuVendor::amd:
      // ROCm's masks stack, so HIP's, which Ray insists on, counts within the other.
      overlay(environment, {{"ROCR_VISIBLE_DEVICES", mask}, {"HIP_VISIBLE_DEVICES", joined(positions, ",")}});
      binding.unset = {"CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"};
      break;
    case GpuVendor::intel:
      overlay(environment, {{"ZE_AFFINITY_MASK", mask}, {"ZE_ENABLE_PCI_ID_DEVICE_ORDER", "1"}});
      // The mask then counts tiles, as the inventory does.
      if (!contains(mask, ".")) environment["ZE_FLAT_DEVICE_HIERARCHY"] = "FLAT";
      break;
  }
  Strings as_seen;
  for (const Gpu& gpu : binding.gpus)
    as_seen.push_back(std::to_string(std::ranges::find(ids, gpu.id) - ids.begin()));
  environment["PLAUNCH_GPUS"] = joined(as_seen, ",");
}

}  // namespace

void assign_gpus(const std::vector<Gpu>& pool, const std::vector<uint32_t>& programs,
                 const PlacementRequest& request, std::vector<Binding>& bindings) {
  std::vector<uint32_t> unused = order_of_use(pool, request);
  std::map<uint32_t, uint32_t> seen_of_program;
  std::map<uint32_t, std::vector<uint32_t>> current;
  for (size_t rank = 0; rank < bindings.size(); ++rank) {
    const uint32_t program = programs[rank];
    const Demand& demand = request.programs[program];
    if (demand.gpus == 0U) hide_all(bindings[rank]);
    if (demand.gpus.value_or(0) == 0) continue;
    if (seen_of_program[program]++ % demand.ranks_per_gpu == 0)
      current[program] = take(unused, *demand.gpus, pool, request);
    for (const uint32_t gpu : current[program]) bindings[rank].gpus.push_back(pool[gpu]);
  }
  show_gpus(bindings, request.show_all_gpus, !request.queued_tasks);
}

void show_gpus(std::vector<Binding>& bindings, bool shows_all, bool are_ranks) {
  std::vector<Gpu> all;
  for (size_t rank = 0; shows_all && rank < bindings.size(); ++rank) {
    for (const Gpu& gpu : bindings[rank].gpus) {
      if (std::ranges::count(all, gpu.id, &Gpu::id) == 0) all.push_back(gpu);
    }
  }
  for (Binding& binding : bindings) {
    if (binding.gpus.empty()) continue;
    show(binding, shows_all ? all : binding.gpus);
    // So that set_device(LOCAL_RANK) works where a rank sees only its own.
    if (!shows_all && are_ranks) binding.environment.emplace("LOCAL_RANK", "0");
  }
}

}  // namespace plaunch
