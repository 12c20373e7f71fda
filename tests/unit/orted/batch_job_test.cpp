#include "orted/probe/batch_job.hpp"

#include "orted/probe/program_setup.hpp"
#include "tests/unit/scratch_folder.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

/// What a rank gets of `names`, where the first host had "first" in each and this one has `own`.
std::string seen(const std::optional<BatchStart>& batch, const Environment& own, std::string_view names) {
  wire::JobDescription job{.programs = {{.arguments = {"sh"}, .directory = "/"}}};
  for (const char* name : {"QUEUE", "SGE_HGR_gpu", "NSLOTS"}) job.forwarded[name] = "first";
  job.forwarded["TMPDIR"] = "/";
  const Environment environment =
      set_up_programs(job, {.environment = own, .batch = batch}).front().environment;
  Strings values;
  for (const std::string_view name : words(names)) values.push_back(value_of(environment, name));
  return joined(values, ",");
}

TEST(InABatchJob, WhatTheSystemSetForThisHostWins) {
  const BatchStart batch{.host_variables = {"TMPDIR", "QUEUE", "SGE_HGR_"}};
  const Environment own{
      {"TMPDIR", "own"}, {"QUEUE", "own"}, {"NSLOTS", "own"}, {"CUDA_VISIBLE_DEVICES", "own"}};
  const std::string_view names = "TMPDIR QUEUE SGE_HGR_gpu NSLOTS CUDA_VISIBLE_DEVICES";
  EXPECT_EQ(seen(batch, own, names), "own,own,,first,own");
  EXPECT_EQ(seen(batch, {}, names), "/,,,first,");
  EXPECT_EQ(seen(std::nullopt, own, names), "/,first,first,first,own");
}

TEST(InABatchJob, TheEnvironmentOfWhoeverStartedTheTreeIsNoLogin) {
  const Environment own{{"SECRET", "x"}, {"CUDA_VISIBLE_DEVICES", "1"}};
  EXPECT_EQ(seen(BatchStart{.passes_environment = true}, own, "SECRET CUDA_VISIBLE_DEVICES"), ",1");
  EXPECT_EQ(seen(BatchStart{}, own, "SECRET CUDA_VISIBLE_DEVICES"), "x,1");
}

TEST(InABatchJob, OnlyMasksAreTakenFromTheSystemsFile) {
  const ScratchFolder folder;
  const std::string file = folder.write("7.env", "LD_PRELOAD=x\nCUDA_VISIBLE_DEVICES=GPU-a,GPU-b");
  EXPECT_EQ(recorded_gpu_masks({.masks_file = file}), (Environment{{"CUDA_VISIBLE_DEVICES", "GPU-a,GPU-b"}}));
  EXPECT_THAT(recorded_gpu_masks({.masks_file = file + ".gone"}), IsEmpty());
}

TEST(InABatchJob, AFailureToAttachHasTheCommandsWords) {
  EXPECT_EQ(error_of([] {
              attach_to_batch_job({.attach_command = {"sh", "-c", "echo no $0 >&2; exit 1"}}, 42);
            }),
            "no 42");
  EXPECT_EQ(error_of([] { attach_to_batch_job({.attach_command = {"false"}}, 42); }), "false failed");
}

}  // namespace
}  // namespace plaunch
