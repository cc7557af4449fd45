# Generates the library's C functions from the tables called functions.txt, of which each folder has one.
#
# A row such as `Comm_rank(MPI_Comm comm, int* rank)` declares MPI_Comm_rank and PMPI_Comm_rank in mpi.h. It defines
# them to call `troupe::mpi::comm_rank`, which FOLDER/functions.hpp declares and the folder's code defines. The C
# function refuses null pointers, except for `void*` and for parameters that are written as arrays. It passes any
# exception to the error handler of its parameter `comm`, `comm_old` or `local_comm`.
#
# A row that has the type COUNT also gives a function for large counts, whose name ends in _c. COUNT is `int` in
# the one and `MPI_Count` in the other. Both call the same C++ function, with the types of support/arguments.hpp.
#
# A row may start with one of these words:
#   transfer,         The C++ function starts an operation, and returns it (requests/operation.hpp). The row gives
#   collective        a blocking, a nonblocking and a persistent function, such as Bcast, Ibcast and Bcast_init.
#   exchange          The same for a collective with arrays among its arguments. The C++ function only reads them
#                     (collectives/exchange.hpp).
#   unsupported       The function only reports that. Without a list of parameters, mpi.h does not declare it.
#   a type            The function cannot fail, and returns this type.

# Appends a function to the caller's `prototypes` and `definitions`, under both of its names.
function(troupe_mpi_emit type name parameters body)
  if(NOT name MATCHES "^MPIX_")
    set(name MPI_${name})
  endif()
  if(parameters MATCHES "COUNT")
    string(REPLACE COUNT MPI_Count large "${parameters}")
    troupe_mpi_emit_once("${type}" ${name}_c "${large}" "${body}")
    string(REPLACE COUNT int parameters "${parameters}")
  endif()
  troupe_mpi_emit_once("${type}" ${name} "${parameters}" "${body}")
  return(PROPAGATE prototypes definitions)
endfunction()

function(troupe_mpi_emit_once type name parameters body)
  string(REPLACE @name@ ${name} body "${body}")
  # GCC warns if a program passes a special address, such as MPI_STATUSES_IGNORE, for an array.
  string(REGEX REPLACE " ([a-z_0-9]+)\\[\\](,|$)" "* \\1\\2" parameters "${parameters}")
  string(APPEND prototypes "${type} ${name}(${parameters});\n${type} P${name}(${parameters});\n")
  string(APPEND definitions "MPI_EXPORT ${type} P${name}(${parameters}) {\n${body}}\n"
         "MPI_EXPORT [[gnu::weak, gnu::alias(\"P${name}\")]] ${type} ${name}(${parameters});\n\n")
  return(PROPAGATE prototypes definitions)
endfunction()

# Like troupe_mpi_emit, for a function that runs `statement` and returns an error code.
function(troupe_mpi_emit_checked name parameters statement)
  set(checks "")
  if(NOT statement MATCHES "^throw_unsupported")
    string(REPLACE ", " ";" list "${parameters}")
    foreach(parameter ${list})
      if(NOT parameter MATCHES "^(const )?void\\*" AND parameter MATCHES "\\* ([a-z_0-9]+)$")
        string(APPEND checks "    require_pointer(${CMAKE_MATCH_1}, \"${CMAKE_MATCH_1}\");\n")
      endif()
    endforeach()
  endif()
  if(name MATCHES "^File_")
    set(report "report_file_error(\"@name@\")")
  elseif(name MATCHES "^T_")
    set(report "return_error(\"@name@\")")
  elseif(parameters MATCHES "MPI_Comm (comm|comm_old|local_comm)(,|$)")
    set(report "report_error(\"@name@\", ${CMAKE_MATCH_1})")
  else()
    set(report "report_error(\"@name@\", MPI_COMM_NULL)")
  endif()
  troupe_mpi_emit(int ${name} "${parameters}"
    "  try {\n${checks}    ${statement};\n    return MPI_SUCCESS;\n  } catch (...) {\n    return ${report};\n  }\n")
  return(PROPAGATE prototypes definitions)
endfunction()

# Emits the blocking, the nonblocking and the persistent form of an operation, which `call` starts.
function(troupe_mpi_emit_operation kind name parameters call)
  if(kind STREQUAL exchange)
    set(persistent "add_persistent_exchange(comm, ${call})")
    set(call "${call}.start(get_comm(comm))")
  else()
    # The program may free its handles as soon as it has made a persistent request, so the request retains them.
    string(REGEX MATCHALL "MPI_(Datatype|Op) [a-z]+" handles "${parameters}")
    list(TRANSFORM handles REPLACE "MPI_([A-Za-z]+) ([a-z]+)" "retain_if_valid<\\1>(\\2)")
    list(JOIN handles ", " handles)
    set(persistent "add_persistent_${kind}(comm, {[=](MPI_Comm comm) { return ${call}; }, {${handles}}})")
  endif()
  troupe_mpi_emit_checked(${name} "${parameters}" "${call}.wait()")
  string(TOLOWER ${name} lower)
  troupe_mpi_emit_checked(I${lower} "${parameters}, MPI_Request* request" "*request = add_request(comm, ${call})")
  if(NOT kind STREQUAL transfer)
    string(APPEND parameters ", MPI_Info info")
  endif()
  troupe_mpi_emit_checked(${name}_init "${parameters}, MPI_Request* request" "*request = ${persistent}")
  return(PROPAGATE prototypes definitions)
endfunction()

# Appends what one row gives to the caller's `prototypes`, `definitions` and `declarations`.
function(troupe_mpi_read_row row)
  if(row MATCHES "^unsupported ([A-Za-z0-9_]+)$")
    troupe_mpi_emit_checked(${CMAKE_MATCH_1} void "throw_unsupported()")
    return(PROPAGATE definitions)
  endif()
  if(NOT row MATCHES "^(([A-Za-z_]+) )?([A-Za-z0-9_]+)\\((.+)\\)$")
    message(FATAL_ERROR "This is not a row of a table of MPI functions: ${row}")
  endif()
  set(kind "${CMAKE_MATCH_2}")
  set(name ${CMAKE_MATCH_3})
  set(parameters "${CMAKE_MATCH_4}")
  if(kind STREQUAL unsupported)
    troupe_mpi_emit_checked(${name} "${parameters}" "throw_unsupported()")
    return(PROPAGATE prototypes definitions)
  endif()

  string(REPLACE MPIX_ "" function ${name})
  string(TOLOWER ${function} function)
  string(REGEX REPLACE "^void$|, \\.\\.\\.$" "" typed "${parameters}")
  string(REGEX REPLACE "\\[3?\\]" "" arguments "${typed}")
  string(REGEX REPLACE "[^,]* ([a-z_0-9]+)" " \\1" arguments "${arguments}")
  string(STRIP "${arguments}" arguments)
  set(call "troupe::mpi::${function}(${arguments})")
  string(REGEX REPLACE "const COUNT ([a-z_]+)\\[\\]" "Counts \\1" typed "${typed}")
  string(REPLACE "COUNT*" CountResult typed "${typed}")
  string(REPLACE COUNT MPI_Count typed "${typed}")

  if(kind STREQUAL "")
    string(APPEND declarations "void ${function}(${typed});\n")
    troupe_mpi_emit_checked(${name} "${parameters}" "${call}")
  elseif(kind MATCHES "^(transfer|collective)$")
    string(APPEND declarations "Operation ${function}(${typed});\n")
    troupe_mpi_emit_operation(${kind} ${name} "${parameters}" "${call}")
  elseif(kind STREQUAL exchange)
    string(APPEND declarations "Exchange ${function}(${typed});\n")
    troupe_mpi_emit_operation(${kind} ${name} "${parameters}" "${call}")
  else()
    string(APPEND declarations "${kind} ${function}(${typed});\n")
    troupe_mpi_emit(${kind} ${name} "${parameters}" "  return ${call};\n")
  endif()
  return(PROPAGATE prototypes definitions declarations)
endfunction()

# Writes FOLDER/functions.hpp and FOLDER/entry_points.cpp into the build folder, and appends to `prototypes`.
function(troupe_mpi_generate folder)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/functions.txt)
  file(STRINGS ${folder}/functions.txt rows REGEX "^[^#]")
  set(definitions "")
  set(declarations "")
  foreach(row IN LISTS rows)
    troupe_mpi_read_row("${row}")
  endforeach()
  set(includes "")
  if(definitions MATCHES add_persistent)
    set(includes "#include \"collectives/exchange.hpp\"\n")
  endif()
  file(CONFIGURE OUTPUT ${folder}/functions.hpp @ONLY CONTENT [[
// Generated from @folder@/functions.txt.
#pragma once

#include "support/arguments.hpp"

namespace troupe::mpi {

class Operation;
struct Exchange;

@declarations@
}  // namespace troupe::mpi
]])
  file(CONFIGURE OUTPUT ${folder}/entry_points.cpp @ONLY CONTENT [[
// Generated from @folder@/functions.txt.
#include "@folder@/functions.hpp"
#include "support/entry_point.hpp"
@includes@
// NOLINTBEGIN
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wshadow"
using namespace troupe::mpi;

@definitions@
#pragma GCC diagnostic pop
// NOLINTEND
]])
  return(PROPAGATE prototypes)
endfunction()
