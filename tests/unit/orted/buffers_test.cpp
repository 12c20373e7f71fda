// What a daemon holds stays bounded, however many children it has and whatever its ranks send.

#include <random>

#include "common/link/descriptor_link.hpp"
#include "common/sys/sockets.hpp"
#include "common/wire/batch.hpp"
#include "orted/relay/fence_merger.hpp"
#include "orted/start/record_link.hpp"
#include "tests/unit/orted/pmi1_recorder.hpp"
#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

TEST(ByteQueue, KeepsCopiedAndSharedBytesInOrder) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same cases every time
  ByteQueue queue;
  std::string expected;
  for (int step = 0; step < 2000; ++step) {
    const std::string bytes(random() % 40000, static_cast<char>(step));
    const auto action = random() % 3;
    if (action == 0) queue.push(bytes);
    if (action == 1) queue.push_shared(std::make_shared<const std::string>(bytes));
    if (action < 2) {
      expected += bytes;
    } else {
      const size_t count = random() % (expected.size() + 1);
      queue.pop(count);
      expected.erase(0, count);
    }
    ASSERT_EQ(queue.size(), expected.size());
    ASSERT_EQ(queue.view().empty(), expected.empty());
    ASSERT_TRUE(expected.starts_with(queue.view()));
  }
}

TEST(SharedMessage, IsHeldOnceUntilEveryChildHasIt) {
  constexpr size_t kChildren = 16;
  EventLoop loop;
  const auto message = std::make_shared<const std::string>(size_t{1} << 20, 'm');
  const std::string whole = "before" + *message + "after";
  std::list<RecordLink> links;
  const auto no_opening = [](std::string_view bytes) { return std::optional(std::string(bytes)); };
  Strings received(kChildren);
  size_t complete = 0;
  for (std::string& text : received) {
    auto [ours, theirs] = make_socket_pair();
    write_all(theirs.get(), "hello");
    RecordLink& link =
        links.emplace_back(loop, std::make_shared<DescriptorLink>(loop, std::move(ours)), no_opening, 1h);
    link.write("before");
    link.write_shared(message);
    link.write("after");
    EXPECT_EQ(link.backlog(), whole.size());
    links.emplace_back(loop, std::make_shared<DescriptorLink>(loop, std::move(theirs)))
        .attach({[&](std::string_view bytes) {
          text += bytes;
          if (text.size() == whole.size() && ++complete == kChildren) loop.stop();
        }});
  }
  EXPECT_EQ(message.use_count(), 1 + kChildren);
  loop.run();
  Timer until_confirmed(loop);
  for (int looks = 0; looks < 6000 && message.use_count() > 1; ++looks) {
    until_confirmed.after(10ms, [&] { loop.stop(); });
    loop.run();
  }
  EXPECT_EQ(message.use_count(), 1);
  for (const std::string& text : received) EXPECT_TRUE(text == whole);
}

TEST(FenceMerger, HasRoomForOnlySoMuchAtOnce) {
  FenceMerger merger(2);
  const wire::Fence largest{.data = std::string(wire::kMostFenceData, 'x')};
  EXPECT_TRUE(merger.has_room_for(largest));
  EXPECT_FALSE(merger.add({.data = "a"}));
  EXPECT_FALSE(merger.has_room_for(largest));
  EXPECT_EQ(merger.add({.data = "b"})->data, "ab");
  EXPECT_TRUE(merger.has_room_for(largest));
}

TEST(Batch, KeepsEveryHostWhenAllDiffer) {
  wire::Batch<wire::Joined> batch(1s);
  for (uint32_t host = 0; host < 1000; ++host)
    batch.add({{{.inventory = {.memory = host / 2}, .members = {{.host = host_at(host)}}}}}, {});
  const auto groups = batch.take(true, {})->groups;
  ASSERT_EQ(groups.size(), 500);
  for (const wire::Joined::Group& group : groups) EXPECT_EQ(group.members.size(), 2);
}

TEST(Pmi1Bounds, ALongLineFailsTheJobWhetherOrNotItHasEnded) {
  for (const char* end : {"", "\n"}) {
    Pmi1Recorder recorder;
    recorder.server.on_bytes(0, "cmd=initack pmiid=10\n");
    EXPECT_THAT(recorder.server.clients_of(0), ElementsAre(0));
    recorder.log.clear();
    recorder.server.on_bytes(0, "cmd=put key=a value=" + std::string(9000, 'v') + end);
    EXPECT_THAT(recorder.log, ElementsAre("fatal: sent a PMI line above the limit of 8K", "hang up 0"));
    EXPECT_THAT(recorder.server.clients_of(0), IsEmpty());
  }
}

}  // namespace
}  // namespace plaunch
