#include "orted/ranks/line_assembler.hpp"
#include "orted/ranks/stack_tools.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

class Lines : public testing::Test, public wire::Outbox {
 protected:
  void send(wire::JobUp message) override {
    for (const wire::Output& output : std::get<wire::Outputs>(message).pieces) sent_.push_back(output.data);
  }
  void feed(Rank rank, std::string_view bytes) { lines_.feed({rank, Stream::out}, bytes, Instant()); }

  Strings sent_;
  LineAssembler lines_{*this, HostId{}, {}};
};

TEST_F(Lines, AnUnfinishedLineWaitsForItsEndOrItsStreams) {
  feed(0, "a\nb");
  feed(1, "x");
  feed(0, "c\n");
  EXPECT_EQ(lines_.deadline(), std::nullopt);
  lines_.end({1, Stream::out});
  EXPECT_THAT(sent_, ElementsAre("a\n", "bc\n", "x"));
}

TEST_F(Lines, AReturnWaitsAMomentForItsNewline) {
  feed(0, "a\r");
  feed(0, "\n10%\r20%\r");
  lines_.on_time(*lines_.deadline());
  EXPECT_THAT(sent_, ElementsAre("a\r\n10%\r", "20%\r"));
}

TEST_F(Lines, ALineGivesWayAtOneMebibyte) {
  lines_.grant(LineAssembler::kLongestLine);
  feed(0, std::string(LineAssembler::kLongestLine - 1, 'x'));
  EXPECT_THAT(sent_, IsEmpty());
  feed(0, "x");
  EXPECT_THAT(sent_, ElementsAre(testing::SizeIs(LineAssembler::kLongestLine)));
}

TEST_F(Lines, TheLongestGoesWhenAHostHoldsTooMuch) {
  for (Rank rank = 0; rank < 17; ++rank) feed(rank, std::string(rank == 3 ? 1'000'001 : 1'000'000, 'x'));
  EXPECT_THAT(sent_, ElementsAre(testing::SizeIs(1'000'001)));
}

TEST_F(Lines, OutputWaitsForCredit) {
  const std::string line = std::string(600'000, 'x') + "\n";
  feed(0, line);
  feed(1, line);
  EXPECT_FALSE(lines_.has_room());
  lines_.grant(wire::kLocalWindow / 2);
  EXPECT_TRUE(lines_.has_room());
  EXPECT_EQ(sent_.size(), 2);
}

TEST(Stacks, AreReadFromEachTool) {
  EXPECT_THAT(parse_stack("TID 7:\n#0  0x00007f12 poll\n#1  0x00007f13\n#2  0x00007f14 a::b(int)\n#3  0x5 "
                          "start@@GLIBC_2.34\n"),
              ElementsAre("poll", "??", "a::b", "start"));
  EXPECT_THAT(
      parse_stack(
          "0x7f in poll () from /lib/c.so\n#0  0x7f in poll () from /lib/c.so\n#1  halo (n=2) at a.c:3\n"),
      ElementsAre("poll", "halo"));
  EXPECT_THAT(parse_stack("Process 7: python\n\nThread 7 (idle): \"MainThread\"\n    step (a.py:3)\n    "
                          "<module> (a.py:9)\nThread 8 (idle)\n    other (b.py:1)\n"),
              ElementsAre("step (a.py:3)", "<module> (a.py:9)"));
}

}  // namespace
}  // namespace plaunch
