// A list of keys and values, with which a program gives hints.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "support/handles.hpp"

namespace troupe::mpi {

/// Returns the handle of an empty info object, for the program to free.
MPI_Info add_info();
/// Throws unless the handle is valid or MPI_INFO_NULL.
void check_info(MPI_Info info);
/// Returns nothing if the key is missing, or if `info` is MPI_INFO_NULL.
std::optional<std::string> info_value(MPI_Info info, std::string_view key);
void set_info_value(MPI_Info info, std::string_view key, std::string_view value);

}  // namespace troupe::mpi
