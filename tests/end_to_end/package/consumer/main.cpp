// A user's program: it needs the installed headers, templates that call into the library, and its exception
// type.
#include <array>
#include <cstdio>
#include <troupe/troupe.hpp>

int main() {
  auto world = troupe::Communicator::from_env();
  std::array value{troupe::bf16(static_cast<float>(world.rank() + 1))};
  const float sum = world.all_reduce(value, value, troupe::ReduceOp::sum)
                        .then([&] { return static_cast<float>(value[0]); })
                        .get();
  try {
    world.broadcast(value, world.size()).get();
  } catch (const troupe::Error&) {
    std::printf("sum %g, bad root refused\n", sum);
  }
  world.close();
}
