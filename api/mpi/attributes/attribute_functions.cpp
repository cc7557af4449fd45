// The MPI functions on keyvals and attributes.
#include <cstring>

#include "attributes/functions.hpp"
#include "attributes/keyval.hpp"
#include "communicators/comm.hpp"
#include "datatypes/datatype.hpp"
#include "errors/error_codes.hpp"

namespace troupe::mpi {
namespace {

/// Returns null unless the key is one that every communicator has.
const int* predefined_attribute(int keyval) {
  static constexpr int zero = 0;
  static constexpr int max_tag = INT_MAX;
  static constexpr int no_rank = MPI_PROC_NULL;
  static constexpr int every_rank = MPI_ANY_SOURCE;
  switch (keyval) {
    case MPI_TAG_UB: return &max_tag;
    case MPI_HOST: return &no_rank;
    case MPI_IO: return &every_rank;
    case MPI_WTIME_IS_GLOBAL:
    case MPI_APPNUM: return &zero;
    case MPI_UNIVERSE_SIZE: return &Handles<Comm>::get(MPI_COMM_WORLD).size;
    case MPI_LASTUSEDCODE: return last_used_code();
    default: return nullptr;
  }
}

int add_keyval(const HandleKind& owner_kind, MPI_Copy_function* copy_fn, MPI_Delete_function* delete_fn,
               void* extra_state) {
  auto key = std::make_unique<Keyval>();
  key->owner_kind = &owner_kind;
  key->copy_function = copy_fn;
  key->delete_function = delete_fn;
  key->extra_state = extra_state;
  return Handles<Keyval>::add(std::move(key));
}

/// Looks up a key that the program has made for one kind of object.
const Keyval& get_keyval(int keyval, const HandleKind& owner_kind) {
  const auto bits = static_cast<std::uint32_t>(keyval);
  if (predefined_attribute(keyval) != nullptr)
    fail(MPI_ERR_KEYVAL, "keyval {:#x} is predefined, and can only be read from a communicator", bits);
  const Keyval& key = Handles<Keyval>::get(keyval);
  if (key.owner_kind != &owner_kind)
    fail(MPI_ERR_KEYVAL, "keyval {:#x} is for a {}, not a {}", bits, key.owner_kind->name, owner_kind.name);
  return key;
}

void free_keyval(int* keyval, const HandleKind& owner_kind) {
  get_keyval(*keyval, owner_kind);
  Handles<Keyval>::free(keyval);
}

/// `attribute_val` is the address of one of the program's pointers, which may be of any type.
void store_attribute(std::optional<const void*> value, void* attribute_val, int* flag) {
  require_pointer(attribute_val, "attribute_val");
  *flag = value ? 1 : 0;
  if (value) std::memcpy(attribute_val, static_cast<const void*>(&*value), sizeof(void*));
}

}  // namespace

void comm_create_keyval(MPI_Copy_function copy_fn, MPI_Delete_function delete_fn, int* keyval,
                        void* extra_state) {
  *keyval = add_keyval(Comm::kind, copy_fn, delete_fn, extra_state);
}

void comm_free_keyval(int* keyval) { free_keyval(keyval, Comm::kind); }

void comm_set_attr(MPI_Comm comm, int keyval, void* attribute_val) {
  Attributes& attributes = get_comm(comm).attributes;
  attributes.set(comm, get_keyval(keyval, Comm::kind), attribute_val);
}

void comm_get_attr(MPI_Comm comm, int keyval, void* attribute_val, int* flag) {
  const Attributes& attributes = get_comm(comm).attributes;
  if (const int* const value = predefined_attribute(keyval)) {
    store_attribute(value, attribute_val, flag);
  } else {
    store_attribute(attributes.get(get_keyval(keyval, Comm::kind)), attribute_val, flag);
  }
}

void comm_delete_attr(MPI_Comm comm, int keyval) {
  Attributes& attributes = get_comm(comm).attributes;
  attributes.erase(comm, get_keyval(keyval, Comm::kind));
}

void type_create_keyval(MPI_Copy_function copy_fn, MPI_Delete_function delete_fn, int* keyval,
                        void* extra_state) {
  *keyval = add_keyval(Datatype::kind, copy_fn, delete_fn, extra_state);
}

void type_free_keyval(int* keyval) { free_keyval(keyval, Datatype::kind); }

void type_set_attr(MPI_Datatype datatype, int keyval, void* attribute_val) {
  Attributes& attributes = Handles<Datatype>::get(datatype).attributes;
  attributes.set(datatype, get_keyval(keyval, Datatype::kind), attribute_val);
}

void type_get_attr(MPI_Datatype datatype, int keyval, void* attribute_val, int* flag) {
  const Attributes& attributes = Handles<Datatype>::get(datatype).attributes;
  store_attribute(attributes.get(get_keyval(keyval, Datatype::kind)), attribute_val, flag);
}

void type_delete_attr(MPI_Datatype datatype, int keyval) {
  Attributes& attributes = Handles<Datatype>::get(datatype).attributes;
  attributes.erase(datatype, get_keyval(keyval, Datatype::kind));
}

void keyval_create(MPI_Copy_function copy_fn, MPI_Delete_function delete_fn, int* keyval, void* extra_state) {
  comm_create_keyval(copy_fn, delete_fn, keyval, extra_state);
}

void keyval_free(int* keyval) { comm_free_keyval(keyval); }

void attr_put(MPI_Comm comm, int keyval, void* attribute_val) { comm_set_attr(comm, keyval, attribute_val); }

void attr_get(MPI_Comm comm, int keyval, void* attribute_val, int* flag) {
  comm_get_attr(comm, keyval, attribute_val, flag);
}

void attr_delete(MPI_Comm comm, int keyval) { comm_delete_attr(comm, keyval); }

}  // namespace troupe::mpi

// This is MPI_COMM_DUP_FN, under the name that MPICH's header gives it.
// NOLINTNEXTLINE(readability-identifier-naming)
int MPIR_Dup_fn(int /*object*/, int /*keyval*/, void* /*extra_state*/, void* value, void* copy, int* flag) {
  std::memcpy(copy, static_cast<const void*>(&value), sizeof value);
  *flag = 1;
  return MPI_SUCCESS;
}
