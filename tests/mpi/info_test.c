#include <stdlib.h>
#include <string.h>

#include "check.h"

static MPI_Info info_with(const char* key, const char* value) {
  MPI_Info info;
  CHECK_OK(MPI_Info_create(&info));
  CHECK_OK(MPI_Info_set(info, key, value));
  return info;
}

static int has_value(MPI_Info info, const char* key, const char* wanted) {
  char value[MPI_MAX_INFO_VAL + 1];
  int flag = 0;
  CHECK_OK(MPI_Info_get(info, key, MPI_MAX_INFO_VAL, value, &flag));
  return flag && strcmp(value, wanted) == 0;
}

TEST(a_duplicate_keeps_the_order_and_is_independent) {
  MPI_Info info = info_with("b", "1");
  CHECK_OK(MPI_Info_set(info, "a", "2"));
  CHECK_OK(MPI_Info_set(info, "b", "3"));
  MPI_Info copy;
  CHECK_OK(MPI_Info_dup(info, &copy));
  CHECK_OK(MPI_Info_delete(info, "b"));
  CHECK(!has_value(info, "b", "3"));
  CHECK_OK(MPI_Info_free(&info));
  CHECK_EQ(info, MPI_INFO_NULL);

  int count = 0;
  CHECK_OK(MPI_Info_get_nkeys(copy, &count));
  CHECK_EQ(count, 2);
  char key[MPI_MAX_INFO_KEY + 1];
  CHECK_OK(MPI_Info_get_nthkey(copy, 1, key));
  CHECK(strcmp(key, "a") == 0);
  CHECK(has_value(copy, "b", "3"));
  CHECK_OK(MPI_Info_free(&copy));
}

TEST(a_value_is_cut_to_fit_the_buffer) {
  MPI_Info info = info_with("key", "value");
  char text[] = "#######";
  int flag = 0;
  int length = 0;
  CHECK_OK(MPI_Info_get_string(info, "key", &length, text, &flag));
  CHECK(flag && length == 6 && text[0] == '#');
  length = 3;
  CHECK_OK(MPI_Info_get_string(info, "missing", &length, text, &flag));
  CHECK(!flag && length == 3 && text[0] == '#');
  CHECK_OK(MPI_Info_get_string(info, "key", &length, text, &flag));
  CHECK(flag && length == 6 && memcmp(text, "va\0#", 4) == 0);
  CHECK_OK(MPI_Info_get_valuelen(info, "key", &length, &flag));
  CHECK(flag && length == 5);
  CHECK_OK(MPI_Info_get(info, "key", 3, text, &flag));
  CHECK(flag && memcmp(text, "val\0#", 5) == 0);
  CHECK_OK(MPI_Info_free(&info));
}

TEST(the_environment_has_the_given_command_line) {
  char* words[] = {(char[]){"solver"}, (char[]){"-n"}, (char[]){"4"}, NULL};
  MPI_Info info;
  CHECK_OK(MPI_Info_create_env(3, words, &info));
  CHECK(has_value(info, "command", "solver"));
  CHECK(has_value(info, "argv", "-n 4"));
  CHECK(!has_value(MPI_INFO_ENV, "command", "solver"));
  CHECK_OK(MPI_Info_free(&info));
}

TEST(bad_keys_and_values_are_refused) {
  char text[MPI_MAX_INFO_VAL + 2] = "";
  memset(text, 'x', MPI_MAX_INFO_VAL + 1);
  MPI_Info info = info_with("key", text + 1);
  CHECK_ERROR(MPI_Info_set(info, "key", text), MPI_ERR_INFO_VALUE);
  CHECK(has_value(info, "key", text + 1));
  CHECK_ERROR(MPI_Info_set(info, text, "value"), MPI_ERR_INFO_KEY);
  CHECK_ERROR(MPI_Info_set(info, "", "value"), MPI_ERR_INFO_KEY);
  CHECK_ERROR(MPI_Info_delete(info, "missing"), MPI_ERR_INFO_NOKEY);
  CHECK_ERROR(MPI_Info_get_nthkey(info, 1, text), MPI_ERR_ARG);
  CHECK_OK(MPI_Info_free(&info));
}

static MPI_Info early_info = MPI_INFO_NULL;

__attribute__((constructor)) static void create_before_init(void) { early_info = info_with("made", "early"); }

static void use_after_finalize(void) {
  CHECK(has_value(early_info, "made", "early"));
  CHECK_OK(MPI_Info_free(&early_info));
}

TEST(an_info_object_lives_from_before_init_until_after_finalize) {
  CHECK(has_value(early_info, "made", "early"));
  CHECK_EQ(atexit(use_after_finalize), 0);
}
