// usage: troupe_fuzz --TARGET CORPUS [LIBFUZZER FLAGS], or with a saved input in place of the folder CORPUS.
#include <fmt/core.h>

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>

#include "tests/fuzz/target.hpp"

namespace troupe::fuzz {
namespace {

Target chosen;

Target find_target(std::string_view flag) {
  const std::map<std::string_view, Target (*)()> targets{
      {"--messages", messages},        {"--stream", stream},         {"--packets", packets},
      {"--handshake", handshake},      {"--rank_table", rank_table}, {"--gateway_file", gateway_file},
      {"--state_folder", state_folder}};
  require(targets.contains(flag), "the first argument names a target");
  return targets.at(flag)();
}

void plant_seeds(const std::filesystem::path& corpus) {
  for (std::size_t index = 0; index < chosen.seeds.size(); ++index) {
    chosen.read(chosen.seeds[index]);
    std::ofstream(corpus / fmt::format("seed-{}", index), std::ios::binary) << chosen.seeds[index];
  }
}

}  // namespace

void require(bool holds, std::string_view property) {
  if (holds) return;
  fmt::print(stderr, "this does not hold: {}\n", property);
  std::abort();
}

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's names
extern "C" int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  require(*count >= 3, "a target and a corpus are given");
  chosen = find_target((*arguments)[1]);
  if (std::filesystem::is_directory((*arguments)[2])) plant_seeds((*arguments)[2]);
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  try {
    chosen.read({reinterpret_cast<const char*>(data), size});
  } catch (const Error& error) {
    require(error.code() == chosen.refusal, fmt::format("this refusal has the right code: {}", error.what()));
  }
  return 0;
}
// NOLINTEND(readability-identifier-naming)

}  // namespace troupe::fuzz
