// The maximum size of each kind of file that Troupe reads. Together with the limits in json_check.cpp, these
// keep a process that reads any one such file within 400 MB of address space.
#pragma once

#include <cstddef>

namespace troupe {

/// A rank table lists a job's ranks and their servers.
inline constexpr std::size_t max_rank_table_bytes = 64U << 20;
/// The configuration of a gateway, Troupe's message broker.
inline constexpr std::size_t max_gateway_file_bytes = 32U << 20;
/// An edit is the JSON text that changes a running gateway's configuration.
inline constexpr std::size_t max_edit_bytes = 8U << 20;
/// The measurements that `troupe tune` writes.
inline constexpr std::size_t max_tuning_file_bytes = 8U << 20;
/// The description of an accelerator chip.
inline constexpr std::size_t max_chip_file_bytes = 1U << 20;
inline constexpr std::size_t max_secret_file_bytes = 64U << 10;

}  // namespace troupe
