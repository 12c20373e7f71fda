// The rankfile with its lists of cores, and the batch systems' variables, files and GPU masks.
// A | separates the parts of one input.

#include "launcher/batch/batch_system.hpp"
#include "launcher/batch/pbs.hpp"
#include "launcher/batch/slurm.hpp"
#include "launcher/hosts/rankfile.hpp"
#include "launcher/placement/plan.hpp"
#include "tests/fuzz/small_ranges.hpp"
#include "tests/fuzz/support.hpp"

using namespace plaunch;

namespace {

constexpr uint32_t kCpus = 8;

Plan plan_on_one_host(const PlacementRequest& request, const Environment& masks,
                      std::optional<GpuVendor> vendor) {
  Inventory inventory;
  for (uint32_t cpu = 0; cpu < kCpus; ++cpu) inventory.cores.push_back({{cpu}, cpu / 2, cpu / 4});
  for (const char* id : {"0", "1"})
    inventory.gpus.push_back(
        {.vendor = vendor.value_or(GpuVendor::nvidia), .id = id, .uuid = formatted("GPU-{}a", id)});
  return make_plan(request, {{.name = "n", .slots = 1000}}, {{&inventory, masks}}, "hosts");
}

void try_rankfile(std::string_view text) {
  PlacementRequest request{.programs = {{}}};
  for (const RankfileLine& line : parse_rankfile(text, "file"))
    request.pins.push_back({HostId{}, line.cores});
  const Plan plan = plan_on_one_host(request, {}, {});
  require(plan.ranks.size() == request.pins.size());
  for (Rank rank = 0; rank < plan.ranks.size(); ++rank) {
    const std::vector<uint32_t>& cpus = plan.binding_of(rank).cpus;
    require(!cpus.empty() && cpus.back() < kCpus);
  }
}

void try_masks(const Strings& parts) {
  const Environment masks{{"CUDA_VISIBLE_DEVICES", parts[0]},
                          {"ZE_AFFINITY_MASK", parts[0]},
                          {"ROCR_VISIBLE_DEVICES", parts[0]},
                          {"HIP_VISIBLE_DEVICES", parts[1]}};
  for (const GpuVendor vendor : {GpuVendor::nvidia, GpuVendor::amd, GpuVendor::intel}) {
    unless_refused([&] {
      require(plan_on_one_host({.programs = {{.gpus = 1}}}, masks, vendor).binding_of(0).gpus.size() == 1);
    });
  }
}

void try_allocation(const Environment& environment) {
  const auto allocation = find_allocation(environment);
  if (!allocation) return;
  require(!allocation->hosts.empty());
  for (const Host& host : allocation->hosts)
    require(host.slots && !host.name.empty() && host.name[0] != '-' &&
            host.name.find_first_of(" \n,;") == std::string::npos);
}

void try_pbs_status(std::string_view status) {
  Hosts hosts{{.name = "n1.example"}, {.name = "n2"}};
  if (!read_pbs_status(status, hosts)) require(!hosts[0].granted_cores && !hosts[1].granted_cores);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  std::string_view input(data, size);
  const size_t choice = take_choice(input, 8);
  if (would_be_slow(input)) return 0;
  const auto pieces = split(input, '|');
  Strings parts(pieces.begin(), pieces.end());
  parts.resize(5);
  unless_refused([&] {
    switch (choice) {
      case 0: return try_rankfile(input);
      case 1: return try_masks(parts);
      case 2: parse_slurm_gpus(input); return try_pbs_status(input);
      case 3:
        return try_allocation({{"SLURM_JOB_NODELIST", parts[0]},
                               {"SLURM_TASKS_PER_NODE", parts[1]},
                               {"SLURM_CPUS_PER_TASK", parts[2].empty() ? "1" : parts[2]},
                               {"SLURM_STEP_NODELIST", parts[0] + parts[3]},
                               {"SLURM_JOB_CPUS_PER_NODE", parts[4]}});
      case 4:
        return try_allocation({{"PBS_NODEFILE", MemoryFile(parts[0]).path()},
                               {"PBS_GPUFILE", MemoryFile(parts[1]).path()},
                               {"NCPUS", parts[2]}});
      case 5:
        return try_allocation({{"LSB_MCPU_HOSTS", parts[0]},
                               {"LSB_DJOB_HOSTFILE", parts[2].empty() ? MemoryFile(parts[1]).path() : ""},
                               {"LSB_HOSTS", parts[2]}});
      case 6: return try_allocation({{"PE_HOSTFILE", MemoryFile(input).path()}});
      default: return try_allocation({{"OAR_NODEFILE", MemoryFile(input).path()}});
    }
  });
  return 0;
}
