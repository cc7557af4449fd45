// Reads a secret so that every editor's way of saving it gives the same bytes.
#include <fmt/core.h>

#include <cerrno>
#include <fstream>

#include "platform/gateway/config.hpp"
#include "platform/system.hpp"

namespace troupe::gateway {

std::string read_secret(const std::string& path) {
  using namespace std::string_view_literals;
  const auto refusal = [&](std::string_view why) {
    return Error(ErrorCode::invalid_argument, fmt::format("secret file {}: {}", path, why));
  };
  constexpr std::size_t most_bytes = 64U << 10;
  std::string text(most_bytes + 1, '\0');
  std::ifstream file(path, std::ios::binary);
  if (file.read(text.data(), std::ssize(text))) throw refusal("it is larger than 64 KiB");
  if (const int cause = errno; !file.eof())
    throw Error(ErrorCode::invalid_argument, system_failure("read the secret file " + path, cause).what());
  text.resize(file.gcount());

  if ((text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff")) && text.find('\0') < 4)
    throw refusal("it is in UTF-16; save it as UTF-8");
  if (constexpr auto mark = "\xef\xbb\xbf"sv; text.starts_with(mark)) text.erase(0, mark.size());
  // A long secret in base64 has several lines.
  for (std::size_t at = 0; (at = text.find("\r\n", at)) != std::string::npos;) text.erase(at, 1);
  constexpr auto blanks = " \t\r\n"sv;
  text.erase(0, text.find_first_not_of(blanks));
  text.erase(text.find_last_not_of(blanks) + 1);
  if (text.empty()) throw refusal("it is empty");
  return text;
}

}  // namespace troupe::gateway
