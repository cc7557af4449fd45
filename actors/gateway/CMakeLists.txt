target_sources(troupe_actors PRIVATE
  changes.cpp checkpointer.cpp consumer.cpp consumer_group.cpp consumer_group_ends.cpp destination.cpp disk_worker.cpp
  dynamic_router.cpp earlier_producers.cpp
  entities.cpp entry.cpp gateway.cpp graph.cpp lost_producers.cpp merge.cpp peer_link.cpp producer.cpp receiver.cpp
  router.cpp runner.cpp sender.cpp source.cpp status.cpp store.cpp store_log.cpp stream.cpp tally.cpp workers.cpp)
