#include "launcher/job/inspections.hpp"

#include "tests/unit/launcher/some_hosts.hpp"

namespace plaunch {
namespace {

/// Each finished request, with the hosts that answered and those that did not.
std::string finished(Inspections& inspections, Millis after = 0ms, bool all = false) {
  Strings texts;
  for (const Inspected& answer : inspections.take_finished(kStart + after, all)) {
    std::string& text = texts.emplace_back(formatted("{}:", answer.request));
    for (const wire::Inspection& each : answer.hosts) text += formatted(" n{}", uint32_t{each.host});
    for (const HostId host : answer.silent) text += formatted(" silent n{}", uint32_t{host});
  }
  return joined(texts, " | ");
}

TEST(Inspections, CountEachAwaitedHostOnceForItsOwnRequest) {
  Inspections inspections;
  EXPECT_TRUE(inspections.begin({1}, {kN0, kN1}, kStart));
  EXPECT_FALSE(inspections.begin({1}, {kN2}, kStart));
  EXPECT_TRUE(inspections.begin({2}, {kN1}, kStart));
  for (const HostId host : {kN0, kN0, kN2}) inspections.add({1, host});
  inspections.add({3, kN1});
  EXPECT_EQ(finished(inspections), "");
  inspections.add({1, kN1});
  EXPECT_EQ(finished(inspections), "1: n0 n1");
  EXPECT_TRUE(inspections.is_open(2));
}

TEST(Inspections, NameTheSilentAfterATimeThatSuitsTheWork) {
  Inspections inspections;
  inspections.begin({.request = 1, .stacks = true}, {kN0, kN1}, kStart);
  inspections.begin({.request = 2, .gpus = true}, {kN0}, kStart);
  inspections.begin({.request = 3}, {kN0}, kStart);
  inspections.add({1, kN0});
  EXPECT_EQ(finished(inspections, 1999ms), "");
  EXPECT_EQ(finished(inspections, 2s), "3: silent n0");
  EXPECT_EQ(inspections.deadline(), kStart + 4s);
  EXPECT_EQ(finished(inspections, 16s), "2: silent n0");
  EXPECT_EQ(finished(inspections, 17s), "1: n0 silent n1");
  EXPECT_EQ(inspections.deadline(), std::nullopt);
}

TEST(Inspections, BlameNeitherALostHostNorOneThatIsCutShort) {
  Inspections inspections;
  inspections.begin({1}, {kN0}, kStart);
  inspections.begin({2}, {kN0, kN1}, kStart);
  inspections.forget({kN0});
  EXPECT_EQ(finished(inspections), "1:");
  EXPECT_EQ(finished(inspections, 0ms, true), "2:");
}

}  // namespace
}  // namespace plaunch
