#include <cstdio>
#include <string>
#include <troupe/troupe.hpp>

int main(int argc, char** argv) {
  const auto gateway = troupe::Gateway::connect(argc > 1 ? argv[1] : "demo");

  troupe::Producer producer = gateway.producer("in");
  const std::string text = "hello";
  producer.send(text).get();  // the queue has admitted it

  troupe::Consumer consumer = gateway.consumer("out");
  troupe::Message message = consumer.receive().get();
  const std::string copy(reinterpret_cast<const char*>(message.data()), message.size());
  message.ack();  // its bytes are gone from here on

  const troupe::Fates fates = producer.flush().get();
  std::printf("got \"%s\"; %d acknowledged\n", copy.c_str(), static_cast<int>(fates.acknowledged));
}
