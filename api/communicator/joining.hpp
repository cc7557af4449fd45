// The last step of every way to join a job, for the ways that are not in joining.cpp.
#pragma once

#include <troupe/communicator.hpp>

#include "transport/join.hpp"

namespace troupe::detail {

/// Joins at the root of an invitation, whose address and key are in `join_request`.
Communicator join_invited(JoinRequest join_request, const Settings& settings);

}  // namespace troupe::detail
