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
  recorder_.server.on_fence_done("a\n1=2\nfar\n3\n");
  EXPECT_THAT(ask(1, "cmd=get key=far\n"), ElementsAre("0: cmd=barrier_out rc=0", "1: cmd=barrier_out rc=0",
                                                       "1: cmd=get_result rc=0 msg=success value=3"));
}

TEST_F(Pmi1, AnAbortCarriesItsCodeAndMessage) {
  EXPECT_THAT(ask(1, "cmd=abort exitcode=-3 message=out of x=1\n"), ElementsAre("abort 1 -3 out of x=1"));
}

TEST_F(Pmi1, WhatIsNotServedIsAnswered) {
  EXPECT_THAT(ask(0, "mcmd=spawn\ntotspawns=1\nspawnssofar=1\nendcmd\n"),
              ElementsAre(HasSubstr("MPI_Comm_spawn"), "0: cmd=spawn_result rc=-1"));
  EXPECT_THAT(ask(0, "cmd=lookup_name service=s\n"),
              ElementsAre(HasSubstr("name service"), HasSubstr("lookup_result rc=1")));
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
