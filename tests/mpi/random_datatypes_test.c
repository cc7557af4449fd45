// Compares random nested datatypes with a model, which lists every element as the standard's type map does.
// The seed is fixed, so every rank makes the same datatypes.
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"

enum { max_elements = 1500, max_span = 20000, max_blocks = 24, max_dimensions = 3, rounds = 400 };

typedef struct {
  long offset;
  long size;
} Element;

typedef struct {
  MPI_Datatype handle;
  bool is_derived;
  /// Set if there are more elements than fit in the list.
  bool is_too_large;
  bool has_bounds;
  long lb, ub, alignment;
  int length;
  Element elements[max_elements];
} Model;

static unsigned long long random_state;

static int between(int low, int high) {
  random_state = random_state * 6364136223846793005ULL + 1442695040888963407ULL;
  return low + (int)((random_state >> 33) % (unsigned)(high - low + 1));
}

static long min_of(long left, long right) { return left < right ? left : right; }
static long max_of(long left, long right) { return left > right ? left : right; }
static long extent_of(const Model* model) { return model->ub - model->lb; }

static void discard(Model* model) {
  if (model->is_derived) CHECK_OK(MPI_Type_free(&model->handle));
  free(model);
}

static void set_bounds(Model* model, long lb, long ub) {
  model->has_bounds = true;
  model->lb = lb;
  model->ub = ub;
}

/// Appends `count` copies of `old`, one extent apart.
static void append(Model* model, const Model* old, long displacement, long count) {
  for (long at = displacement; count-- > 0; at += extent_of(old)) {
    if (old->has_bounds) {
      model->lb = model->has_bounds ? min_of(model->lb, at + old->lb) : at + old->lb;
      model->ub = model->has_bounds ? max_of(model->ub, at + old->ub) : at + old->ub;
      model->has_bounds = true;
    }
    if (model->length + old->length > max_elements) model->is_too_large = true;
    for (int i = 0; i < old->length && !model->is_too_large; ++i) {
      model->elements[model->length++] = (Element){at + old->elements[i].offset, old->elements[i].size};
      model->alignment = max_of(model->alignment, old->alignment);
    }
  }
}

static Model* random_model(int depth);

static void make_predefined(Model* model) {
  static const struct {
    MPI_Datatype handle;
    long extent, alignment;
    Element first, second;
  } types[] = {{MPI_CHAR, 1, 1, {0, 1}, {0, 0}},
               {MPI_SHORT, 2, 2, {0, 2}, {0, 0}},
               {MPI_INT, 4, 4, {0, 4}, {0, 0}},
               {MPI_DOUBLE, 8, 8, {0, 8}, {0, 0}},
               {MPI_SHORT_INT, 8, 4, {0, 2}, {4, 4}},
               {MPI_DOUBLE_INT, 16, 8, {0, 8}, {8, 4}},
               {MPI_C_DOUBLE_COMPLEX, 16, 8, {0, 16}, {0, 0}}};
  const int choice = between(0, 6);
  model->handle = types[choice].handle;
  model->has_bounds = true;
  model->ub = types[choice].extent;
  model->alignment = types[choice].alignment;
  model->elements[0] = types[choice].first;
  model->elements[1] = types[choice].second;
  model->length = types[choice].second.size > 0 ? 2 : 1;
}

static int random_count(int usual_max) {
  return between(0, 29) == 0 ? 0 : between(1, between(0, 3) == 0 ? max_blocks : usual_max);
}

static void make_contiguous(Model* model, const Model* old) {
  const int count = random_count(3);
  CHECK_OK(MPI_Type_contiguous(count, old->handle, &model->handle));
  append(model, old, 0, count);
}

static void make_vector(Model* model, const Model* old) {
  const int count = random_count(4);
  const int length = random_count(2);
  const int stride = (length + between(-1, 3)) * (between(0, 3) == 0 ? -1 : 1);
  long bytes = stride * extent_of(old);
  if (between(0, 1)) {
    CHECK_OK(MPI_Type_vector(count, length, stride, old->handle, &model->handle));
  } else {
    bytes += between(0, 5);
    CHECK_OK(MPI_Type_create_hvector(count, length, bytes, old->handle, &model->handle));
  }
  for (int i = 0; i < count; ++i) append(model, old, i * bytes, length);
}

static void make_indexed(Model* model, const Model* old) {
  const int count = random_count(4);
  const bool has_one_length = between(0, 1);
  const bool is_in_bytes = between(0, 1);
  const int direction = between(0, 3) == 0 ? -1 : 1;
  const int max_gap = between(0, 3);
  int lengths[max_blocks] = {between(1, 3)};
  int indices[max_blocks];
  MPI_Aint bytes[max_blocks];
  for (int i = 0, next = between(-3, 3); i < count; ++i) {
    lengths[i] = has_one_length ? lengths[0] : between(0, 3);
    indices[i] = direction > 0 ? next : -next - lengths[i];
    next += lengths[i] + between(0, max_gap);
    bytes[i] = indices[i] * extent_of(old) + (is_in_bytes ? direction * i * max_gap : 0);
    append(model, old, bytes[i], lengths[i]);
  }
  MPI_Datatype* const made = &model->handle;
  if (has_one_length) {
    CHECK_OK(is_in_bytes ? MPI_Type_create_hindexed_block(count, lengths[0], bytes, old->handle, made)
                         : MPI_Type_create_indexed_block(count, lengths[0], indices, old->handle, made));
  } else {
    CHECK_OK(is_in_bytes ? MPI_Type_create_hindexed(count, lengths, bytes, old->handle, made)
                         : MPI_Type_indexed(count, lengths, indices, old->handle, made));
  }
}

static void make_struct(Model* model, int depth) {
  const int count = between(1, 4);
  Model* fields[4];
  MPI_Datatype types[4];
  int lengths[4];
  MPI_Aint displacements[4];
  long next = between(-8, 8);
  bool is_mixed = false;
  for (int i = 0; i < count; ++i) {
    fields[i] = random_model(between(0, depth - 1));
    types[i] = fields[i]->handle;
    is_mixed |= types[i] != types[0];
    lengths[i] = random_count(2);
    displacements[i] = next - fields[i]->lb;
    next += lengths[i] * extent_of(fields[i]) + between(0, 1) * between(0, 9);
    append(model, fields[i], displacements[i], lengths[i]);
  }
  while (is_mixed && extent_of(model) % model->alignment > 0) ++model->ub;
  CHECK_OK(MPI_Type_create_struct(count, lengths, displacements, types, &model->handle));
  for (int i = 0; i < count; ++i) discard(fields[i]);
}

static void make_resized(Model* model, const Model* old) {
  const long lb = between(0, 1) * between(-8, 8);
  const long extent = (extent_of(old) + between(-2, 9)) * (between(0, 7) == 0 ? -1 : 1);
  CHECK_OK(MPI_Type_create_resized(old->handle, lb, extent, &model->handle));
  append(model, old, 0, 1);
  set_bounds(model, lb, lb + extent);
}

/// Makes a subarray or a darray, and asks of each item of the whole array whether it belongs.
static void make_array(Model* model, const Model* old) {
  const bool is_distributed = between(0, 1);
  const int ndims = between(1, max_dimensions);
  const int order = between(0, 1) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
  int sizes[max_dimensions], subsizes[max_dimensions], starts[max_dimensions];
  int distribs[max_dimensions], dargs[max_dimensions], psizes[max_dimensions];
  int blocks[max_dimensions], coordinates[max_dimensions];
  int items = 1, processes = 1, rank = 0;
  for (int d = 0; d < ndims; ++d) {
    sizes[d] = between(1, 18 / ndims);
    subsizes[d] = between(1, sizes[d]);
    starts[d] = between(0, sizes[d] - subsizes[d]);
    distribs[d] = between(MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_NONE);
    psizes[d] = distribs[d] == MPI_DISTRIBUTE_NONE ? 1 : between(1, 3);
    const int extra = between(0, 2);
    blocks[d] = extra + (distribs[d] == MPI_DISTRIBUTE_CYCLIC ? 1 : (sizes[d] + psizes[d] - 1) / psizes[d]);
    dargs[d] = extra == 0 ? MPI_DISTRIBUTE_DFLT_DARG : blocks[d];
    coordinates[d] = between(0, psizes[d] - 1);
    items *= sizes[d];
    processes *= psizes[d];
    rank = rank * psizes[d] + coordinates[d];
  }
  for (int item = 0; item < items; ++item) {
    bool belongs = true;
    for (int i = 0, rest = item; i < ndims; ++i) {
      const int d = order == MPI_ORDER_C ? ndims - 1 - i : i;
      const int index = rest % sizes[d];
      rest /= sizes[d];
      belongs &= is_distributed ? index / blocks[d] % psizes[d] == coordinates[d]
                                : index >= starts[d] && index < starts[d] + subsizes[d];
    }
    if (belongs) append(model, old, item * extent_of(old), 1);
  }
  set_bounds(model, 0, items * extent_of(old));
  CHECK_OK(is_distributed ? MPI_Type_create_darray(processes, rank, ndims, sizes, distribs, dargs, psizes,
                                                   order, old->handle, &model->handle)
                          : MPI_Type_create_subarray(ndims, sizes, subsizes, starts, order, old->handle,
                                                     &model->handle));
}

static void make_dup(Model* model, const Model* old) {
  CHECK_OK(MPI_Type_dup(old->handle, &model->handle));
  append(model, old, 0, 1);
}

static Model* random_model(int depth) {
  static void (*const constructors[])(Model*, const Model*) = {make_contiguous, make_vector,  make_vector,
                                                               make_indexed,    make_indexed, make_resized,
                                                               make_array,      make_dup};
  Model* const model = calloc(1, sizeof *model);
  model->alignment = 1;
  model->is_derived = depth > 0;
  if (depth == 0) {
    make_predefined(model);
  } else if (between(0, 3) == 0) {
    make_struct(model, depth);
  } else {
    Model* const old = random_model(depth - 1);
    constructors[between(0, 7)](model, old);
    discard(old);
  }
  if (!model->is_too_large && labs(model->lb) + labs(model->ub) < max_span) return model;
  discard(model);
  return random_model(depth);
}

/// Some items of a datatype in memory, and what the model says of them.
typedef struct {
  Model* model;
  int count;
  /// The model of all `count` items.
  Model* items;
  /// The offset of the lowest byte, and the distance to the end of the highest.
  long low, span;
  int bytes;
  bool overlaps;
  unsigned char* memory;
  unsigned char* packed;
} Sample;

static void find_true_bounds(const Model* model, long* low, long* span) {
  long high = *low = model->length > 0 ? model->elements[0].offset : 0;
  for (const Element* element = model->elements; element < model->elements + model->length; ++element) {
    *low = min_of(*low, element->offset);
    high = max_of(high, element->offset + element->size);
  }
  *span = high - *low;
}

static Sample random_sample(void) {
  Sample sample = {.model = random_model(between(1, 4)), .items = calloc(1, sizeof(Model))};
  CHECK_OK(MPI_Type_commit(&sample.model->handle));
  const int wanted = between(0, 2) == 0 ? between(8, 150) : between(1, 3);
  sample.count = (int)min_of(wanted, max_elements / max_of(1, sample.model->length));
  append(sample.items, sample.model, 0, sample.count);
  find_true_bounds(sample.items, &sample.low, &sample.span);
  sample.memory = calloc(sample.span + 1, 1);
  sample.packed = malloc(max_elements * 16);
  for (int i = 0; i < sample.items->length; ++i) {
    unsigned char* const first = sample.memory + (sample.items->elements[i].offset - sample.low);
    for (unsigned char* byte = first; byte < first + sample.items->elements[i].size; ++byte) {
      sample.overlaps |= *byte != 0;
      if (*byte == 0) *byte = (unsigned char)between(1, 255);
      sample.packed[sample.bytes++] = *byte;
    }
  }
  return sample;
}

static void for_each_sample(unsigned long long seed, void (*check)(const Sample*)) {
  random_state = seed;
  for (int round = 0; round < rounds; ++round) {
    const Sample sample = random_sample();
    check(&sample);
    discard(sample.model);
    free(sample.items);
    free(sample.memory);
    free(sample.packed);
  }
}

/// The address to give MPI for memory that holds the sample's bytes from the lowest to the highest.
static void* base_of(const Sample* sample, const void* memory) {
  return (void*)((MPI_Aint)memory - sample->low);  // NOLINT(performance-no-int-to-ptr)
}

/// Checks that zeroed memory has received the sample's first elements and nothing else, and frees it.
static void check_received(const Sample* sample, unsigned char* memory, int elements) {
  unsigned char* const wanted = calloc(sample->span + 1, 1);
  for (const Element* element = sample->items->elements; elements-- > 0; ++element) {
    memcpy(wanted + (element->offset - sample->low), sample->memory + (element->offset - sample->low),
           element->size);
  }
  CHECK_EQ(memcmp(memory, wanted, sample->span + 1), 0);
  free(wanted);
  free(memory);
}

static void check_bounds(const Sample* sample) {
  const Model* const model = sample->model;
  int size = 0;
  CHECK_OK(MPI_Type_size(model->handle, &size));
  CHECK_EQ(size * sample->count, sample->bytes);
  MPI_Aint lb = 0, extent = 0;
  CHECK_OK(MPI_Type_get_extent(model->handle, &lb, &extent));
  CHECK_EQ(lb, model->lb);
  CHECK_EQ(extent, extent_of(model));
  long low = 0, span = 0;
  find_true_bounds(model, &low, &span);
  CHECK_OK(MPI_Type_get_true_extent(model->handle, &lb, &extent));
  CHECK_EQ(lb, low);
  CHECK_EQ(extent, span);
}

static void check_packing(const Sample* sample) {
  const MPI_Datatype type = sample->model->handle;
  unsigned char* const packed = calloc(sample->bytes + 1, 1);
  int position = 0;
  CHECK_OK(MPI_Pack(base_of(sample, sample->memory), sample->count, type, packed, sample->bytes, &position,
                    MPI_COMM_SELF));
  CHECK_EQ(position, sample->bytes);
  CHECK_EQ(memcmp(packed, sample->packed, sample->bytes), 0);
  CHECK_EQ(packed[sample->bytes], 0);
  if (!sample->overlaps) {
    unsigned char* const memory = calloc(sample->span + 1, 1);
    position = 0;
    CHECK_OK(MPI_Unpack(packed, sample->bytes, &position, base_of(sample, memory), sample->count, type,
                        MPI_COMM_SELF));
    check_received(sample, memory, sample->items->length);
  }
  free(packed);
}

static void check_external32(const Sample* sample) {
  const MPI_Datatype type = sample->model->handle;
  unsigned char* const external = malloc(sample->bytes + 1);
  MPI_Aint position = 0;
  CHECK_OK(MPI_Pack_external("external32", base_of(sample, sample->memory), sample->count, type, external,
                             sample->bytes, &position));
  CHECK_EQ(position, sample->bytes);
  long wrong = 0;
  for (long i = 0, at = 0; i < sample->items->length; at += sample->items->elements[i++].size) {
    // Each half of a complex number is reversed by itself.
    const long size = sample->items->elements[i].size;
    for (long byte = 0; byte < size; ++byte)
      wrong += external[at + byte] != sample->packed[at + (byte ^ (min_of(size, 8) - 1))];
  }
  CHECK_EQ(wrong, 0);
  if (!sample->overlaps) {
    unsigned char* const memory = calloc(sample->span + 1, 1);
    position = 0;
    CHECK_OK(MPI_Unpack_external("external32", external, sample->bytes, &position, base_of(sample, memory),
                                 sample->count, type));
    check_received(sample, memory, sample->items->length);
  }
  free(external);
}

static MPI_Status pass_round(const void* sent, int send_count, MPI_Datatype send_type, void* received,
                             int receive_count, MPI_Datatype receive_type) {
  MPI_Status status;
  CHECK_OK(MPI_Sendrecv(sent, send_count, send_type, (world_rank + 1) % world_size, 0, received,
                        receive_count, receive_type, (world_rank + world_size - 1) % world_size, 0,
                        MPI_COMM_WORLD, &status));
  return status;
}

static void check_messages(const Sample* sample) {
  const MPI_Datatype type = sample->model->handle;
  unsigned char* const packed = malloc(sample->bytes + 1);
  pass_round(base_of(sample, sample->memory), sample->count, type, packed, sample->bytes, MPI_PACKED);
  CHECK_EQ(memcmp(packed, sample->packed, sample->bytes), 0);
  free(packed);
  if (sample->overlaps) return;
  unsigned char* memory = calloc(sample->span + 1, 1);
  pass_round(base_of(sample, sample->memory), sample->count, type, base_of(sample, memory), sample->count,
             type);
  check_received(sample, memory, sample->items->length);

  memory = calloc(sample->span + 1, 1);
  if (world_rank == 0) memcpy(memory, sample->memory, sample->span);
  CHECK_OK(MPI_Bcast(base_of(sample, memory), sample->count, type, 0, MPI_COMM_WORLD));
  check_received(sample, memory, sample->items->length);
}

static void check_short_message(const Sample* sample) {
  if (sample->overlaps || sample->bytes == 0) return;
  const MPI_Datatype type = sample->model->handle;
  const int elements = between(0, sample->items->length);
  int bytes = 0;
  for (int i = 0; i < elements; ++i) bytes += (int)sample->items->elements[i].size;
  unsigned char* const memory = calloc(sample->span + 1, 1);
  MPI_Status status =
      pass_round(sample->packed, bytes, MPI_PACKED, base_of(sample, memory), sample->count, type);
  check_received(sample, memory, elements);
  int count = 0;
  CHECK_OK(MPI_Get_count(&status, type, &count));
  CHECK_EQ(count, elements % sample->model->length == 0 ? elements / sample->model->length : MPI_UNDEFINED);
  CHECK_OK(MPI_Get_elements(&status, type, &count));
  CHECK_EQ(count, elements);
  CHECK_OK(MPI_Status_set_elements(&status, MPI_BYTE, 0));
  CHECK_OK(MPI_Status_set_elements(&status, type, elements));
  CHECK_OK(MPI_Get_count(&status, MPI_BYTE, &count));
  CHECK_EQ(count, bytes);
}

TEST(sizes_and_bounds_match_the_model) { for_each_sample(1, check_bounds); }
TEST(packing_matches_the_model) { for_each_sample(2, check_packing); }
TEST(external32_matches_the_model) { for_each_sample(3, check_external32); }
TEST(messages_match_the_model) { for_each_sample(4, check_messages); }
TEST(a_short_message_fills_only_the_first_elements) { for_each_sample(5, check_short_message); }
