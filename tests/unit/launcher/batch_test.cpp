// The batch systems other than Slurm: what they grant, how daemons start, and what placement makes of it.

#include <sys/stat.h>
#include <unistd.h>

#include "launcher/batch/pbs.hpp"
#include "launcher/client/job_description.hpp"
#include "launcher/placement/pool_plan.hpp"
#include "tests/unit/scratch_folder.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

using Way = DaemonStart::Way;

/// "n1=2/8" is two slots and eight cores.
std::string brief(const Hosts& hosts) {
  Strings texts;
  for (const Host& host : hosts) {
    texts.push_back(formatted("{}={}/{}", host.name, host.slots.value_or(0),
                              host.granted_cores ? std::to_string(*host.granted_cores) : "all"));
    if (host.granted_memory) texts.back() += "/" + size_text(*host.granted_memory);
    if (host.granted_gpu_count) texts.back() += formatted("/{}gpu", *host.granted_gpu_count);
  }
  return joined(texts, " ");
}

class ABatchJob : public testing::Test {
 protected:
  /// The PATH has only the test's own commands.
  Environment in(Environment environment) const {
    environment["PATH"] = folder_.path() + "/bin";
    return environment;
  }
  Selection selected(std::string_view line, const Environment& environment) const {
    return select_hosts(parse_options(words_of(line), {}), in(environment), {"login", "me", {}});
  }
  std::string granted(const Environment& environment) const {
    return brief(selected("x", environment).hosts);
  }
  std::string install(std::string_view name, std::string_view body = "") const {
    std::string path = folder_.write(name, formatted("#!/bin/sh\n{}\n", body));
    chmod(path.c_str(), 0700);
    return path;
  }

  const ScratchFolder folder_;
  const std::string nodes_ = folder_.write("nodes", "n1\nn1\nn2\n");
  const std::string pe_hosts_ =
      folder_.write("pe", "n1 1 a.q@n1 UNDEFINED\nn2 1 a.q@n2 <NULL>\nn1 1 b.q@n1\n");
};

TEST_F(ABatchJob, HasACorePerSlotInLsfGridEngineAndTorque) {
  for (const Environment& environment : std::vector<Environment>{{{"LSB_MCPU_HOSTS", "n1 2 n2 1 "}},
                                                                 {{"LSB_DJOB_HOSTFILE", nodes_}},
                                                                 {{"LSB_HOSTS", "n1 n1 n2"}},
                                                                 {{"PE_HOSTFILE", pe_hosts_}},
                                                                 {{"PBS_NODEFILE", nodes_}}})
    EXPECT_EQ(granted(environment), "n1=2/2 n2=1/1") << environment.begin()->first;
}

TEST_F(ABatchJob, NeedsNoCountWhereTheSystemConfinesIt) {
  EXPECT_EQ(granted({{"OAR_NODEFILE", nodes_}}), "n1=2/all n2=1/all");
  EXPECT_EQ(granted({{"LSB_HOSTS", "n1"}, {"LSB_AFFINITY_HOSTFILE", folder_.write("cpus", "n1 0,1,2,3\n")}}),
            "n1=1/all");
  EXPECT_EQ(granted({{"LSB_HOSTS", "n1"}, {"LSB_AFFINITY_HOSTFILE", folder_.write("cpus", "")}}), "n1=1/1");
}

TEST_F(ABatchJob, KeepsItsAmountsOnTheHostsThatTheUserNames) {
  EXPECT_EQ(brief(selected("-H n1:1 x", {{"PE_HOSTFILE", pe_hosts_}}).hosts), "n1=1/2");
}

TEST_F(ABatchJob, InAnArrayHasAnIdOfItsOwn) {
  const auto id = [&](const Environment& environment) { return find_allocation(environment).value().job_id; };
  EXPECT_EQ(id({{"PE_HOSTFILE", pe_hosts_}, {"JOB_ID", "7"}, {"SGE_TASK_ID", "undefined"}}), "7");
  EXPECT_EQ(id({{"PE_HOSTFILE", pe_hosts_}, {"JOB_ID", "7"}, {"SGE_TASK_ID", "2"}}), "7.2");
  EXPECT_EQ(id({{"LSB_HOSTS", "n1"}, {"LSB_JOBID", "7"}, {"LSB_JOBINDEX", "0"}}), "7");
  EXPECT_EQ(id({{"LSB_HOSTS", "n1"}, {"LSB_JOBID", "7"}, {"LSB_JOBINDEX", "2"}}), "7[2]");
}

TEST_F(ABatchJob, ThatCannotBeReadIsAnErrorThatNamesTheVariable) {
  const std::vector<std::pair<Environment, std::string>> cases{
      {{{"PBS_JOBID", "7.x"}}, "PBS_NODEFILE"},
      {{{"PBS_JOBID", "7.x"}, {"PBS_ENVIRONMENT", "PBS_BATCH"}, {"PBS_NP", "4"}}, "PBS_NODEFILE"},
      {{{"LSB_JOBID", "7"}}, "LSB_MCPU_HOSTS"},
      {{{"LSB_MCPU_HOSTS", "n1 2 n2"}}, "LSB_MCPU_HOSTS"},
      {{{"LSB_MCPU_HOSTS", " "}}, "LSB_MCPU_HOSTS"},
      {{{"LSB_HOSTS", "n1 -x"}}, "LSB_HOSTS"},
      {{{"JOB_ID", "7"}, {"NSLOTS", "4"}}, "PE_HOSTFILE"},
      {{{"OAR_JOB_ID", "7"}}, "OAR_NODEFILE"}};
  for (const auto& entry : cases)
    EXPECT_THAT(error_of([&] { granted(entry.first); }), HasSubstr(entry.second));
  for (const char* variable : {"PBS_NODEFILE", "LSB_DJOB_HOSTFILE", "PE_HOSTFILE", "OAR_NODEFILE"}) {
    for (const std::string& path :
         {folder_.path() + "/gone", folder_.write("empty", "\n"), folder_.write("bad", "-x 1\n")})
      EXPECT_THAT(error_of([&] { granted({{variable, path}}); }), HasSubstr(variable)) << path;
  }
}

TEST_F(ABatchJob, ThatIsSerialOrNamesItsHostsNeedsNoList) {
  EXPECT_EQ(selected("x", {{"JOB_ID", "7"}, {"NSLOTS", "1"}}).source, "this machine");
  EXPECT_EQ(selected("x", {{"NSLOTS", "8"}}).source, "this machine");
  EXPECT_EQ(selected("x", {{"LSB_JOBID", "7"}, {"LSB_DJOB_NUMPROC", "1"}}).source, "this machine");
  EXPECT_EQ(selected("x", {{"PBS_JOBID", "7.x"}, {"PBS_ENVIRONMENT", "PBS_BATCH"}}).source, "this machine");
  EXPECT_EQ(selected("-H n1 x", {{"OAR_JOB_ID", "7"}}).source, "-H");
}

TEST_F(ABatchJob, HasEndedOnceItsListIsGone) {
  const Environment environment{{"PE_HOSTFILE", pe_hosts_}};
  EXPECT_FALSE(grid_engine().has_ended(environment));
  unlink(pe_hosts_.c_str());
  EXPECT_TRUE(grid_engine().has_ended(environment));
  EXPECT_FALSE(lsf().has_ended({{"LSB_MCPU_HOSTS", "n1 1"}}));
}

TEST_F(ABatchJob, StartsDaemonsByItsSystemsCommandWhereThereIsOne) {
  Environment environment{{"PE_HOSTFILE", pe_hosts_},
                          {"SGE_BINARY_PATH", folder_.path() + "/sge"},
                          {"SGE_JOB_SPOOL_DIR", "/spool"}};
  EXPECT_THAT(selected("x", environment).daemon_start.why_ssh, HasSubstr("qrsh is neither"));
  const std::string qrsh = install("sge/qrsh");
  EXPECT_THAT(selected("x", environment).daemon_start.why_ssh, HasSubstr("control_slaves"));
  environment["SGE_RSH_COMMAND"] = "builtin";
  EXPECT_THAT(selected("x", environment).daemon_start.details.remote_command, ElementsAre(qrsh, "-inherit"));
  EXPECT_EQ(selected("--ssh system x", environment).daemon_start.why_ssh, "--ssh was given");
  EXPECT_EQ(selected("--remote-shell rsh x", environment).daemon_start.way, Way::ssh);
}

TEST_F(ABatchJob, InPbsIsJoinedByTheAttachThatItsConfigurationNames) {
  const Environment environment{
      {"PBS_NODEFILE", nodes_},
      {"PBS_JOBID", "7.x"},
      {"PBS_CONF_FILE", folder_.write("conf", "PBS_EXEC=" + folder_.path() + "/pbs\n")}};
  EXPECT_THAT(selected("x", environment).daemon_start.why_ssh, HasSubstr("outside the job"));
  const std::string attach = install("pbs/bin/pbs_attach");
  const BatchStart start = selected("x", environment).daemon_start.details;
  EXPECT_THAT(start.attach_command, ElementsAre(attach, "-j", "7.x", "-p"));
  EXPECT_EQ(start.masks_file, folder_.path() + "/7.x.env");
}

TEST_F(ABatchJob, InPbsForwardsOnlyTheUsersOwnNumberOfThreads) {
  const auto forwarded = [&](Environment environment) {
    environment["PBS_NODEFILE"] = nodes_;
    return value_of(
        describe_job(parse_options({"x"}, {}), selected("x", environment), {}, environment, "me").forwarded,
        "OMP_NUM_THREADS");
  };
  EXPECT_EQ(forwarded({{"NCPUS", "64"}, {"OMP_NUM_THREADS", "64"}}), "");
  EXPECT_EQ(forwarded({{"NCPUS", "64"}, {"OMP_NUM_THREADS", "4"}}), "4");
  EXPECT_EQ(forwarded({{"OMP_NUM_THREADS", "64"}}), "64");
}

TEST_F(ABatchJob, InLsfHasWholeHostsIfItIsExclusive) {
  EXPECT_EQ(granted({{"LSB_MCPU_HOSTS", "n1 2"}}), "n1=2/2");
  EXPECT_EQ(granted({{"LSB_MCPU_HOSTS", "n1 2"}, {"LSB_EXCLUSIVE", "Y"}}), "n1=2/all");
}

TEST_F(ABatchJob, InPbsAsksTheServerForItsChunksAndElseGoesByTheFirst) {
  const Environment environment{{"PBS_NODEFILE", nodes_}, {"PBS_JOBID", "7.x"}, {"NCPUS", "8"}};
  install("bin/qstat", "exit 35");
  EXPECT_EQ(granted(environment), "n1=2/16 n2=1/8");
  install("bin/qstat", R"([ "$*" = "-f 7.x" ] && echo "    exec_host = n1/0*16+n2/0*3
    exec_vnode = (n1:ncpus=16)+(n2:ncpus=3)
    Resource_List.select = 1:ncpus=16:mpiprocs=2:ompthreads=8+1:ncpus=3")");
  EXPECT_EQ(granted(environment), "n1=2/16 n2=1/3");
  EXPECT_EQ(selected("x", environment).request.programs[0].granted_cpus, 8U);
}

std::string from_status(std::string_view status) {
  Hosts hosts{{.name = "n1.example", .slots = 2}, {.name = "n2.example", .slots = 1}};
  return read_pbs_status(status, hosts) ? brief(hosts) : "unread " + brief(hosts);
}

TEST(PbsStatus, AddsUpEachHostsChunksAndVnodes) {
  const std::string status =
      "Job Id: 7.x\n    exec_host = n1/0*4+n2/0+n1/1*4\n"
      "    exec_vnode = "
      "(n1[0]:ncpus=2:mem=1048576kb+n1[1]:ncpus=2:ngpus=1)+(n2:nc\n\tpus=1:mem=0kb)+(n1[1]:ncpus=4:mem=1gb)"
      "\n";
  EXPECT_EQ(from_status(status), "n1.example=2/8/2G/1gpu n2.example=1/1/0gpu");
  EXPECT_EQ(from_status(status + "    Resource_List.place = scatter:exclhost\n"),
            "n1.example=2/all n2.example=1/all");
}

TEST(PbsStatus, ThatDoesNotDescribeEveryHostIsLeftUnread) {
  for (const char* status : {"", "    exec_host = n1/0\n    exec_vnode = (n1:ncpus=1)\n",
                             "    exec_host = n1/0+n2/0\n    exec_vnode = (n1:ncpus=1)\n",
                             "    exec_host = n1/0+n2/0\n    exec_vnode = (n1:ncpus=1)+(n2:ncpus=x)\n"})
    EXPECT_EQ(from_status(status), "unread n1.example=2/all n2.example=1/all") << status;
}

class AGrant : public testing::Test {
 protected:
  static Inventory with_cores(uint32_t count) {
    Inventory inventory{.memory = uint64_t{512} << 30, .gpus = {{.id = "0"}, {.id = "1"}, {.id = "2"}}};
    for (uint32_t cpu = 0; cpu < count; ++cpu) inventory.cores.push_back({{128 - count + cpu}});
    return inventory;
  }
  static PlacementRequest request_for(std::string_view line) {
    const Options options = parse_options(words_of(formatted("{} x", line)), {});
    PlacementRequest request = options.placement;
    request.programs = {options.programs.front().demand};
    return request;
  }
  /// Each rank's CPUs and threads, as "4-5x2"; unbound is "x2".
  static std::string shown(const Plan& plan) {
    Strings ranks;
    for (Rank rank = 0; rank < plan.ranks.size(); ++rank)
      ranks.push_back(
          formatted("{}x{}", ranges_text(plan.binding_of(rank).cpus), plan.binding_of(rank).threads));
    return joined(ranks, " ");
  }
  std::string placed(std::string_view line, uint32_t cores = 128) const {
    const Inventory inventory = with_cores(cores);
    try {
      return shown(make_plan(request_for(line), {host_}, {{&inventory}}, "the allocation"));
    } catch (const Error&) {
      return "refused";
    }
  }

  Host host_{.name = "n",
             .slots = 2,
             .granted_cores = 2,
             .granted_memory = uint64_t{4} << 30,
             .granted_gpu_count = 1};
};

TEST_F(AGrant, OfSomeCoresLimitsThreadsAndBindsOnlyOnRequest) {
  EXPECT_EQ(placed(""), "x1 x1");
  EXPECT_EQ(placed("-np 1"), "x2");
  EXPECT_EQ(placed("--cpus-per-rank 2"), "x2");
  EXPECT_EQ(placed("--bind-to core"), "0x1 1x1");
}

TEST_F(AGrant, LeavesTheHostsRealPartsToARequestThatNamesThem) {
  Inventory inventory = with_cores(128);
  for (uint32_t core = 0; core < 128; ++core) {
    inventory.cores[core].numa = core / 16;
    inventory.cores[core].package = core / 64;
  }
  const auto plan_for = [&](const PlacementRequest& request) {
    return shown(make_plan(request, {host_}, {{&inventory}}, "the allocation"));
  };
  EXPECT_EQ(plan_for(request_for("--map-by ppr:1:socket --bind-to socket")), "0-63x1 64-127x1");
  EXPECT_EQ(plan_for(request_for("-np 1 --cpus-per-rank 2 --bind-to core")), "0-1x2");
  PlacementRequest pinned = request_for("");
  pinned.pins = {{HostId{}, "1"}, {HostId{}, "1:0"}};
  EXPECT_EQ(plan_for(pinned), "1x1 64x1");
}

TEST_F(AGrant, InACpusetIsBoundAsUsual) { EXPECT_EQ(placed("", 2), "126x1 127x1"); }

TEST_F(AGrant, LimitsTheFit) {
  EXPECT_EQ(placed("-np 2 --cpus-per-rank 2"), "refused");
  EXPECT_EQ(placed("-np 2 --mem-per-rank 3G"), "refused");
  EXPECT_EQ(placed("-np 2 --gpus-per-rank 1"), "refused");
  EXPECT_EQ(placed("-np 1 --mem-per-rank 3G --gpus-per-rank 1"), "x2");
}

TEST_F(AGrant, GivesWayToOversubscribeAndToWhatTheUserDeclares) {
  EXPECT_EQ(placed("-np 2 --cpus-per-rank 8 --oversubscribe"), "x8 x8");
  EXPECT_EQ(placed("-np 3 --oversubscribe"), "x1 x1 x1");
  host_.cores = 128;
  EXPECT_EQ(placed(""), "0-63x64 64-127x64");
}

TEST_F(AGrant, IsSharedOutInAPoolWithoutBinding) {
  const Inventory inventory = with_cores(128);
  const Machine machine = make_machine(host_, {&inventory}, {}, false);
  const std::vector<PoolHost> hosts{{.id = HostId{}, .whole = &machine, .slots = 2}};
  std::vector<const Claim*> held;
  const auto place = [&](std::string_view line) {
    return plan_in_pool(
        request_for(line), hosts, [&](HostId) { return held; }, "the pool");
  };
  const PoolPlan first = place("-np 1");
  EXPECT_EQ(shown(first.plan), "x1");
  held.push_back(&first.claims.front());
  EXPECT_THROW(place("-np 1 --cpus-per-rank 2"), Error);
}

}  // namespace
}  // namespace plaunch
