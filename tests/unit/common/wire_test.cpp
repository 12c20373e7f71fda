#include "common/wire/credit.hpp"
#include "common/wire/framing.hpp"
#include "common/wire/greeting.hpp"
#include "common/wire/packing.hpp"
#include "tests/unit/support.hpp"

namespace plaunch::wire {
namespace {

using namespace std::string_literals;

TEST(Framing, IsLittleEndianAndLengthPrefixed) {
  EXPECT_EQ(to_frame<Up>(KeyLearned{HostId{0x0102}, "ab"}), "\x0c\0\0\0\0\x06\x02\x01\0\0\x02\0\0\0ab"s);
}

TEST(Framing, NestedMessagesSurviveAnyCut) {
  const JobDescription job{.job_id = "id",
                           .programs = {{{"a", "", "\0b"s}, "/d", true}},
                           .forwarded = {{"K", "V"}},
                           .grace = 1500ms};
  const std::string bytes = to_frame<Down>(ToJob{RunId{1}, Prepare{job}}) + to_frame<Down>(Leave{});
  for (size_t cut = 0; cut <= bytes.size(); ++cut) {
    FrameReader reader;
    std::string again;
    for (const std::string& piece : {bytes.substr(0, cut), bytes.substr(cut)}) {
      reader.feed(piece);
      while (const auto message = reader.next<Down>()) again += to_frame(*message);
    }
    ASSERT_EQ(again, bytes);
  }
}

TEST(Framing, RefusesWhatIsNotAFrame) {
  const auto read = [](const std::string& bytes) {
    return error_of([&] {
      FrameReader reader;
      reader.feed(bytes);
      reader.next<Up>();
    });
  };
  EXPECT_THAT(read("\xff\xff\xff\xff"), HasSubstr("above the limit"));
  EXPECT_THAT(read("\x01\0\0\0\xf0"s), HasSubstr("unknown type"));
  EXPECT_THAT(read("\x03\0\0\0\0\0x"s), HasSubstr("longer than its fields"));
  EXPECT_THAT(read("\x06\0\0\0\0\x02\xff\xff\xff\xff"s), HasSubstr("cut short"));
}

Up sent_up(std::vector<Output> pieces) { return FromJob{RunId{1}, Outputs{std::move(pieces)}}; }

std::string packed_frame(Up message) {
  pack(message);
  return to_frame(message);
}

std::string error_of_unpacking(Up message) {
  return error_of([&] { unpack(message); });
}

TEST(Packing, IsUndoneByUnpackAndSkippedWhereItGainsNothing) {
  const Up output = sent_up({{7, Stream::err, true, std::string(50000, 'x')}});
  const std::string packed = packed_frame(output);
  EXPECT_LT(packed.size(), 1000);
  FrameReader reader;
  reader.feed(packed);
  Up arrived = reader.next<Up>().value();
  unpack(arrived);
  EXPECT_EQ(to_frame(arrived), to_frame(output));
  const Up small = sent_up({{.data = "short"}});
  EXPECT_EQ(packed_frame(small), to_frame(small));
  EXPECT_THAT(error_of_unpacking(sent_up({{.data = "junk", .unpacked_size = 100}})), HasSubstr("damaged"));
}

TEST(Packing, LastsUntilOutputMustBeCutAndChangesNoCost) {
  const Output plain{.data = std::string(50000, 'x')};
  Up message = sent_up({plain});
  pack(message);
  const std::string once = to_frame(message);
  EXPECT_EQ(packed_frame(message), once);
  const Output packed = std::get<Outputs>(std::get<FromJob>(message).message).pieces.front();
  EXPECT_EQ(cost_of(packed), cost_of(plain));

  std::deque queue{packed, packed};
  CreditSender sender(100'000);
  EXPECT_EQ(sender.take(queue).value().data, packed.data);
  sender.grant(200);
  const Output first_part = sender.take(queue).value();
  EXPECT_EQ(first_part.data + queue.front().data, plain.data);
}

TEST(Packing, NeverYieldsMoreThanAWindowFromOneMessage) {
  const Output most{.data = std::string(600'000, 'x')};
  Up message = sent_up({most, most});
  pack(message);
  EXPECT_THAT(error_of_unpacking(message), HasSubstr("larger than a window"));
}

TEST(Greeting, SkipsABannerOfAnyLength) {
  GreetingReader reader;
  reader.feed("welcome\n" + std::string(100000, 'x'));
  EXPECT_EQ(reader.next(), std::nullopt);
  reader.feed(marked_line("hello 1") + "frames\n");
  EXPECT_EQ(reader.next(), "hello 1");
  EXPECT_EQ(reader.take_rest(), "frames\n");
}

}  // namespace
}  // namespace plaunch::wire
