// The functions by which the program packs and unpacks data itself.
#include "communicators/comm.hpp"
#include "datatypes/arithmetic.hpp"
#include "datatypes/definition.hpp"
#include "datatypes/external32.hpp"
#include "datatypes/functions.hpp"

namespace troupe::mpi {
namespace {

/// The names of the arguments that describe one of a call's two buffers, for error messages.
struct BufferNames {
  const char* buffer;
  const char* count;
  const char* size;
};

constexpr BufferNames input_names{"inbuf", "incount", "insize"};
constexpr BufferNames output_names{"outbuf", "outcount", "outsize"};

/// Checks the program's items, and returns their size when packed.
MPI_Aint checked_items(const void* buffer, MPI_Count count, const Datatype& type, const BufferNames& names) {
  const MPI_Aint bytes = checked_product(checked_count(count, names.count), type.size);
  // With absolute addresses in the datatype, a null buffer is MPI_BOTTOM.
  if (buffer == nullptr && bytes > 0 && type.true_lb == 0) fail(MPI_ERR_BUFFER, "{} is null", names.buffer);
  return bytes;
}

/// Checks that the packed buffer has `bytes` more bytes at `position`, and returns their address.
std::byte* checked_space(const void* buffer, MPI_Count size, MPI_Count position, MPI_Count bytes,
                         const BufferNames& names) {
  checked_count(size, names.size);
  if (position < 0 || position > size)
    fail(MPI_ERR_ARG, "position is {}, but {} is {}", position, names.size, size);
  if (bytes > size - position) {
    fail(MPI_ERR_TRUNCATE, "the data takes {} bytes from position {}, but {} is only {}", bytes, position,
         names.size, size);
  }
  if (buffer == nullptr && bytes > 0) fail(MPI_ERR_BUFFER, "{} is null", names.buffer);
  return offset_address(buffer, position);
}

MPI_Aint external_size(std::string_view datarep, MPI_Count count, const Datatype& type) {
  if (datarep != "external32") {
    fail(MPI_ERR_UNSUPPORTED_DATAREP, R"(datarep is "{}", but must be "external32")", datarep);
  }
  return checked_product(count, type.definition->map.signature.external_size());
}

}  // namespace

void pack(const void* inbuf, MPI_Count incount, MPI_Datatype datatype, void* outbuf, MPI_Count outsize,
          CountResult position, MPI_Comm comm) {
  Handles<Comm>::get(comm);
  const Datatype& type = committed_datatype(datatype);
  const MPI_Aint bytes = checked_items(inbuf, incount, type, input_names);
  type.pack(inbuf, incount, checked_space(outbuf, outsize, position.get(), bytes, output_names));
  position.set(position.get() + bytes);
}

void unpack(const void* inbuf, MPI_Count insize, CountResult position, void* outbuf, MPI_Count outcount,
            MPI_Datatype datatype, MPI_Comm comm) {
  Handles<Comm>::get(comm);
  const Datatype& type = committed_datatype(datatype);
  const MPI_Aint bytes = checked_items(outbuf, outcount, type, output_names);
  const std::byte* const packed = checked_space(inbuf, insize, position.get(), bytes, input_names);
  type.unpack({packed, static_cast<std::size_t>(bytes)}, outbuf);
  position.set(position.get() + bytes);
}

void pack_size(MPI_Count incount, MPI_Datatype datatype, MPI_Comm comm, CountResult size) {
  Handles<Comm>::get(comm);
  size.set(checked_product(checked_count(incount, "incount"), Handles<Datatype>::get(datatype).size));
}

void pack_external(const char* datarep, const void* inbuf, MPI_Count incount, MPI_Datatype datatype,
                   void* outbuf, MPI_Aint outsize, MPI_Aint* position) {
  const Datatype& type = committed_datatype(datatype);
  const MPI_Aint packed_bytes = checked_items(inbuf, incount, type, input_names);
  const MPI_Aint bytes = external_size(datarep, incount, type);
  std::byte* const external = checked_space(outbuf, outsize, *position, bytes, output_names);
  const auto packed = std::make_unique_for_overwrite<std::byte[]>(packed_bytes);
  type.pack(inbuf, incount, packed.get());
  to_external32(type.definition->map.signature, incount, packed.get(), external);
  *position += bytes;
}

void unpack_external(const char* datarep, const void* inbuf, MPI_Aint insize, MPI_Aint* position,
                     void* outbuf, MPI_Count outcount, MPI_Datatype datatype) {
  const Datatype& type = committed_datatype(datatype);
  const std::size_t packed_bytes = checked_items(outbuf, outcount, type, output_names);
  const MPI_Aint bytes = external_size(datarep, outcount, type);
  const std::byte* const external = checked_space(inbuf, insize, *position, bytes, input_names);
  const auto packed = std::make_unique_for_overwrite<std::byte[]>(packed_bytes);
  from_external32(type.definition->map.signature, outcount, external, packed.get());
  type.unpack({packed.get(), packed_bytes}, outbuf);
  *position += bytes;
}

void pack_external_size(const char* datarep, MPI_Count incount, MPI_Datatype datatype, MPI_Aint* size) {
  *size = external_size(datarep, checked_count(incount, "incount"), Handles<Datatype>::get(datatype));
}

}  // namespace troupe::mpi
