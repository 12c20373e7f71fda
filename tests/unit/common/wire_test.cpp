#include "common/wire/framing.hpp"
#include "common/wire/greeting.hpp"
#include "common/wire/packing.hpp"
#include "tests/unit/support.hpp"

namespace plaunch::wire {
namespace {

using namespace std::string_literals;

TEST(Framing, IsLittleEndianAndLengthPrefixed) {
  EXPECT_EQ(to_frame(KeyLearned{0x0102, "ab"}), "\x0b\0\0\0\x06\x02\x01\0\0\x02\0\0\0ab"s);
}

TEST(Framing, NestedMessagesSurviveAnyCut) {
  const std::string bytes = to_frame(Prepare{.job_id = "id",
                                             .programs = {{{"a", "", "\0b"s}, "/d", true}},
                                             .forwarded = {{"K", "V"}},
                                             .grace = 1500ms}) +
                            to_frame(Done{});
  for (size_t cut = 0; cut <= bytes.size(); ++cut) {
    FrameReader reader;
    std::string again;
    for (const std::string& piece : {bytes.substr(0, cut), bytes.substr(cut)}) {
      reader.feed(piece);
      while (const auto message = reader.next()) append_frame(again, *message);
    }
    ASSERT_EQ(again, bytes);
  }
}

TEST(Framing, RefusesWhatIsNotAFrame) {
  const auto read = [](const std::string& bytes) {
    return error_of([&] {
      FrameReader reader;
      reader.feed(bytes);
      reader.next();
    });
  };
  EXPECT_THAT(read("\xff\xff\xff\xff"), HasSubstr("above the limit"));
  EXPECT_THAT(read("\x01\0\0\0\xf0"s), HasSubstr("unknown type"));
  EXPECT_THAT(read("\x02\0\0\0\0x"s), HasSubstr("longer than its fields"));
  EXPECT_THAT(read("\x05\0\0\0\x03\xff\xff\xff\xff"s), HasSubstr("cut short"));
}

TEST(Packing, IsUndoneByTheReaderAndSkippedWhereItGainsNothing) {
  const Output output{7, Stream::err, true, std::string(50000, 'x')};
  const std::string packed = to_frame(pack(output).value());
  EXPECT_LT(packed.size(), 1000);
  FrameReader reader;
  reader.feed(packed);
  EXPECT_EQ(to_frame(reader.next().value()), to_frame(output));
  EXPECT_FALSE(pack({.data = "short"}));
  EXPECT_THAT(error_of([] { unpack({{.data = "junk"}, 100}); }), HasSubstr("damaged"));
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
