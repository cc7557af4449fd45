find_package(nlohmann_json REQUIRED)
pkg_check_modules(hwloc REQUIRED IMPORTED_TARGET hwloc)
# Only its header is used, so nothing is linked.
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

# The chips' data files are compiled in, so that an install has nothing to look for.
file(GLOB chip_files CONFIGURE_DEPENDS chips/*.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${chip_files})
foreach(chip_file ${chip_files})
  cmake_path(GET chip_file STEM name)
  file(READ ${chip_file} text)
  string(APPEND chip_entries "Chip{\"${name}\", R\"json(${text})json\"},\n")
endforeach()
file(CONFIGURE OUTPUT chips.inc CONTENT "@chip_entries@" @ONLY)

add_subdirectory(kernels)
troupe_layer(platform
  document.cpp host.cpp host_list.cpp host_platform.cpp launcher.cpp local_socket.cpp log.cpp memory.cpp platform.cpp policy.cpp
  quantity.cpp rank_table.cpp records.cpp segment.cpp settings.cpp spelling.cpp system.cpp topology.cpp tuning.cpp
  variables.cpp
  abstract_sockets.cpp input_file.cpp json_check.cpp printable.cpp secret_file.cpp
  gateway/checking.cpp gateway/draft.cpp gateway/editing.cpp gateway/links.cpp gateway/reading.cpp
  gateway/values.cpp gateway/writing.cpp
  storage/catalog.cpp storage/disk.cpp storage/folder_lock.cpp storage/frame.cpp storage/journal.cpp
  storage/journal_replay.cpp storage/recovery.cpp storage/segment_reader.cpp storage/segment_writer.cpp
  storage/state_folder.cpp)
target_include_directories(troupe_platform PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(troupe_platform SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(troupe_platform PUBLIC troupe_kernels troupe_messages
                                      PRIVATE nlohmann_json::nlohmann_json PkgConfig::hwloc Threads::Threads)
