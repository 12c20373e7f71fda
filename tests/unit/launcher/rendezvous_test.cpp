#include "launcher/control/rendezvous.hpp"

#include "launcher/control/published_names.hpp"
#include "tests/unit/launcher/some_hosts.hpp"

namespace plaunch {
namespace {

using Status = wire::MpiAnswer::Status;

constexpr RunId kAnn{1};
constexpr RunId kBob{2};

class Answers : public testing::Test {
 protected:
  void note(const wire::ToJob& message) {
    if (const auto* answer = std::get_if<wire::MpiAnswer>(&message.message)) answers_.push_back(*answer);
    if (const auto* shared = std::get_if<wire::SharedAnswer>(&message.message)) {
      answers_.insert(answers_.end(), shared->askers.size(), shared->answer);
      ++copies_;
    }
  }
  std::vector<Status> statuses() {
    std::vector<Status> statuses;
    for (const wire::MpiAnswer& answer : std::exchange(answers_, {})) statuses.push_back(answer.status);
    return statuses;
  }

  std::vector<wire::MpiAnswer> answers_;
  size_t copies_ = 0;
};

/// Ann's world has a rank on n0 and on n1, and Bob's has one on n0.
class ARendezvous : public Answers {
 protected:
  ARendezvous() {
    ledger_.start_tasks([](Rank) { return SeatGrant{}; });
  }
  void enters(RunId run, HostId host, const std::string& data, bool survives = false) {
    EXPECT_TRUE(rendezvous_.meet(run, {host}, {"fence", {{"ann"}, {"bob"}}, data}, survives));
  }
  void n1_is_lost() {
    ledger_.lose({kN1});
    rendezvous_.on_ranks_ended();
  }

  const Plan plan_{{{kN0}, {kN1}}, {{.node = 0}, {.node = 1}, {.node = 0}}};
  Ledger ledger_{plan_, nullptr};
  Rendezvous rendezvous_{{[this](const wire::ToJob& message) { note(message); },
                          [this](const std::string& name) {
                            return name == "ann" ? Rendezvous::World{kAnn, &ledger_, 0, 2}
                                                 : Rendezvous::World{kBob, &ledger_, 2, 1};
                          }}};
};

TEST_F(ARendezvous, WaitsForEachWorldOnEachHostAndKeepsMeetingsInOrder) {
  enters(kAnn, kN0, "a");
  enters(kAnn, kN0, "later");
  enters(kAnn, kN1, "b");
  EXPECT_THAT(answers_, IsEmpty());
  enters(kBob, kN0, "c");
  ASSERT_EQ(answers_.size(), 3U);
  EXPECT_EQ(answers_.back().data, "abc");
  EXPECT_EQ(copies_, 2U) << "one for each world";
}

TEST_F(ARendezvous, HasALimit) {
  enters(kAnn, kN0, "a");
  EXPECT_FALSE(rendezvous_.meet(
      kAnn, {kN1}, {"fence", {{"ann"}, {"bob"}}, std::string(wire::kMostFenceData, 'b')}, false));
}

TEST_F(ARendezvous, NobodyWaitsForARankThatIsGone) {
  enters(kAnn, kN0, "a");
  rendezvous_.fetch(kBob, {kN0}, {"ann", 1});
  n1_is_lost();
  EXPECT_THAT(statuses(), ElementsAre(Status::peer_ended, Status::not_found));
}

TEST_F(ARendezvous, SurvivorsMeetWithoutTheDead) {
  enters(kAnn, kN0, "a", true);
  enters(kBob, kN0, "b", true);
  n1_is_lost();
  EXPECT_THAT(statuses(), ElementsAre(Status::ok, Status::ok));
}

class Names : public Answers {
 protected:
  void publishes(RunId job, const std::string& value, bool until_read = false) {
    EXPECT_TRUE(names_.publish({job, job}, {{{"key", value}}, until_read}));
  }
  std::string found_by(RunId job) {
    names_.look_up({job, job}, {{"key"}}, {});
    return answers_.back().names.empty() ? "nothing" : answers_.back().names.front().value;
  }

  PublishedNames names_{[this](const wire::ToJob& message) { note(message); }};
};

TEST_F(Names, AJobFindsItsOwnFirstAndTakesThemAlongWhenItEnds) {
  publishes(kAnn, "ann's");
  publishes(kBob, "bob's");
  publishes(kBob, "again");
  EXPECT_THAT(statuses(), ElementsAre(Status::ok, Status::ok, Status::exists));
  EXPECT_EQ(found_by(kBob), "bob's");
  names_.forget(kBob);
  EXPECT_EQ(found_by(kBob), "ann's");
}

TEST_F(Names, EachJobHasALimitOnWhatItHoldsAtOnce) {
  const std::string half(PublishedNames::kMostBytes / 2, 'x');
  publishes(kAnn, half, true);
  EXPECT_FALSE(names_.publish({kAnn, kAnn}, {{{"other", half}}}));
  publishes(kBob, half);
  found_by(kAnn);
  publishes(kAnn, half);
  names_.unpublish({kAnn, kAnn}, {{"key"}});
  publishes(kAnn, half);
}

TEST_F(Names, ANoteIsReadOnceAndAWaitEndsOnTime) {
  publishes(kAnn, "note", true);
  EXPECT_EQ(found_by(kBob), "note");
  EXPECT_EQ(found_by(kBob), "nothing");
  answers_.clear();
  names_.look_up({kBob, kBob}, {{"key"}, true, 5s}, {});
  EXPECT_THAT(answers_, IsEmpty());
  names_.on_time(names_.deadline().value());
  EXPECT_THAT(statuses(), ElementsAre(Status::timed_out));
}

}  // namespace
}  // namespace plaunch
