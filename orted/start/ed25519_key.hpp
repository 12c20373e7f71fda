#pragma once

#include <openssl/evp.h>

#include <memory>
#include <string>

namespace plaunch {

/// A private key that signs for many logins. libssh2 would read its file anew, twice, for each of them.
class Ed25519Key {
 public:
  static constexpr size_t kSeedSize = 32;

  explicit Ed25519Key(std::string seed) : seed_(std::move(seed)) {}

  /// Empty if it fails. A session must exist by now, since that sets OpenSSL up.
  std::string sign(std::string_view request) {
    if (!key_)
      key_.reset(EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, nullptr, bytes_of(seed_), seed_.size()));
    const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
    std::string signature(64, '\0');
    size_t size = signature.size();
    const bool is_signed = key_ && context &&
                           EVP_DigestSignInit(context.get(), nullptr, nullptr, nullptr, key_.get()) == 1 &&
                           EVP_DigestSign(context.get(), reinterpret_cast<unsigned char*>(signature.data()),
                                          &size, bytes_of(request), request.size()) == 1;
    return is_signed ? signature : "";
  }

 private:
  static const unsigned char* bytes_of(std::string_view text) {
    return reinterpret_cast<const unsigned char*>(text.data());
  }

  std::string seed_;
  std::unique_ptr<EVP_PKEY, decltype(&EVP_PKEY_free)> key_{nullptr, EVP_PKEY_free};
};

}  // namespace plaunch
