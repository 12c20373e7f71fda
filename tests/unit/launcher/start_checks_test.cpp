#include "launcher/job/start_checks.hpp"

#include "tests/unit/launcher/some_hosts.hpp"

namespace plaunch {
namespace {

using wire::Problem;

/// For a plan with two ranks of program 0 on n0, and one of program 1 on n1.
class TheStartChecks : public testing::Test {
 protected:
  void answers(HostId host, std::vector<wire::ProgramCheck> programs = {{}, {}}, uint64_t rank_limit = 2) {
    checks_.add({{{std::move(programs), {{host, 4000, 64, rank_limit}}}}});
  }

  const Plan plan_{{{kN0, {0, 1}}, {kN1, {2}}}, {{0, 0, 0}, {0, 1, 0}, {1, 0, 1}}};
  StartChecks checks_;
};

TEST_F(TheStartChecks, AwaitThePlannedHostsThatHaveNotAnsweredSinceTheyJoined) {
  answers(kN0);
  answers(kN1);
  checks_.forget({kN1});
  checks_.expect(plan_);
  EXPECT_THAT(checks_.awaited(), ElementsAre(kN1));
  answers(kN1);
  EXPECT_THAT(checks_.awaited(), IsEmpty());
  EXPECT_EQ(checks_.answer_of(kN0).free_port, 4000);
}

TEST_F(TheStartChecks, IgnoreAProgramWhereItDoesNotRun) {
  answers(kN0, {{}, {Problem::not_found, "", true}});
  answers(kN1, {{Problem::not_found}, {.uses_home = true}});
  EXPECT_FALSE(checks_.refusal(plan_));
  const AtHome at_home = checks_.hosts_at_home(plan_).value();
  EXPECT_EQ(at_home.program, 1);
  EXPECT_THAT(at_home.hosts, ElementsAre(kN1));
}

TEST_F(TheStartChecks, TakeTheStatusFromTheFirstProgramsProblem) {
  answers(kN1, {{}, {Problem::not_found}});
  for (const auto& [problem, status] : std::map<Problem, int>{
           {Problem::not_found, 127}, {Problem::not_executable, 126}, {Problem::no_directory, 125}}) {
    answers(kN0, {{problem}, {}});
    const StartChecks::Refusal refusal = checks_.refusal(plan_).value();
    EXPECT_EQ(refusal.status, status);
    EXPECT_EQ(std::get<CannotRun>(refusal.cause).problems.size(), 2);
  }
}

TEST_F(TheStartChecks, FindHostsUnfitOnlyIfAnotherCanServe) {
  const HostId spare{9};
  answers(kN0, {{Problem::not_found}, {}});
  checks_.add(kN1, {.detail = "hangs"});
  EXPECT_TRUE(checks_.expect(std::vector{spare}));
  answers(spare, {{Problem::not_found}, {}});
  EXPECT_THAT(checks_.unfit(plan_, {spare}), IsEmpty());
  answers(spare, {{}, {Problem::not_found}});
  const std::vector<Unfit> unfit = checks_.unfit(plan_, {spare});
  ASSERT_EQ(unfit.size(), 2);
  EXPECT_EQ(std::get<HostFault>(unfit[0].cause).host, kN1);
  EXPECT_THAT(std::get<CannotRun>(unfit[1].cause).problems.at(0).hosts, ElementsAre(kN0));
}

TEST_F(TheStartChecks, AwaitNoSpareThatIsLost) {
  EXPECT_TRUE(checks_.expect(std::vector{kN0}));
  checks_.forget({kN0, kN1});
  EXPECT_FALSE(checks_.expect(std::vector{kN0, kN1}));
}

TEST_F(TheStartChecks, RefuseMoreRanksThanTheDescriptorsServe) {
  answers(kN0, {{}, {}}, 1);
  answers(kN1);
  const auto few = std::get<TooFewDescriptors>(checks_.refusal(plan_).value().cause);
  EXPECT_EQ(few.room.host, kN0);
  EXPECT_EQ(few.ranks, 2);
}

}  // namespace
}  // namespace plaunch
