#pragma once

#include <openssl/evp.h>

#include <array>
#include <cstddef>
#include <cstring>

namespace plaunch {

/// libssh2 hands OpenSSL 16 bytes at a time, and the calls cost ten times what AES does. In counter mode the
/// stream does not depend on the data, so it can be made ahead in larger pieces. The bytes are the same.
class Keystream {
 public:
  static constexpr size_t kBlock = 16;
  using Cipher = int(EVP_CIPHER_CTX*, unsigned char*, const unsigned char*, unsigned);

  Keystream() = default;
  Keystream(const Keystream&) = delete;
  ~Keystream() { OPENSSL_cleanse(ahead_.data(), ahead_.size()); }

  /// As EVP_Cipher, which `cipher` is. From the first call on, all that `context` encrypts must come here.
  int apply(Cipher* cipher, EVP_CIPHER_CTX* context, unsigned char* out, const unsigned char* in,
            unsigned size) {
    for (size_t done = 0; done < size;) {
      if (used_ == ahead_.size()) {
        ahead_.fill(0);
        if (cipher(context, ahead_.data(), ahead_.data(), kAhead) <= 0) return -1;
        used_ = 0;
      }
      const bool has_block = size - done >= kBlock && ahead_.size() - used_ >= kBlock;
      done += has_block ? mix<kBlock>(out + done, in + done) : mix<1>(out + done, in + done);
    }
    return static_cast<int>(size);
  }

 private:
  static constexpr unsigned kAhead = 1024;

  template <size_t Size>
  size_t mix(unsigned char* out, const unsigned char* in) {
    std::array<unsigned char, Size> bytes;
    const unsigned char* stream = ahead_.data() + used_;
    for (unsigned char& byte : bytes) byte = *in++ ^ *stream++;
    std::memcpy(out, bytes.data(), Size);
    used_ += Size;
    return Size;
  }

  std::array<unsigned char, kAhead> ahead_{};
  size_t used_ = kAhead;
};

}  // namespace plaunch
