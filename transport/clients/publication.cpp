#include "transport/clients/publication.hpp"

namespace troupe::gateway {

Publication Publication::create(std::size_t pool_bytes) {
  Descriptor file = create_memory(board_bytes + pool_bytes);
  Mapping memory = map_shared(file, board_bytes + pool_bytes);
  seal(file, Permission::read);
  return {std::make_shared<Descriptor>(std::move(file)), std::move(memory), pool_bytes};
}

Publication Publication::open(Descriptor file, std::size_t pool_bytes) {
  require_sealed(file, board_bytes + pool_bytes, Permission::read);
  Mapping memory = map_shared(file, board_bytes + pool_bytes, Permission::read);
  return {std::make_shared<Descriptor>(std::move(file)), std::move(memory), pool_bytes};
}

}  // namespace troupe::gateway
