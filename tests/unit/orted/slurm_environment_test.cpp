#include "orted/start/slurm_environment.hpp"

#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

TEST(SlurmEnvironment, KeepsTheUsersTasksOutOfTheDaemonsStep) {
  const Environment given = environment_for_srun({{"SLURM_NTASKS", "8"},
                                                  {"SLURM_TRES_PER_TASK", "gres/gpu=1"},
                                                  {"CUDA_VISIBLE_DEVICES", "0"},
                                                  {"A", "1"}});
  for (const char* name : {"SLURM_NTASKS", "SLURM_TRES_PER_TASK", "CUDA_VISIBLE_DEVICES"})
    EXPECT_FALSE(given.contains(name)) << name;
  EXPECT_EQ(value_of(given, "A"), "1");
}

TEST(SlurmEnvironment, TellsTheNodesChangesFromWhatSrunHad) {
  Environment daemon = environment_for_srun({{"SAME", "a=b"},
                                             {"CHANGED", "1"},
                                             {"GONE", ""},
                                             {"SLINGSHOT_TCS", "0xa"},
                                             {"SLURM_JOB_ID", "7"},
                                             {"SLURM_JOB_NAME", "train"},
                                             {"SLURM_CPUS_PER_TASK", "4"}});
  overlay(daemon, {{"CHANGED", "2"},
                   {"SLINGSHOT_VNIS", "9"},
                   {"SLURM_JOB_NAME", "plaunch"},
                   {"SLURM_NTASKS_PER_NODE", "1"}});
  daemon.erase("GONE");
  const NodeEnvironment node = what_slurm_changed(daemon);
  EXPECT_EQ(node.set, (Environment{{"CHANGED", "2"},
                                   {"SLINGSHOT_TCS", "0xa"},
                                   {"SLINGSHOT_VNIS", "9"},
                                   {"SLURM_JOB_ID", "7"},
                                   {"SLURM_JOB_NAME", "train"},
                                   {"SLURM_CPUS_PER_TASK", "4"}}));
  EXPECT_THAT(node.unset, ElementsAre("GONE"));
}

TEST(SlurmEnvironment, MakesNoVariableThatTheKernelWouldRefuse) {
  Environment many;
  for (int i = 0; i < 20000; ++i) many[formatted("VARIABLE_{}", i)] = "x";
  const Environment given = environment_for_srun(many);
  for (const auto& [name, value] : given) EXPECT_LT(value.size(), 128U * 1024) << name;
  EXPECT_THAT(what_slurm_changed(given).set, IsEmpty());
}

}  // namespace
}  // namespace plaunch
