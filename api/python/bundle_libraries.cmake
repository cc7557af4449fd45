# Copies into the wheel each library that `program` loads, except the runtimes of C and C++.
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${program} RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")
list(FILTER libraries EXCLUDE REGEX "/libtroupe\\.so[^/]*$")

foreach(library ${libraries})
  cmake_path(GET library FILENAME name)
  set(folder ${CMAKE_INSTALL_PREFIX}/troupe/lib)
  # These are loaded only on a host that has none of its own. Some builds of OpenSSL need zlib and zstd.
  if(name MATCHES "^lib(ibverbs|nl-|(ssl|crypto|z|zstd)\\.so)")
    string(APPEND folder /spare)
  endif()
  file(MAKE_DIRECTORY ${folder})
  file(COPY_FILE ${library} ${folder}/${name})
endforeach()
