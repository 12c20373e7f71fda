// What the real launchers do is checked against them by the end-to-end tests. These pin one example of each
// rule, and what is plaunch's own.

#include "tests/unit/launcher/planned.hpp"

namespace plaunch {
namespace {

std::string cpus(const std::string& line, const Environment& environment = {}) {
  return PlannedLine(line + " app", "", environment).cpus();
}

std::string hosts(const std::string& line, std::string_view file = "", const Environment& environment = {}) {
  return PlannedLine(line + " app", file, environment).hosts();
}

std::string refusal(const std::string& line, std::string_view file = "") {
  return error_of([&] { hosts(line, file); });
}

TEST(OwnPlacement, HasCachesAsObjects) {
  EXPECT_EQ(cpus("-np 3 --map-by l3cache --bind-to l3cache"), "0-3 4-7 8-11");
  EXPECT_EQ(cpus("-np 3 --map-by ppr:1:L3 --bind-to l2cache"), "0-1 4-5 8-9");
}

TEST(OwnPlacement, RankByRenumbersWithoutMovingAny) {
  EXPECT_EQ(cpus("-np 4 --map-by package --bind-to core"), "0-1 16-17 2-3 18-19");
  EXPECT_EQ(cpus("-np 4 --map-by package --bind-to core --rank-by fill"), "0-1 2-3 16-17 18-19");
  EXPECT_EQ(hosts("-H a:3,b:1 --rank-by node"), "abaa");
  EXPECT_EQ(hosts("-H a:3,b:3 -np 4 --map-by node --rank-by slot"), "aabb");
  EXPECT_EQ(hosts("-H a:4,b:4 --map-by package --rank-by span"), "aabbaabb");
  EXPECT_THAT(refusal("--rank-by core:x"), HasSubstr("--rank-by: 'core:x' is not one of slot"));
}

TEST(OwnPlacement, SpanCountsThePartsOfAllHosts) {
  EXPECT_EQ(hosts("-H a:8,b:8 -np 5 --map-by package:span"), "aaabb");
}

TEST(OwnPlacement, TheLastHostNeedsSlotsOnlyForTheRanksThatAreLeft) {
  EXPECT_EQ(hosts("-H a:3,b:1 -N 3 -np 4"), "aaab");
}

TEST(OwnPlacement, KeepsToACpuSet) {
  EXPECT_EQ(cpus("--cpu-set 1,4-5"), "2-3 8-9 10-11");
  EXPECT_EQ(cpus("--cpu-set 1,4 -np 3 --oversubscribe"), "2-3,8-9 2-3,8-9 2-3,8-9");
  EXPECT_EQ(hosts("-f FILE -np 3 --cpu-set 0-1", "a\nb\n"), "aab");
  EXPECT_EQ(hosts("-H a:4,b:4 -np 2 --cpu-set 0-3 --cpus-per-rank 4"), "ab");
  EXPECT_EQ(cpus("--map-by pe-list=4,1:ordered"), "8-9 2-3");
  EXPECT_THAT(refusal("--cpu-set 3,16"), HasSubstr("on me, --cpu-set names core 16, but there are only 16"));
  EXPECT_THAT(refusal("-H a:3 --map-by pe-list=4,1:ordered"),
              HasSubstr("3 ranks cannot each have one of the 2"));
  EXPECT_THAT(refusal("--bind-to cpu-list:ordered"), HasSubstr("--cpu-set"));
}

TEST(OwnPlacement, TakesHydrasCountsAndLists) {
  EXPECT_EQ(cpus("-np 2 -bind-to core:1"), "0-1 2-3");
  EXPECT_EQ(cpus("-np 2 -bind-to core:3"), "0-5 6-11");
  EXPECT_EQ(cpus("-np 3 -bind-to user:7,0+9"), "7 0,9 -");
  EXPECT_THAT(refusal("-np 1 -bind-to user:32"), HasSubstr("names CPU 32, but the job may use only 0-31"));
}

TEST(OwnPlacement, LeavesHostsOut) {
  EXPECT_EQ(hosts("-f FILE -pernode --exclude b --exclude c[1-2]", "a\nb.example.org\nc1\nd\n"), "ad");
  EXPECT_THAT(PlannedLine("-H a --exclude z app").warnings(),
              ElementsAre(HasSubstr("--exclude z matches no host")));
  EXPECT_EQ(hosts("-H localhost,a -nolocal"), "a");
  EXPECT_EQ(hosts("-H a,b,c --max-vm-size 2"), "ab");
  EXPECT_THAT(refusal("-H a --exclude a"), HasSubstr("--exclude leaves out every host of -H"));
  EXPECT_THAT(refusal("-nolocal"), HasSubstr("-nolocal leaves out every host"));
}

TEST(OwnPlacement, FollowsAHostfileLineByLine) {
  EXPECT_EQ(hosts("-f FILE --map-by seq", "a\nb slots=4\na\na\n"), "abaa");
  EXPECT_THAT(refusal("--map-by seq:file=FILE -np 3", "a slots=2\nb\n"),
              HasSubstr("there is none for rank 2"));
}

TEST(AsOpenMpi4, DefaultsDependOnTheSizeOfTheJob) {
  EXPECT_EQ(cpus("--dialect openmpi -np 2"), "0-1 2-3");
  EXPECT_EQ(cpus("--dialect openmpi -np 3"), "0-7 8-15 16-23");
  EXPECT_EQ(cpus("--dialect openmpi -np 5 --bind-to core"), "0-1 8-9 16-17 24-25 2-3");
  EXPECT_EQ(cpus("--dialect openmpi -np 3 --bind-to core --map-by core"), "0-1 2-3 4-5");
}

TEST(AsOpenMpi4, AnOversubscribedJobIsBoundOnlyOnRequest) {
  EXPECT_EQ(cpus("--dialect openmpi -H a:1 -np 2 --oversubscribe"), "- -");
  EXPECT_EQ(cpus("--dialect openmpi -H a:1 -np 2 --oversubscribe --bind-to core"), "0-1 2-3");
  EXPECT_THAT(refusal("--dialect openmpi -H a:17 --bind-to core"),
              HasSubstr("on a, 17 ranks cannot be bound"));
  EXPECT_THAT(cpus("--dialect openmpi -H a:17 --bind-to core:overload-allowed"),
              testing::EndsWith("30-31 0-1"));
}

TEST(AsOpenMpi4, PutsThisMachineFirst) {
  EXPECT_EQ(hosts("--dialect openmpi -H a,me,b"), "meab");
  EXPECT_EQ(hosts("--dialect openmpi5 -H a,me,b"), "ameb");
}

TEST(AsOpenMpi, PerHostOptionsHoldForEveryProgram) {
  EXPECT_EQ(hosts("--dialect openmpi -H a:4,b:4 -npernode 1 -np 2 x : -H a:4,b:4 -np 2"), "abab");
}

TEST(AsOpenMpi, InAnAllocationAListedHostHasOneSlot) {
  const Environment slurm{
      {"SLURM_JOB_ID", "1"}, {"SLURM_JOB_NODELIST", "a,b"}, {"SLURM_TASKS_PER_NODE", "2(x2)"}};
  EXPECT_EQ(hosts("--dialect openmpi5 -H b,a", "", slurm), "ba");
  EXPECT_EQ(hosts("--dialect openmpi -H b,a", "", slurm), "ab");
  EXPECT_EQ(hosts("-H b,a", "", slurm), "bbaa");
  EXPECT_EQ(cpus("--dialect openmpi", slurm), "0-1 2-3 0-1 2-3");
  EXPECT_EQ(cpus("--dialect openmpi -np 4", slurm), "0-7 8-15 0-7 8-15");
}

TEST(AsOpenMpi, TakesZeroRanksForAllAndAFinalColonForNothing) {
  EXPECT_EQ(PlannedLine("--dialect openmpi -H a:2,b -np 0 app :").hosts(), "aab");
}

TEST(AsOpenMpi, AMappingUndoesNoEarlierOption) {
  EXPECT_EQ(cpus("--dialect openmpi -n 2 --cpus-per-proc 4 --map-by socket"), "0-7 16-23");
  EXPECT_EQ(cpus("--dialect openmpi -n 2 --cpus-per-proc 4 --npersocket 1"), "0-7 16-23");
  const PlannedLine dealt("--dialect openmpi -H a:4,b:4 --npersocket 1 --bynode --bind-to core app");
  EXPECT_EQ(std::pair(dealt.hosts(), dealt.cpus()),
            std::pair(std::string("abab"), std::string("0-1 0-1 16-17 16-17")));
  EXPECT_THAT(refusal("--npersocket 1 --map-by numa"), HasSubstr("cannot be combined"));
}

TEST(AsOpenMpi, ARequestForGpusBindsBesideThem) {
  EXPECT_EQ(cpus("--dialect openmpi -np 1 --gpus-per-rank 1 --cpus-per-rank 2"), "24-27");
  EXPECT_EQ(cpus("--dialect openmpi -np 1 --gpus-per-rank 1"), "24-31");
  EXPECT_EQ(cpus("--dialect openmpi5 -np 1 --gpus-per-rank 1 --bind-to core"), "0-1");
}

TEST(AsOpenMpi5, MapsByWhatItBindsTo) {
  EXPECT_EQ(cpus("--dialect openmpi5 -np 3"), "0-1 2-3 4-5");
  EXPECT_EQ(cpus("--dialect openmpi5 -np 3 --bind-to package"), "0-15 0-15 16-31");
  EXPECT_EQ(cpus("--dialect openmpi5 -np 2 --oversubscribe"), "- -");
}

TEST(AsOpenMpi5, MovesOnWhereTheCoresRunOut) {
  EXPECT_EQ(hosts("--dialect openmpi5 -H a:16,b:16 -np 6 --map-by numa:PE=3"), "aaaabb");
}

TEST(AsOpenMpi5, FillsEveryHostsSlotsBeforeItOversubscribesAny) {
  EXPECT_EQ(hosts("--dialect openmpi5 -H a:2,b:2 -np 5 --oversubscribe"), "aaabb");
}

TEST(AsHydra, DealsRanksThroughTheListAndRoundAgain) {
  EXPECT_EQ(hosts("--dialect mpich -f FILE -n 4", "a\nb\nc\nd\ne\n"), "abcd");
  EXPECT_EQ(hosts("--dialect mpich -f FILE", "a\nb\na\nb\n"), "abab");
  EXPECT_EQ(hosts("--dialect mpich -hosts a:3,b:4 -n 9"), "aaabbbbaa");
  EXPECT_EQ(hosts("--dialect mpich -hosts a,a,b -n 2 x : -ppn 3 -n 2"), "aaab");
  EXPECT_EQ(hosts("--dialect mpich -hosts a:2,b,c:3 -order-nodes descending"), "cccaab");
  EXPECT_EQ(hosts("--dialect mpich"), "me");
}

TEST(AsHydra, FollowsARankMap) {
  EXPECT_EQ(hosts("--dialect mpich -hosts a,b,c -n 7 -rankmap (vector,2,(0,2,2))"), "caabbaa");
  EXPECT_THAT(refusal("-hosts a,b -n 1 -rankmap (vector,(1,2,1))"),
              HasSubstr("names host 2, but the list has only 2"));
  EXPECT_THAT(refusal("-n 1 -rankmap (vector,(1,2))"), HasSubstr("is not like (vector,"));
}

TEST(AsHydra, DealsThroughAnAllocation) {
  const Environment slurm{
      {"SLURM_JOB_ID", "1"}, {"SLURM_JOB_NODELIST", "a,b"}, {"SLURM_TASKS_PER_NODE", "2,1"}};
  EXPECT_EQ(hosts("--dialect mpich -n 5", "", slurm), "aabaa");
  EXPECT_EQ(hosts("--dialect intel -ppn 1", "", slurm), "ab");
  EXPECT_EQ(hosts("--dialect mpich -hosts b,a", "", slurm), "ba");
  EXPECT_EQ(hosts("--dialect mpich -rmk user -hosts c", "", slurm), "c");
  EXPECT_EQ(hosts("--dialect openmpi5 --prtemca ras ^slurm -n 1", "", slurm), "me");
  EXPECT_EQ(hosts("--dialect openmpi -mca ras ^tm -n 1", "", slurm), "a");
  EXPECT_EQ(hosts("-mca ras ^slurm -n 1", "", slurm), "a");
}

TEST(AsHydra, ResourcesStillLimitAHost) {
  EXPECT_THAT(refusal("--dialect mpich -hosts a,b -n 7 -gpus-per-proc 1"),
              HasSubstr("on a, 4 ranks need 4 GPUs"));
  EXPECT_EQ(hosts("--dialect intel -hosts a,b --cpus-per-rank 8"), "aabb");
  EXPECT_EQ(cpus("--dialect mpich -n 2 --map-by socket:PE=2"), "0-3 16-19");
  EXPECT_EQ(cpus("--dialect mpich -n 1 -gpus-per-proc 1"), "-");
}

TEST(AsHydra, GivesWayToPlaunchsOwnMapping) {
  EXPECT_EQ(hosts("--dialect intel -hosts a,b -N 2"), "aabb");
  EXPECT_EQ(hosts("--dialect mpich -hosts a:3,b:3 -n 4 --map-by node"), "abab");
}

TEST(AsIntel, CountsHoldInAMachinefileOrWithSeveralPrograms) {
  EXPECT_EQ(hosts("--dialect intel -hosts a:2,b"), std::string(16, 'a') + std::string(16, 'b'));
  EXPECT_EQ(hosts("--dialect intel -f FILE -ppn 1", "a:2\nb\n"), "ab");
  EXPECT_EQ(hosts("--dialect intel -f FILE -n 4", "a:2\nb\n"), "aaaa");
  EXPECT_EQ(hosts("--dialect intel -f FILE -n 2 x : -n 2", "a:2\nb\n"), "aaba");
  EXPECT_EQ(hosts("--dialect intel -machinefile FILE -ppn 1", "a:2\nb\n"), "aab");
  EXPECT_EQ(hosts("--dialect intel -hosts a,b -genv I_MPI_PERHOST 2 -n 5"), "aabba");
  EXPECT_EQ(hosts("--dialect intel -host a -n 2 x : -host b -n 1 y : -n 4"), "aabaaba");
}

TEST(AsIntel, PinsByItsVariables) {
  EXPECT_EQ(cpus("--dialect intel -n 3"), "0-7 8-15 16-31");
  EXPECT_EQ(cpus("--dialect intel -n 2 -genv I_MPI_PIN 0"), "- -");
  EXPECT_EQ(cpus("--dialect intel -n 2 -genv I_MPI_PIN_DOMAIN omp", {{"OMP_NUM_THREADS", "4"}}), "0-3 16-19");
  EXPECT_EQ(cpus("--dialect intel -n 4 -binding domain=core;order=scatter"), "0-1 16-17 8-9 24-25");
  EXPECT_EQ(cpus("--dialect intel -n 2 -genv I_MPI_PIN_PROCESSOR_EXCLUDE_LIST 0-3"), "4-15 16-31");
  EXPECT_EQ(cpus("-n 2 -genv I_MPI_PIN 0"), "0-15 16-31");
}

TEST(AsIntel, ListsAndMasksAreReadAsItsReferenceHasThem) {
  EXPECT_EQ(cpus("--dialect intel -n 4 -genv I_MPI_PIN_PROCESSOR_LIST 9,2-3"), "9 2 3 9");
  EXPECT_EQ(cpus("--dialect intel -n 3 -genv I_MPI_PIN_PROCESSOR_LIST allcores:map=scatter"), "0 16 8");
  EXPECT_EQ(cpus("--dialect intel -n 3 -genv I_MPI_PIN_DOMAIN [3,0xf0]"), "0-1 4-7 0-1");
  EXPECT_EQ(cpus("--dialect intel -n 2 -genv I_MPI_PIN_DOMAIN 4:compact"), "0-3 4-7");
}

TEST(AsIntel, PinningThatCannotBeFollowedIsRefused) {
  EXPECT_THAT(refusal("--dialect intel -genv I_MPI_PIN_DOMAIN nuuma"),
              HasSubstr("I_MPI_PIN_DOMAIN: 'nuuma' is not"));
  EXPECT_THAT(refusal("--dialect intel -genv I_MPI_PIN_PROCESSOR_LIST all:shift=2"),
              HasSubstr("list the CPUs"));
  EXPECT_THAT(refusal("--dialect intel -n 1 -env I_MPI_PIN_DOMAIN core x : -n 1"),
              HasSubstr("pinned together"));
}

}  // namespace
}  // namespace plaunch
