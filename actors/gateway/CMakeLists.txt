target_sources(troupe_actors PRIVATE
  consumer.cpp crew.cpp dealer.cpp destination.cpp entry.cpp gateway.cpp graph.cpp merge.cpp producer.cpp receiver.cpp
  runner.cpp sender.cpp source.cpp status.cpp store.cpp tether.cpp)
