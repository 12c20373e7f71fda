#include "tests/unit/orted/pmi1_recorder.hpp"
#include "tests/unit/support.hpp"

#include <utility>

namespace plaunch {
namespace {

class Pmi1 : public testing::Test {
 protected:
  void SetUp() override {
    ask(0, "cmd=initack pmiid=10\n");
    ask(1, "cmd=initack pmiid=11\n");
  }
  Strings ask(Pmi1Server::Client client, std::string_view bytes) {
    recorder_.server.on_bytes(client, bytes);
    return std::exchange(recorder_.log, {});
  }
  Pmi1Recorder recorder_;
};

TEST_F(Pmi1, AStrangerIsHungUpOn) {
  EXPECT_THAT(ask(5, "cmd=initack pmiid=12\n"), ElementsAre("hang up 5"));
  EXPECT_THAT(ask(6, "cmd=abort exitcode=1\n"), ElementsAre("hang up 6"));
  EXPECT_THAT(ask(7, std::string(10000, 'x')), ElementsAre("hang up 7"));
}

TEST_F(Pmi1, KeysCrossHostsInABarrier) {
  EXPECT_THAT(ask(0, "cmd=put kvsname=k key=a value=1=2\ncmd=barr"),
              ElementsAre("0: cmd=put_result rc=0 msg=success"));
  EXPECT_THAT(ask(0, "ier_in\n"), IsEmpty());
  EXPECT_THAT(ask(1, "cmd=barrier_in\n"), ElementsAre("fence a\n1=2\n"));
  recorder_.server.on_fence_done({"pmi1", "a\n1=2\nfar\n3\n"});
  EXPECT_THAT(ask(1, "cmd=get key=far\n"), ElementsAre("0: cmd=barrier_out rc=0", "1: cmd=barrier_out rc=0",
                                                       "1: cmd=get_result rc=0 msg=success value=3"));
}

TEST_F(Pmi1, AnAbortCarriesItsCodeAndMessage) {
  EXPECT_THAT(ask(1, "cmd=abort exitcode=-3 message=out of x=1\n"), ElementsAre("abort 1 -3 out of x=1"));
}

TEST_F(Pmi1, ASpawnOfTwoProgramsIsOneRequest) {
  ask(1,
      "mcmd=spawn\nnprocs=2\nexecname=a\narg1=x "
      "y\narg2=\ntotspawns=2\nspawnssofar=1\npreput_key_0=port\npreput_val_0=p=1\nendcmd\n"
      "mcmd=spawn\nnprocs=1\nexecname=b\ntotspawns=2\nspawnssofar=2\ninfo_key_0=host\ninfo_val_0="
      "n2\nendcmd\n");
  ASSERT_EQ(recorder_.requests.size(), 1U);
  const auto& spawn = std::get<wire::Spawn>(recorder_.requests[0].call);
  EXPECT_THAT(spawn.parts.at(0).arguments, ElementsAre("a", "x y", ""));
  EXPECT_EQ(spawn.parts.at(1).keys.at("host"), "n2");
  EXPECT_EQ(spawn.first_keys.at("port"), "p=1");
  recorder_.server.on_answer({recorder_.requests[0].asker, wire::MpiAnswer::Status::failed});
  EXPECT_THAT(recorder_.log, ElementsAre("1: cmd=spawn_result rc=1 msg=failed"));
}

TEST_F(Pmi1, AGroupsBarrierLeavesTheHostOnlyIfTheGroupDoes) {
  EXPECT_THAT(ask(1, "cmd=barrier_in group=1:7\n"), ElementsAre("1: cmd=barrier_out rc=0 tag=7"));
  EXPECT_THAT(ask(0, "cmd=barrier_in group=0,2:8\n"), IsEmpty());
  recorder_.server.on_answer({.asker = recorder_.requests.at(0).asker, .data = "far\n3\n"});
  EXPECT_THAT(ask(0, "cmd=get key=far\n"),
              ElementsAre("0: cmd=barrier_out rc=0 tag=8", HasSubstr("value=3")));
}

TEST_F(Pmi1, AGroupDoesNotWaitForARankThatHasEnded) {
  recorder_.server.on_exit(1);
  EXPECT_THAT(ask(0, "cmd=barrier_in group=0,1:0\n"),
              ElementsAre("fatal: waited in MPI for a rank that has ended"));
}

TEST_F(Pmi1, ASpawnRequestHasALimit) {
  std::string request = "mcmd=spawn\n";
  for (size_t i = 1; request.size() < Pmi1SpawnReader::kMostBytes + 2000; ++i)
    request += formatted("arg{}={}\n", i, std::string(1000, 'x'));
  EXPECT_THAT(ask(0, request),
              ElementsAre(HasSubstr("fatal: sent a spawn request above the limit"), "hang up 0"));
}

TEST(Pmi1Survivors, AreToldOfTheDeadAndMeetWithoutThem) {
  Pmi1Recorder recorder(true);
  recorder.server.on_bytes(0, "cmd=initack pmiid=10\ncmd=barrier_in\n");
  EXPECT_THAT(recorder.requests, IsEmpty());
  recorder.server.on_exit(1);
  recorder.server.set_dead({2, 1});
  recorder.log.clear();
  recorder.server.on_answer({recorder.requests.at(0).asker});
  recorder.server.on_bytes(0, "cmd=get key=PMI_dead_processes\n");
  EXPECT_THAT(recorder.log, ElementsAre("0: cmd=barrier_out rc=0", HasSubstr("value=1-2")));
}

TEST_F(Pmi1, WhatIsNotServedIsNamed) {
  EXPECT_THAT(ask(0, "cmd=novel\n"), ElementsAre(HasSubstr("fatal: sent the PMI request 'novel'")));
}

TEST(Pmi1Mapping, IsShortForRegularJobsAndAbsentWhenTooLong) {
  EXPECT_EQ(pmi1_process_mapping({0, 0, 1, 1, 2}), "(vector,(0,2,2),(2,1,1))");
  EXPECT_EQ(pmi1_process_mapping({0, 1, 2, 0, 1, 2, 0}), "(vector,(0,3,1))");
  std::vector<uint32_t> ragged;
  for (uint32_t node = 0; node < 500; ++node) ragged.insert(ragged.end(), 1 + node % 2, node);
  EXPECT_EQ(pmi1_process_mapping(ragged), "");
}

}  // namespace
}  // namespace plaunch
