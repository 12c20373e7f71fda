#include <sys/stat.h>

#include <chrono>
#include <csignal>
#include <cstdlib>
#include <random>

#include "common/sys/signal_mask.hpp"
#include "orted/start/penalties.hpp"
#include "orted/start/record_stream.hpp"
#include "orted/start/slurm_starter.hpp"
#include "tests/unit/scratch_folder.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

class Records : public testing::Test {
 protected:
  using Harm = std::function<void(std::string&)>;

  /// One write each way.
  void exchange(const Harm& harm = [](std::string&) {}) {
    std::string down = parent_.take_output();
    harm(down);
    got_ += child_.receive(down);
    parent_.receive(child_.take_output());
  }

  RecordStream parent_{RecordStream::End::parent};
  RecordStream child_{RecordStream::End::child};
  std::string got_;
};

TEST_F(Records, TextBetweenThemAndAnEchoOfOurOwnAreSkipped) {
  parent_.write("first ");
  child_.write("up");
  std::string bytes = "ok\n" + parent_.take_output() + child_.take_output() + "%7{";
  parent_.write("second");
  bytes += parent_.take_output();
  for (const char byte : bytes) got_ += child_.receive({&byte, 1});
  EXPECT_EQ(got_, "first second");
  EXPECT_EQ(child_.take_output(), "");
}

TEST_F(Records, AWriteIsWholePagesOrOneShortRecord) {
  parent_.write(std::string(10000, 'x'));
  EXPECT_EQ(parent_.take_output().size(), 2 * RecordStream::kRecordSize);
  EXPECT_THAT(parent_.take_output().size(),
              testing::AllOf(testing::Gt(0), testing::Lt(RecordStream::kRecordSize)));
  EXPECT_EQ(parent_.take_output(), "");
}

TEST_F(Records, AProbeRevealsThatTheLastOneWasTaken) {
  parent_.write("only");
  exchange([](std::string& bytes) { bytes.clear(); });
  exchange();
  EXPECT_EQ(got_, "");
  parent_.probe();
  exchange();
  exchange();
  EXPECT_EQ(got_, "only");
}

TEST_F(Records, WhatIsKeptIsLetGoAsItIsConfirmed) {
  const auto shared = std::make_shared<const std::string>(size_t{1} << 20, 'x');
  parent_.write_shared(shared);
  parent_.write(*shared);
  EXPECT_EQ(shared.use_count(), 2);
  while (parent_.unsent() > 0) exchange();
  EXPECT_EQ(got_, *shared + *shared);
  EXPECT_EQ(shared.use_count(), 1);
}

TEST_F(Records, TheStreamSurvivesTheftNoiseAndDamage) {
  std::mt19937 random(1);
  const Harm harm = [&](std::string& bytes) {
    const size_t place = bytes.empty() ? 0 : random() % bytes.size();
    const auto kind = random() % 8;
    if (kind == 0) bytes.clear();
    if (kind == 1) bytes.erase(place, random() % 5000);
    if (kind == 2) bytes.insert(place, "ok\n");
  };
  std::string sent;
  for (int round = 0; round < 5000 && (round < 300 || !parent_.is_all_confirmed()); ++round) {
    std::string piece(round < 300 ? random() % 9000 : 0, '\0');
    for (char& byte : piece) byte = static_cast<char>(random());
    parent_.write(piece);
    sent += piece;
    if (round % 3 == 0) parent_.probe();
    exchange(harm);
    ASSERT_FALSE(parent_.is_garbled());
  }
  EXPECT_TRUE(got_ == sent) << got_.size() << " of " << sent.size();
}

TEST_F(Records, DamageEveryTimeIsNoticedWithoutWaiting) {
  parent_.write("a\nb");
  for (int round = 0; round < 32; ++round) {
    EXPECT_FALSE(parent_.is_garbled());
    exchange([](std::string& bytes) { bytes = replaced(bytes, "\n", "\r\n"); });
  }
  EXPECT_TRUE(parent_.is_garbled());
  EXPECT_EQ(got_, "");
}

TEST(Greeting, AMarkCountsAfterTextAndOtherLinesAreRemembered) {
  wire::GreetingReader reader;
  reader.feed("Welcome\n\n" + std::string(20000, '.') + "PLAUN");
  EXPECT_EQ(reader.next(), std::nullopt);
  reader.feed("CH:started\n");
  EXPECT_EQ(reader.next(), "started");
  EXPECT_EQ(reader.last_other_line(), "Welcome");
}

TEST(Greeting, OnlyOurOwnLinesTellOfATerminal) {
  wire::GreetingReader reader;
  reader.feed("A banner from Windows\r\nPLAUNCH:started\nPLAUNCH:hello\r\n");
  EXPECT_EQ(reader.next(), "started");
  EXPECT_FALSE(reader.came_through_terminal());
  EXPECT_EQ(reader.next(), "hello");
  EXPECT_TRUE(reader.came_through_terminal());
}

TEST(Penalties, ComeWithOpenSsh98) {
  for (const char* server : {"SSH-2.0-OpenSSH_9.8", "SSH-2.0-OpenSSH_10.0p2 Debian-7"})
    EXPECT_TRUE(Penalties::are_given_by(server)) << server;
  for (const char* server : {"SSH-2.0-OpenSSH_9.7p1", "SSH-2.0-dropbear_2022.83", "SSH-2.0-OpenSSH_"})
    EXPECT_FALSE(Penalties::are_given_by(server)) << server;
}

TEST(Penalties, AddUpFromRunToRunAndRunDown) {
  const ScratchFolder scratch;
  const std::string folder = scratch.path() + "/penalties";
  const Penalties::Time now(1'800'000'000s);
  for (int run = 0; run < 2; ++run) {
    Penalties penalties = Penalties::load(folder, now);
    EXPECT_TRUE(penalties.has_room_for(1, "n1", now));
    Penalties::store(folder, "n1", penalties.add("n1", Penalties::kForRefusal, now));
  }
  const Penalties penalties = Penalties::load(folder, now);
  EXPECT_FALSE(penalties.has_room_for(1, "n1", now));
  EXPECT_TRUE(penalties.has_room_for(1, "n1", now + 1s));
  EXPECT_TRUE(penalties.has_room_for(2, "n2", now));
  chmod(folder.c_str(), 0777);
  EXPECT_TRUE(Penalties::load(folder, now).has_room_for(2, "n1", now));
}

TEST(SlurmStarter, GivesSrunMoreNodesThanFitInAnArgument) {
  const ScratchFolder folder;
  const std::string srun = folder.write("srun", R"(#!/bin/sh
for word; do case $word in --nodelist=*) file=${word#*=} ;; esac; done
sed 's/.*/PLAUNCH:listening & 7/' "$file"
exec cat >/dev/null
)");
  chmod(srun.c_str(), 0700);
  const std::string path = value_of(own_environment(), "PATH");
  setenv("PATH", (folder.path() + ":" + path).c_str(), 1);
  wire::Setup setup{.slurm_steps = {{}}};
  std::vector<Route> routes;
  for (uint32_t node = 0; node < 14000; ++node) {
    routes.push_back({.host = HostId{node}, .name = formatted("compute-{:05}", node)});
    setup.slurm_steps[0].nodes.push_back(routes.back().name);
  }
  EventLoop loop;
  Reaper reaper(loop);
  SlurmStarter::Result result;
  const SlurmStarter starter(loop, reaper, setup, routes, "secret", [&](SlurmStarter::Result answer) {
    result = std::move(answer);
    loop.stop();
  });
  loop.run();
  setenv("PATH", path.c_str(), 1);
  change_signal_mask(SIG_UNBLOCK, {SIGCHLD});
  ASSERT_TRUE(result.failures.empty()) << result.failures.front().fault.detail;
  ASSERT_EQ(result.routes.size(), 14000);
  EXPECT_EQ(result.routes.back().address, "compute-13999");
}

}  // namespace
}  // namespace plaunch
