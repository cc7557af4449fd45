target_sources(troupe_actors PRIVATE
  consumer.cpp consumer_group.cpp router.cpp destination.cpp entry.cpp gateway.cpp graph.cpp merge.cpp producer.cpp receiver.cpp
  runner.cpp sender.cpp source.cpp status.cpp store.cpp peer_link.cpp)
