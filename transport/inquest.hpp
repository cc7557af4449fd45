// A dialler that has left its communicator drops the link that it asked for, which looks like its death.
// Survivors must not count it out of a quorum for that.
#pragma once

#include "transport/network.hpp"

namespace troupe {

/// For an accepted link that carries notices only. If it is lost before the peer has said a word, `request`
/// is dialled, and the answer to that is given as the cause.
std::shared_ptr<Link> with_inquest(std::shared_ptr<Link> link, Network& network, int job_rank,
                                   const ChannelRequest& request);

}  // namespace troupe
