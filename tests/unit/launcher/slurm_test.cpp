#include "launcher/batch/slurm.hpp"

#include "launcher/batch/batch_system.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

Environment two_components() {
  return {{"SLURM_HET_SIZE", "2"},
          {"SLURM_JOB_NODELIST_HET_GROUP_0", "a"},
          {"SLURM_TASKS_PER_NODE_HET_GROUP_0", "2"},
          {"SLURM_MEM_PER_NODE_HET_GROUP_0", "200"},
          {"SLURM_JOB_NODELIST_HET_GROUP_1", "a,n[1-2]"},
          {"SLURM_TASKS_PER_NODE_HET_GROUP_1", "1(x3)"},
          {"SLURM_JOB_CPUS_PER_NODE_HET_GROUP_1", "1,2,4"},
          {"SLURM_MEM_PER_CPU_HET_GROUP_1", "10"}};
}

Strings granted(const Environment& environment) {
  Strings hosts;
  for (const Host& host : slurm().read_grant(environment).hosts)
    hosts.push_back(
        formatted("{} {} {}", host.name, *host.slots, size_text(host.granted_memory.value_or(0))));
  return hosts;
}

TEST(SlurmGrant, HasEveryComponentWithItsMemory) {
  EXPECT_TRUE(slurm().is_detected(two_components()));
  EXPECT_THAT(granted(two_components()), ElementsAre("a 2 200M", "n1 1 20M", "n2 1 40M"));
}

TEST(SlurmGrant, ReadsMemoryAsSrunDoes) {
  const auto with = [](const std::string& memory) {
    return granted(
        {{"SLURM_JOB_NODELIST", "a"}, {"SLURM_TASKS_PER_NODE", "1"}, {"SLURM_MEM_PER_NODE", memory}});
  };
  EXPECT_THAT(with("4G"), ElementsAre("a 1 4G"));
  EXPECT_EQ(with("0"), with(""));
}

TEST(SlurmGrant, NamesTheVariableThatItCannotRead) {
  for (const auto& [name, value] : two_components()) {
    Environment broken = two_components();
    broken[name] = "[";
    EXPECT_THAT(error_of([&] { granted(broken); }), HasSubstr(name));
  }
  Environment short_of_one = two_components();
  short_of_one["SLURM_HET_SIZE"] = std::to_string(3);
  EXPECT_THAT(error_of([&] { granted(short_of_one); }), HasSubstr("SLURM_JOB_NODELIST_HET_GROUP_2 is not"));
}

TEST(SlurmSteps, AreOneForEachComponentWhereOneCanHaveAllResources) {
  Environment environment = two_components();
  overlay(environment, {{"OMPI_MCA_plm_slurm_args", "--external-launcher"}, {"SLURM_GPUS_HET_GROUP_1", "5"}});
  const auto steps = slurm().plan_steps({{.name = "n2"}, {.name = "a"}}, environment);
  ASSERT_EQ(steps.size(), 2);
  EXPECT_THAT(steps[0].nodes, ElementsAre("a"));
  EXPECT_THAT(steps[1].nodes, ElementsAre("n2"));
  EXPECT_THAT(steps[1].options, ElementsAre("--external-launcher", "--het-group=1"));
}

TEST(SlurmStepVariables, KeepTheOrderOfTheNodes) {
  const Environment variables =
      slurm_step_variables({"n09", "n10", "n12", "n01", "gpu1", "n02"}, {2, 2, 2, 1, 2, 2}, false);
  EXPECT_EQ(value_of(variables, "SLURM_STEP_NODELIST"), "n[09-10,12],n01,gpu1,n02");
  EXPECT_EQ(value_of(variables, "SLURM_TASKS_PER_NODE"), "2(x3),1,2(x2)");
}

}  // namespace
}  // namespace plaunch
