#include <random>

#include "common/hardware/topology.hpp"
#include "launcher/client/displays.hpp"
#include "launcher/client/selection.hpp"
#include "launcher/hosts/hostfile.hpp"
#include "launcher/placement/claim.hpp"
#include "tests/unit/scratch_folder.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

/// Two packages of four two-thread cores. The GPUs' bus order is not their order in the tree.
Inventory fixture() {
  return read_topology_file(PLAUNCH_SOURCE_DIR "/tests/unit/launcher/two-package-4gpu.xml");
}

struct Planned {
  Planned(std::string_view line, std::string_view hostfile, const Inventory& inventory,
          const Environment& masks = {}) {
    const ScratchFolder folder;
    selection = select_hosts(
        parse_options(words_of(formatted("-f {} {}", folder.write("hosts", hostfile), line)), {}), {}, {});
    selection.source = "hosts";
    surveys.assign(selection.hosts.size(), {&inventory, masks, true});
    plan = make_plan(selection.request, selection.hosts, surveys, selection.source);
  }

  Selection selection;
  std::vector<Survey> surveys;
  Plan plan;
};

std::string cpus(std::string_view line, std::string_view hostfile = "n",
                 const Inventory& inventory = fixture()) {
  const Plan plan = Planned(line, hostfile, inventory).plan;
  Strings sets;
  for (Rank rank = 0; rank < plan.ranks.size(); ++rank)
    sets.push_back(plan.binding_of(rank).cpus.empty() ? "-" : ranges_text(plan.binding_of(rank).cpus));
  return joined(sets, " ");
}

std::string hosts(std::string_view line, std::string_view hostfile) {
  const Inventory inventory = fixture();
  const Planned planned(line, hostfile, inventory);
  std::string names;
  for (Rank rank = 0; rank < planned.plan.ranks.size(); ++rank)
    names += planned.selection.hosts[planned.plan.host_of(rank)].name;
  return names;
}

std::string variable(std::string_view name, std::string_view line, const Environment& masks = {},
                     std::string_view hostfile = "n") {
  const Plan plan = Planned(line, hostfile, fixture(), masks).plan;
  Strings values;
  for (Rank rank = 0; rank < plan.ranks.size(); ++rank)
    values.push_back(value_of(plan.binding_of(rank).environment, name));
  return joined(values, " ");
}

std::string refusal(std::string_view line, std::string_view hostfile = "n") {
  return error_of([&] { hosts(line, hostfile); });
}

TEST(Mapping, FillsOrDealsWithinSlots) {
  EXPECT_EQ(hosts("x", "a:2\nb:0\nc:1"), "aac");
  EXPECT_EQ(hosts("--map-by node x", "a:3\nb:1\nc:2"), "abcaca");
  EXPECT_EQ(hosts("-np 1 -pernode x", "a\nb"), "a");
  EXPECT_EQ(hosts("-ppn 2 x", "a:1\nb:4"), "aabb");
  EXPECT_EQ(hosts("--map-by ppr:1:package x", "a\nb"), "aabb");
  EXPECT_EQ(hosts("-np 8 --oversubscribe x", "a slots=1 max_slots=2\nb:1\nc:1"), "aabbbccc");
  EXPECT_EQ(hosts("-np 1 x : -np 3 y", "a:2\nb:2"), "aabb");
}

TEST(Mapping, RefusalsGiveTheNumbersTheirSourceAndTheOption) {
  EXPECT_EQ(refusal("-np 9 x"),
            "9 ranks do not fit in 8 slots (one a core on n); use --oversubscribe, or declare more slots");
  EXPECT_THAT(refusal("-N 2 x", "a:2\nb:1"), HasSubstr("2 ranks a host do not fit in the 1 slot of b"));
  EXPECT_THAT(refusal("-np 3 --oversubscribe x", "a slots=1 max_slots=2"), HasSubstr("raise max_slots"));
}

TEST(Binding, SharesCoresAlongNumaLines) {
  EXPECT_EQ(cpus("-np 1 x"), "0-15");
  EXPECT_EQ(cpus("-np 3 x"), "0-1,8-9 2-3,10-11 4-7,12-15");
  EXPECT_EQ(cpus("-np 9 x", "n:9"), "- - - - - - - - -");
  EXPECT_EQ(cpus("-np 4 --map-by numa x"), "0-1,8-9 4-5,12-13 2-3,10-11 6-7,14-15");
}

TEST(Binding, ToEachLevel) {
  EXPECT_EQ(cpus("-np 2 --bind-to core x"), "0,8 1,9");
  EXPECT_EQ(cpus("-np 3 --bind-to hwthread x"), "0 8 1");
  EXPECT_EQ(cpus("-np 3 --bind-to package x"), "0-3,8-11 0-3,8-11 4-7,12-15");
  EXPECT_EQ(cpus("--map-by ppr:1:socket:PE=2 x"), "0-1,8-9 4-5,12-13");
  EXPECT_THAT(refusal("-np 9 --bind-to core x", "n:9"),
              HasSubstr("on n, --bind-to core needs 9 cores, but there are only 8"));
}

TEST(Binding, CoresWithOneAndTwoThreadsAreEachACore) {
  Inventory hybrid;
  for (uint32_t core = 0; core < 16; ++core)
    hybrid.cores.push_back({core < 8 ? std::vector{2 * core, 2 * core + 1} : std::vector{core + 8}});
  EXPECT_EQ(cpus("x", "n", hybrid), "0-1 2-3 4-5 6-7 8-9 10-11 12-13 14-15 16 17 18 19 20 21 22 23");
}

TEST(Binding, ARankBorrowsOnlyVacantCores) {
  const Inventory inventory = fixture();
  EXPECT_EQ(cpus("-np 2 --cpus-per-rank 1:3 x"), "0,2-3,8,10-11 1-3,9-11");
  EXPECT_EQ(Planned("-np 2 --cpus-per-rank 1:3 x", "n", inventory).plan.binding_of(0).threads, 2);
  EXPECT_EQ(cpus("-np 2 --cpus-per-rank 4:8 x"), "0-3,8-11 4-7,12-15");
}

TEST(Binding, FollowsARankfile) {
  const ScratchFolder folder;
  const std::string file = folder.write("ranks", "rank 1=+n0 slot=1:0-1\r\nrank 0 = b slot=2,7 # note\r\n");
  EXPECT_EQ(cpus("--rankfile " + file + " x", "a\nb"), "2,7,10,15 4-5,12-13");
  EXPECT_EQ(hosts("--rankfile " + file + " x", "a\nb"), "ba");
}

TEST(Binding, GpuRanksKeepTheirNearCores) {
  EXPECT_EQ(cpus("-np 1 --gpus-per-rank 1 --gpu-bind map:2 x : -np 1 --cpus-per-rank 4 y"),
            "0-3,8-11 4-7,12-15");
  EXPECT_EQ(cpus("-np 4 --gpus-per-rank 1 x : -np 1 --cpus-per-rank 4 y"),
            "4,12 5,13 0,8 1,9 2-3,6-7,10-11,14-15");
  EXPECT_EQ(cpus("--gpus-per-rank 1 x", "n cores=4"), "4,12 5,13 0,8 1,9");
}

TEST(Mapping, AHostTakesItsWholeQuotaAndExtraRanksSpreadAcrossPrograms) {
  EXPECT_THAT(refusal("-np 4 -N 4 --cpus-per-rank 4 x", "a\nb"), HasSubstr("on a, 4 ranks need 16 cores"));
  EXPECT_EQ(hosts("--oversubscribe -np 4 x : -np 1 y : -np 1 z", "a:1\nb:1\nc:1"), "aabcbc");
}

TEST(Gpus, GoldenMap) {
  const Inventory inventory = fixture();
  const Planned planned("--gpus-per-rank 1 train", "n", inventory);
  EXPECT_EQ(describe_map(planned.plan, planned.selection, planned.surveys), R"(4 ranks on 1 host
  rank  host  local  cpus       numa  gpus              nic     program
  0     n     0      4-5,12-13  1     0 (0000:11:00.0)  mlx5_1  train
  1     n     1      6-7,14-15  1     1 (0000:12:00.0)  mlx5_1  train
  2     n     2      0-1,8-9    0     2 (0000:81:00.0)  mlx5_0  train
  3     n     3      2-3,10-11  0     3 (0000:82:00.0)  mlx5_0  train
left on each host
  n: 0 GPUs)");
}

TEST(Gpus, AreShownAsAsked) {
  EXPECT_EQ(variable("CUDA_VISIBLE_DEVICES", "--gpus-per-rank 2 x"), "0,1 2,3");
  EXPECT_EQ(variable("CUDA_VISIBLE_DEVICES", "-np 3 --ranks-per-gpu 2 x"), "0 0 1");
  EXPECT_EQ(
      variable("CUDA_VISIBLE_DEVICES", "-np 2 --gpus-per-rank 1 --gpu-bind map:3,1 --gpu-visible job x"),
      "3,1 3,1");
  EXPECT_EQ(variable("PLAUNCH_GPUS", "-np 2 --gpus-per-rank 1 --gpu-visible job x"), "0 1");
  EXPECT_EQ(variable("LOCAL_RANK", "-np 2 --gpus-per-rank 1 x"), "0 0");
  EXPECT_EQ(variable("UCX_NET_DEVICES", "-np 2 --nic-bind x"), "mlx5_0:1 mlx5_1:1");
  EXPECT_EQ(variable("ROCR_VISIBLE_DEVICES", "--gpus-per-rank 1 x", {}, "n amd.com/gpu=2"), "0 1");
  EXPECT_EQ(cpus("-np 2 --gpus-per-rank 1 --gpu-bind order x"), "0-3,8-11 4-7,12-15");
}

TEST(Gpus, AnInheritedMaskIsThePool) {
  const Environment mask{{"CUDA_VISIBLE_DEVICES", "1,3"}};
  EXPECT_EQ(variable("CUDA_VISIBLE_DEVICES", "--gpus-per-rank 1 x", mask), "1 3");
  EXPECT_EQ(variable("CUDA_VISIBLE_DEVICES", "--gpus-per-rank 1 x", mask, "n gpus=8"), "1 3");
  EXPECT_THAT(error_of([] {
                variable("", "--gpus-per-rank 1 x", {{"CUDA_VISIBLE_DEVICES", ""}});
              }),
              HasSubstr("have none"));
}

TEST(Gpus, EveryRankIsBesideItsOwnOnRealMachines) {
  const std::string folder = PLAUNCH_SOURCE_DIR "/../shared/topologies";
  Strings files = names_in(folder);
  std::erase_if(files, [](const std::string& name) { return !name.ends_with(".xml"); });
  if (files.empty()) GTEST_SKIP() << "put hwloc XML files of real GPU machines in " << folder;
  for (const std::string& file : files) {
    const Inventory inventory = read_topology_file(formatted("{}/{}", folder, file));
    const Plan plan = Planned("--gpus-per-rank 1 x", "n slots=64", inventory).plan;
    std::set<std::string> given;
    for (Rank rank = 0; rank < plan.ranks.size(); ++rank) {
      const Binding& binding = plan.binding_of(rank);
      std::vector<uint32_t> near;
      for (const uint32_t core : binding.gpus.at(0).near_cores)
        std::ranges::copy(inventory.cores[core].cpus, std::back_inserter(near));
      EXPECT_THAT(binding.cpus, testing::AllOf(testing::Not(IsEmpty()), testing::IsSubsetOf(near))) << file;
      given.insert(binding.gpus[0].pci);
    }
    EXPECT_EQ(given.size(), inventory.gpus.size()) << file;
    EXPECT_EQ(plan.ranks.size(), given.size()) << file;
  }
}

TEST(Fit, NoneOfSomethingIsAlwaysFine) {
  EXPECT_EQ(hosts("-np 1 --gpus-per-rank 0 --resource x/y=0 x", "a gpus=0"), "a");
}

TEST(Fit, TellsFragmentationFromShortage) {
  EXPECT_EQ(refusal("-np 2 --gpus-per-rank 2 x", "n[1-4] gpus=1"),
            "a rank needs 2 GPUs on one host; 4 are free in all, but no host has more than 1");
  EXPECT_EQ(refusal("-np 3 --resource x/y=2 x", "n[1-2] x/y=2"),
            "3 ranks need 6 x/y in all, but the hosts have only 4");
  EXPECT_THAT(refusal("-np 3 --mem-per-rank 2G x", "n[1-2] mem=3G"),
              HasSubstr("so scattered that only 2 of 3 ranks fit"));
  EXPECT_THAT(refusal("-np 1 --gpus-per-rank 1 --mem-per-rank 2G x", "a gpus=0 mem=4G\nb mem=1G"),
              HasSubstr("on a, 0 GPUs allow 0; on b, 1G of memory allow 0"));
  EXPECT_THAT(refusal("-np 2 --cpus-per-rank 3 x : -np 1 --cpus-per-rank 2 y", "n[1-2] cores=4"),
              HasSubstr("cannot fit"));
}

TEST(Fit, CpuRanksLeaveRoomForGpuRanksAndKeepTheirNumbers) {
  const char* cluster =
      "a cores=72 mem=512Gi gpus=4\nb cores=72 mem=512Gi gpus=4\nc cores=72 mem=512Gi gpus=0";
  EXPECT_EQ(hosts("-np 1 --cpus-per-rank 10 --mem-per-rank 100Gi x : -np 8 --gpus-per-rank 1 --cpus-per-rank "
                  "18 --mem-per-rank 128Gi y",
                  cluster),
            "caaaabbbb");
  const std::string big = "-np 1 --gpus-per-rank 1 --cpus-per-rank 40 --mem-per-rank 260Gi x";
  const char* one_host = "a cores=72 mem=512Gi gpus=4";
  EXPECT_EQ(hosts(big + " : -np 1 --gpus-per-rank 3 --cpus-per-rank 32 --mem-per-rank 252Gi y", one_host),
            "aa");
  EXPECT_THAT(refusal(big + " : -np 1 --mem-per-rank 253Gi y", one_host),
              HasSubstr("need 513G of memory in all"));
  const Inventory inventory = fixture();
  const Planned planned(big, one_host, inventory);
  EXPECT_THAT(describe_map(planned.plan, planned.selection, planned.surveys),
              HasSubstr("a: 3 GPUs, 32 cores, 252G of memory"));
}

TEST(Fit, KeepsMemoryForVacantCores) {
  EXPECT_EQ(hosts("--mem-per-rank 16G --reserve-mem-per-core 4G x", "a cores=8 mem=64G"), "aa");
  EXPECT_THAT(refusal("-np 3 --mem-per-rank 16G --reserve-mem-per-core 4G x", "a cores=8 mem=64G"),
              HasSubstr("4G reserved for each vacant core"));
}

TEST(Contact, StopsAtTheHostsThatAreSureToSuffice) {
  const auto needed = [](std::string_view line) {
    PlacementRequest request = parse_options(words_of(line), {}).placement;
    request.programs = {parse_options(words_of(line), {}).programs[0].demand};
    return hosts_that_may_be_needed(request, parse_hostfile("a:2\nb:0\nc\nd:4\ne", "f").hosts);
  };
  EXPECT_THAT(needed("-np 2 x"), ElementsAre(0));
  EXPECT_THAT(needed("-np 4 x"), ElementsAre(0, 2, 3));
  EXPECT_THAT(needed("-np 2 --map-by node x"), ElementsAre(0, 2));
  EXPECT_THAT(needed("-np 1 --gpus-per-rank 1 x"), ElementsAre(0, 2, 3, 4));
}

/// The hosts of a restart, after a run with the ranks on `before`. Only those in `up` are left.
std::string restarted(std::string_view line, std::string_view hostfile, std::string_view before,
                      std::string_view up, std::string_view suspects = {}) {
  const Inventory inventory = fixture();
  Planned first(line, hostfile, inventory);
  EarlierRun& earlier = first.selection.request.earlier;
  for (const char host : before) earlier.ranks.push_back({host_at(static_cast<uint64_t>(host - 'a'))});
  for (const char host : suspects) earlier.suspects.push_back(host_at(static_cast<uint64_t>(host - 'a')));
  for (size_t host = 0; host < first.surveys.size(); ++host) {
    if (!contains(up, first.selection.hosts[host].name)) first.surveys[host] = {};
  }
  const Plan plan = make_plan(first.selection.request, first.selection.hosts, first.surveys, "hosts");
  std::string names;
  for (Rank rank = 0; rank < plan.ranks.size(); ++rank)
    names += first.selection.hosts[plan.host_of(rank)].name;
  return names;
}

TEST(Restarts, MoveOnlyTheRanksOfALostOrSuspectHost) {
  constexpr std::string_view kHosts = "a:2\nb:2\nc:1\nd:1\ne:4";
  EXPECT_EQ(restarted("-np 4 x", kHosts, "aabb", "bcde"), "eebb");
  EXPECT_EQ(restarted("-np 4 x", kHosts, "aabb", "bcd"), "cdbb");
  EXPECT_EQ(restarted("-np 4 x", kHosts, "eebb", "abcde"), "eebb");
  EXPECT_EQ(restarted("-np 4 x", kHosts, "aabb", "abcde", "b"), "aaee");
  EXPECT_EQ(restarted("-np 4 x", kHosts, "aabb", "abc", "b"), "aabb") << "no spare has room";
  EXPECT_EQ(restarted("-np 4 x", kHosts, "aaee", "abe", "be"), "aaee") << "the spare is suspect too";
  EXPECT_EQ(restarted("-np 4 x", kHosts, "aaee", "be", "b"), "bbee");
  EXPECT_EQ(restarted("-np 3 -pernode x", kHosts, "abc", "bcd"), "dbc");
  EXPECT_THAT(error_of([&] { restarted("-np 4 x", kHosts, "aabb", "bc"); }), HasSubstr("4 ranks do not fit"));
}

TEST(Restarts, DecideASizeWithinBoundsAnew) {
  constexpr std::string_view kHosts = "a:2\nb:2\nc:2";
  EXPECT_EQ(hosts("-np 2:5 x", kHosts), "aabbc");
  EXPECT_EQ(hosts("-np 2:9 -ppn 1 x", kHosts), "abc");
  EXPECT_EQ(restarted("-np 2:6 x", kHosts, "ccaabb", "bc"), "ccbb");
  EXPECT_EQ(restarted("-np 2:6 x", kHosts, "ccbb", "abc"), "ccbbaa");
  EXPECT_THAT(error_of([&] { restarted("-np 3:6 x", kHosts, "aabbcc", "c"); }),
              HasSubstr("3 ranks do not fit"));
}

TEST(PerGpu, GivesEachGpuARankWhateverTheSlots) {
  EXPECT_EQ(hosts("-pergpu x", "a slots=1 gpus=3\nb slots=9 gpus=1\nc gpus=0"), "aaab");
  EXPECT_EQ(hosts("--nproc-per-node gpu --gpus-per-rank 2 x", "a\nb"), "aabb");
  EXPECT_EQ(hosts("-pergpu -np 5 x", "a\nb"), "aaaab");
  for (const char* line : {"-pergpu -N 2 x", "-ppn 2 -pergpu x"})
    EXPECT_EQ(variable("CUDA_VISIBLE_DEVICES", line, {}, "a:1"), "0,1 0,1");
  EXPECT_EQ(variable("CUDA_VISIBLE_DEVICES", "-pergpu x", {}, "a gpus=2"), "0,1 0,1");
  EXPECT_EQ(variable("LOCAL_RANK", "-pergpu x", {}, "a gpus=2"), " ");
  EXPECT_THAT(error_of([] { hosts("-pergpu x", "a gpus=0"); }),
              HasSubstr("-pergpu finds no host of hosts with 1 GPU"));
}

TEST(PerGpu, GivesCoresNearNoGpuToTheRanksOfTheirPackage) {
  Inventory inventory;
  for (uint32_t core = 0; core < 12; ++core) inventory.cores.push_back({{core}, core / 2, core / 8});
  inventory.gpus = {{.id = "0", .near_cores = {2, 3}}, {.id = "1", .near_cores = {4, 5}}};
  EXPECT_EQ(cpus("-pergpu x", "n", inventory), "0-3 4-7");
  EXPECT_EQ(cpus("-np 2 --gpus-per-rank 1 x", "n", inventory), "2-3 4-5");
}

TEST(Gpus, ARefusalNamesTheMaskThatHidesThem) {
  EXPECT_THAT(error_of([] {
                variable("", "-np 2 --gpus-per-rank 1 x", {{"CUDA_VISIBLE_DEVICES", "0"}});
              }),
              HasSubstr("only 1; CUDA_VISIBLE_DEVICES=0 hides GPUs on n: if it was set in this shell, add "
                        "--unset CUDA_VISIBLE_DEVICES"));
}

/// A machine of one core.
Inventory with_devices(const std::string& devices) {
  const ScratchFolder folder;
  const std::string sets = R"(cpuset="0x1" complete_cpuset="0x1" nodeset="0x1" complete_nodeset="0x1")";
  return read_topology_file(folder.write(
      "xml",
      formatted(
          R"(<topology version="2.0"><object type="Machine" os_index="0" {0} allowed_cpuset="0x1" allowed_nodeset="0x1" gp_index="1">
          <object type="NUMANode" os_index="0" {0} gp_index="2"/><object type="PU" os_index="0" {0} gp_index="3"/>{1}</object></topology>)",
          sets, devices)));
}

std::string pci_device(int bus, std::string_view type, const std::string& inside) {
  return formatted(
      R"(<object type="PCIDev" pci_busid="0000:{:02x}:00.0" pci_type="{}:0bd5] [0000:0000] 00">{}</object>)",
      bus, type, inside);
}

std::string os_device(std::string_view name, int type, const std::string& inside = "") {
  return formatted(R"(<object type="OSDev" name="{}" osdev_type="{}">{}</object>)", name, type, inside);
}

TEST(Gpus, EachPartitionAndTileIsOneAndTheMasksAgree) {
  const Inventory amd = with_devices(
      pci_device(1, "1200 [1002", os_device("rsmi0", 1) + os_device("rsmi1", 1) + os_device("rsmi2", 1)));
  const Plan plan = Planned("-np 3 --oversubscribe --gpus-per-rank 1 x", "n", amd).plan;
  EXPECT_EQ(value_of(plan.binding_of(2).environment, "ROCR_VISIBLE_DEVICES"), "2");
  EXPECT_EQ(value_of(plan.binding_of(2).environment, "HIP_VISIBLE_DEVICES"), "0");
  EXPECT_NE(gpu_key(amd.gpus[0]), gpu_key(amd.gpus[1])) << "or a pool would give them to one job at a time";

  const std::string tiles = os_device("ze0", 5, os_device("ze0.0", 5) + os_device("ze0.1", 5));
  const Inventory intel =
      with_devices(pci_device(1, "0380 [8086", tiles) + pci_device(2, "0380 [8086", tiles));
  const Binding last = Planned("-pergpu --gpu-visible own x", "n", intel).plan.binding_of(3);
  EXPECT_EQ(value_of(last.environment, "ZE_AFFINITY_MASK"), "3");
  EXPECT_EQ(value_of(last.environment, "ZE_FLAT_DEVICE_HIERARCHY"), "FLAT");
  EXPECT_EQ(Planned("-pergpu x", "n", intel, {{"ZE_AFFINITY_MASK", "1.0"}}).plan.binding_of(0).gpus[0].pci,
            "0000:02:00.0");
}

TEST(Cards, OnlyActivePortsAreNamedAndExactly) {
  const auto card = [](int bus, std::string_view name, int first, int second) {
    return pci_device(
        bus, "0207 [15b3",
        os_device(name, 3,
                  formatted(R"(<info name="Port1State" value="{}"/><info name="Port2State" value="{}"/>)",
                            first, second)));
  };
  const Binding binding =
      Planned("--nic-bind x", "n", with_devices(card(1, "mlx5_0", 1, 1) + card(2, "mlx5_1", 1, 4)))
          .plan.binding_of(0);
  EXPECT_EQ(value_of(binding.environment, "NCCL_IB_HCA"), "=mlx5_1");
  EXPECT_EQ(value_of(binding.environment, "UCX_NET_DEVICES"), "mlx5_1:2");
  EXPECT_THAT(error_of([&] { Planned("--nic-bind x", "n", with_devices(card(1, "mlx5_0", 1, 2))); }),
              HasSubstr("no InfiniBand card with an active port"));
}

}  // namespace
}  // namespace plaunch
