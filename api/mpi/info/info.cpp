// Info objects and their MPI functions, all of which work before MPI_Init and after MPI_Finalize.
#include "info/info.hpp"

#include <vector>

#include "info/functions.hpp"

namespace troupe::mpi {

class Info : public Object {
 public:
  static constexpr HandleKind kind{MPI_INFO_NULL, MPI_ERR_INFO, "info object"};

  struct Entry {
    std::string key;
    std::string value;
  };

  auto find(std::string_view key) { return std::ranges::find(entries, key, &Entry::key); }

  std::mutex mutex;
  /// In the order in which the keys were first set, which is how MPI_Info_get_nthkey numbers them.
  std::vector<Entry> entries;
};

namespace {

[[gnu::constructor]] void add_environment_info() {
  Handles<Info>::add_predefined(MPI_INFO_ENV, std::make_unique<Info>());
}

std::string_view checked_info_key(std::string_view key) {
  if (key.empty() || key.size() > MPI_MAX_INFO_KEY)
    fail(MPI_ERR_INFO_KEY, "key \"{:.40}\" has {} characters, but must have 1 to {}", key, key.size(),
         MPI_MAX_INFO_KEY);
  return key;
}

/// Unlike `info_value`, this refuses MPI_INFO_NULL and a bad key. It sets `flag` to whether there is a value.
std::optional<std::string> look_up_info(MPI_Info info, const char* key, int* flag) {
  Handles<Info>::get(info);
  std::optional<std::string> value = info_value(info, checked_info_key(key));
  *flag = value ? 1 : 0;
  return value;
}

}  // namespace

MPI_Info add_info() { return Handles<Info>::add(std::make_unique<Info>()); }

void check_info(MPI_Info info) {
  if (info != MPI_INFO_NULL) Handles<Info>::get(info);
}

std::optional<std::string> info_value(MPI_Info info, std::string_view key) {
  if (info == MPI_INFO_NULL) return std::nullopt;
  Info& object = Handles<Info>::get(info);
  const std::scoped_lock lock(object.mutex);
  const auto entry = object.find(key);
  if (entry == object.entries.end()) return std::nullopt;
  return entry->value;
}

void set_info_value(MPI_Info info, std::string_view key, std::string_view value) {
  Info& object = Handles<Info>::get(info);
  const std::scoped_lock lock(object.mutex);
  if (const auto entry = object.find(key); entry != object.entries.end()) {
    entry->value = value;
  } else {
    object.entries.push_back({std::string(key), std::string(value)});
  }
}

void info_create(MPI_Info* info) { *info = add_info(); }

void info_create_env(int argc, char** argv, MPI_Info* info) {
  const auto words = checked_array(argv, argv != nullptr ? argc : 0, "argv");
  std::string arguments;
  for (std::size_t i = 0; i < words.size(); ++i) {
    if (words[i] == nullptr) fail(MPI_ERR_ARG, "argv[{}] is null, but argc is {}", i, argc);
    if (i > 1) arguments += ' ';
    if (i > 0) arguments += words[i];
  }
  info_dup(MPI_INFO_ENV, info);
  if (words.empty()) return;
  set_info_value(*info, "command", words[0]);
  if (words.size() > 1 || info_value(*info, "argv")) set_info_value(*info, "argv", arguments);
}

void info_dup(MPI_Info info, MPI_Info* newinfo) {
  Info& original = Handles<Info>::get(info);
  auto copy = std::make_unique<Info>();
  const std::scoped_lock lock(original.mutex);
  copy->entries = original.entries;
  *newinfo = Handles<Info>::add(std::move(copy));
}

void info_free(MPI_Info* info) {
  if (*info == MPI_INFO_ENV) fail(MPI_ERR_INFO, "info is MPI_INFO_ENV, which cannot be freed");
  Handles<Info>::free(info);
}

void info_set(MPI_Info info, const char* key, const char* value) {
  const std::string_view text = value;
  if (text.size() > MPI_MAX_INFO_VAL)
    fail(MPI_ERR_INFO_VALUE, "the value of \"{}\" has {} characters, but may have at most {}", key,
         text.size(), MPI_MAX_INFO_VAL);
  set_info_value(info, checked_info_key(key), text);
}

void info_delete(MPI_Info info, const char* key) {
  Info& object = Handles<Info>::get(info);
  const std::scoped_lock lock(object.mutex);
  const auto entry = object.find(checked_info_key(key));
  if (entry == object.entries.end()) fail(MPI_ERR_INFO_NOKEY, "the info object has no key \"{}\"", key);
  object.entries.erase(entry);
}

// `valuelen` does not count the final NUL.
void info_get(MPI_Info info, const char* key, int valuelen, char* value, int* flag) {
  if (valuelen < 0) fail(MPI_ERR_ARG, "valuelen is {}, but must not be negative", valuelen);
  if (const auto text = look_up_info(info, key, flag)) copy_text(*text, value, valuelen + std::size_t{1});
}

// `buflen` counts the final NUL. If it is 0, the program only asks for the size.
void info_get_string(MPI_Info info, const char* key, int* buflen, char* value, int* flag) {
  const auto buffer = checked_array(value, *buflen, "value");
  const auto text = look_up_info(info, key, flag);
  if (!text) return;
  if (!buffer.empty()) copy_text(*text, value, buffer.size());
  *buflen = static_cast<int>(text->size() + 1);
}

void info_get_valuelen(MPI_Info info, const char* key, int* valuelen, int* flag) {
  if (const auto text = look_up_info(info, key, flag)) *valuelen = static_cast<int>(text->size());
}

void info_get_nkeys(MPI_Info info, int* nkeys) {
  Info& object = Handles<Info>::get(info);
  const std::scoped_lock lock(object.mutex);
  *nkeys = static_cast<int>(object.entries.size());
}

void info_get_nthkey(MPI_Info info, int n, char* key) {
  Info& object = Handles<Info>::get(info);
  const std::scoped_lock lock(object.mutex);
  if (n < 0 || n >= std::ssize(object.entries))
    fail(MPI_ERR_ARG, "n is {}, but the info object has {} keys", n, object.entries.size());
  copy_text(object.entries[n].key, key, MPI_MAX_INFO_KEY + 1);
}

}  // namespace troupe::mpi
