#include <pthread.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdlib.h>

#include "check.h"

static int values[3];

// The values that `record_deletion` has seen, and what it returns.
struct Deletions {
  void* values[8];
  int count;
  int result;
};

static int record_deletion(int object, int keyval, void* value, void* state) {
  (void)object, (void)keyval;
  struct Deletions* deletions = state;
  CHECK(deletions->count < 8);
  deletions->values[deletions->count++] = value;
  return deletions->result;
}

static void* attribute_of(MPI_Comm comm, int keyval) {
  void* value = NULL;
  int flag = 0;
  CHECK_OK(MPI_Comm_get_attr(comm, keyval, (void*)&value, &flag));
  return flag ? value : NULL;
}

static MPI_Comm duplicate(MPI_Comm comm) {
  MPI_Comm copy;
  CHECK_OK(MPI_Comm_dup(comm, &copy));
  return copy;
}

TEST(a_duplicate_has_the_predefined_attributes) {
  MPI_Comm comm = duplicate(MPI_COMM_WORLD);
  CHECK(*(int*)attribute_of(comm, MPI_TAG_UB) >= 32767);
  CHECK_EQ(*(int*)attribute_of(comm, MPI_IO), MPI_ANY_SOURCE);
  CHECK_EQ(*(int*)attribute_of(comm, MPI_APPNUM), 0);
  int error_class = 0;
  CHECK_OK(MPI_Add_error_class(&error_class));
  CHECK(*(int*)attribute_of(comm, MPI_LASTUSEDCODE) >= error_class);
  CHECK_ERROR(MPI_Comm_set_attr(comm, MPI_TAG_UB, values), MPI_ERR_KEYVAL);
  CHECK_OK(MPI_Comm_free(&comm));
}

TEST(callbacks_copy_and_delete_even_after_the_key_is_freed) {
  struct Deletions deletions = {0};
  int copied, dropped;
  CHECK_OK(MPI_Comm_create_keyval(MPI_COMM_DUP_FN, record_deletion, &copied, &deletions));
  CHECK_OK(MPI_Keyval_create(MPI_NULL_COPY_FN, record_deletion, &dropped, &deletions));
  MPI_Comm comm = duplicate(MPI_COMM_WORLD);
  CHECK_OK(MPI_Comm_set_attr(comm, copied, &values[0]));
  CHECK_OK(MPI_Comm_set_attr(comm, copied, &values[1]));
  CHECK(deletions.count == 1 && deletions.values[0] == &values[0]);
  CHECK_OK(MPI_Attr_put(comm, dropped, &values[2]));
  MPI_Comm copy = duplicate(comm);
  CHECK(attribute_of(copy, copied) == &values[1]);
  CHECK(attribute_of(copy, dropped) == NULL);
  CHECK_OK(MPI_Comm_delete_attr(copy, copied));
  CHECK(attribute_of(copy, copied) == NULL);
  CHECK_OK(MPI_Comm_free(&copy));
  CHECK_EQ(deletions.count, 2);

  CHECK_OK(MPI_Comm_free_keyval(&copied));
  CHECK_OK(MPI_Keyval_free(&dropped));
  CHECK_EQ(copied, MPI_KEYVAL_INVALID);
  CHECK_OK(MPI_Comm_free(&comm));
  CHECK(deletions.count == 4 && deletions.values[2] == &values[2] && deletions.values[3] == &values[1]);
}

TEST(an_attribute_stays_if_its_deletion_fails) {
  struct Deletions deletions = {.result = MPI_ERR_OTHER};
  int keyval;
  CHECK_OK(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, record_deletion, &keyval, &deletions));
  CHECK_OK(MPI_Comm_set_attr(MPI_COMM_WORLD, keyval, &values[0]));
  CHECK_ERROR(MPI_Comm_set_attr(MPI_COMM_WORLD, keyval, &values[1]), MPI_ERR_OTHER);
  CHECK_ERROR(MPI_Comm_delete_attr(MPI_COMM_WORLD, keyval), MPI_ERR_OTHER);
  CHECK(attribute_of(MPI_COMM_WORLD, keyval) == &values[0]);
  deletions.result = MPI_SUCCESS;
  CHECK_OK(MPI_Comm_delete_attr(MPI_COMM_WORLD, keyval));
  CHECK_OK(MPI_Comm_free_keyval(&keyval));
}

TEST(datatypes_have_attributes_and_keys_of_their_own) {
  struct Deletions deletions = {0};
  int keyval;
  CHECK_OK(MPI_Type_create_keyval(MPI_TYPE_DUP_FN, record_deletion, &keyval, &deletions));
  CHECK_ERROR(MPI_Comm_set_attr(MPI_COMM_WORLD, keyval, values), MPI_ERR_KEYVAL);
  CHECK_OK(MPI_Type_set_attr(MPI_INT, keyval, values));
  MPI_Datatype copy;
  CHECK_OK(MPI_Type_dup(MPI_INT, &copy));
  CHECK_OK(MPI_Type_delete_attr(MPI_INT, keyval));
  void* value = NULL;
  int flag = 0;
  CHECK_OK(MPI_Type_get_attr(copy, keyval, (void*)&value, &flag));
  CHECK(flag && value == values);
  CHECK_OK(MPI_Type_free(&copy));
  CHECK_EQ(deletions.count, 2);
  CHECK_OK(MPI_Type_free_keyval(&keyval));
}

static int count_deletion(MPI_Comm comm, int keyval, void* value, void* count) {
  (void)value;
  // This would deadlock if the library held the communicator's lock.
  attribute_of(comm, keyval);
  ++*(atomic_int*)count;
  return MPI_SUCCESS;
}

enum { thread_count = 3, sets_per_thread = 500 };

static void* set_repeatedly(void* keyval) {
  for (int i = 0; i < sets_per_thread; ++i) CHECK_OK(MPI_Comm_set_attr(MPI_COMM_SELF, *(int*)keyval, values));
  return NULL;
}

TEST(each_value_is_deleted_once_when_threads_race) {
  atomic_int deleted = 0;
  int keyval;
  CHECK_OK(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, count_deletion, &keyval, (void*)&deleted));
  pthread_t threads[thread_count];
  for (int i = 0; i < thread_count; ++i)
    CHECK_EQ(pthread_create(&threads[i], NULL, set_repeatedly, &keyval), 0);
  for (int i = 0; i < thread_count; ++i) CHECK_EQ(pthread_join(threads[i], NULL), 0);
  CHECK_OK(MPI_Comm_delete_attr(MPI_COMM_SELF, keyval));
  CHECK_EQ(deleted, thread_count * sets_per_thread);
  CHECK_OK(MPI_Comm_free_keyval(&keyval));
}

static int ranks_in_finalize;

static int count_ranks(MPI_Comm comm, int keyval, void* value, void* state) {
  (void)comm, (void)keyval, (void)value, (void)state;
  return MPI_Allreduce((int[]){1}, &ranks_in_finalize, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
}

static void check_ranks_were_counted(void) { CHECK_EQ(ranks_in_finalize, world_size); }

TEST(a_callback_may_communicate_during_finalize) {
  int keyval;
  CHECK_OK(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, count_ranks, &keyval, NULL));
  CHECK_OK(MPI_Comm_set_attr(MPI_COMM_SELF, keyval, NULL));
  CHECK_OK(MPI_Comm_free_keyval(&keyval));
  CHECK_EQ(atexit(check_ranks_were_counted), 0);
}
