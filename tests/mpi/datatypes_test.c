// What random_datatypes_test.c does not reach: fixed facts, handles' lives, extreme sizes, and errors.
#include <limits.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "check.h"

static void check_shape(MPI_Datatype type, MPI_Count size, MPI_Count lb, MPI_Count extent) {
  MPI_Count got_size = 0, got_lb = 0, got_extent = 0;
  CHECK_OK(MPI_Type_size_x(type, &got_size));
  CHECK_OK(MPI_Type_get_extent_c(type, &got_lb, &got_extent));
  CHECK_EQ(got_size, size);
  CHECK_EQ(got_lb, lb);
  CHECK_EQ(got_extent, extent);
}

static void check_name(MPI_Datatype type, const char* wanted) {
  char name[MPI_MAX_OBJECT_NAME];
  int length = 0;
  CHECK_OK(MPI_Type_get_name(type, name, &length));
  CHECK_EQ(strcmp(name, wanted), 0);
  CHECK_EQ(length, strlen(wanted));
}

#define CHECK_PAIR(type, value_type)                                     \
  check_shape(type, sizeof(value_type) + sizeof(int), 0, sizeof(struct { \
                value_type value;                                        \
                int index;                                               \
              }));                                                       \
  check_name(type, #type)

TEST(pairs_are_laid_out_as_in_c) {
  CHECK_PAIR(MPI_FLOAT_INT, float);
  CHECK_PAIR(MPI_DOUBLE_INT, double);
  CHECK_PAIR(MPI_LONG_INT, long);
  CHECK_PAIR(MPI_SHORT_INT, short);
  CHECK_PAIR(MPI_LONG_DOUBLE_INT, long double);
  CHECK_PAIR(MPI_2INT, int);
}

TEST(a_name_is_kept_but_not_inherited) {
  MPI_Datatype type;
  CHECK_OK(MPI_Type_dup(MPI_INT, &type));
  check_name(type, "");
  CHECK_OK(MPI_Type_set_name(type, " halo  "));
  check_name(type, " halo");
  CHECK_OK(MPI_Type_free(&type));
}

TEST(contents_give_back_a_freed_datatype) {
  MPI_Datatype inner, outer;
  CHECK_OK(MPI_Type_contiguous(3, MPI_INT, &inner));
  CHECK_OK(MPI_Type_create_hvector(2, 5, -100, inner, &outer));
  CHECK_OK(MPI_Type_free(&inner));
  CHECK_EQ(inner, MPI_DATATYPE_NULL);
  int num_integers, num_addresses, num_datatypes, combiner;
  CHECK_OK(MPI_Type_get_envelope(outer, &num_integers, &num_addresses, &num_datatypes, &combiner));
  CHECK(num_integers == 2 && num_addresses == 1 && num_datatypes == 1 && combiner == MPI_COMBINER_HVECTOR);
  int integers[2];
  MPI_Aint stride;
  CHECK_ERROR(MPI_Type_get_contents(outer, 1, 1, 1, integers, &stride, &inner), MPI_ERR_ARG);
  CHECK_OK(MPI_Type_get_contents(outer, 2, 1, 1, integers, &stride, &inner));
  CHECK(integers[0] == 2 && integers[1] == 5 && stride == -100);
  CHECK_OK(MPI_Type_free(&outer));
  check_shape(inner, 12, 0, 12);
  CHECK_OK(MPI_Type_free(&inner));
}

TEST(large_constructors_report_large_counts) {
  const MPI_Count sizes[] = {1L << 33, 4}, subsizes[] = {1L << 32, 2}, starts[] = {7, 1};
  MPI_Datatype type, old;
  CHECK_OK(MPI_Type_create_subarray_c(2, sizes, subsizes, starts, MPI_ORDER_C, MPI_INT, &type));
  check_shape(type, 1L << 35, 0, 1L << 37);
  int integers[4];
  MPI_Count counts[6];
  CHECK_ERROR(MPI_Type_get_envelope(type, integers, integers + 1, integers + 2, integers + 3), MPI_ERR_TYPE);
  CHECK_OK(MPI_Type_get_envelope_c(type, counts, counts + 1, counts + 2, counts + 3, integers));
  CHECK(counts[0] == 2 && counts[1] == 0 && counts[2] == 6 && counts[3] == 1);
  CHECK_OK(MPI_Type_get_contents_c(type, 2, 0, 6, 1, integers, NULL, counts, &old));
  CHECK(integers[0] == 2 && integers[1] == MPI_ORDER_C && old == MPI_INT);
  CHECK(counts[0] == sizes[0] && counts[2] == subsizes[0] && counts[4] == 7 && counts[5] == 1);
  CHECK_OK(MPI_Type_free(&type));
}

TEST(a_huge_datatype_takes_no_memory_and_is_counted) {
  MPI_Datatype type;
  CHECK_OK(MPI_Type_vector_c(1L << 40, 1, 2, MPI_SHORT_INT, &type));
  CHECK_OK(MPI_Type_commit(&type));
  check_shape(type, 6L << 40, 0, (16L << 40) - 8);
  int small = 0;
  CHECK_OK(MPI_Type_size(type, &small));
  CHECK_EQ(small, MPI_UNDEFINED);
  MPI_Status status = {0};
  MPI_Count large = 0;
  CHECK_OK(MPI_Status_set_elements_x(&status, type, (2L << 35) + 1));
  CHECK_OK(MPI_Get_count_c(&status, MPI_BYTE, &large));
  CHECK_EQ(large, (6L << 35) + 2);
  CHECK_OK(MPI_Get_elements_c(&status, type, &large));
  CHECK_EQ(large, (2L << 35) + 1);
  CHECK_OK(MPI_Get_elements(&status, type, &small));
  CHECK_EQ(small, MPI_UNDEFINED);
  CHECK_OK(MPI_Type_free(&type));
}

TEST(nesting_has_no_limit) {
  // Every other level adds a vector, which has too many runs to be merged with the level below.
  enum { levels = 30000, row = 9 };
  MPI_Datatype type, field;
  CHECK_OK(MPI_Type_vector(row, 1, 2, MPI_CHAR, &field));
  CHECK_OK(MPI_Type_dup(MPI_CHAR, &type));
  for (int level = 1; level < levels; ++level) {
    MPI_Datatype types[] = {type, level % 2 ? field : MPI_BYTE};
    CHECK_OK(MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, level * 2L * row}, types, &type));
    CHECK_OK(MPI_Type_free(types));
  }
  CHECK_OK(MPI_Type_commit(&type));
  enum { bytes = levels / 2 * (row + 1) };
  static char memory[levels * 2 * row], wanted[bytes], packed[bytes];
  for (int level = 0, at = 0; level < levels; ++level) {
    for (int i = 0; i < (level % 2 ? row : 1); ++i)
      wanted[at++] = memory[2 * (level * row + i)] = (char)(level + i);
  }
  MPI_Aint position = 0;
  CHECK_OK(MPI_Pack_external("external32", memory, 1, type, packed, bytes, &position));
  CHECK_EQ(memcmp(packed, wanted, bytes), 0);
  CHECK_OK(MPI_Type_free(&field));
  CHECK_OK(MPI_Type_free(&type));
}

TEST(absolute_addresses_start_at_the_bottom) {
  static double far = 2.5;
  int near[2] = {3, 4};
  MPI_Aint addresses[2];
  CHECK_OK(MPI_Get_address(near, addresses));
  CHECK_OK(MPI_Get_address(&far, addresses + 1));
  CHECK_EQ(MPI_Aint_add(addresses[0], MPI_Aint_diff(addresses[1], addresses[0])), &far);
  MPI_Datatype type;
  CHECK_OK(MPI_Type_create_struct(2, (int[]){2, 1}, addresses, (MPI_Datatype[]){MPI_INT, MPI_DOUBLE}, &type));
  CHECK_OK(MPI_Type_commit(&type));
  char packed[16];
  int position = 0;
  CHECK_OK(MPI_Pack(MPI_BOTTOM, 1, type, packed, sizeof packed, &position, MPI_COMM_SELF));
  far = near[0] = near[1] = 0;
  CHECK_OK(MPI_Sendrecv(packed, position, MPI_PACKED, 0, 0, MPI_BOTTOM, 1, type, 0, 0, MPI_COMM_SELF,
                        MPI_STATUS_IGNORE));
  CHECK(near[0] == 3 && near[1] == 4 && far == 2.5);
  CHECK_OK(MPI_Type_free(&type));
}

TEST(a_pending_receive_keeps_its_datatype) {
  MPI_Datatype type;
  CHECK_OK(MPI_Type_indexed(2, (int[]){1, 2}, (int[]){3, 0}, MPI_INT, &type));
  CHECK_OK(MPI_Type_commit(&type));
  int received[4] = {0};
  MPI_Request request;
  CHECK_OK(MPI_Irecv(received, 1, type, 0, 0, MPI_COMM_SELF, &request));
  CHECK_OK(MPI_Type_free(&type));
  CHECK_OK(MPI_Send((int[]){1, 2, 3}, 3, MPI_INT, 0, 0, MPI_COMM_SELF));
  CHECK_OK(MPI_Wait(&request, MPI_STATUS_IGNORE));
  CHECK(received[0] == 2 && received[1] == 3 && received[2] == 0 && received[3] == 1);
}

TEST(markers_set_the_bounds) {
  MPI_Datatype marked, twice;
  CHECK_OK(MPI_Type_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){-3, 0, 6},
                           (MPI_Datatype[]){MPI_LB, MPI_INT, MPI_UB}, &marked));
  check_shape(marked, 4, -3, 9);
  CHECK_OK(MPI_Type_hvector(1, 2, 0, marked, &twice));
  MPI_Aint lb, ub, extent;
  CHECK_OK(MPI_Type_lb(twice, &lb));
  CHECK_OK(MPI_Type_ub(twice, &ub));
  CHECK_OK(MPI_Type_extent(twice, &extent));
  CHECK(lb == -3 && ub == 15 && extent == 18);
  CHECK_OK(MPI_Type_free(&marked));
  CHECK_OK(MPI_Type_free(&twice));
}

TEST(fortran_kinds_are_predefined) {
  MPI_Datatype first, second;
  CHECK_OK(MPI_Type_create_f90_real(7, MPI_UNDEFINED, &first));
  CHECK_OK(MPI_Type_create_f90_real(7, MPI_UNDEFINED, &second));
  CHECK_EQ(first, second);
  check_shape(first, 8, 0, 8);
  CHECK_ERROR(MPI_Type_free(&first), MPI_ERR_TYPE);
  CHECK_OK(MPI_Type_create_f90_integer(5, &first));
  check_shape(first, 4, 0, 4);
  CHECK_ERROR(MPI_Type_create_f90_complex(99, 1, &first), MPI_ERR_ARG);
  CHECK_OK(MPI_Type_match_size(MPI_TYPECLASS_COMPLEX, 16, &first));
  CHECK_EQ(first, MPI_COMPLEX16);
  CHECK_ERROR(MPI_Type_match_size(MPI_TYPECLASS_REAL, 3, &first), MPI_ERR_ARG);
}

TEST(external32_has_its_own_widths) {
  struct Record {
    long integer;
    long double real;
  } record = {-2, -1.5L}, copy = {0, 0};
  MPI_Datatype type;
  CHECK_OK(MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, offsetof(struct Record, real)},
                                  (MPI_Datatype[]){MPI_LONG, MPI_LONG_DOUBLE}, &type));
  CHECK_OK(MPI_Type_commit(&type));
  const unsigned char wanted[20] = {0xff, 0xff, 0xff, 0xfe, 0xbf, 0xff, 0x80};
  unsigned char external[20];
  MPI_Aint size = 0, position = 0;
  CHECK_OK(MPI_Pack_external_size("external32", 1, type, &size));
  CHECK_EQ(size, sizeof wanted);
  CHECK_OK(MPI_Pack_external("external32", &record, 1, type, external, size, &position));
  CHECK_EQ(memcmp(external, wanted, sizeof wanted), 0);
  position = 0;
  CHECK_OK(MPI_Unpack_external("external32", wanted, size, &position, &copy, 1, type));
  CHECK(copy.integer == -2 && copy.real == -1.5L);
  position = 0;
  record.integer = 1L << 31;
  CHECK_ERROR(MPI_Pack_external("external32", &record, 1, type, external, size, &position),
              MPI_ERR_CONVERSION);
  CHECK_ERROR(MPI_Pack_external_size("native", 1, type, &size), MPI_ERR_UNSUPPORTED_DATAREP);
  CHECK_OK(MPI_Type_free(&type));
}

TEST(packing_stays_within_its_buffer) {
  int values[2] = {1, 2}, position = 1;
  char packed[8] = {0};
  CHECK_ERROR(MPI_Pack(values, 2, MPI_INT, packed, 8, &position, MPI_COMM_SELF), MPI_ERR_TRUNCATE);
  CHECK_ERROR(MPI_Unpack(packed, 8, &position, values, 2, MPI_INT, MPI_COMM_SELF), MPI_ERR_TRUNCATE);
  CHECK(position == 1 && packed[1] == 0 && values[0] == 1);
  CHECK_ERROR(MPI_Pack(NULL, 1, MPI_INT, packed, 8, &position, MPI_COMM_SELF), MPI_ERR_BUFFER);
  position = -1;
  CHECK_ERROR(MPI_Pack(values, 1, MPI_INT, packed, 8, &position, MPI_COMM_SELF), MPI_ERR_ARG);
}

TEST(bad_arguments_are_refused) {
  MPI_Datatype type = MPI_INT;
  const int one[] = {1}, two[] = {2}, block[] = {MPI_DISTRIBUTE_BLOCK};
  CHECK_ERROR(MPI_Type_free(&type), MPI_ERR_TYPE);
  CHECK_ERROR(MPI_Type_contiguous(-1, MPI_INT, &type), MPI_ERR_COUNT);
  CHECK_ERROR(MPI_Type_contiguous(1, MPI_DATATYPE_NULL, &type), MPI_ERR_TYPE);
  CHECK_ERROR(MPI_Type_indexed(1, (int[]){-1}, one, MPI_INT, &type), MPI_ERR_COUNT);
  CHECK_ERROR(MPI_Type_indexed(1, one, NULL, MPI_INT, &type), MPI_ERR_ARG);
  CHECK_ERROR(MPI_Type_create_subarray(1, two, two, one, MPI_ORDER_C, MPI_INT, &type), MPI_ERR_ARG);
  CHECK_ERROR(MPI_Type_create_subarray(1, two, one, one, 0, MPI_INT, &type), MPI_ERR_ARG);
  CHECK_ERROR(MPI_Type_create_darray(2, 0, 1, two, block, two, one, MPI_ORDER_C, MPI_INT, &type),
              MPI_ERR_ARG);
  CHECK_ERROR(MPI_Type_create_darray(1, 0, 1, two, block, one, one, MPI_ORDER_C, MPI_INT, &type),
              MPI_ERR_ARG);
  CHECK_ERROR(MPI_Type_contiguous_c(1L << 61, MPI_DOUBLE, &type), MPI_ERR_VALUE_TOO_LARGE);
  CHECK_ERROR(MPI_Type_create_hvector(3, 1, LONG_MAX / 2, MPI_INT, &type), MPI_ERR_VALUE_TOO_LARGE);
  CHECK_ERROR(MPI_Type_create_hindexed_block(2, 1, (MPI_Aint[]){LONG_MIN, 0}, MPI_INT, &type),
              MPI_ERR_VALUE_TOO_LARGE);
  CHECK_ERROR(MPI_Type_create_resized(MPI_INT, 1, LONG_MAX, &type), MPI_ERR_VALUE_TOO_LARGE);

  CHECK_OK(MPI_Type_contiguous(1, MPI_INT, &type));
  int packed = 0, position = 0;
  CHECK_ERROR(MPI_Pack(one, 1, type, &packed, sizeof packed, &position, MPI_COMM_SELF), MPI_ERR_TYPE);
  MPI_Datatype stale = type;
  CHECK_OK(MPI_Type_free(&type));
  CHECK_ERROR(MPI_Type_free(&stale), MPI_ERR_TYPE);
}
