#include "common/wire/codec.hpp"

#include "tests/unit/support.hpp"

namespace plaunch::wire {
namespace {

using namespace std::string_literals;

struct Older {
  uint16_t count = 0;
  std::string name;

  bool operator==(const Older&) const = default;
};

struct Newer {
  uint16_t count = 0;
  std::string name;
  Millis wait = 5s;

  bool operator==(const Newer&) const = default;
};

template <class Part>
struct Holder {
  std::vector<Part> many;
  std::optional<Part> maybe;
  std::variant<bool, Part> either;
  std::shared_ptr<const Part> shared;
  uint8_t last = 0;
};

std::map<std::string, bool> usual_flags() { return {{"usual", true}}; }

struct Owner {
  Older part{7, "usual"};
  std::map<std::string, bool> flags = usual_flags();
  std::shared_ptr<const Older> shared = std::make_shared<const Older>();
};

template <class Value>
std::string encoded(const Value& value) {
  std::string bytes;
  Encoder<true>(bytes).put(value);
  return bytes;
}

template <class Value>
Value decoded(const std::string& bytes) {
  Decoder<true> decoder(bytes);
  Value value;
  decoder.get(value);
  EXPECT_TRUE(decoder.at_end());
  return value;
}

template <class Value>
std::string error_of_decoding(const std::string& bytes) {
  return error_of([&] { decoded<Value>(bytes); });
}

TEST(VersionedCodec, CountsTheMembersAndLeavesOutOnlyTheLastDefaults) {
  EXPECT_EQ(encoded(Newer{}), "\0"s);
  EXPECT_EQ(encoded(Newer{0x0102}), "\x01\x02\x01");
  EXPECT_EQ(encoded(Newer{0, "n"}), "\x02\0\0\x01\0\0\0n"s);
  EXPECT_EQ(decoded<Newer>(encoded(Newer{.wait = 0s})).wait, 0s);
}

TEST(VersionedCodec, AnOlderReaderRefusesANewMemberOnlyWhenItIsUsed) {
  EXPECT_EQ(decoded<Older>(encoded(Newer{7, "n"})), (Older{7, "n"}));
  EXPECT_THAT(error_of_decoding<Older>(encoded(Newer{7, "n", 6s})), HasSubstr("newer version"));
  EXPECT_THAT(error_of_decoding<Holder<Older>>(encoded(Holder<Newer>{.maybe = Newer{.wait = 0s}})),
              HasSubstr("newer version"));
}

TEST(VersionedCodec, ANewerReaderGivesANewMemberItsDefault) {
  EXPECT_EQ(decoded<Newer>(encoded(Older{7, "n"})), (Newer{7, "n", 5s}));
}

TEST(VersionedCodec, CrossesVersionsInAVectorAnOptionalAVariantAndAPointer) {
  const auto read = decoded<Holder<Older>>(encoded(
      Holder<Newer>{{{1, "a"}, {}}, Newer{2}, Newer{3}, std::make_shared<const Newer>(Newer{4, "d"}), 9}));
  EXPECT_THAT(read.many, ElementsAre(Older{1, "a"}, Older{}));
  EXPECT_EQ(read.maybe, Older{2});
  EXPECT_THAT(read.either, testing::VariantWith<Older>(Older{3}));
  EXPECT_THAT(read.shared, testing::Pointee(Older{4, "d"}));
  EXPECT_EQ(read.last, 9);
}

TEST(VersionedCodec, TellsWhatIsAbsentFromWhatHasOnlyDefaults) {
  const auto absent = decoded<Holder<Older>>(encoded(Holder<Older>{.last = 9}));
  EXPECT_EQ(absent.maybe, std::nullopt);
  EXPECT_THAT(absent.either, testing::VariantWith<bool>(false));
  EXPECT_EQ(absent.shared, nullptr);
  const auto present =
      decoded<Holder<Older>>(encoded(Holder<Older>{{}, Older{}, Older{}, std::make_shared<const Older>()}));
  EXPECT_EQ(present.maybe, Older{});
  EXPECT_THAT(present.either, testing::VariantWith<Older>(Older{}));
  EXPECT_THAT(present.shared, testing::Pointee(Older{}));
}

TEST(VersionedCodec, AValueReplacesTheDefaultThatItsOwnerGivesAMember) {
  const auto read = decoded<Owner>(encoded(Owner{{1, ""}, {}, nullptr}));
  EXPECT_EQ(read.part.name, "");
  EXPECT_THAT(read.flags, IsEmpty());
  EXPECT_EQ(read.shared, nullptr);
}

TEST(VersionedCodec, RefusesANewAlternativeAndAnyCut) {
  using Two = std::variant<bool, Older>;
  using Three = std::variant<bool, Older, std::string>;
  EXPECT_EQ(decoded<Two>(encoded(Three(Older{7}))), Two(Older{7}));
  EXPECT_THAT(error_of_decoding<Two>(encoded(Three("new"s))), HasSubstr("unknown type 2"));
  const std::string bytes = encoded(Newer{7, "n", 6s});
  for (size_t size = 0; size < bytes.size(); ++size)
    EXPECT_THAT(error_of_decoding<Newer>(bytes.substr(0, size)), HasSubstr("cut short")) << size;
}

}  // namespace
}  // namespace plaunch::wire
