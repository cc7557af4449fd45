#include "transport/sim/sim_disk.hpp"

#include <algorithm>
#include <cerrno>
#include <utility>

#include "platform/storage/frame.hpp"

namespace troupe::sim {

void SimDisk::cut_power() {
  // Vary how much survives, because losing everything and losing a little find different bugs.
  const double survival = rng_.pick({0.0, 0.5, 0.9});
  for (const FolderEdit& edit : std::exchange(unsynced_folder_, {})) {
    if (rng_.chance(survival)) apply(edit, synced_files_);
  }
  files_ = synced_files_;
  for (const auto& [name, file] : files_) {
    for (Edit& edit : file->unsynced) {
      const bool is_last = &edit == &file->unsynced.back();
      if (edit.bytes.size() > 1 && rng_.chance(is_last ? 0.5 : 0.1)) {
        edit.bytes.resize(1 + rng_.below(edit.bytes.size() - 1));
      }
      if (rng_.chance(survival)) apply(edit, file->synced);
    }
    file->unsynced.clear();
    file->bytes = file->synced;
  }
}

std::uint64_t SimDisk::used() const {
  std::uint64_t total = 0;
  for (const auto& [name, file] : files_)
    total += std::max<std::uint64_t>(file->bytes.size(), file->reserved);
  return total;
}

std::map<std::string, std::string> SimDisk::contents() const {
  std::map<std::string, std::string> all;
  for (const auto& [name, file] : files_) all[name] = file->bytes;
  return all;
}

void SimDisk::put(const std::string& file, const std::string& bytes) {
  for (FolderEdit& edit : unsynced_folder_) edit.erase(file);
  files_[file] = synced_files_[file] =
      std::make_shared<File>(File{.bytes = bytes, .synced = bytes, .unsynced = {}, .reserved = 0});
}

std::vector<std::string> SimDisk::list() {
  std::vector<std::string> names;
  names.reserve(files_.size());
  for (const auto& [name, file] : files_) names.push_back(name);
  return names;
}

std::uint64_t SimDisk::size(const std::string& file) { return find(file).bytes.size(); }

std::size_t SimDisk::read(const std::string& file, std::uint64_t offset, std::span<char> into) {
  if (!files_.contains(file) || offset >= size(file)) return 0;
  const std::size_t count = find(file).bytes.copy(into.data(), into.size(), offset);
  bytes_read += count;
  return count;
}

void SimDisk::create(const std::string& file) {
  if (files_.contains(file)) {
    truncate(file, 0);
  } else {
    change_folder({{file, std::make_shared<File>()}});
  }
}

void SimDisk::write(const std::string& file, std::uint64_t offset, std::string_view bytes) {
  announce_change();
  File& written = find(file);
  const std::uint64_t max_size = max_size_of(written);
  const std::string_view fitting = bytes.substr(0, max_size - std::min(offset, max_size));
  if (!fitting.empty()) {
    written.unsynced.push_back({.offset = offset, .bytes = std::string(fitting)});
    apply(written.unsynced.back(), written.bytes);
  }
  if (fitting.size() < bytes.size()) throw storage::disk_failure("write", path_of(file), ENOSPC);
}

void SimDisk::truncate(const std::string& file, std::uint64_t size) {
  announce_change();
  File& shortened = find(file);
  if (size > shortened.bytes.size()) return;
  shortened.unsynced.push_back({.offset = size, .bytes = {}});
  shortened.bytes.resize(size);
  shortened.reserved = 0;
}

void SimDisk::rename(const std::string& from, const std::string& to) {
  find(from);
  change_folder({{from, nullptr}, {to, files_.at(from)}});
}

void SimDisk::remove(const std::string& file) {
  if (files_.contains(file)) change_folder({{file, nullptr}});
}

void SimDisk::sync(const std::string& file) {
  File& saved = find(file);
  try {
    announce_change();
  } catch (const Error&) {
    for (Edit& edit : saved.unsynced) edit.is_abandoned = !edit.bytes.empty();
    throw;
  }
  ++syncs;
  if (storage::segment_number(file) ? ignores_segment_syncs : ignores_journal_syncs) return;
  for (const Edit& edit : std::exchange(saved.unsynced, {})) {
    if (!edit.is_abandoned) apply(edit, saved.synced);
  }
}

void SimDisk::sync_folder() {
  announce_change();
  ++syncs;
  synced_files_ = files_;
  unsynced_folder_.clear();
}

bool SimDisk::reserve(const std::string& file, std::uint64_t size) {
  File& growing = find(file);
  if (size > max_size_of(growing)) return false;
  growing.reserved = std::max(growing.reserved, size);
  return true;
}

void SimDisk::apply(const Edit& edit, std::string& bytes) {
  const std::size_t end = edit.offset + edit.bytes.size();
  if (edit.bytes.empty() || end > bytes.size()) bytes.resize(end);
  bytes.replace(edit.offset, edit.bytes.size(), edit.bytes);
}

void SimDisk::apply(const FolderEdit& edit, Folder& folder) {
  for (const auto& [name, file] : edit) {
    if (file) {
      folder[name] = file;
    } else {
      folder.erase(name);
    }
  }
}

void SimDisk::change_folder(FolderEdit edit) {
  announce_change();
  apply(edit, files_);
  unsynced_folder_.push_back(std::move(edit));
}

void SimDisk::announce_change() const {
  if (before_change) before_change();
}

SimDisk::File& SimDisk::find(const std::string& file) {
  const auto found = files_.find(file);
  if (found == files_.end()) throw storage::disk_failure("open", path_of(file), ENOENT);
  return *found->second;
}

std::uint64_t SimDisk::max_size_of(const File& file) const {
  if (capacity == UINT64_MAX) return capacity;
  return std::max<std::uint64_t>(file.bytes.size(), file.reserved) + (capacity - std::min(used(), capacity));
}

}  // namespace troupe::sim
