# Tests of whole jobs and of the installed package, which cross every layer.
add_subdirectory(faults)
add_subdirectory(inspect)
add_subdirectory(network)
add_subdirectory(package)
add_subdirectory(recovery)
add_subdirectory(rendezvous)
add_subdirectory(round_trip)
add_subdirectory(windows)
