// plaunch-batch: from its arguments to each system's directives.

#include <sys/stat.h>

#include "launcher/client/displays.hpp"
#include "launcher/submit/command_line.hpp"
#include "launcher/submit/job_script.hpp"
#include "tests/unit/scratch_folder.hpp"
#include "tests/unit/support.hpp"

namespace plaunch::submit {
namespace {

using testing::Contains;
using testing::IsSupersetOf;

Strings directives(std::string_view scheduler, std::string_view arguments,
                   const Environment& environment = {{"PATH", "/nonexistent"}}) {
  const CommandLine line =
      parse_command_line(words_of(formatted("--scheduler {} {} x", scheduler, arguments)));
  const std::string needs = describe_request(parse_options(line.plaunch_arguments, {}));
  return line.system->size_request(with_needs(line.request, needs), environment).lines;
}

constexpr std::string_view kWideRanks = "-- -np 2 --cpus-per-rank 8 --gpus-per-rank 1 --mem-per-rank 16G";

TEST(BatchArguments, TakeATimeInEachForm) {
  const auto seconds = [](const std::string& time) {
    return parse_command_line({"--time=" + time, "--", "x"}).request.seconds;
  };
  EXPECT_EQ(seconds("90"), 90U);
  EXPECT_EQ(seconds("2h"), 7200U);
  EXPECT_EQ(seconds("1-01:00:09"), 90009U);
  for (const char* time : {"0", "m", "1:30", "1:2:3", "1.5h", "999999999", "00:00:00"})
    EXPECT_THAT(error_of([&] { seconds(time); }), HasSubstr("--time takes 30m")) << time;
}

TEST(BatchArguments, ThatAreWrongAreNamed) {
  const std::pair<const char*, const char*> cases[] = {
      {"--nodes", "--nodes needs a value"},
      {"--nodes 0 -- x", "--nodes takes a number"},
      {"--name -x -- x", "--name takes letters"},
      {"--scheduler oar -- x", "takes slurm, pbs, lsf or sge"},
      {"--wait --", "nothing to run"},
      {"x", "go after --"}};
  for (const auto& entry : cases)
    EXPECT_THAT(error_of([&] { parse_command_line(words_of(entry.first)); }), HasSubstr(entry.second));
  EXPECT_THAT(error_of([] { directives("pbs", "--nodes 1 -- -np 4 -N 2"); }),
              HasSubstr("do not fit --nodes 1"));
  EXPECT_THAT(error_of([] { directives("pbs", "--nodes 5 -- -np 4"); }), HasSubstr("more than the 4 ranks"));
}

TEST(LsfRequest, CountsGpusPerHostWhereASlotsWouldBeAFraction) {
  EXPECT_THAT(
      directives("lsf", kWideRanks),
      IsSupersetOf({"-n 16", R"(-R "span[ptile=8]")", R"(-gpu "num=1")", R"(-R "rusage[mem=2048MB/task]")"}));
  EXPECT_THAT(directives("lsf", "-- -np 4 --ranks-per-gpu 2"),
              IsSupersetOf({"-n 4", R"(-R "span[ptile=2]")", R"(-gpu "num=1")"}));
  EXPECT_THAT(directives("lsf", "--nodes 2 -- -np 6 --cpus-per-rank 2 --gpus-per-rank 1"),
              IsSupersetOf({"-n 12", R"(-R "span[ptile=6]")", R"(-gpu "num=3")"}));
}

TEST(LsfRequest, LeavesTheSpreadOpenWhereASlotHasWholeGpus) {
  EXPECT_THAT(directives("lsf", "-- -np 3 --cpus-per-rank 2 --gpus-per-rank 2"),
              IsSupersetOf({"-n 6", R"(-R "span[block=2]")", R"(-gpu "num=1/task")"}));
}

TEST(GridEngineRequest, DividesGpusAndMemoryAmongTheSlots) {
  EXPECT_THAT(directives("sge", kWideRanks), IsSupersetOf({"-pe mpi 16", "-l gpu=0.125", "-l h_vmem=2048M"}));
  EXPECT_THAT(directives("sge", "-- -np 1 --cpus-per-rank 3 --gpus-per-rank 2"), Contains("-l gpu=0.666666"));
  EXPECT_THAT(directives("sge", "-- -np 4 --ranks-per-gpu 2"), Contains("-l gpu=0.5"));
  EXPECT_THAT(directives("sge", "-- -np 4 --gpus-per-rank 10"), Contains("-l gpu=10"));
}

TEST(GridEngineRequest, FollowsASiteThatCountsGpusPerJobOrHost) {
  const ScratchFolder folder;
  const auto site = [&](std::string_view unit) {
    chmod(folder.write("qconf", formatted("#!/bin/sh\necho 'gpu g INT <= YES {} 0 0'\n", unit)).c_str(),
          0700);
    return Environment{{"PATH", folder.path()}};
  };
  EXPECT_THAT(directives("sge", kWideRanks, site("JOB")), Contains("-l gpu=2"));
  EXPECT_THAT(directives("sge", "-- -np 6 -N 3 --gpus-per-rank 1", site("HOST")), Contains("-l gpu=3"));
  EXPECT_THAT(error_of([&] { directives("sge", kWideRanks, site("HOST")); }),
              HasSubstr("give -N or --nodes"));
}

TEST(PbsRequest, HasAChunkForTheRanksOfEachGpu) {
  EXPECT_THAT(directives("pbs", kWideRanks), Contains("-l select=2:ncpus=8:mpiprocs=1:mem=16384mb:ngpus=1"));
  EXPECT_THAT(directives("pbs", "-- -np 4 --ranks-per-gpu 2"),
              Contains("-l select=2:ncpus=2:mpiprocs=2:ngpus=1"));
}

TEST(JobScript, HasItsCommandOnOneLine) {
  EXPECT_THAT(job_script("#$", {{"-N a"}}, "/it's", {"p", "\n#$ -l x\r"}),
              testing::EndsWith("\ncd '/it'\\''s' || exit 125\nexec 'p' ''\"$lf\"'#$ -l x'\"$cr\"''\n"));
}

}  // namespace
}  // namespace plaunch::submit
