include(../cli/ScriptTests.cmake)

troupe_script_tests(models.sh)
