// In a static daemon the linker sends libssh2's calls of these two here, to give each session a Keystream.

#include "orted/start/keystream.hpp"

static_assert(OPENSSL_VERSION_MAJOR >= 3, "in earlier versions, EVP_Cipher does not return the size");

// NOLINTBEGIN(clang-diagnostic-reserved-identifier): the linker chooses the names
extern "C" {

plaunch::Keystream::Cipher __real_EVP_Cipher;
void __real_EVP_CIPHER_CTX_free(EVP_CIPHER_CTX* context);

int __wrap_EVP_Cipher(EVP_CIPHER_CTX* context, unsigned char* out, const unsigned char* in, unsigned size) {
  auto* stream = static_cast<plaunch::Keystream*>(EVP_CIPHER_CTX_get_app_data(context));
  if (stream == nullptr) {
    if (EVP_CIPHER_CTX_get_mode(context) != EVP_CIPH_CTR_MODE)
      return __real_EVP_Cipher(context, out, in, size);
    stream = new plaunch::Keystream;
    EVP_CIPHER_CTX_set_app_data(context, stream);
  }
  return stream->apply(__real_EVP_Cipher, context, out, in, size);
}

void __wrap_EVP_CIPHER_CTX_free(EVP_CIPHER_CTX* context) {
  if (context != nullptr) delete static_cast<plaunch::Keystream*>(EVP_CIPHER_CTX_get_app_data(context));
  __real_EVP_CIPHER_CTX_free(context);
}
}
// NOLINTEND(clang-diagnostic-reserved-identifier)
