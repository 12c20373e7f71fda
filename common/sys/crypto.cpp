// The plain hash functions need none of OpenSSL's start-up, which costs more than a local job.
#define OPENSSL_SUPPRESS_DEPRECATED
#include "common/sys/crypto.hpp"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <sys/random.h>

#include "common/sys/descriptor.hpp"
#include "common/values/text.hpp"

namespace plaunch {
namespace {
const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
unsigned char* room_in(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }
}  // namespace

std::string random_bytes(size_t count) {
  std::string bytes(count, '\0');
  if (getentropy(bytes.data(), count) != 0) throw_errno("cannot get random bytes");
  return bytes;
}

std::string to_hex(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) text += formatted("{:02x}", static_cast<unsigned char>(byte));
  return text;
}

std::string to_base64(std::string_view bytes) {
  std::string text((bytes.size() + 2) / 3 * 4 + 1, '\0');
  text.resize(
      static_cast<size_t>(EVP_EncodeBlock(room_in(text), bytes_of(bytes), static_cast<int>(bytes.size()))));
  return text;
}

std::optional<std::string> from_base64(std::string_view text) {
  const size_t padding = text.size() - (text.find_last_not_of('=') + 1);
  if (text.empty() || text.size() % 4 != 0 || padding > 2) return std::nullopt;
  std::string bytes(text.size() / 4 * 3, '\0');
  if (EVP_DecodeBlock(room_in(bytes), bytes_of(text), static_cast<int>(text.size())) < 0) return std::nullopt;
  bytes.resize(bytes.size() - padding);
  return bytes;
}

struct Sha256::State : SHA256_CTX {};

Sha256::Sha256() : state_(std::make_shared<State>()) { SHA256_Init(state_.get()); }

void Sha256::add(std::string_view bytes) { SHA256_Update(state_.get(), bytes.data(), bytes.size()); }

std::string Sha256::finish() {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  SHA256_Final(room_in(digest), state_.get());
  return digest;
}

std::string sha256(std::string_view bytes) {
  Sha256 hash;
  hash.add(bytes);
  return hash.finish();
}

std::optional<std::string_view> take_ssh_string(std::string_view& data) {
  if (data.size() < 4) return std::nullopt;
  size_t size = 0;
  for (const char byte : data.substr(0, 4)) size = size << 8 | static_cast<unsigned char>(byte);
  if (data.size() - 4 < size) return std::nullopt;
  const std::string_view text = data.substr(4, size);
  data.remove_prefix(4 + size);
  return text;
}

std::string ssh_key_type(std::string_view blob) { return std::string(take_ssh_string(blob).value_or("")); }

std::string ssh_key_text(std::string_view blob) {
  return formatted("{} {}", ssh_key_type(blob), to_base64(blob));
}

}  // namespace plaunch
