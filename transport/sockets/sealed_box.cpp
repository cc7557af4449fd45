#include "transport/sockets/sealed_box.hpp"

#include <sodium.h>

#include "transport/sockets/keys.hpp"

namespace troupe {
namespace {

unsigned char* writable_bytes(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }
const unsigned char* readable_bytes(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

}  // namespace

BoxKeys make_box_keys() {
  start_sodium();
  BoxKeys keys{std::string(crypto_box_PUBLICKEYBYTES, '\0'), std::string(crypto_box_SECRETKEYBYTES, '\0')};
  crypto_box_keypair(writable_bytes(keys.public_key), writable_bytes(keys.secret_key));
  return keys;
}

std::optional<std::string> seal_box(std::string_view text, std::string_view public_key) {
  start_sodium();
  std::string box(text.size() + crypto_box_SEALBYTES, '\0');
  if (public_key.size() != crypto_box_PUBLICKEYBYTES ||
      crypto_box_seal(writable_bytes(box), readable_bytes(text), text.size(), readable_bytes(public_key)) !=
          0)
    return std::nullopt;
  return box;
}

std::optional<std::string> open_box(std::string_view box, const BoxKeys& keys) {
  start_sodium();
  if (box.size() < crypto_box_SEALBYTES || keys.public_key.size() != crypto_box_PUBLICKEYBYTES ||
      keys.secret_key.size() != crypto_box_SECRETKEYBYTES)
    return std::nullopt;
  std::string text(box.size() - crypto_box_SEALBYTES, '\0');
  if (crypto_box_seal_open(writable_bytes(text), readable_bytes(box), box.size(),
                           readable_bytes(keys.public_key), readable_bytes(keys.secret_key)) != 0)
    return std::nullopt;
  return text;
}

}  // namespace troupe
