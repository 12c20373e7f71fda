#include "launcher/job/output_merger.hpp"

#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

constexpr RunId kFirstWorld{1};
constexpr RunId kSpawned{5};

class MergedOutput : public testing::Test {
 protected:
  std::string shown_;
  std::map<RunId, uint64_t> repaid_;
  OutputMerger merger_{{[this](const wire::Output& output) { shown_ += output.data; },
                        [this](RunId world, wire::Credit credit) { repaid_[world] += credit.amount; }}};
};

TEST_F(MergedOutput, NoWorldBreaksIntoAnothersLine) {
  merger_.add(kFirstWorld, {.continues = true, .data = "a"});
  merger_.add(kSpawned, {.continues = true, .data = "x"});
  merger_.add(kFirstWorld, {.data = "b "});
  merger_.add(kFirstWorld, {.data = "c "});
  EXPECT_EQ(shown_, "ab x");
  merger_.stop_waiting_for(kSpawned);
  EXPECT_EQ(shown_, "ab xc ");
}

TEST_F(MergedOutput, CreditGoesBackToTheWorldThatSpentIt) {
  const wire::Output large{.data = std::string(wire::kLocalWindow / 2, 'x')};
  for (const RunId world : {kSpawned, OutputMerger::kNoWorld, kFirstWorld}) merger_.add(world, large);
  merger_.on_written(2 * wire::cost_of(large));
  EXPECT_THAT(repaid_, ElementsAre(std::pair(kSpawned, wire::cost_of(large))));
  merger_.drop();
  EXPECT_EQ(repaid_[kFirstWorld], wire::cost_of(large));
}

}  // namespace
}  // namespace plaunch
