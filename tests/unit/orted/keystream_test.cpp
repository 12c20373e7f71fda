#include "orted/start/keystream.hpp"

#include <numeric>

#include "tests/unit/support.hpp"

namespace plaunch {
namespace {

using Bytes = std::vector<unsigned char>;

auto counter_mode() {
  const Bytes key(16, 7);
  const Bytes counter(16, 0xff);  // it carries through every byte at once
  std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> context(EVP_CIPHER_CTX_new(),
                                                                          EVP_CIPHER_CTX_free);
  EVP_CipherInit(context.get(), EVP_aes_128_ctr(), key.data(), counter.data(), 1);
  return context;
}

TEST(AKeystream, GivesTheBytesOfOpenSslHoweverTheyAreCut) {
  Bytes plain(10'000);
  std::iota(plain.begin(), plain.end(), 0);
  Bytes expected(plain.size());
  ASSERT_GT(EVP_Cipher(counter_mode().get(), expected.data(), plain.data(), 10'000), 0);
  for (const unsigned step : {1U, 16U, 25U, 2'000U}) {
    const auto context = counter_mode();
    Keystream stream;
    Bytes text = plain;
    for (size_t at = 0; at < text.size(); at += step)
      ASSERT_EQ(stream.apply(EVP_Cipher, context.get(), &text[at], &text[at], step), step);
    EXPECT_EQ(text, expected) << "in steps of " << step;
  }
}

TEST(AKeystream, FailsWhenOpenSslDoes) {
  Bytes text(16);
  const auto failing = [](EVP_CIPHER_CTX*, unsigned char*, const unsigned char*, unsigned) { return -1; };
  EXPECT_EQ(Keystream().apply(failing, nullptr, text.data(), text.data(), 16), -1);
}

}  // namespace
}  // namespace plaunch
