// One rank of a job that reduces floating-point numbers whose rounding shows the order of the operations. For
// each call it prints "result NAME RANK HASH", and rank 0 prints "algorithm NAME ALGORITHM" for each sum.
#include <iostream>
#include <random>
#include <string>
#include <string_view>
#include <troupe/troupe.hpp>
#include <vector>

namespace {

// Ranks share the output, so each line is written at once.
void print(const std::string& line) { std::cout << line + '\n' << std::flush; }

template <class Element>
void reduce_all_ways(troupe::Communicator& world, troupe::DataType type, std::size_t bytes) {
  const std::size_t share = bytes / sizeof(Element) / world.size();
  std::mt19937 random(world.rank());
  std::uniform_real_distribution<double> value(-2, 2);
  std::vector<Element> input(share * world.size());
  for (Element& element : input) element = static_cast<Element>(value(random));

  for (const troupe::ReduceOp op : {troupe::ReduceOp::sum, troupe::ReduceOp::prod, troupe::ReduceOp::avg}) {
    std::vector<Element> everywhere(input.size());
    std::vector<Element> at_root(input.size());
    std::vector<Element> scattered(share);
    troupe::Future<void> first = world.all_reduce(input, everywhere, op);
    troupe::Future<void> second = world.reduce(input, at_root, op, 1);
    world.reduce_scatter(input, scattered, op).get();
    first.get();
    second.get();

    const auto report = [&](const std::string& collective, const std::vector<Element>& result) {
      const std::string name = collective + '/' + std::string(name_of(type)) + '/' +
                               std::string(name_of(op)) + '/' + std::to_string(bytes);
      const std::string_view bits(reinterpret_cast<const char*>(result.data()),
                                  result.size() * sizeof(Element));
      print("result " + name + ' ' + std::to_string(world.rank()) + ' ' +
            std::to_string(std::hash<std::string_view>()(bits)));
      if (world.rank() == 0 && op == troupe::ReduceOp::sum)
        print("algorithm " + name + ' ' + world.choice(collective, bytes, type).chosen.algorithm);
    };
    report("all_reduce", everywhere);
    report("reduce", at_root);
    report("reduce_scatter", scattered);
  }
}

}  // namespace

int main() {
  troupe::Communicator world = troupe::Communicator::from_env();
  for (const std::size_t bytes : {96U, 96U << 10, 1536U << 10}) {
    reduce_all_ways<float>(world, troupe::DataType::fp32, bytes);
    reduce_all_ways<double>(world, troupe::DataType::fp64, bytes);
  }
  world.close();
}
