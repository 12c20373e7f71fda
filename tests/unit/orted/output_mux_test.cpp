#include "orted/relay/output_mux.hpp"

#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

constexpr Branch branch(uint32_t source) { return source == 0 ? kOwnRanks : Branch{host_at(source)}; }

/// A mux with sources 0 to 2 and windows of 1000, that writes down what it does. Amounts are costs: the
/// data and the overhead of one message. Only this class knows the messages.
class AMux : public testing::Test {
 protected:
  AMux() {
    for (const uint32_t source : {0U, 1U, 2U}) mux_.add_source(branch(source), 1000);
  }
  void line(uint32_t source, size_t cost) { push(source, cost, false); }
  void part_of_line(uint32_t source, size_t cost) { push(source, cost, true); }
  void use_up_credit() {
    line(0, 1000);
    did();
  }
  /// What it has done since the last call. A cut line ends in "...".
  std::string did() { return joined(std::exchange(log_, {}), " | "); }

  OutputMux mux_{1000,
                 {[this](const wire::Output& output) {
                    log_.push_back(formatted("{}: {}{}", output.rank, wire::cost_of(output),
                                             output.continues ? "..." : ""));
                  },
                  [this](Branch source, wire::Credit credit) {
                    log_.push_back(formatted("repay {} {}", source.child.value_or(HostId{}), credit.amount));
                  }}};

 private:
  void push(uint32_t source, size_t cost, bool continues) {
    mux_.push(branch(source),
              {source, Stream::out, continues, std::string(cost - wire::kOutputOverhead, 'x')});
  }

  Strings log_;
};

TEST_F(AMux, TakesItsSourcesInTurn) {
  use_up_credit();
  for (const size_t cost : {130U, 131U, 132U}) line(1, cost);
  for (const size_t cost : {140U, 141U}) line(2, cost);
  mux_.grant(1000);
  EXPECT_EQ(did(), "1: 130 | 2: 140 | 1: 131 | 2: 141 | 1: 132");
}

TEST_F(AMux, RepaysByHalfWindowsAndOnlyWhatHasGoneOn) {
  for (int i = 0; i < 4; ++i) line(1, 300);
  EXPECT_EQ(did(), "1: 300 | 1: 300 | repay 1 600 | 1: 300");
  EXPECT_EQ(mux_.waiting_bytes(), 300);
  mux_.grant(200);
  EXPECT_EQ(did(), "1: 300 | repay 1 600");
  EXPECT_TRUE(mux_.empty());
}

TEST_F(AMux, CutsALineToHalfAWindowOrMoreAndKeepsItsTurn) {
  use_up_credit();
  line(1, 900);
  line(2, 200);
  mux_.grant(499);
  EXPECT_EQ(did(), "");
  mux_.grant(1);
  EXPECT_EQ(did(), "1: 500...");
  mux_.grant(1000);
  EXPECT_EQ(did(), "1: 528 | repay 1 900 | 2: 200");
}

TEST_F(AMux, WaitsForTheRestOfALineThatWasCutBelow) {
  part_of_line(1, 200);
  line(2, 300);
  EXPECT_EQ(did(), "1: 200...");
  line(1, 210);
  EXPECT_EQ(did(), "1: 210 | 2: 300");
}

TEST_F(AMux, EndsTheOpenLineOfAClosedSource) {
  part_of_line(1, 200);
  line(2, 300);
  mux_.close_source(branch(1));
  EXPECT_EQ(did(), "1: 200... | 1: 128 | 2: 300");
}

TEST_F(AMux, DeliversWhatAClosedSourceLeftButDoesNotRepayIt) {
  use_up_credit();
  part_of_line(1, 600);
  line(2, 300);
  mux_.close_source(branch(1));
  mux_.grant(1000);
  EXPECT_EQ(did(), "1: 600 | 2: 300");
}

}  // namespace
}  // namespace plaunch
