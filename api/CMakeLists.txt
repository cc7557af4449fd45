# The vectoriser joins two 8-byte loads into one. That stalls the processor if the two words were just stored
# separately, as a future's are.
set(unvectorised gateway/consumer.cpp gateway/producer_end.cpp)
set_source_files_properties(${unvectorised} PROPERTIES COMPILE_OPTIONS -fno-tree-slp-vectorize)

add_library(troupe SHARED ${unvectorised})
troupe_batch(troupe calls . EXCEPT gateway gpu hccl mpi python)
troupe_batch(troupe gpu gpu)
troupe_batch(troupe gateway gateway EXCEPT ${unvectorised})
add_library(Troupe::troupe ALIAS troupe)
troupe_warnings(troupe)
# The library's calls to its own exported functions can then be inlined.
target_compile_options(troupe PRIVATE -fno-semantic-interposition)
target_compile_features(troupe PUBLIC cxx_std_20)
target_link_libraries(troupe PUBLIC troupe_headers PRIVATE troupe_actors troupe_http)

# Hidden visibility still exports the standard library's templates, so a version script hides those too.
# `nodelete` keeps the library loaded, because a continuation thread may outlive the last communicator.
set(version_script ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(troupe PRIVATE LINKER:--version-script=${version_script},-z,nodelete,--no-undefined)
# Only programs call the conversions of fp16 and bf16, so nothing else would pull them out of their archive.
target_link_options(troupe PRIVATE LINKER:--undefined=_ZN6troupe4bf16C1Ef)
set_target_properties(troupe PROPERTIES SOVERSION ${abi_version} LINK_DEPENDS ${version_script})

add_subdirectory(hccl)
add_subdirectory(mpi)
