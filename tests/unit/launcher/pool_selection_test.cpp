#include "launcher/client/selection.hpp"

#include "tests/unit/launcher/some_hosts.hpp"
#include "tests/unit/scratch_folder.hpp"

namespace plaunch {
namespace {

/// Within a pool of n0, which is this machine, n1.lab and n2, with four slots each, and n3 with none.
Selection selected(const std::string& line) {
  protocol::PoolStatus pool;
  for (const std::string name : {"n0", "n1.lab", "n2"})
    pool.hosts.push_back(
        {.declared = {.name = name, .is_local = name == "n0", .label = name}, .slots = {1, 4}});
  pool.hosts.push_back({.declared = {.name = "n3", .slots = 0, .label = "n3"}});
  return select_in_pool(parse_options(words_of("--pool lab " + line + " x"), {}), pool, "login");
}

std::string chosen(const std::string& line) {
  Strings hosts;
  for (const protocol::HostChoice& choice : selected(line).chosen)
    hosts.push_back(
        formatted("n{}{}", uint32_t{choice.id}, choice.slots ? formatted(":{}", *choice.slots) : ""));
  return joined(hosts, " ");
}

std::string refusal(const std::string& line) {
  return error_of([&] { selected(line); });
}

TEST(PoolSelection, TakesEveryHostWithSlotsUnlessSomeAreNamed) {
  EXPECT_EQ(chosen(""), "n0 n1 n2");
  EXPECT_FALSE(selected("").names_hosts);
  EXPECT_EQ(selected("").hosts[0].slots, 4);
  EXPECT_EQ(chosen("-H n2:3,n1"), "n2:3 n1");
  EXPECT_TRUE(selected("-H n2").names_hosts);
}

TEST(PoolSelection, FindsThisMachineByItsOtherNames) {
  EXPECT_EQ(chosen("-H localhost"), "n0");
  EXPECT_EQ(chosen("-H login:2"), "n0:2");
}

TEST(PoolSelection, ReadsAHostfile) {
  const ScratchFolder folder;
  EXPECT_EQ(chosen("-f " + folder.write("some", "n2 slots=2\nn0\n")), "n2:2 n0");
  EXPECT_EQ(chosen("-f " + folder.write("others", "^n1\n")), "n0 n2");
}

TEST(PoolSelection, AddsUpTheListsOfSeveralPrograms) {
  const std::string line = "-np 1 -H n0:1 y : -np 3 -H n0:2,n2";
  EXPECT_EQ(chosen(line), "n0:3 n2");
  const std::vector<Demand> programs = selected(line).request.programs;
  EXPECT_EQ(programs.at(0).only_hosts, (std::map<HostId, uint32_t>{{kN0, 1}}));
  EXPECT_EQ(programs.at(1).only_hosts, (std::map<HostId, uint32_t>{{kN0, 2}, {kN2, 4}}));
}

TEST(PoolSelection, RefusesWhatThePoolLacks) {
  EXPECT_THAT(refusal("-H n0,x1,x2"), testing::MatchesRegex("the pool lab has .*n1.lab.*, and not x\\[1-2]"));
  EXPECT_THAT(refusal("-H other@n2"), testing::EndsWith("and not n2"));
  EXPECT_EQ(refusal("-H n3"), "none of the chosen hosts of the pool lab can take a rank");
  EXPECT_THAT(refusal("-H n2:5"), HasSubstr("n2 is given 5 slots, but has 4 in the pool lab"));
  EXPECT_EQ(selected("-H n2:5 --oversubscribe").hosts[2].slots, 4);
}

TEST(PoolSelection, PinsRanksOnlyToTheChosenHosts) {
  const ScratchFolder folder;
  const std::string option = " --rankfile " + folder.write("ranks", "rank 0=+n0 slot=1\nrank 1=n1 slot=2\n");
  EXPECT_THAT(selected("-H n2,n1" + option).request.pins,
              ElementsAre(testing::FieldsAre(kN2, "1"), testing::FieldsAre(kN1, "2")));
  EXPECT_THAT(refusal("-H n2" + option), HasSubstr("n1 is not among the job's hosts in the pool lab"));
}

}  // namespace
}  // namespace plaunch
