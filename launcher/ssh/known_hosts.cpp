// OpenSSL's plain SHA-1 is several times quicker to set up than its HMAC, and we need one for each
// pair of a hashed line and a host.
#define OPENSSL_SUPPRESS_DEPRECATED
#include "launcher/ssh/known_hosts.hpp"

#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "common/sys/crypto.hpp"

namespace plaunch {
namespace {

constexpr std::string_view kHashMark = "|1|";

/// HMAC-SHA1 under one salt, with the salt's two blocks hashed once.
class NameHasher {
 public:
  using Digest = std::array<unsigned char, SHA_DIGEST_LENGTH>;

  explicit NameHasher(std::string_view salt) : inner_(keyed(salt, 0x36)), outer_(keyed(salt, 0x5c)) {}

  std::string_view operator()(std::string_view name) {
    SHA_CTX context = inner_;
    SHA1_Update(&context, name.data(), name.size());
    SHA1_Final(digest_.data(), &context);
    context = outer_;
    SHA1_Update(&context, digest_.data(), digest_.size());
    SHA1_Final(digest_.data(), &context);
    return {reinterpret_cast<const char*>(digest_.data()), digest_.size()};
  }

 private:
  static SHA_CTX keyed(std::string_view salt, char pad) {
    std::array<char, SHA_CBLOCK> block{};
    salt.copy(block.data(), block.size());
    for (char& byte : block) byte = static_cast<char>(byte ^ pad);
    SHA_CTX context;
    SHA1_Init(&context);
    SHA1_Update(&context, block.data(), block.size());
    return context;
  }

  SHA_CTX inner_;
  SHA_CTX outer_;
  Digest digest_{};
};

/// Only blanks and tabs part the fields; other white space belongs to them.
std::string_view take_field(std::string_view& line) {
  line.remove_prefix(std::min(line.size(), line.find_first_not_of(" \t")));
  const std::string_view field = line.substr(0, line.find_first_of(" \t"));
  line.remove_prefix(field.size());
  return field;
}

/// Empty unless it is written in the one way that ssh takes.
std::string decoded(std::string_view base64) {
  const std::string bytes = from_base64(base64).value_or("");
  return to_base64(bytes) == base64 ? bytes : "";
}

void add_key(std::vector<KnownKey>& keys, const KnownKey& key) {
  if (keys.size() <= KnownHosts::kMostKeys && std::ranges::find(keys, key) == keys.end()) keys.push_back(key);
}

}  // namespace

void KnownHosts::add_file(std::string_view text) {
  for (const std::string_view line : split(text, '\n')) add_line(line.substr(0, line.find('\0')));
}

void KnownHosts::add_line(std::string_view line) {
  std::string_view hosts = take_field(line);
  if (hosts.starts_with('#')) return;
  KnownKey key;
  if (hosts.starts_with('@')) {
    if (hosts != "@revoked" && hosts != "@cert-authority") return;
    // ssh ends a marker at a tab only if the line has no blank.
    if (line.starts_with('\t') && contains(line, " ")) return;
    key.trust = hosts == "@revoked" ? KnownKey::Trust::revoked : KnownKey::Trust::authority;
    hosts = take_field(line);
    if (hosts.starts_with('@')) return;
  }
  const std::string_view type = take_field(line);
  std::string base64;
  for (const std::string_view piece : words(take_field(line))) base64 += piece;
  key.blob = decoded(base64);
  if (type.empty() || ssh_key_type(key.blob) != key_type_of(type)) return;

  if (hosts.starts_with('|')) {
    const auto parts = split(hosts, '|');
    if (!hosts.starts_with(kHashMark) || parts.size() != 4) return;
    Hashed entry{decoded(parts[2]), decoded(parts[3]), std::move(key)};
    if (entry.salt.size() == SHA_DIGEST_LENGTH) hashed_.push_back(std::move(entry));
    return;
  }
  const std::string list = lowered(hosts);
  const auto patterns = split(list, ',');
  if (std::ranges::any_of(patterns, [](std::string_view each) { return each.size() > kLongestPattern; }))
    return;
  index_.add(patterns);
  indexed_keys_.push_back(std::move(key));
}

std::vector<std::vector<KnownKey>> KnownHosts::keys_for(const Strings& names, uint64_t most_tries) const {
  WorkLimit limit(
      most_tries,
      formatted("its {} and its wildcards take more than the limit of {} tries for {}",
                counted(hashed_.size(), "hashed line"), most_tries, counted(names.size(), "name")));
  std::vector<std::vector<KnownKey>> keys(names.size());
  for (size_t i = 0; i < names.size(); ++i) {
    for (const size_t list : index_.lists_matching(lowered(names[i]), limit))
      add_key(keys[i], indexed_keys_[list]);
  }
  // A hashed line is for one name, and the next line is most often for a host near it. So the search spreads
  // both ways from the last hit and stops at the first, which makes a file in roughly host order linear.
  size_t start = 0;
  for (const Hashed& entry : hashed_) {
    NameHasher hash(entry.salt);
    for (size_t step = 0; step < names.size(); ++step) {
      limit.spend(1);
      const size_t i = (start + (step % 2 == 1 ? (step + 1) / 2 : names.size() - step / 2)) % names.size();
      if (hash(names[i]) != entry.digest) continue;
      add_key(keys[i], entry.key);
      start = i;
      break;
    }
  }
  return keys;
}

std::string KnownHosts::line_for(const std::string& name, std::string_view blob, bool hashed) {
  if (!hashed) return formatted("{} {}\n", name, ssh_key_text(blob));
  const std::string salt = random_bytes(SHA_DIGEST_LENGTH);
  return formatted("{}{}|{} {}\n", kHashMark, to_base64(salt), to_base64(NameHasher(salt)(name)),
                   ssh_key_text(blob));
}

}  // namespace plaunch
