# Builds the extension, and installs everything that goes into a wheel. Only pip builds this, through pyproject.toml.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native STABLE_ABI PROTECT_STACK NB_SUPPRESS_WARNINGS
  native/buffer.cpp native/caller.cpp native/collectives.cpp native/communicator.cpp native/consumer.cpp
  native/future.cpp native/gateway.cpp native/interpreter.cpp native/item_type.cpp native/messages.cpp
  native/module.cpp native/operator.cpp native/operator_safety.cpp native/prepared.cpp native/producer.cpp
  native/store_join.cpp native/tensor_buffers.cpp native/when_any.cpp native/window.cpp)
target_link_libraries(_native PRIVATE Troupe::troupe)
troupe_warnings(_native)

# An RPATH, unlike a RUNPATH, also applies to the bundled libraries, and leaves the interpreter's own in force.
# So conda's Python still gets conda's libstdc++, which its PyTorch needs, if Troupe is imported first.
foreach(target _native troupe troupe_cli)
  target_link_options(${target} PRIVATE LINKER:--disable-new-dtags)
endforeach()
set_property(TARGET _native PROPERTY INSTALL_RPATH $ORIGIN/lib)
set_property(TARGET troupe_cli PROPERTY INSTALL_RPATH $ORIGIN/../lib)
# libibverbs loads the host's drivers, which work only with the host's own libibverbs. The host's OpenSSL
# gets security updates, and a bundled one does not. So the copies in spare/ are searched last, for hosts that
# have none.
set_property(TARGET troupe PROPERTY INSTALL_RPATH
             $ORIGIN /usr/lib/${CMAKE_SYSTEM_PROCESSOR}-linux-gnu /usr/lib64 $ORIGIN/spare)
# A wheel cannot hold symbolic links, so the library's file name must be its soname.
set_property(TARGET troupe PROPERTY VERSION ${abi_version})

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME wheel)
install(TARGETS _native DESTINATION troupe)
install(TARGETS troupe LIBRARY DESTINATION troupe/lib NAMELINK_SKIP)
install(TARGETS troupe_mpi troupe_mpi_redirect LIBRARY DESTINATION troupe/lib/troupe-mpi NAMELINK_SKIP)
install(TARGETS troupe_cli DESTINATION troupe/bin)
install(CODE [[set(program "$<TARGET_FILE:troupe_cli>")]])
install(SCRIPT bundle_libraries.cmake)
